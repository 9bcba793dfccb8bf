// The generic forms for attributes and items.
#include <array>

#include "native/generic/forms.h"

namespace pyhook::native {
namespace {

template <bool kIsForCall = false>
Outcome load_attribute(Run& /*run*/, Step& step, Top top) noexcept {
  if (PyObject* const found = cpython::find_attribute(&step.cache, top[-1])) {
    return replace(top, 1, share(found));
  }
  count_up(step.computes);
  return replace(top, 1, cpython::compute_attribute(&step.cache, top[-1], kIsForCall));
}

// Adds the empty slot of a call to the callable on top.
Outcome without_self(Top top, Outcome outcome) noexcept {
  if (!kCallableFirst) {
    std::swap(top[-1], top[0]);
  }
  return outcome;
}

// One that is no method. The step is not intercepted as a whole, since few come here.
Outcome load_callable(Run& run, Step& step, Top top) noexcept {
  if (step.computes == 0 || Py_TYPE(top[-1])->tp_dealloc != shared.free_instance ||
      run.has_other_hook()) {
    return load_attribute<true>(run, step, top);
  }
  const Interception interception(run, step, top, false);
  return load_attribute<true>(run, step, top);
}

Outcome load_special(Run& run, Step& step, Top top) noexcept {
  Ref bound = cpython::bind_special(top[-1], step.value);
  if (!bound && PyErr_Occurred() == nullptr) {
    return stub(run, step, top);
  }
  return replace(top, 1, bound.release());
}

// Gives `__exit__` and then `__enter__`.
Outcome bind_manager(Run& /*run*/, Step& /*step*/, Top top) noexcept {
  static const std::array kNames{cpython::intern("__enter__"), cpython::intern("__exit__")};
  Ref enter = cpython::bind_special(top[-1], kNames[0]);
  Ref exit = enter ? cpython::bind_special(top[-1], kNames[1]) : Ref();
  if (!exit) {
    if (PyErr_Occurred() == nullptr) {
      PyErr_Format(PyExc_TypeError,
                   "'%.200s' object does not support the context manager protocol%s",
                   Py_TYPE(top[-1])->tp_name, enter ? " (missed __exit__ method)" : "");
    }
    return kRaised;
  }
  *top = enter.release();
  return replace(top, 1, exit.release());
}

Outcome store_attribute(Run& /*run*/, Step& step, Top top) noexcept {
  if (PyObject** const slot = cpython::find_attribute_slot(&step.cache, top[-1])) {
    std::swap(*slot, top[-2]);
    return consume(top, 2, 0);
  }
  if (!cpython::stores_plainly(&step.cache, Py_TYPE(top[-1]))) {
    count_up(step.computes);
  }
  return consume(top, 2, PyObject_SetAttr(top[-1], step.value, top[-2]));
}

Outcome delete_attribute(Run& /*run*/, Step& step, Top top) noexcept {
  return consume(top, 1, PyObject_SetAttr(top[-1], step.value, nullptr));
}

Outcome load_item(Run& /*run*/, Step& /*step*/, Top top) noexcept {
  const PyMappingMethods* const mapping = Py_TYPE(top[-2])->tp_as_mapping;
  if (mapping != nullptr && mapping->mp_subscript != nullptr) {
    return replace(top, 2, mapping->mp_subscript(top[-2], top[-1]));
  }
  return replace(top, 2, PyObject_GetItem(top[-2], top[-1]));
}

Outcome store_item(Run& /*run*/, Step& /*step*/, Top top) noexcept {
  return consume(top, 3, PyObject_SetItem(top[-2], top[-1], top[-3]));
}

Outcome delete_item(Run& /*run*/, Step& /*step*/, Top top) noexcept {
  return consume(top, 2, PyObject_DelItem(top[-2], top[-1]));
}

const Forms kForms{
    named<load_attribute<>>("LOAD_ATTR"),      named<load_method_form>("LOAD_METHOD"),
    named<load_special>("LOAD_SPECIAL"),       named<bind_manager>("BIND_MANAGER"),
    named<store_attribute>("STORE_ATTR"),      named<delete_attribute>("DELETE_ATTR"),
    named_special<load_item>("BINARY_SUBSCR"), named_special<store_item>("STORE_SUBSCR"),
    named<delete_item>("DELETE_SUBSCR"),
};

}  // namespace

Outcome load_method_form(Run& run, Step& step, Top top) noexcept {
  PyObject* const found = cpython::find_descriptor(&step.cache, top[-1]);
  if (found == nullptr || !cpython::has_flag(Py_TYPE(found), Py_TPFLAGS_METHOD_DESCRIPTOR)) {
    return without_self(top, load_callable(run, step, top));
  }
  top[0] = std::exchange(top[-1], share(found));
  return kNext;
}

}  // namespace pyhook::native
