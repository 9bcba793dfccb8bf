#include "cpython/internals.h"
// internals.h goes first.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>

#include "cpython/debugger.h"
#include "cpython/interpreter_frame.h"
#include "cpython/live_frame.h"

namespace pyhook::cpython {
namespace {

bool generators_keep_callers = false;

_PyStackChunk* allocate_chunk(std::size_t size) noexcept {
  PyObjectArenaAllocator arenas;
  PyObject_GetArenaAllocator(&arenas);
  auto* const chunk = static_cast<_PyStackChunk*>(arenas.alloc(arenas.ctx, size));
  if (chunk == nullptr) {
    Py_FatalError("no memory for a frame");
  }
  chunk->size = size;
  return chunk;
}

void free_chunk(_PyStackChunk* chunk) noexcept {
  PyObjectArenaAllocator arenas;
  PyObject_GetArenaAllocator(&arenas);
  arenas.free(arenas.ctx, chunk, chunk->size);
}

void use_chunk(PyThreadState* thread, _PyStackChunk* chunk) noexcept {
  thread->datastack_chunk = chunk;
  thread->datastack_top = chunk->data + chunk->top;
  thread->datastack_limit =
      reinterpret_cast<PyObject**>(reinterpret_cast<char*>(chunk) + chunk->size);
}

// A chunk is freed with the frame at its start, so a kept one has none there.
void link_chunk(PyThreadState* thread, _PyStackChunk* chunk, bool is_kept) noexcept {
  _PyStackChunk* const below = thread->datastack_chunk;
  chunk->previous = below;
  chunk->top = is_kept || below == nullptr ? 1 : 0;
  if (below != nullptr) {
    below->top = thread->datastack_top - below->data;
  }
  use_chunk(thread, chunk);
}

// Starts a chunk of the data stack in the way that the evaluator does, since that may free it.
[[gnu::noinline]] void add_chunk(PyThreadState* thread, std::size_t words) noexcept {
  std::size_t size = std::size_t{16} * 1024;
  while (size < (words + 1000) * sizeof(PyObject*)) {
    size *= 2;
  }
  link_chunk(thread, allocate_chunk(size), false);
}

_PyStackChunk* spare_chunk = nullptr;

#if PY_VERSION_HEX < 0x030D0000

void free_space(PyThreadState* thread, Frame* frame) noexcept {
  auto** const start = reinterpret_cast<PyObject**>(frame);
  _PyStackChunk* const chunk = thread->datastack_chunk;
  if (start != chunk->data) {
    thread->datastack_top = start;
    return;
  }
  use_chunk(thread, chunk->previous);
  free_chunk(chunk);
}

// A traceback outlives the frame, so its frame object takes the contents and a link to the caller.
void move_into(PyFrameObject* object, Frame* frame) noexcept {
  PyFrameObject* const caller = [object] {
    const ErrorSetAside set_aside;
    return PyFrame_GetBack(object);
  }();
  auto* const copy = reinterpret_cast<Frame*>(object->_f_frame_data);
  std::memcpy(copy, frame, (kHeaderWords + frame->stacktop) * sizeof(PyObject*));
  copy->owner = FRAME_OWNED_BY_FRAME_OBJECT;
  copy->previous = nullptr;
  object->f_frame = copy;
  object->f_back = caller;
  if (PyObject_GC_IsTracked(as_object(object)) == 0) {
    PyObject_GC_Track(object);
  }
}

void clear_and_pop(PyThreadState* thread, Frame* frame) noexcept {
  Ref object = Ref::steal(as_object(std::exchange(frame->frame_obj, nullptr)));
  if (object && Py_REFCNT(object.get()) > 1) {
    move_into(reinterpret_cast<PyFrameObject*>(object.get()), frame);
    object = {};
  } else {
    object = {};
    for (PyObject* const local : std::span(+frame->localsplus, frame->stacktop)) {
      const Ref dropped = Ref::steal(local);
    }
#if PY_VERSION_HEX < 0x030C0000
    PyObject* const function = as_object(frame->f_func);
#else
    PyObject* const function = frame->f_funcobj;
#endif
    for (PyObject* const owned : {frame->f_locals, function, as_object(frame->f_code)}) {
      const Ref dropped = Ref::steal(owned);
    }
  }
  free_space(thread, frame);
}

#else

void clear_and_pop(PyThreadState* thread, Frame* frame) noexcept {
  _PyEval_FrameClearAndPop(thread, frame);
}

#endif

[[maybe_unused]] void announce_call(PyThreadState* thread) noexcept {
  PyFrameObject* const frame = PyThreadState_GetFrame(thread);
  const Ref owned = Ref::steal(as_object(frame));
  if (frame == nullptr) {
    return;
  }
  const Untraced untraced;
  Ref tracer = Ref::borrow(frame->f_trace);
  if (thread->c_tracefunc != nullptr) {
    thread->c_tracefunc(thread->c_traceobj, frame, PyTrace_CALL, Py_None);
  }
  if (PyErr_Occurred() == nullptr && thread->c_profilefunc != nullptr) {
    thread->c_profilefunc(thread->c_profileobj, frame, PyTrace_CALL, Py_None);
  }
  PyErr_Clear();
  tracer = Ref::steal(std::exchange(frame->f_trace, tracer.release()));
}

}  // namespace

RoomyStack::RoomyStack(PyThreadState* thread) noexcept : thread_(thread) {
  constexpr std::size_t kSize = std::size_t{512} * 1024;
  if (thread->datastack_chunk != nullptr && thread->datastack_chunk->size < kSize) {
    chunk_ = spare_chunk != nullptr ? std::exchange(spare_chunk, nullptr) : allocate_chunk(kSize);
    link_chunk(thread, chunk_, true);
  }
}

RoomyStack::~RoomyStack() {
  if (chunk_ != nullptr) {
    use_chunk(thread_, chunk_->previous);
    if (_PyStackChunk* const extra = std::exchange(spare_chunk, chunk_)) {
      free_chunk(extra);
    }
  }
}

PyObject** LiveFrame::reserve(PyThreadState* thread, int words) noexcept {
  const std::size_t size = kHeaderWords + words;
  if (thread->datastack_top == nullptr ||
      static_cast<std::size_t>(thread->datastack_limit - thread->datastack_top) <= size) {
    add_chunk(thread, size);
  }
  return thread->datastack_top + kHeaderWords;
}

LiveFrame LiveFrame::push(PyThreadState* thread, PyObject* function, PyCodeObject* code, int words,
                          int spare) noexcept {
  PyObject** const end = reserve(thread, words + spare) + words + spare;
  auto* const frame = reinterpret_cast<Frame*>(std::exchange(thread->datastack_top, end));
  // For so few words, `memset` is slower. `reserve` has left room for one more.
  std::memset(static_cast<void*>(frame), 0, kHeaderWords * sizeof(PyObject*));
  for (int index = 0; index < words; index += 2) {
    std::memset(static_cast<void*>(frame->localsplus + index), 0, 2 * sizeof(PyObject*));
    std::atomic_signal_fence(std::memory_order_seq_cst);  // or the compiler would make it one call
  }
  LiveFrame live;
  live.frame_ = frame;
  live.slots_ = reinterpret_cast<PyObject**>(frame->localsplus);
  live.bytecode_ = code->co_code_adaptive;
  live.object_ = &frame->frame_obj;
  start_frame(frame, function, code);
#if PY_VERSION_HEX < 0x030D0000
  live.instruction_ = reinterpret_cast<char**>(&frame->prev_instr);
  live.locate(-2);
#else
  live.instruction_ = reinterpret_cast<char**>(&frame->instr_ptr);
  live.locate(0);
#endif
  frame->owner = FRAME_OWNED_BY_THREAD;
  frame->previous = std::exchange(current_frame(thread), frame);
  --calls_left(thread);
  return live;
}

bool probe_ended_generators() noexcept {
  constexpr const char* kProbe = "[*(g := (g.gi_frame for _ in 'a'))][0].f_back is not None";
  const Ref names = Ref::steal(PyDict_New());
  const Ref answer =
      Ref::steal(names ? PyRun_String(kProbe, Py_eval_input, names.get(), names.get()) : nullptr);
  generators_keep_callers = answer.get() == Py_True;
  return static_cast<bool>(answer);
}

void LiveFrame::leave_uncounted(PyThreadState* thread) noexcept {
  calls_left(thread) += std::exchange(count_, 0);
}

void LiveFrame::pop(PyThreadState* thread) const noexcept {
  current_frame(thread) = frame_->previous;
  calls_left(thread) += count_;
  if (is_exposed() && !generators_keep_callers && code_has_flag(code_in(frame_), CO_GENERATOR)) {
    frame_->previous = nullptr;
  }
  clear_and_pop(thread, frame_);
}

PyObject* LiveFrame::resume(PyThreadState* thread, int offset, int depth) const noexcept {
  Frame* const frame = frame_;  // this object may live in the frame
  const int variables = code_in(frame)->co_nlocalsplus;
  for (PyObject*& slot : std::span(slots_ + variables, depth)) {
    slot = to_slot(slot);
  }
  set_top(frame, variables + depth);
#if PY_VERSION_HEX < 0x030C0000
  // 3.11 reports even a stub's return, so a tool that counts in C has to be told of a call.
  if (thread->cframe->use_tracing != 0 && _PyFrame_IsIncomplete(frame) &&
      code_in(frame)->_co_firsttraceable == Py_SIZE(code_in(frame))) {
    announce_call(thread);
  }
#endif
  locate(PY_VERSION_HEX < 0x030D0000 ? offset - 2 : offset);
  current_frame(thread) = frame->previous;
  calls_left(thread) += count_;
  PyObject* const result = _PyEval_EvalFrameDefault(thread, frame, 0);
#if PY_VERSION_HEX < 0x030C0000
  clear_and_pop(thread, frame);
#endif
  return result;
}

bool LiveFrame::is_in_use() const noexcept { return is_exposed() && cpython::is_in_use(frame_); }

bool LiveFrame::is_traced(PyThreadState* thread) const noexcept {
  return is_exposed() && (*object_)->f_trace != nullptr && thread->c_tracefunc != nullptr;
}

void LiveFrame::pass_object_to(Frame* other) const noexcept {
  if (is_in_use() && other->frame_obj == nullptr) {
    other->frame_obj = std::exchange(*object_, nullptr);
    other->frame_obj->f_frame = other;
    std::swap(other->f_locals, frame_->f_locals);
  }
}

const volatile std::uint8_t* eval_breaker(PyThreadState* thread) noexcept {
  static_assert(PY_LITTLE_ENDIAN);
#if PY_VERSION_HEX < 0x030D0000
  return reinterpret_cast<std::uint8_t*>(&thread->interp->ceval.eval_breaker);
#else
  return reinterpret_cast<std::uint8_t*>(&thread->eval_breaker);
#endif
}

void restore_exception(Ref exception) noexcept {
  PyObject* const traceback = PyException_GetTraceback(exception.get());
  PyObject* const type = Ref::borrow(as_object(Py_TYPE(exception.get()))).release();
  PyErr_Restore(type, exception.release(), traceback);
}

Ref catch_exception() noexcept {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Ref owned_type = Ref::steal(type);
  const Ref owned_traceback = Ref::steal(traceback);
  PyException_SetTraceback(value, traceback != nullptr ? traceback : Py_None);
  return Ref::steal(value);
}

}  // namespace pyhook::cpython
