// Routines on lists. One that is given an item takes its reference.
#include "native/containers.h"
#include "native/objects.h"

namespace pyhook::native {
namespace {

Word store_atom(PyObject** slot, PyObject* atom) noexcept {
  Ref owned = Ref::steal(atom);
  if (!is_atom(*slot)) {
    return 0;
  }
  PyObject* const old = std::exchange(*slot, owned.release());
  if (Py_REFCNT(old) == 1) {
    cpython::free_leaf(old);
  } else {
    const Ref dropped = Ref::steal(old);
  }
  return 1;
}

[[gnu::noinline]] Word store_new_int(PyObject** slot, Word value) noexcept {
  PyObject* const boxed = or_clear(cpython::new_int(value));
  return boxed != nullptr ? store_atom(slot, boxed) : 0;
}

// An int that only the slot refers to is changed in place. The usual cases call nothing.
Word store_int(PyObject** slot, Word value) noexcept {
  PyObject* const old = *slot;
  if (!PyLong_CheckExact(old)) [[unlikely]] {
    return store_new_int(slot, value);
  }
  if (Py_REFCNT(old) == 1) {
    return cpython::overwrite_int(old, value) ? 1 : store_new_int(slot, value);
  }
  if (!cpython::is_shared_int(value)) {
    return store_new_int(slot, value);
  }
  *slot = Ref::borrow(cpython::shared_int(value)).release();
  Py_SET_REFCNT(old, Py_REFCNT(old) - 1);
  return 1;
}

// The item may be borrowed elsewhere, so it has to outlive a failure.
Word added(Run* run, PyObject* item, int status) noexcept {
  Ref owned = Ref::steal(item);
  if (status < 0) {
    run->keep(owned.release());
  }
  return succeeded(status);
}

bool has_room(PyObject* list, Word more) noexcept {
  return reinterpret_cast<PyListObject*>(list)->allocated - Py_SIZE(list) >= more;
}

Word append_in_room(PyObject* list, PyObject* item) noexcept {
  Py_SET_SIZE(list, Py_SIZE(list) + 1);
  items_of(list).back() = item;
  return 1;
}

[[gnu::noinline]] Word append_to_full(Run* run, PyObject* list, PyObject* item) noexcept {
  // A list that is being sorted has a room of -1.
  return has_room(list, 0) && cpython::grow_list(list)
             ? append_in_room(list, item)
             : added(run, item, PyList_Append(list, item));
}

Word list_append(Run* run, PyObject* list, PyObject* item) noexcept {
  return has_room(list, 1) ? append_in_room(list, item) : append_to_full(run, list, item);
}

Word list_insert(Run* run, PyObject* list, Word index, PyObject* item) noexcept {
  const Word size = Py_SIZE(list);
  if (!has_room(list, 1)) {
    return added(run, item, PyList_Insert(list, index, item));
  }
  Py_SET_SIZE(list, size + 1);
  const Word place = std::clamp<Word>(index < 0 ? index + size : index, 0, size);
  const std::span rest = items_of(list).subspan(place);
  std::shift_right(rest.begin(), rest.end(), 1);
  rest.front() = item;
  return 1;
}

// The index is in range. Gives the reference that the list had.
PyObject* list_take(PyObject* list, Word index) noexcept {
  constexpr Word kLong = 256;
  const std::span rest = items_of(list).subspan(index);
  PyObject* const item = rest.front();
  if (Py_SIZE(list) > kLong && has_room(list, 2 * Py_SIZE(list))) [[unlikely]] {
    Ref kept = Ref::borrow(item);  // This way gives memory back.
    if (succeeded(PyList_SetSlice(list, index, index + 1, nullptr)) != 0) {
      return kept.release();
    }
  }
  std::shift_left(rest.begin(), rest.end(), 1);
  Py_SET_SIZE(list, Py_SIZE(list) - 1);
  return item;
}

PyObject* new_list(Run* run, Word size) noexcept {
  run->note_allocation();
  return or_clear(cpython::new_list(size));
}

PyObject** copy_items(PyObject** to, PyObject* list, Word start, Word step, Word count) noexcept {
  PyObject** const from = cpython::elements_of(list).data();
  if (step == 1 && count > 0 && has_runs({from + start, from + start + count})) [[unlikely]] {
    PyObject** const end = from + start + count;
    for (PyObject** first = from + start; first != end;) {
      PyObject* const item = *first;
      PyObject** const last =
          std::find_if(first, end, [item](PyObject* each) { return each != item; });
      Py_SET_REFCNT(item, Py_REFCNT(item) + (last - first));
      first = last;
    }
    return std::copy(from + start, end, to);
  }
  for (Word index = 0; index < count; ++index) {
    *to++ = Ref::borrow(from[start + index * step]).release();
  }
  return to;
}

// A new list of some slices, as many times over as asked. Each is four words: the list or tuple,
// the start, the step and the count.
PyObject* list_slices(Run* run, const Word* slices, Word parts, Word times) noexcept {
  const std::span words(slices, 4 * parts);
  Word count = 0;
  for (std::size_t at = 0; at < words.size(); at += 4) {
    count += words[at + 3];
  }
  Word size = 0;
  PyObject* const made = __builtin_mul_overflow(count, std::max<Word>(times, 0), &size)
                             ? nullptr
                             : new_list(run, size);
  PyObject** next = made != nullptr ? items_of(made).data() : nullptr;
  if (made != nullptr && parts == 1 && count == 1) {  // Such as `[0] * size`.
    PyObject* const item = cpython::elements_of(reinterpret_cast<PyObject*>(words[0]))[words[1]];
    std::fill_n(next, size, item);
    Py_SET_REFCNT(item, Py_REFCNT(item) + size);
    return made;
  }
  for (Word done = 0; made != nullptr && done < size; done += count) {
    for (std::size_t at = 0; at < words.size(); at += 4) {
      next = copy_items(next, reinterpret_cast<PyObject*>(words[at]), words[at + 1], words[at + 2],
                        words[at + 3]);
    }
  }
  return made;
}

// Slices of a list that cover the part which they replace only move its items about.
bool permute(PyObject* list, Word start, Word count, std::span<const Word> words) noexcept {
  constexpr Word kShort = 256;
  const auto lowest = [words](std::size_t at) {
    return words[at + 2] == 1 ? words[at + 1] : words[at + 1] - words[at + 3] + 1;
  };
  Word total = 0;
  for (std::size_t at = 0; at < words.size(); at += 4) {
    const Word low = lowest(at);
    const Word size = words[at + 3];
    if (words[at] != reinterpret_cast<Word>(list) || std::abs(words[at + 2]) != 1 ||
        (size != 0 && (low < start || low + size > start + count))) {
      return false;
    }
    for (std::size_t other = 0; other < at; other += 4) {
      if (std::max(low, lowest(other)) < std::min(low + size, lowest(other) + words[other + 3])) {
        return false;
      }
    }
    total += size;
  }
  if (total != count || count > kShort) {
    return false;
  }
  PyObject** const items = items_of(list).data();
  std::array<PyObject*, kShort> moved;  // NOLINT(*-member-init): only `count` of them are used
  PyObject** next = moved.data();
  for (std::size_t at = 0; at < words.size(); at += 4) {
    for (Word index = 0; index < words[at + 3]; ++index) {
      *next++ = items[words[at + 1] + index * words[at + 2]];
    }
  }
  std::copy_n(moved.data(), count, items + start);
  return true;
}

// Replaces `count` items from `start` on with some slices, which may be of the same list.
Word list_assign(Run* run, PyObject* list, Word start, Word count, const Word* slices,
                 Word parts) noexcept {
  if (parts == 1 && slices[0] == reinterpret_cast<Word>(list) && slices[2] == -1 &&
      slices[3] == count && slices[1] == start + count - 1) {
    std::ranges::reverse(items_of(list).subspan(start, count));
    return 1;
  }
  if (permute(list, start, count, std::span(slices, 4 * parts))) {
    return 1;
  }
  Ref fresh = Ref::steal(list_slices(run, slices, parts, 1));
  if (fresh && Py_SIZE(fresh.get()) == count) {
    std::ranges::swap_ranges(items_of(list).subspan(start, count), items_of(fresh.get()));
    run->drop(fresh.release());
    return 1;
  }
  const cpython::NoCollection no_collection;
  Ref old = Ref::steal(fresh ? or_clear(PyList_GetSlice(list, start, start + count)) : nullptr);
  if (!old || succeeded(PyList_SetSlice(list, start, start + count, fresh.get())) == 0) {
    return 0;
  }
  run->drop(old.release());
  return 1;
}

const Routines kRoutines{
    symbol("store_atom", store_atom),   symbol("list_append", list_append),
    symbol("list_insert", list_insert), symbol("list_take", list_take),
    symbol("new_list", new_list),       symbol("list_slices", list_slices),
    symbol("list_assign", list_assign), symbol("store_int", store_int),
};

}  // namespace
}  // namespace pyhook::native
