#pragma once

#include "cpython/compat.h"

namespace pyhook::native {

// Takes the path of NumPy's core module, as bytes. Gives whether it has the routines.
PyObject* find_vector_math(PyObject* module, PyObject* path) noexcept;

}  // namespace pyhook::native
