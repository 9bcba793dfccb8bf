// Routines on lists.
#include "native/objects.h"

namespace pyhook::native {
namespace {

std::span<PyObject*> items_of(PyObject* sequence) noexcept {
  return {reinterpret_cast<PyListObject*>(sequence)->ob_item,
          static_cast<std::size_t>(Py_SIZE(sequence))};
}

Word succeeded(int status) noexcept {
  if (status != 0) {
    PyErr_Clear();
  }
  return static_cast<Word>(status == 0);
}

// This and the next two take the reference to the atom.
Word store_atom(PyObject** slot, PyObject* atom) noexcept {
  Ref owned = Ref::steal(atom);
  if (*slot != nullptr && !is_atom(*slot) && Py_TYPE(*slot) != Py_TYPE(atom)) {
    return 0;
  }
  const Ref old = Ref::steal(std::exchange(*slot, owned.release()));
  return 1;
}

Word list_append(PyObject* list, PyObject* atom) noexcept {
  return succeeded(PyList_Append(list, Ref::steal(atom).get()));
}

Word list_insert(PyObject* list, Word index, PyObject* atom) noexcept {
  return succeeded(PyList_Insert(list, index, Ref::steal(atom).get()));
}

// The index is in range, and its item is an atom.
void list_delete(PyObject* list, Word index) noexcept {
  const std::span items = items_of(list);
  const Ref dropped = Ref::steal(items[index]);
  std::shift_left(items.begin() + index, items.end(), 1);
  Py_SET_SIZE(list, Py_SIZE(list) - 1);
}

PyObject* new_list(Run* run, Word size) noexcept {
  const cpython::NoCollection no_collection;
  return run->keep(PyList_New(size));
}

// A new list of `count` atoms, from `start` on by `step`, as many times over as asked.
PyObject* list_slice(Run* run, PyObject* list, Word start, Word step, Word count,
                     Word times) noexcept {
  const std::span items = items_of(list);
  Word size = 0;
  for (Word index = 0; index < count; ++index) {
    if (!is_atom(items[start + index * step])) {
      return nullptr;
    }
  }
  PyObject* const made = __builtin_mul_overflow(count, std::max<Word>(times, 0), &size)
                             ? nullptr
                             : new_list(run, size);
  PyObject** next = made != nullptr ? items_of(made).data() : nullptr;
  for (Word done = 0; made != nullptr && done < size; done += count) {
    for (Word index = 0; index < count; ++index) {
      *next++ = Ref::borrow(items[start + index * step]).release();
    }
  }
  return made;
}

// Replaces `count` atoms from `start` on with a slice of atoms, which may be of the same list.
Word list_assign(Run* run, PyObject* list, Word start, Word count, PyObject* source, Word first,
                 Word step, Word size) noexcept {
  constexpr Word kShort = 64;
  const std::span old = items_of(list).subspan(start, count);
  if (!std::ranges::all_of(old, is_atom)) {
    return 0;
  }
  if (size != count || size > kShort) {
    PyObject* const copy = list_slice(run, source, first, step, size, 1);
    if (copy == nullptr) {
      return 0;
    }
    const Word status = succeeded(PyList_SetSlice(list, start, start + count, copy));
    run->temporaries.pop_back();
    return status;
  }
  std::array<PyObject*, kShort> fresh;  // NOLINT(*-member-init): only `size` of them are used
  PyObject** const items = items_of(source).data() + first;
  for (Word index = 0; index < size; ++index) {
    fresh[index] = items[index * step];
    if (!is_atom(fresh[index])) {
      return 0;
    }
  }
  for (PyObject*& each : std::span(fresh.data(), size)) {
    each = Ref::borrow(each).release();
  }
  for (Word index = 0; index < size; ++index) {
    const Ref dropped = Ref::steal(std::exchange(old[index], fresh[index]));
  }
  return 1;
}

const Routines kRoutines{
    symbol("store_atom", store_atom),   symbol("list_append", list_append),
    symbol("list_insert", list_insert), symbol("list_delete", list_delete),
    symbol("new_list", new_list),       symbol("list_slice", list_slice),
    symbol("list_assign", list_assign),
};

}  // namespace
}  // namespace pyhook::native
