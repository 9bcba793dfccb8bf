// The generic forms for loops, unpacking and generators.
#include <array>

#include "cpython/elements.h"
#include "native/generators.h"
#include "native/generic/forms.h"
#include "native/objects.h"
#include "native/regex.h"

namespace pyhook::native {
namespace {

// Of an `enumerate`, which may be over a generator.
PyObject* next_numbered(Run& run, Step& step, PyObject* object) noexcept {
  auto* const numbered = reinterpret_cast<Enumerate*>(object);
  if (!PyGen_CheckExact(numbered->iterator) || numbered->index > PY_SSIZE_T_MAX / 2) {
    return PyIter_Next(object);
  }
  PyObject* const item = next_of_generator(run, step.callee, numbered->iterator);
  if (item == nullptr) {
    return nullptr;
  }
  return or_abort(
      cpython::new_tuple(std::array{or_abort(cpython::new_int(numbered->index++)), item}));
}

// Of an iterator that calls a function, as `finditer`'s does.
PyObject* next_called(Run& run, PyObject* iterator) noexcept {
  Ref match = Ref::steal(regex::next_match(run, iterator));
  if (!match && !regex::note_iterator(run, iterator)) {
    return nullptr;
  }
  return match && match.get() != Py_None ? match.release() : PyIter_Next(iterator);
}

Outcome get_delegate(Run& run, Step& step, Top top) noexcept {
  if (PyCoro_CheckExact(top[-1])) {
    return stub(run, step, top);
  }
  return PyGen_CheckExact(top[-1]) ? kNext : replace(top, 1, PyObject_GetIter(top[-1]));
}

Outcome for_iter_from_compiled(Run& run, Step& step, Top top) noexcept {
  return step.is_intercepted ? intercepting<for_iter_form>(run, step, top)
                             : for_iter_form(run, step, top);
}

const Forms kForms{
    named_special<unary<PyObject_GetIter>>("GET_ITER"),
    named<unpack_form>("UNPACK_SEQUENCE"),
    NamedForm{"FOR_ITER", for_iter_form, perform<for_iter_from_compiled>},
    named<get_delegate>("GET_YIELD_FROM_ITER"),
    named<send_form>("SEND"),
    named<suspend_form>("YIELD_VALUE"),
    named<suspend_form>("RETURN_GENERATOR"),
};

}  // namespace

// It jumps once the delegate has returned.
Outcome send_form(Run& run, Step& step, Top top) noexcept {
  PyObject* item = nullptr;
  Ref returned;
  if (PyGen_CheckExact(top[-2])) {
    item = next_of_generator(run, step.callee, top[-2], &returned, top[-1]);
  } else if (PyIter_Send(top[-2], top[-1], &item) == PYGEN_RETURN) {
    returned = Ref::steal(std::exchange(item, nullptr));
  }
  const bool has_returned = static_cast<bool>(returned);
  const Outcome outcome = replace(top, 1, has_returned ? returned.release() : item);
  return has_returned ? kJumped : outcome;
}

Outcome unpack_form(Run& run, Step& step, Top top) noexcept {
  if ((!PyTuple_CheckExact(top[-1]) && !PyList_CheckExact(top[-1])) ||
      Py_SIZE(top[-1]) != step.pushes) {
    return stub(run, step, top);
  }
  const Ref sequence = take(top[-1]);
  for (int index = 0; index < step.pushes; ++index) {
    top[step.pushes - 2 - index] = share(PySequence_Fast_ITEMS(sequence.get())[index]);
  }
  return kNext;
}

Outcome for_iter_form(Run& run, Step& step, Top top) noexcept {
  PyObject* const sent = step.argument != 0 ? run.top->variable(1) : Py_None;  // `callers.send`
  *top = PyGen_CheckExact(top[-1]) ? next_of_generator(run, step.callee, top[-1], nullptr, sent)
         : Py_IS_TYPE(top[-1], &PyEnum_Type)     ? next_numbered(run, step, top[-1])
         : Py_IS_TYPE(top[-1], &PyCallIter_Type) ? next_called(run, top[-1])
                                                 : PyIter_Next(top[-1]);
  if (*top != nullptr) {
    return kNext;
  }
  return consume(top, 1, PyErr_Occurred() != nullptr ? -1 : 0) == kNext ? kJumped : kRaised;
}

}  // namespace pyhook::native
