// Tells a debugger, which has to see the function's own lines, from coverage and profilers.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

// The last monitoring version under which no debugger was registered.
inline std::uint64_t debugger_free_version = 0;

inline bool may_be_debugged(PyThreadState* thread) noexcept {
  return thread->c_tracefunc != nullptr || monitoring_version(thread) != debugger_free_version;
}

// Any trace function but coverage.py's counts as a debugger.
bool is_debugged(PyThreadState* thread) noexcept;

}  // namespace pyhook::cpython
