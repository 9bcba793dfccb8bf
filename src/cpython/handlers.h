// The Python code that a plain C function may run on its way: signal handlers and audit hooks.
#pragma once

#include <Python.h>

namespace pyhook::cpython {

// While it lives, `PyErr_CheckSignals` runs nothing. A signal waits for the next poll.
class SignalsPutOff {
 public:
  explicit SignalsPutOff(PyThreadState* thread) noexcept;
  SignalsPutOff(const SignalsPutOff&) = delete;
  SignalsPutOff& operator=(const SignalsPutOff&) = delete;
  ~SignalsPutOff();

 private:
  [[maybe_unused]] PyInterpreterState* interpreter_;
  unsigned long main_thread_;
  [[maybe_unused]] int other_work_ = 0;  // what else this version's check would start
};

bool has_audit_hooks(PyThreadState* thread) noexcept;

}  // namespace pyhook::cpython
