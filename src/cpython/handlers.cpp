#include "cpython/internals.h"
// internals.h goes first.
#include <internal/pycore_runtime.h>

#include <atomic>
#include <utility>

#include "cpython/handlers.h"

#if PY_VERSION_HEX < 0x030D0000
// pycore_ceval.h declares this, but is not C++.
extern "C" PyAPI_FUNC(void) _PyEval_SignalReceived(PyInterpreterState*);  // NOLINT
#endif

namespace pyhook::cpython {

// Only the main thread runs handlers, and for this while no thread is that one.
HandlersPutOff::HandlersPutOff(PyThreadState* thread) noexcept
    : interpreter_(thread->interp),
      main_thread_(std::exchange(_PyRuntime.main_thread, 0)),
      collects_(std::exchange(interpreter_->gc.enabled, 0)) {
#if PY_VERSION_HEX >= 0x030E0000
  other_work_ = std::exchange(interpreter_->config.remote_debug, 0);
#elif PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030D0000
  other_work_ = std::exchange(interpreter_->ceval.gc_scheduled._value, 0);
#endif
}

HandlersPutOff::~HandlersPutOff() {
  _PyRuntime.main_thread = main_thread_;
  interpreter_->gc.enabled = collects_;
#if PY_VERSION_HEX >= 0x030E0000
  interpreter_->config.remote_debug = other_work_;
#elif PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030D0000
  interpreter_->ceval.gc_scheduled._value = other_work_;
#endif
#if PY_VERSION_HEX < 0x030D0000
  // A signal that came meanwhile has not set the evaluator's flag.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (_PyRuntime.ceval.signals_pending._value != 0 && main_thread_ == PyThread_get_thread_ident())
      [[unlikely]] {
    _PyEval_SignalReceived(_PyRuntime.interpreters.main);
  }
#endif
}

bool has_audit_hooks(PyThreadState* thread) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return thread->interp->audit_hooks != nullptr || _PyRuntime.audit_hook_head != nullptr;
#else
  return thread->interp->audit_hooks != nullptr || _PyRuntime.audit_hooks.head != nullptr;
#endif
}

}  // namespace pyhook::cpython
