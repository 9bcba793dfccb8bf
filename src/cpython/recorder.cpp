// clang-format off
#include "cpython/internals.h"
// clang-format on

#include "cpython/recorder.h"

#include <array>

#include "cpython/compat.h"
#include "cpython/live_frame.h"

namespace pyhook::cpython {
namespace {

thread_local Observer* current = nullptr;

Frame* running_frame() noexcept {
#if PY_VERSION_HEX < 0x030D0000
  return PyThreadState_Get()->cframe->current_frame;
#else
  return PyThreadState_Get()->current_frame;
#endif
}

Frame* caller_of(Frame* frame) noexcept {
  Frame* caller = frame->previous;
  while (caller != nullptr && _PyFrame_IsIncomplete(caller)) {
    caller = caller->previous;
  }
  return caller;
}

PyObject* slot_of(Frame* frame, Py_ssize_t index) noexcept {
#if PY_VERSION_HEX < 0x030E0000
  return frame->localsplus[index];
#else
  const _PyStackRef slot = frame->localsplus[index];
  return PyStackRef_IsNullOrInt(slot) ? nullptr : PyStackRef_AsPyObjectBorrow(slot);
#endif
}

// It leaves equal slots alone, which include the empty ones.
void replace_slots(Frame* frame, Py_ssize_t first, PyObject* old, PyObject* values) noexcept {
  auto** const slots = static_cast<PyObject**>(static_cast<void*>(frame->localsplus + first));
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(values); ++index) {
    PyObject* const value = PyTuple_GET_ITEM(values, index);
    if (value != PyTuple_GET_ITEM(old, index)) {
      const Ref replaced = take_slot(slots[index]);
      slots[index] = to_slot(Ref::borrow(value).release());
    }
  }
}

bool all_scalars(Frame* frame, Py_ssize_t first, Py_ssize_t count) noexcept {
  for (Py_ssize_t index = first; index < first + count; ++index) {
    PyObject* const value = slot_of(frame, index);
    if (value != nullptr && !is_plain_scalar(value)) {
      return false;
    }
  }
  return true;
}

bool is_tuple_of(PyObject* object, Py_ssize_t size) noexcept {
  return object != nullptr && PyTuple_CheckExact(object) && PyTuple_GET_SIZE(object) == size;
}

bool is_watched(PyObject* answer) noexcept {
  return is_tuple_of(answer, 2) && PyList_CheckExact(PyTuple_GET_ITEM(answer, 1));
}

template <class... Arguments>
Ref call(const Ref& callable, Arguments... arguments) noexcept {
  const std::array<PyObject*, sizeof...(arguments)> vector{arguments...};
  return Ref::steal(PyObject_Vectorcall(callable.get(), vector.data(), vector.size(), nullptr));
}

}  // namespace

Observer::Observer(PyObject* enter, PyObject* step, PyObject* missing) noexcept
    : enter_(Ref::borrow(enter)), step_(Ref::borrow(step)), missing_(Ref::borrow(missing)) {
  PyThreadState* const thread = PyThreadState_Get();
  if (thread->tracing != 0) {
    give_up("it was called from a debugger's or profiler's callback");
    return;
  }
  outer_ = std::exchange(current, this);
  attached_ = true;
  if (outer_ != nullptr) {
    outer_->give_up("it started a recording of its own");
  }
  attach(thread);
}

Ref Observer::stop() noexcept {
  if (std::exchange(attached_, false)) {
    Observer** link = &current;  // greenlets can end recordings out of order
    while (*link != nullptr && *link != this) {
      link = &(*link)->outer_;
    }
    if (link == &current) {
      detach(PyThreadState_Get());
    }
    if (*link == this) {
      *link = outer_;
    }
    frames_.clear();
  }
  return failure_ ? failure_ : Ref::borrow(Py_None);
}

bool Observer::frame_entered() noexcept {
  return current == nullptr || current->enter(running_frame());
}

