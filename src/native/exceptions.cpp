// Takes an exception to its handler, for the driver and for compiled code.
#include "native/run.h"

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

const Routines kRoutines{symbol("catch_raised", catch_raised)};

}  // namespace

void add_to_traceback(PyThreadState* thread) noexcept {
  const Ref frame = [thread] {
    const cpython::ErrorSetAside set_aside;
    return Ref::steal(as_object(PyThreadState_GetFrame(thread)));
  }();
  if (frame) {
    PyTraceBack_Here(reinterpret_cast<PyFrameObject*>(frame.get()));
  }
}

Ref start_handling(Ref exception) noexcept {
  PyObject*& handled = PyThreadState_Get()->exc_info->exc_value;
  Ref outer = Ref::steal(std::exchange(handled, exception.release()));
  return outer ? outer : Ref::borrow(Py_None);
}

bool unwind(Run& run, Outcome outcome) noexcept {
  Activation& activation = *run.top;
  Step& step = *activation.step;
  count_up(step.raises);
  const bool is_visible = step.offset >= 2 * activation.script->code->_co_firsttraceable;
  if (outcome == kRaised && is_visible) {
    add_to_traceback(run.thread);
  }
  if (step.handler == nullptr) {
    if ((activation.script->is_fold || !activation.script->stops.empty()) && is_visible) {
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
