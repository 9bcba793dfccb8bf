// The generic forms that raise and handle exceptions.
#include <array>

#include "native/exceptions.h"
#include "native/generic/forms.h"

namespace pyhook::native {
namespace {

Outcome push_exception(Run& /*run*/, Step& /*step*/, Top top) noexcept {
  top[0] = std::exchange(top[-1], start_handling(Ref::borrow(top[-1])).release());
  return kNext;
}

Outcome pop_exception(Run& run, Step& /*step*/, Top top) noexcept {
  if (top[-1] == Py_None) {
    take(top[-1]);
  }
  std::swap(run.thread->exc_info->exc_value, top[-1]);
  return consume(top, 1, 0);
}

Outcome match_exception(Run& run, Step& step, Top top) noexcept {
  const std::span wanted =
      PyTuple_CheckExact(top[-1]) ? cpython::elements_of(top[-1]) : std::span(top - 1, 1);
  if (!std::ranges::all_of(wanted, [](PyObject* each) { return PyExceptionClass_Check(each); })) {
    return stub(run, step, top);
  }
  return replace(top, 1, boolean(PyErr_GivenExceptionMatches(top[-2], top[-1])));
}

Outcome reraise(Run& run, Step& step, Top top) noexcept {
  if (step.argument != 0) {
    run.top->frame.locate(2 * static_cast<int>(PyLong_AsLong(top[-1 - step.argument])));
  }
  cpython::restore_exception(take(top[-1]));
  return kReraised;
}

Outcome raise(Run& run, Step& step, Top top) noexcept {
  PyObject* const error = top[-step.pops];
  PyObject* const cause = step.pops == 2 ? top[-1] : nullptr;
  const bool is_made = cause == nullptr || cause == Py_None || PyExceptionInstance_Check(cause);
  if (!is_made || !PyExceptionInstance_Check(error)) {
    return stub(run, step, top);
  }
  if (cause != nullptr) {
    PyException_SetCause(error, cause != Py_None ? share(cause) : nullptr);
  }
  PyErr_SetObject(as_object(Py_TYPE(error)), error);
  return consume(top, step.pops, -1);
}

Outcome raise_again(Run& run, Step& step, Top top) noexcept {
  Ref handled = Ref::steal(PyErr_GetHandledException());
  if (!handled) {
    return stub(run, step, top);
  }
  cpython::restore_exception(std::move(handled));
  return kReraised;
}

// The argument is how far down the stack `__exit__` lies.
Outcome exit_with_exception(Run& /*run*/, Step& step, Top top) noexcept {
  const Ref traceback = Ref::steal(PyException_GetTraceback(top[-1]));
  // From 3.14, the evaluator may have left the method unbound, with its object in the next slot.
  PyObject* const self = step.argument == 5 ? top[-4] : nullptr;
  const std::array arguments{self, as_object(Py_TYPE(top[-1])), top[-1],
                             traceback ? traceback.get() : Py_None};
  const std::span given = std::span(arguments).subspan(self != nullptr ? 0 : 1);
  *top = PyObject_Vectorcall(top[-step.argument], given.data(), given.size(), nullptr);
  return *top != nullptr ? kNext : kRaised;
}

const Forms kForms{
    named<push_exception>("PUSH_EXC_INFO"),
    named<pop_exception>("POP_EXCEPT"),
    named<match_exception>("CHECK_EXC_MATCH"),
    named<reraise>("RERAISE"),
    named<raise>("RAISE"),
    named<raise_again>("RAISE_AGAIN"),
    named<exit_with_exception>("WITH_EXCEPT_START"),
};

}  // namespace
}  // namespace pyhook::native
