#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/gil.h"

namespace pyhook::cpython {

bool is_gil_wanted(PyThreadState* thread) noexcept {
#if PY_VERSION_HEX < 0x030D0000
  return thread->interp->ceval.gil_drop_request._value != 0;
#else
  return (thread->eval_breaker & 1U) != 0;  // pycore_ceval.h names this bit, but is not C++
#endif
}

bool is_only_thread(PyThreadState* thread) noexcept {
  return thread->prev == nullptr && thread->next == nullptr;
}

}  // namespace pyhook::cpython
