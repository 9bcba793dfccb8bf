// Turns of `itertools.product` and its kin. They copy their items and keep them, so a turn runs no
// Python and frees nothing.
#pragma once

#include "native/objects.h"

namespace pyhook::native {

// Negative for another class.
inline Word combining_kind(PyTypeObject* type) noexcept {
  using cpython::Library;
  const Library kind = cpython::library_type(type);
  return kind <= Library::combinations_with_replacement ? static_cast<Word>(kind) - 1 : -1;
}

// A new reference, `end` with none of its own, or null if there is no memory. The iterator fills
// its own tuple again unless that is still in use, so a caller that may keep it asks for a copy.
PyObject* next_combination(Run* run, PyObject* iterator, PyObject* end, Word kind,
                           Word copies) noexcept;

}  // namespace pyhook::native
