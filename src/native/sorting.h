// The state that a list is in while `list.sort` calls its key function.
#pragma once

#include "native/objects.h"

namespace pyhook::native {

// Moves a list's storage to a new list, and returns that. The emptied one gets CPython's mark, a
// capacity of -1, which any change overwrites.
PyObject* begin_sort(PyObject* module, PyObject* list) noexcept;

// Takes both lists, moves the storage back, and tells whether the mark was overwritten.
PyObject* end_sort(PyObject* module, PyObject* arguments) noexcept;

}  // namespace pyhook::native
