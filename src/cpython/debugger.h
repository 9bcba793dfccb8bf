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

// Whether a tracer or a profiler may be on. It would be confused by a return without a call.
bool is_observed(PyThreadState* thread) noexcept;

// Older headers declare this without C linkage.
int untrack_block(unsigned domain, std::uintptr_t address) noexcept asm("PyTraceMalloc_Untrack");

// Whether `tracemalloc` is on. It would count the compiler's memory as the program's.
inline bool traces_memory() noexcept { return untrack_block(0, 0) != -2; }

// Where the PEP 523 hook is kept, or null while there is none.
_PyFrameEvalFunction* frame_hook_slot(PyThreadState* thread) noexcept;

// While it lives, no trace or profile function sees this thread.
class Untraced {
 public:
  Untraced() noexcept { PyThreadState_EnterTracing(thread_); }
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced() { PyThreadState_LeaveTracing(thread_); }

 private:
  PyThreadState* thread_ = PyThreadState_Get();
};

// The same for the profile function alone, since a compiler may need to trace.
class Unprofiled {
 public:
  explicit Unprofiled(bool hide) noexcept
      : function_(hide ? std::exchange(thread_->c_profilefunc, nullptr) : nullptr),
        object_(Ref::borrow(thread_->c_profileobj)) {}
  Unprofiled(const Unprofiled&) = delete;
  Unprofiled& operator=(const Unprofiled&) = delete;
  ~Unprofiled() {
    if (function_ != nullptr && thread_->c_profileobj == object_.get()) {
      thread_->c_profilefunc = function_;
      const Untraced refresh;  // on 3.11, its end makes the evaluator see the change
    }
  }

 private:
  PyThreadState* thread_ = PyThreadState_Get();
  Py_tracefunc function_;
  Ref object_;
};

}  // namespace pyhook::cpython
