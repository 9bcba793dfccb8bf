#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/compat.h"
#include "cpython/frames.h"
#include "cpython/interpreter_frame.h"

#if PY_VERSION_HEX < 0x030C0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

namespace pyhook::cpython {

Evaluator current_evaluator() noexcept {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
}

Evaluator default_evaluator() noexcept { return _PyEval_EvalFrameDefault; }

void set_evaluator(Evaluator evaluator) noexcept {
  _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), evaluator);
}

PyCodeObject* code_of(Frame* frame) noexcept { return code_in(frame); }

PyFunctionObject* function_of(Frame* frame) noexcept { return as_function(function_in(frame)); }

bool is_function_entry(Frame* frame) noexcept {
  // exec() gives even a function's code a locals mapping.
  return frame->owner == FRAME_OWNED_BY_THREAD && frame->f_locals == nullptr &&
         code_has_flag(code_of(frame), CO_OPTIMIZED);
}

void read_parameters(Frame* frame, std::span<PyObject*> parameters) noexcept {
  const auto* local = frame->localsplus;
  for (PyObject*& parameter : parameters) {
#if PY_VERSION_HEX < 0x030E0000
    parameter = *local++;
#else
    parameter = PyStackRef_AsPyObjectBorrow(*local++);
#endif
  }
}

#if PY_VERSION_HEX < 0x030C0000

void discard(PyThreadState* /*thread*/, Frame* /*frame*/) noexcept {}  // the caller pops it

#elif PY_VERSION_HEX < 0x030D0000

// 3.12 exports no helper. The frame never ran, so it has no frame object and no locals mapping.
void discard(PyThreadState* thread, Frame* frame) noexcept {
  for (PyObject*& local : std::span(+frame->localsplus, frame->stacktop)) {
    const Ref dropped = Ref::steal(std::exchange(local, nullptr));
  }
  for (PyObject* const owned : {frame->f_funcobj, as_object(frame->f_code)}) {
    const Ref dropped = Ref::steal(owned);
  }
  auto** const start = reinterpret_cast<PyObject**>(frame);
  _PyStackChunk* const chunk = thread->datastack_chunk;
  if (start != chunk->data) {
    thread->datastack_top = start;
    return;
  }
  // The frame opened this chunk of the data stack, so the chunk goes with it.
  _PyStackChunk* const below = chunk->previous;
  thread->datastack_chunk = below;
  thread->datastack_top = below->data + below->top;
  thread->datastack_limit =
      reinterpret_cast<PyObject**>(reinterpret_cast<char*>(below) + below->size);
  PyObjectArenaAllocator arenas;
  PyObject_GetArenaAllocator(&arenas);
  arenas.free(arenas.ctx, chunk, chunk->size);
}

std::uint64_t monitoring_version(PyThreadState* thread) noexcept {
  return thread->interp->monitoring_version;
}

#else

void discard(PyThreadState* thread, Frame* frame) noexcept {
  _PyEval_FrameClearAndPop(thread, frame);
}

#endif

CodeSlot::CodeSlot(freefunc release) noexcept
    : index_(PyUnstable_Eval_RequestCodeExtraIndex(release)) {}

void* CodeSlot::get(PyCodeObject* code) const noexcept {
  void* value = nullptr;
  PyUnstable_Code_GetExtra(as_object(code), index_, &value);
  return value;
}

bool CodeSlot::set(PyCodeObject* code, void* value) const noexcept {
  return PyUnstable_Code_SetExtra(as_object(code), index_, value) == 0;
}

}  // namespace pyhook::cpython
