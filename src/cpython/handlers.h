// The Python code that a plain C function may run on its way: signal handlers and audit hooks.
#pragma once

#include <Python.h>

namespace pyhook::cpython {

// While it lives, neither `PyErr_CheckSignals` nor an allocation runs anything. A signal waits for
// the next poll.
class HandlersPutOff {
 public:
  explicit HandlersPutOff(PyThreadState* thread) noexcept;
  HandlersPutOff(const HandlersPutOff&) = delete;
  HandlersPutOff& operator=(const HandlersPutOff&) = delete;
  ~HandlersPutOff();

 private:
  PyInterpreterState* interpreter_;
  unsigned long main_thread_;
  int collects_;
  [[maybe_unused]] int other_work_ = 0;  // what else this version's check would start
};

bool has_audit_hooks(PyThreadState* thread) noexcept;

}  // namespace pyhook::cpython
