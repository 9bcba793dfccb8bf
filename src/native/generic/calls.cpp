// The generic forms that call functions, and that make them.
#include "native/decorated.h"
#include "native/generators.h"
#include "native/generic/forms.h"
#include "native/objects.h"
#include "native/regex.h"
#include "native/relay.h"

namespace pyhook::native {
namespace {

// As in the evaluator, a call is where signal handlers and other threads get their turns.
// The argument marks that of `__enter__`, after which a handler must not skip `__exit__`.
[[gnu::always_inline]] inline Outcome after_call(Run& run, Step& step, Top top,
                                                 PyObject* result) noexcept {
  const bool has_returned = replace(top, step.pops, result) == kNext;
  return has_returned && (step.argument != 0 || yield_if_asked(run)) ? kNext : kRaised;
}

// The slot under the arguments is the callee's to use.
[[gnu::always_inline]] inline PyObject* call(const Call& operands) noexcept {
  return call_builtin_method(operands.callable, operands.arguments,
                             operands.count | PY_VECTORCALL_ARGUMENTS_OFFSET, operands.names);
}

[[gnu::noinline]] PyObject* call_with_generator(Run& run, Step& step, Top top) noexcept {
  const Call operands(step, top);
  if (is_resumption(operands)) {
    return resume_by_call(run, step.callee, operands);
  }
  PyObject** const consumed = consumed_slot(operands, top);
  const auto follows = [&run](PyObject* each) { return follow_generator(run, each); };
  if (consumed == nullptr && runs_in_c(operands.callable) &&
      !std::ranges::all_of(operands.all(), follows)) {
    return nullptr;
  }
  const Relay relay(run, step, consumed);
  return call(operands);
}

[[gnu::noinline]] Outcome call_other(Run& run, Step& step, Top top) noexcept {
  const Interception interception(run, step, top, true);
  return call_form(run, step, top);
}

[[gnu::noinline]] Outcome call_in_evaluator(Run& run, Step& step, Top top,
                                            const Binding& binding) noexcept {
  const TimedCall timed(run, binding.script == nullptr ? binding.function : nullptr);
  return call_form(run, step, top);
}

// A function written in Python stays with the kernel, which may have compiled it.
[[gnu::always_inline]] inline Outcome call_from_compiled(Run& run, Step& step, Top top) noexcept {
  const Call operands(step, top);
  const PyTypeObject* const type = Py_TYPE(operands.callable);
  if (is_written_in_c(operands.callable)) {
    const bool may_convert = type == &PyType_Type && operands.count == 1 &&
                             Py_TYPE(operands.arguments[0])->tp_dealloc == shared.free_instance;
    if (may_convert || step.is_intercepted || std::ranges::any_of(operands.all(), may_call_back)) {
      return call_other(run, step, top);
    }
    return call_form(run, step, top);
  }
  Binding binding;
  if (binding.bind(run, step.callee, operands)) [[likely]] {
    return after_call(run, step, top, run_nested(run, binding, true));
  }
  if (PyErr_Occurred() != nullptr) {
    return kRaised;
  }
  const bool is_python = type == &PyFunction_Type || type == &PyMethod_Type;
  return is_python ? call_in_evaluator(run, step, top, binding) : call_other(run, step, top);
}

Outcome call_unpacked_from_compiled(Run& run, Step& step, Top top) noexcept {
  if (const std::optional<Call> operands = Call::plain(step, top)) {
    Binding binding;
    if (binding.bind(run, step.callee, *operands)) {
      return after_call(run, step, top, run_nested(run, binding, true));
    }
    if (PyErr_Occurred() != nullptr) {
      return kRaised;
    }
  }
  return intercepting<call_unpacked_form>(run, step, top);
}

// An attribute or an item, whose method is written in Python.
Outcome access_from_compiled(Run& run, Step& step, Top top) noexcept {
  const Interception interception(run, step, top, true);
  return step.form(run, step, top);
}

Outcome make_function_form(Run& run, Step& /*step*/, Top top) noexcept {
  return replace(top, 1, make_function(top[-1], run.top->function));
}

Outcome set_function_field(Run& /*run*/, Step& step, Top top) noexcept {
  PyObject* const function = take(top[-1]).release();
  cpython::set_function_field(cpython::as_function(function), step.argument,
                              std::exchange(top[-2], function));
  return kNext;
}

const Forms kForms{
    NamedForm{"CALL", call_form, perform<call_from_compiled>},
    NamedForm{"CALL_FUNCTION_EX", call_unpacked_form, perform<call_unpacked_from_compiled>},
    named<make_function_form>("MAKE_FUNCTION"),
    named<set_function_field>("SET_FUNCTION_FIELD"),
};

}  // namespace

Outcome call_form(Run& run, Step& step, Top top) noexcept {
  const Call operands(step, top);
  if (regex::is_method(operands.callable)) {
    return after_call(run, step, top, regex::call_method(run, step, operands));
  }
  const bool has_none = operands.count == 0 && operands.names == nullptr;
  if (PyObject* const generator = has_none ? generator_behind(operands.callable) : nullptr) {
    return after_call(run, step, top, send_by_call(run, step.callee, generator, Py_None));
  }
  const bool has_generator = (operands.count > 0 && PyGen_CheckExact(operands.arguments[0])) ||
                             (operands.count > 1 && PyGen_CheckExact(operands.arguments[1]));
  return after_call(run, step, top,
                    has_generator ? call_with_generator(run, step, top) : call(operands));
}

Outcome call_unpacked_form(Run& run, Step& step, Top top) noexcept {
  PyObject** const first = top - step.pops;
  PyObject* const callable = first[kCallableFirst ? 0 : 1];
  if (Py_TYPE(first[2])->tp_iter == nullptr && PySequence_Check(first[2]) == 0) {
    return stub(run, step, top);
  }
  const Ref arguments = [&] {
    const Relay relay(run, step, first + 2);
    return Ref::steal(PySequence_Tuple(first[2]));
  }();
  return after_call(run, step, top,
                    arguments ? PyObject_Call(callable, arguments.get(), first[3]) : nullptr);
}

Outcome perform_call(Run& run, Step& step, Top top) noexcept {
  if (step.form == call_form) {
    return from_compiled<call_from_compiled>(run, step, top);
  }
  return step.form == call_unpacked_form
             ? from_compiled<call_unpacked_from_compiled>(run, step, top)
             : from_compiled<access_from_compiled>(run, step, top);
}

}  // namespace pyhook::native
