// Takes an exception to its handler, for the driver and for compiled code.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// Makes it the exception that is being handled, and gives the one before or None.
Ref start_handling(Ref exception) noexcept;
// Moves the innermost frame to its handler for the exception that is set. If it has none, pops it.
bool unwind(Run& run, Outcome outcome) noexcept;

// The record of a frame that a virtual error has left, as specialise/catching.py has its parts.
// It takes their references.
PyObject* new_unwound(std::span<PyObject*> parts) noexcept;
// Raises the error through those frames, or None, and catches it in the innermost real one.
Ref with_traceback(Run& run, PyObject* type, PyObject* error, PyObject* left) noexcept;

}  // namespace pyhook::native
