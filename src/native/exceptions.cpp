#include "native/exceptions.h"

#include "native/objects.h"

namespace pyhook::native {
namespace {

void forbid_stop_iteration() noexcept {
  if (PyErr_ExceptionMatches(PyExc_StopIteration) != 0) {
    Ref cause = cpython::catch_exception();
    PyErr_SetString(PyExc_RuntimeError, "generator raised StopIteration");
    Ref error = cpython::catch_exception();
    PyException_SetContext(error.get(), Ref(cause).release());
    PyException_SetCause(error.get(), cause.release());
    cpython::restore_exception(std::move(error));
  }
}

void add_to_traceback(PyThreadState* thread) noexcept {
  const Ref frame = [thread] {
    const cpython::ErrorSetAside set_aside;
    return Ref::steal(as_object(PyThreadState_GetFrame(thread)));
  }();
  if (frame) {
    PyTraceBack_Here(reinterpret_cast<PyFrameObject*>(frame.get()));
  }
}

// After a generic form has failed. Compiled code knows that one of its frames has a handler.
Word catch_raised(Run* run) noexcept {
  if (run->outcome >= 0 || run->has_new_tracer() || is_disturbed(*run)) {
    return 0;
  }
  Outcome outcome = std::exchange(run->outcome, kPending);
  while (!unwind(*run, outcome)) {
    outcome = kRaised;
  }
  return 1;
}

// As `__new__` makes it, for a class that has that of `BaseException`.
PyObject* new_error(Run* run, PyTypeObject* type, PyObject* arguments) noexcept {
  const Allocating allocating(run);
  return or_clear(type->tp_new(type, arguments, nullptr));
}

Word is_private(PyObject* object) noexcept {
  return static_cast<Word>(Py_REFCNT(object) == 1 && !has_weak_references(object));
}

PyObject* box_unwound(Run* run, PyObject** parts, Word count) noexcept {
  run->note_allocation();
  return new_unwound(std::span(parts, count));
}

bool is_visible(const Script& script, int offset) noexcept {
  return offset >= 2 * script.code->_co_firsttraceable;
}

// The items of the tuple for a frame that has been left. Its variables follow.
enum Unwound : std::uint8_t { kPlace, kFunction, kOffset, kInner, kVariables };

const Routines kRoutines{symbol("catch_raised", catch_raised), symbol("box_unwound", box_unwound),
                         symbol("new_error", new_error), symbol("is_private", is_private)};

}  // namespace

Ref start_handling(Ref exception) noexcept {
  PyObject*& handled = PyThreadState_Get()->exc_info->exc_value;
  Ref outer = Ref::steal(std::exchange(handled, exception.release()));
  return outer ? outer : Ref::borrow(Py_None);
}

PyObject* new_unwound(std::span<PyObject*> parts) noexcept {
  for (PyObject*& part : parts) {
    part = part != nullptr ? part : Ref::borrow(shared.skipped).release();
  }
  return or_abort(cpython::new_tuple(parts));
}

Ref with_traceback(Run& run, PyObject* type, PyObject* error, PyObject* left) noexcept {
  const Activation* const catching = run.top;
  for (; left != Py_None; left = PyTuple_GET_ITEM(left, kInner)) {
    const std::span parts = cpython::elements_of(left);
    const std::span place = cpython::elements_of(parts[kPlace]);
    Script& script = *static_cast<Script*>(PyLong_AsVoidPtr(place.front()));
    Activation& activation = run.push(parts[kFunction], script);
    activation.step = &script.steps[PyLong_AsLong(place.back())];
    activation.frame.locate(static_cast<int>(PyLong_AsLong(parts[kOffset])));
    for (Word index = 0; index < script.variables; ++index) {
      PyObject* const value = parts[kVariables + index];
      activation.exchange(index, Ref::borrow(value != shared.skipped ? value : nullptr));
    }
  }
  PyErr_SetObject(type, error);
  for (;; run.pop()) {
    if (is_visible(*run.top->script, run.top->frame.offset())) {
      add_to_traceback(run.thread);
    }
    if (run.top == catching) {
      return cpython::catch_exception();
    }
    count_up(run.top->step->raises);
    run.top->go_to(run.top->step);
  }
}

bool unwind(Run& run, Outcome outcome) noexcept {
  Activation& activation = *run.top;
  Step& step = *activation.step;
  count_up(step.raises);
  const bool is_shown = is_visible(*activation.script, step.offset);
  if (outcome == kRaised && is_shown) {
    add_to_traceback(run.thread);
  }
  if (step.handler == nullptr) {
    if ((activation.script->is_fold || !activation.script->stops.empty()) && is_shown) {
      forbid_stop_iteration();
    }
    run.pop();
    return false;
  }
  Ref raised = cpython::catch_exception();
  const int depth = step.handler->depth;
  activation.clear_stack(depth - (step.handler_wants_offset ? 2 : 1));
  if (step.handler_wants_offset) {
    activation.stack()[depth - 2] = PyLong_FromLong(activation.frame.offset() / 2);
  }
  activation.stack()[depth - 1] = raised.release();
  activation.step = step.handler;
  return true;
}

}  // namespace pyhook::native
