// What other threads want of the one that has the GIL.
#pragma once

#include <Python.h>

namespace pyhook::cpython {

// Whether another thread has waited for a whole switch interval.
bool is_gil_wanted(PyThreadState* thread) noexcept;
// Whether the interpreter has no other thread.
bool is_only_thread(PyThreadState* thread) noexcept;

}  // namespace pyhook::cpython
