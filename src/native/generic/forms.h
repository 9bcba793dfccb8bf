// What the generic forms of instructions share. The common cases are written out, and a stub has
// the evaluator itself run the rest, so that the errors are its own.
#pragma once

#include "native/calls.h"
#include "native/run.h"

namespace pyhook::native {

using cpython::kCallableFirst;
using Top = PyObject**;

inline Ref take(PyObject*& slot) noexcept { return Ref::steal(std::exchange(slot, nullptr)); }

inline PyObject* share(PyObject* object) noexcept { return Ref::borrow(object).release(); }

inline void drop(Top top, int count) noexcept {
  for (PyObject*& slot : std::span(top - count, count)) {
    take(slot);
  }
}

[[gnu::always_inline]] inline Outcome replace(Top top, int count, PyObject* result) noexcept {
  drop(top, count);
  top[-count] = result;
  return result != nullptr ? kNext : kRaised;
}

inline Outcome consume(Top top, int count, int status) noexcept {
  drop(top, count);
  return status < 0 ? kRaised : kNext;
}

inline PyObject* boolean(int truth) noexcept {
  return truth < 0 ? nullptr : share(truth != 0 ? Py_True : Py_False);
}

Outcome stub(Run& run, Step& step, Top top) noexcept;
Outcome nothing(Run& run, Step& step, Top top) noexcept;
Outcome poll(Run& run, Step& step, Top top) noexcept;
Outcome store_fast(Run& run, Step& step, Top top) noexcept;
[[gnu::noinline]] Outcome hooked(GenericForm form, Run& run, Step& step, Top top) noexcept;

template <unaryfunc kOperator>
Outcome unary(Run& /*run*/, Step& /*step*/, Top top) noexcept {
  return replace(top, 1, kOperator(top[-1]));
}

// For a step that may call a special method, or a function with unpacked arguments.
template <GenericForm kForm>
Outcome intercepting(Run& run, Step& step, Top top) noexcept {
  if (kForm != call_unpacked_form && kForm != for_iter_form &&
      Py_TYPE(top[-step.special_depth])->tp_dealloc != shared.free_instance) [[likely]] {
    return kForm(run, step, top);
  }
  const Interception interception(run, step, top, true);
  return kForm(run, step, top);
}

template <GenericForm kForm>
[[gnu::always_inline]] inline Outcome from_compiled(Run& run, Step& step, Top top) noexcept {
  if (std::exchange(run.out_of_memory, false)) [[unlikely]] {
    PyErr_NoMemory();
    return kRaised;
  }
  if (cpython::young->is_nearly_full()) [[unlikely]] {
    cpython::put_off_collection(run.thread);
  }
  return __builtin_expect(step.hooks_left, 0) != 0 ? hooked(kForm, run, step, top)
                                                   : kForm(run, step, top);
}

template <GenericForm kForm>
Word perform(Run* run, Step* step, Top top) noexcept {
  Activation& activation = *run->top;
  activation.go_to(step);
  const Outcome outcome = from_compiled<kForm>(*run, *step, top);
  const bool is_alone = activation.level == run->base && !activation.frame.is_exposed();
  if (outcome >= 0 && !run->has_new_tracer() && (is_alone || !is_disturbed(*run))) [[likely]] {
    return outcome;
  }
  // These two come before their step, which is still to be run.
  run->outcome = outcome >= 0 && (kForm == nothing || kForm == poll) ? kPending : outcome;
  return -1;
}

template <GenericForm kForm>
constexpr NamedForm named(const char* name) noexcept {
  return {name, kForm, perform<kForm>};
}

template <GenericForm kForm>
constexpr NamedForm named_special(const char* name) noexcept {
  return {name, kForm, perform<intercepting<kForm>>};
}

}  // namespace pyhook::native
