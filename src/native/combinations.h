// Turns of `itertools.product` and its kin. They copy their items and keep them, so a turn runs no
// Python and frees nothing.
#pragma once

#include "native/objects.h"

namespace pyhook::native {

// Negative for another class.
Word combining_kind(PyTypeObject* type) noexcept;

// A new reference, `end` with none of its own, or null if there is no memory. The iterator fills
// its own tuple again unless that is still in use, so a caller that may keep it asks for a copy.
PyObject* next_combination(Run* run, PyObject* iterator, PyObject* end, Word kind,
                           Word copies) noexcept;

}  // namespace pyhook::native
