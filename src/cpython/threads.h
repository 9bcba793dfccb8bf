#pragma once

#include <Python.h>

// Every version exports this, but from 3.13 only an internal header declares it.
extern "C" int _PyOS_IsMainThread();  // NOLINT

namespace pyhook::cpython {

// Only the main thread runs signal handlers, or may set them.
inline bool is_main_thread() noexcept { return _PyOS_IsMainThread() != 0; }

}  // namespace pyhook::cpython