bool Observer::instruction_reached(Py_ssize_t offset) noexcept {
  return current == nullptr || current->step(running_frame(), offset);
}

void Observer::show_callees() noexcept {
  if (current != nullptr) {
    const auto state = current->frames_.find(running_frame());
    if (state != current->frames_.end() && state->second.answer.get() == Py_False) {
      state->second.answer = Ref::borrow(Py_None);
    }
  }
}

bool Observer::enter(Frame* frame) noexcept {
  if (failure_) {
    return true;
  }
  const auto caller = frames_.find(caller_of(frame));
  Ref answer = caller == frames_.end() ? Ref::borrow(Py_True) : caller->second.answer;
  if (answer.get() != Py_False) {
    PyCodeObject* const code = code_of(frame);
    const Ref parameters = slots(frame, 0,
                                 code->co_argcount + code->co_kwonlyargcount +
                                     (code_has_flag(code, CO_VARARGS) ? 1 : 0) +
                                     (code_has_flag(code, CO_VARKEYWORDS) ? 1 : 0));
    if (!parameters) {
      return callback_raised();
    }
    PyObject* const context =
        is_watched(answer.get()) ? PyTuple_GET_ITEM(answer.get(), 0) : answer.get();
    const bool collecting = PyInterpreterState_Get()->gc.collecting != 0;
    answer = call(enter_, as_object(function_of(frame)), as_object(code), parameters.get(), context,
                  collecting ? Py_True : Py_False);
    if (!answer) {
      return callback_raised();
    }
  }
  frames_[frame] = FrameState{.answer = std::move(answer)};
  return true;
}

bool Observer::step(Frame* frame, Py_ssize_t offset) noexcept {
  const auto state = frames_.find(frame);
  if (failure_ || state == frames_.end() || !is_watched(state->second.answer.get())) {
    return true;
  }
  const Ref answer = state->second.answer;
  PyObject* const steps = PyTuple_GET_ITEM(answer.get(), 1);
  const Py_ssize_t index = offset / 2;
  if (index < 0 || index >= PyList_GET_SIZE(steps) ||
      !is_tuple_of(PyList_GET_ITEM(steps, index), 4)) {
    return true;
  }
  const Ref step = Ref::borrow(PyList_GET_ITEM(steps, index));
  const Py_ssize_t first = PyLong_AsSsize_t(PyTuple_GET_ITEM(step.get(), 0));
  const Py_ssize_t count = PyLong_AsSsize_t(PyTuple_GET_ITEM(step.get(), 1));
  const PyCodeObject* const code = code_of(frame);
  if (first < 0 || count < 0 || count > code->co_nlocalsplus + code->co_stacksize - first) {
    PyErr_Clear();
    give_up("an instruction's operands lie outside its frame");
    return true;
  }
  if (PyTuple_GET_ITEM(step.get(), 2) != Py_True && all_scalars(frame, first, count)) {
    return true;
  }
  const Ref operands = slots(frame, first, count);
  const Ref others = operands ? call(step_, PyTuple_GET_ITEM(answer.get(), 0),
                                     PyTuple_GET_ITEM(step.get(), 3), operands.get())
                              : Ref();
  if (!others) {
    return callback_raised();
  }
  if (is_tuple_of(others.get(), count)) {
    replace_slots(frame, first, operands.get(), others.get());
  }
  return true;
}

Ref Observer::slots(Frame* frame, Py_ssize_t first, Py_ssize_t count) const noexcept {
  Ref values = Ref::steal(PyTuple_New(count));
  for (Py_ssize_t index = 0; values && index < count; ++index) {
    PyObject* const value = slot_of(frame, first + index);
    PyTuple_SET_ITEM(values.get(), index,
                     Ref::borrow(value != nullptr ? value : missing_.get()).release());
  }
  return values;
}

