#include "cpython/internals.h"
// internals.h goes first.
#include <internal/pycore_runtime.h>

#include "cpython/bytecode.h"
#include "cpython/interpreter_frame.h"
#include "cpython/sampling.h"

namespace pyhook::cpython {
namespace {

_gil_runtime_state& gil() noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return _PyRuntime.ceval.gil;
#else
  return *_PyRuntime.interpreters.main->ceval.gil;
#endif
}

PyThreadState* holder() noexcept {
#if PY_VERSION_HEX < 0x030D0000
  const int locked = __atomic_load_n(&gil().locked._value, __ATOMIC_RELAXED);
  const auto last = __atomic_load_n(&gil().last_holder._value, __ATOMIC_RELAXED);
  return locked == 1 ? reinterpret_cast<PyThreadState*>(last) : nullptr;
#else
  const int locked = __atomic_load_n(&gil().locked, __ATOMIC_RELAXED);
  return locked == 1 ? __atomic_load_n(&gil().last_holder, __ATOMIC_RELAXED) : nullptr;
#endif
}

bool is_backward_jump(unsigned opcode) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return opcode == JUMP_BACKWARD ||
         (opcode >= POP_JUMP_BACKWARD_IF_NOT_NONE && opcode <= POP_JUMP_BACKWARD_IF_TRUE);
#else
  return opcode == JUMP_BACKWARD;
#endif
}

}  // namespace

const PyThreadState* gil_holder() noexcept { return holder(); }

PyThreadState* interrupt_gil_holder(PyThreadState* own) noexcept {
  pthread_mutex_lock(&gil().mutex);  // The holder cannot let go, or end, while this is held.
  PyThreadState* const found = holder();
  if (found != nullptr) {
#if PY_VERSION_HEX < 0x030D0000
    __atomic_store_n(&own->interp->ceval.gil_drop_request._value, 1, __ATOMIC_RELAXED);
    __atomic_store_n(&own->interp->ceval.eval_breaker._value, 1, __ATOMIC_RELAXED);
#else
    __atomic_fetch_or(&found->eval_breaker, 1U, __ATOMIC_SEQ_CST);  // _PY_GIL_DROP_REQUEST_BIT
#endif
  }
  pthread_mutex_unlock(&gil().mutex);
  PyEval_RestoreThread(own);
  PyThreadState* each = PyInterpreterState_ThreadHead(own->interp);
  while (each != nullptr && each != found) {
    each = each->next;
  }
  return each;
}

Frame* top_frame(PyThreadState* thread) noexcept { return current_frame(thread); }

bool has_started(Frame* frame) noexcept { return !_PyFrame_IsIncomplete(frame); }

Frame* caller_of(Frame* frame) noexcept {
  frame = frame->previous;
  while (frame != nullptr && !has_started(frame)) {
    frame = frame->previous;
  }
  return frame;
}

bool is_between_instructions(Frame* frame) noexcept {
  Ref owner;
  const std::span bytecode = plain_bytecode(code_in(frame), owner);
  const auto offset = 2 * static_cast<std::size_t>(_PyInterpreterFrame_LASTI(frame));
  return offset < bytecode.size() &&
         (is_backward_jump(bytecode[offset]) || bytecode[offset] == RESUME);
}

std::vector<int> loop_headers(PyCodeObject* code) noexcept {
  std::vector<int> headers;
  for (const Instruction& each : instructions_of(code)) {
    if (is_backward_jump(each.opcode)) {
      headers.push_back(each.end - 2 * static_cast<int>(each.argument));
    }
  }
  return headers;
}

}  // namespace pyhook::cpython
