#include "cpython/internals.h"
// internals.h goes first.
#include <algorithm>

#include "cpython/debugger.h"

namespace pyhook::cpython {

bool is_observed(PyThreadState* thread) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return thread->c_tracefunc != nullptr || thread->c_profilefunc != nullptr;
#else
  return std::ranges::any_of(thread->interp->monitors.tools, [](auto tools) { return tools != 0; });
#endif
}

_PyFrameEvalFunction* frame_hook_slot(PyThreadState* thread) noexcept {
  return &thread->interp->eval_frame;
}

}  // namespace pyhook::cpython
