// Turns of `itertools.product` and its kin. They copy their items and keep them, so a turn runs no
// Python and frees nothing.
#pragma once

#include "native/objects.h"

namespace pyhook::native {

// Negative for a class that has not been recognised. It compares no names, since every turn asks.
Word combining_kind(PyTypeObject* type) noexcept;
// Whether a class that has no kind yet is one of them. If so, it has its kind from now on.
bool recognise_combining(PyTypeObject* type) noexcept;

// A new reference, `end` with none of its own, or null if there is no memory. The iterator fills
// its own tuple again unless that is still in use, so a caller that may keep it asks for a copy.
PyObject* next_combination(Run* run, PyObject* iterator, PyObject* end, Word kind,
                           Word copies) noexcept;

}  // namespace pyhook::native
