// Compares NumPy values bit for bit, except that any NaN equals any other.
#pragma once

#include <pyhook/ref.h>

namespace pyhook::numpy {

// A scalar whose type and bytes say all about it.
bool is_number(PyObject* value) noexcept;
// For two such scalars of one type.
bool same_number(PyObject* left, PyObject* right) noexcept;

// Whether the array's bytes are its values, and not pointers to them.
bool holds_plain_data(PyObject* array) noexcept;
// For two such arrays of one dtype, of which `copy` is C-contiguous. Compares the shapes too.
bool same_elements(PyObject* array, PyObject* copy) noexcept;

}  // namespace pyhook::numpy
