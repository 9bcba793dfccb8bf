// Routines on containers of any kind, and those on deques.
#include "native/containers.h"

#include "native/texts.h"

namespace pyhook::native {
namespace {

bool makes_its_items(PyObject* source) noexcept {
  return PyRange_Check(source) || PyUnicode_CheckExact(source) || PyBytes_CheckExact(source) ||
         PyByteArray_CheckExact(source);
}

// The rule has made sure that this call runs no Python, and changes nothing if it raises.
PyObject* call_builtin(Run* run, PyObject* callee, PyObject* const* arguments,
                       Word count) noexcept {
  const Allocating allocating(run);
  return or_clear(PyObject_Vectorcall(callee, arguments, count, nullptr));
}

Word builtin_is_true(Run* run, PyObject* callee, PyObject* const* arguments, Word count) noexcept {
  return static_cast<Word>(Ref::steal(call_builtin(run, callee, arguments, count)).get() ==
                           Py_True);
}

// As `call_builtin`, for a call that lets go of items of its first argument.
PyObject* call_dropping(Run* run, PyObject* callee, PyObject* const* arguments,
                        Word count) noexcept {
  Pins pins(run);
  const bool is_pinned = all_in(arguments[0], [&](PyObject* item) { return pins.add(item); });
  return is_pinned ? call_builtin(run, callee, arguments, count) : nullptr;
}

// The same for one that runs through its last argument, which may be an iterator.
PyObject* call_consuming(Run* run, PyObject* callee, PyObject* const* arguments,
                         Word count) noexcept {
  if (callee == as_object(&PyList_Type)) {
    run->note_allocation();
    if (PyObject* const list = list_of(*arguments)) {
      return list;
    }
  } else if (callee == as_object(&PyTuple_Type) && PyList_CheckExact(*arguments)) {
    run->note_allocation();
    return or_clear(cpython::copy_to_tuple(items_of(*arguments)));
  }
  Pins pins(run);
  return may_run_through(arguments[count - 1], pins) ? call_builtin(run, callee, arguments, count)
                                                     : nullptr;
}

// For a call that gives None, or its first argument.
template <auto kCall>
Word perform(Run* run, PyObject* callee, PyObject* const* arguments, Word count) noexcept {
  return Ref::steal(kCall(run, callee, arguments, count)) ? 1 : 0;
}

Word has_plain_keys(PyObject* source) noexcept {
  return static_cast<Word>(has_plain_items(source, Use::key));
}

// Whether CPython copies the dict without comparing keys in Python.
Word copies_plainly(PyObject* dict) noexcept {
  return static_cast<Word>(cpython::is_copied_whole(dict) || has_plain_items(dict, Use::key));
}

// `tuple(sequence[start:])`, of a list or a tuple that is at least that long.
PyObject* tuple_from(Run* run, PyObject* sequence, Word start) noexcept {
  run->note_allocation();
  return start == 0 && PyTuple_CheckExact(sequence)
             ? Ref::borrow(sequence).release()
             : or_clear(cpython::copy_to_tuple(elements_of(sequence).subspan(start)));
}

// A new reference. Small ints need no iterator, and the rest is left to the builtin.
PyObject* sum_items(Run* run, PyObject* sum, PyObject* source) noexcept {
  Word total = 0;
  const auto adds = [&total](PyObject* item) {
    std::int64_t term = 0;
    const bool is_small = cpython::read_small(item, term);
    return is_small && !__builtin_add_overflow(total, term, &total);
  };
  if (all_in(source, adds)) {
    return or_clear(cpython::new_int(total));
  }
  return has_plain_items(source, Use::sum) ? call_builtin(run, sum, &source, 1) : nullptr;
}

// These three give the position of the first equal item, -1 if there is none, and -2 if that is
// unknown. The loop over the items that surely differ calls nothing.
template <class MayMatch>
Word find_among(std::span<PyObject*> items, PyObject* wanted, MayMatch may_match) noexcept {
  for (auto at = items.begin(); (at = std::find_if(at, items.end(), may_match)) != items.end();
       ++at) {
    if (const Answer same = cpython::plain_equal(*at, wanted); same != kNo) {
      return same == kYes ? at - items.begin() : -2;
    }
  }
  return -1;
}

Word find_in_part(PyObject* sequence, PyObject* wanted, Word first, Word count) noexcept {
  const std::span items = elements_of(sequence).subspan(first, count);
  if (PyUnicode_CheckExact(wanted) && cpython::is_ascii(wanted)) {
    // Most strings that differ do so in their length or their first character.
    return find_among(items, wanted, [wanted](PyObject* item) {
      return !PyUnicode_CheckExact(item) || !cpython::is_ascii(item) ||
             (PyUnicode_GET_LENGTH(item) == PyUnicode_GET_LENGTH(wanted) &&
              *cpython::ascii_in(item) == *cpython::ascii_in(wanted));
    });
  }
  if (Word value = 0; cpython::read_small(wanted, value)) {
    return find_among(items, wanted, [value](PyObject* item) {
      Word other = 0;
      return !cpython::read_small(item, other) || other == value;
    });
  }
  return find_among(items, wanted, [](PyObject* /*item*/) { return true; });
}

Word find_element(PyObject* source, PyObject* wanted) noexcept {
  if (is_sequence(source)) {
    return find_in_part(source, wanted, 0, Py_SIZE(source));
  }
  Word position = -1;
  Answer same = kUnknown;
  const auto differs = [&](PyObject* item) {
    ++position;
    return (same = cpython::plain_equal(item, wanted)) == kNo;
  };
  return all_in(source, differs) ? -1 : same == kYes ? position : -2;
}

// Negative if that is unknown.
Word count_element(PyObject* source, PyObject* wanted) noexcept {
  Word count = 0;
  const auto is_known = [&](PyObject* item) {
    const Answer same = cpython::plain_equal(item, wanted);
    count += same;
    return same != kUnknown;
  };
  return all_in(source, is_known) ? count : -1;
}

// Of two tuples or two lists.
Answer compare_sequences(PyObject* left, PyObject* right, Word relation) noexcept {
  if (relation != Py_EQ && relation != Py_NE) {
    return cpython::order_slowly(left, right, static_cast<int>(relation), 0);
  }
  const Answer same = cpython::plain_equal(left, right);
  return relation == Py_EQ || same == kUnknown ? same : cpython::answer(same == kNo);
}

Answer still_equal(Answer so_far, PyObject* left, PyObject* right) noexcept {
  return so_far == kYes ? cpython::plain_equal(left, right) : so_far;
}

// The index is in range, and the item is borrowed.
PyObject* deque_item(PyObject* deque, Word index) noexcept {
  return Ref::steal(Py_TYPE(deque)->tp_as_sequence->sq_item(deque, index)).get();
}

// The same, to store an item there. Null deletes the one that is there.
Word deque_assign(Run* run, PyObject* deque, Word index, PyObject* item) noexcept {
  Ref old = Ref::borrow(deque_item(deque, index));
  // A deletion rotates it, which may run out of memory half way.
  if (Py_TYPE(deque)->tp_as_sequence->sq_ass_item(deque, index, item) != 0) {
    or_abort(nullptr);
  }
  run->drop(old.release());
  return 1;
}

PyCFunction code_of(PyObject* method) noexcept {
  return reinterpret_cast<PyMethodDescrObject*>(method)->d_method->ml_meth;
}

// The method is `append` or `appendleft`. A full deque loses the item at its other end.
Word deque_add(Run* run, PyObject* method, PyObject* object, PyObject* item,
               Word is_left) noexcept {
  const Deque* const deque = as_deque(object);
  Ref lost;
  if (deque->longest == Py_SIZE(object) && deque->longest > 0) {
    lost = Ref::borrow(is_left != 0 ? deque->last_block->items[deque->last_index]
                                    : deque->first_block->items[deque->first_index]);
  }
  const Ref result = Ref::steal(or_clear(code_of(method)(object, item)));
  if (lost) {
    run->drop(lost.release());
  }
  return result ? 1 : 0;
}

// The method is `pop` or `popleft`.
PyObject* deque_take(PyObject* method, PyObject* deque) noexcept {
  return Py_SIZE(deque) != 0 ? code_of(method)(deque, nullptr) : nullptr;
}

Word deque_is_unbounded(PyObject* deque) noexcept {
  return static_cast<Word>(as_deque(deque)->longest < 0);
}

const Routines kRoutines{
    symbol("call_builtin", call_builtin),
    symbol("builtin_is_true", builtin_is_true),
    symbol("perform_builtin", perform<call_builtin>),
    symbol("perform_dropping", perform<call_dropping>),
    symbol("call_consuming", call_consuming),
    symbol("perform_consuming", perform<call_consuming>),
    symbol("has_plain_keys", has_plain_keys),
    symbol("sum_items", sum_items),
    symbol("find_element", find_element),
    symbol("copies_plainly", copies_plainly),
    symbol("tuple_from", tuple_from),
    symbol("find_in_part", find_in_part),
    symbol("count_element", count_element),
    symbol("compare_sequences", compare_sequences),
    symbol("operator_equal", cpython::operator_equal),
    symbol("still_equal", still_equal),
    symbol("deque_item", deque_item),
    symbol("deque_assign", deque_assign),
    symbol("deque_add", deque_add),
    symbol("deque_take", deque_take),
    symbol("deque_is_unbounded", deque_is_unbounded),
};

}  // namespace

PyObject* list_of(PyObject* source) noexcept {
  const bool is_text = PyUnicode_CheckExact(source) && cpython::is_ascii(source);
  const bool is_view =
      Py_IS_TYPE(source, &PyDictKeys_Type) || Py_IS_TYPE(source, &PyDictValues_Type);
  const bool is_sized = is_text || PyList_CheckExact(source) || PyTuple_CheckExact(source) ||
                        PyBytes_CheckExact(source);
  const Py_ssize_t size = is_sized                      ? Py_SIZE(source)
                          : PyAnySet_CheckExact(source) ? PySet_GET_SIZE(source)
                          : PyDict_CheckExact(source)   ? PyDict_GET_SIZE(source)
                          : is_view                     ? PyDict_GET_SIZE(viewed(source))
                                                        : -1;
  PyObject* const list = size >= 0 ? or_clear(cpython::new_list(size)) : nullptr;
  if (list == nullptr) {
    return nullptr;
  }
  auto add = [next = items_of(list).data()](PyObject* item) mutable {
    *next++ = Ref::borrow(item).release();
    return true;
  };
  if (is_text || PyBytes_CheckExact(source)) {
    const std::span objects = is_text ? std::span(cpython::kCharacters) : cpython::kBytes;
    for (const unsigned char code : is_text ? cpython::view_of(source) : bytes_in(source)) {
      add(objects[code]);
    }
  } else {
    all_in(source, add);
  }
  return list;
}

bool is_container(PyObject* source) noexcept {
  if (PyList_CheckExact(source) || PyTuple_CheckExact(source) || makes_its_items(source)) {
    return true;
  }
  bool has_items = false;
  const auto stop = [&](PyObject* /*item*/) { return !(has_items = true); };
  return all_in(source, stop) || has_items || Py_IS_TYPE(source, &PyDictItems_Type);
}

bool has_plain_items(PyObject* source, Use use) noexcept {
  const auto is_plain = [use](PyObject* item) { return cpython::is_plain(item, use); };
  if (Py_IS_TYPE(source, &PyDictItems_Type)) {
    return all_in_dict(viewed(source), [&](PyObject* key, PyObject* value) {
      return is_plain(key) && is_plain(value);
    });
  }
  return makes_its_items(source) || all_in(source, is_plain);
}

}  // namespace pyhook::native
