// Calls of the functions of `operator` and their like, at a site that sees too many to tell apart.
// On numbers and strings they run no Python, and so need no frames.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// Takes a tuple of those functions, and keeps it.
PyObject* set_operators(PyObject* module, PyObject* functions) noexcept;

// The result of either kind of call. Null, with nothing done, for another callee, other operands or
// an error.
PyObject* call_operator(Run& run, const Step& step, PyObject** top) noexcept;

}  // namespace pyhook::native
