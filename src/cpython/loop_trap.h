// Gets control at the header of a loop that the evaluator is running.
//
// Only a trace function or a monitoring callback may change where a frame goes on. 3.11 has the
// first, which slows the whole thread, so there the trap is soon cleared. Later versions instrument
// just the one code object.
#pragma once

#include "cpython/frames.h"

namespace pyhook::cpython {

// Called with the thread's current frame, before the instruction at this byte offset. It need not
// be a header. False if an exception is set.
using LoopCallback = bool (*)(PyThreadState* thread, Frame* frame, int offset) noexcept;
inline LoopCallback loop_callback = nullptr;

// The evaluator must be what runs the thread's current frame.
void set_loop_trap(PyThreadState* thread, PyCodeObject* code) noexcept;
void clear_loop_trap(PyThreadState* thread, PyCodeObject* code) noexcept;
// Gives back the number of the monitoring tool. No trap may be left.
void free_trap_tool(PyThreadState* thread) noexcept;
// Where the trap is a trace function: removes it, and says whether it was there.
bool clear_tracing_trap(PyThreadState* thread) noexcept;

// After a return from the frame hook: the caller, if a trap that was set before may have missed it.
Frame* untrapped_caller(PyThreadState* thread) noexcept;
// Compiled code that waits for a call of C would take the trace function for a debugger's.
bool can_trap_under(const Frame* top) noexcept;

// While it lives, the thread is as it was before the evaluator called the trap.
class OutsideTrap {
 public:
  explicit OutsideTrap(PyThreadState* thread) noexcept;
  OutsideTrap(const OutsideTrap&) = delete;
  OutsideTrap& operator=(const OutsideTrap&) = delete;
  ~OutsideTrap() { PyThreadState_EnterTracing(thread_); }

 private:
  PyThreadState* thread_;
};

}  // namespace pyhook::cpython