// The recorder's own failure must not reach the program, but Ctrl-C must.
bool Observer::callback_raised() noexcept {
  fail(take_exception());
  if (PyErr_GivenExceptionMatches(failure_.get(), PyExc_Exception) != 0) {
    return true;
  }
  PyErr_SetObject(as_object(Py_TYPE(failure_.get())), failure_.get());
  return false;
}

void Observer::fail(Ref failure) noexcept {
  failure_ = std::move(failure);
  stop_instruction_events();
}

void Observer::give_up(const char* reason) noexcept {
  if (!failure_) {
    const Ref text = Ref::steal(PyUnicode_FromString(reason));
    fail(text ? text : take_exception());
  }
}

#if PY_VERSION_HEX < 0x030C0000

// The trace object stays as it is, so sys.gettrace() still names the debugger or coverage.
void Observer::attach(PyThreadState* thread) noexcept {
  if (thread->c_tracefunc == trace) {
    chained_ = outer_ != nullptr ? outer_->chained_ : nullptr;
    return;
  }
  chained_ = thread->c_tracefunc;
  const Ref tracer = Ref::borrow(thread->c_traceobj);
  PyEval_SetTrace(trace, tracer.get());
  if (thread->c_tracefunc != trace) {
    give_up("an audit hook refused a trace function");
  }
}

void Observer::detach(PyThreadState* thread) noexcept {
  if (thread->c_tracefunc != trace) {
    give_up("it replaced the trace function");
  } else if (outer_ == nullptr) {
    const Ref tracer = Ref::borrow(thread->c_traceobj);
    PyEval_SetTrace(chained_, tracer.get());
  }
}

// A debugger that takes over must not get events that it did not ask for.
void Observer::stop_instruction_events() noexcept {
  for (Frame* frame = running_frame(); frame != nullptr; frame = frame->previous) {
    const auto state = frames_.find(frame);
    if (state != frames_.end() && is_watched(state->second.answer.get()) &&
        !state->second.had_opcode_events && frame->frame_obj != nullptr) {
      frame->frame_obj->f_trace_opcodes = 0;
    }
  }
  frames_.clear();
}

int Observer::trace(PyObject* tracer, PyFrameObject* frame, int event,
                    PyObject* argument) noexcept {
  Observer* const self = current;
  if (self == nullptr) {
    return 0;
  }
  const auto state = self->frames_.find(frame->f_frame);
  const bool watched = event != PyTrace_CALL && state != self->frames_.end() &&
                       is_watched(state->second.answer.get());
  const bool only_ours = watched && !state->second.had_opcode_events;
  if (only_ours && event == PyTrace_RETURN) {
    frame->f_trace_opcodes = 0;
  }
  if (self->chained_ != nullptr && (event != PyTrace_OPCODE || !only_ours)) {
    const int outcome = self->chained_(tracer, frame, event, argument);
    if (outcome != 0) {
      return outcome;
    }
    // A debugger that is told to continue removes the trace function.
    if (PyThreadState* const thread = PyThreadState_Get(); thread->c_tracefunc != trace) {
      self->attach(thread);
    }
  }
  if (event == PyTrace_OPCODE) {
    return self->step(frame->f_frame, PyFrame_GetLasti(frame)) ? 0 : -1;
  }
  if (event == PyTrace_CALL) {
    if (!self->enter(frame->f_frame)) {
      return -1;
    }
    const auto entered = self->frames_.find(frame->f_frame);
    if (entered != self->frames_.end() && is_watched(entered->second.answer.get())) {
      entered->second.had_opcode_events = std::exchange(frame->f_trace_opcodes, 1) != 0;
    }
  }
  return 0;
}

#else

void Observer::attach(PyThreadState* /*thread*/) noexcept {}
void Observer::detach(PyThreadState* /*thread*/) noexcept {}
void Observer::stop_instruction_events() noexcept { frames_.clear(); }

#endif

}  // namespace pyhook::cpython
