// The generic forms for operators, and those that build containers and strings.
#include <array>

#include "native/generic/forms.h"
#include "native/relay.h"

namespace pyhook::native {
namespace {

// Operators

PyObject* power(PyObject* left, PyObject* right) noexcept {
  return PyNumber_Power(left, right, Py_None);
}

PyObject* power_in_place(PyObject* left, PyObject* right) noexcept {
  return PyNumber_InPlacePower(left, right, Py_None);
}

constexpr int kAddInPlace = 13;

Outcome binary(Run& run, Step& step, Top top) noexcept {
  // In the order of BINARY_OP's argument.
  static constexpr std::array<binaryfunc, 26> kOperators{
      PyNumber_Add,
      PyNumber_And,
      PyNumber_FloorDivide,
      PyNumber_Lshift,
      PyNumber_MatrixMultiply,
      PyNumber_Multiply,
      PyNumber_Remainder,
      PyNumber_Or,
      power,
      PyNumber_Rshift,
      PyNumber_Subtract,
      PyNumber_TrueDivide,
      PyNumber_Xor,
      PyNumber_InPlaceAdd,
      PyNumber_InPlaceAnd,
      PyNumber_InPlaceFloorDivide,
      PyNumber_InPlaceLshift,
      PyNumber_InPlaceMatrixMultiply,
      PyNumber_InPlaceMultiply,
      PyNumber_InPlaceRemainder,
      PyNumber_InPlaceOr,
      power_in_place,
      PyNumber_InPlaceRshift,
      PyNumber_InPlaceSubtract,
      PyNumber_InPlaceTrueDivide,
      PyNumber_InPlaceXor,
  };
  if (step.argument % kAddInPlace == 0 && PyUnicode_CheckExact(top[-2]) &&
      PyUnicode_CheckExact(top[-1])) {
    // With the variable's reference gone, `text += more` need not copy the text.
    const Step& next = (&step)[1];
    if (next.form == store_fast && run.top->variable(next.argument) == top[-2]) {
      run.top->exchange(next.argument, {});
    }
    PyUnicode_Append(&top[-2], top[-1]);
    return consume(top, 1, top[-2] != nullptr ? 0 : -1);
  }
  return replace(top, 2, kOperators[step.argument](top[-2], top[-1]));
}

PyObject* to_bool(PyObject* object) noexcept { return boolean(PyObject_IsTrue(object)); }
PyObject* negation(PyObject* object) noexcept { return boolean(PyObject_Not(object)); }

Outcome compare(Run& /*run*/, Step& step, Top top) noexcept {
  return replace(top, 2, PyObject_RichCompare(top[-2], top[-1], step.argument));
}

Outcome is(Run& /*run*/, Step& step, Top top) noexcept {
  return replace(top, 2, boolean(static_cast<int>((top[-2] == top[-1]) != (step.argument != 0))));
}

Outcome contains(Run& /*run*/, Step& step, Top top) noexcept {
  const int found = PySequence_Contains(top[-1], top[-2]);
  return replace(top, 2, boolean(found < 0 ? found : static_cast<int>(found != step.argument)));
}

// Containers and strings

template <PyObject* (*kMake)(Py_ssize_t)>
Outcome build_sequence(Run& /*run*/, Step& step, Top top) noexcept {
  PyObject* const made = kMake(step.pops);
  for (int index = 0; made != nullptr && index < step.pops; ++index) {
    PySequence_Fast_ITEMS(made)[index] = take(top[index - step.pops]).release();
  }
  return replace(top, step.pops, made);
}

Outcome build_set(Run& /*run*/, Step& step, Top top) noexcept {
  Ref made = Ref::steal(PySet_New(nullptr));
  for (int index = -step.pops; made && index < 0; ++index) {
    made = PySet_Add(made.get(), top[index]) == 0 ? made : Ref();
  }
  return replace(top, step.pops, made.release());
}

// The argument says whether a tuple of keys follows the values.
Outcome build_dict(Run& /*run*/, Step& step, Top top) noexcept {
  Ref made = Ref::steal(PyDict_New());
  PyObject** const first = top - step.pops;
  const bool has_keys = step.argument != 0;
  for (Word index = 0; made && index < (has_keys ? step.pops - 1 : step.pops / 2); ++index) {
    PyObject* const key = has_keys ? PyTuple_GET_ITEM(top[-1], index) : first[2 * index];
    if (PyDict_SetItem(made.get(), key, first[has_keys ? index : 2 * index + 1]) != 0) {
      made = {};
    }
  }
  return replace(top, step.pops, made.release());
}

Outcome build_slice(Run& /*run*/, Step& step, Top top) noexcept {
  PyObject** const first = top - step.pops;
  return replace(top, step.pops, PySlice_New(first[0], first[1], first[2]));
}

Outcome build_string(Run& /*run*/, Step& step, Top top) noexcept {
  return replace(top, step.pops, cpython::join_strings(std::span(top - step.pops, step.pops)));
}

Outcome format(Run& /*run*/, Step& step, Top top) noexcept {
  if (step.pops == 1 && PyUnicode_CheckExact(top[-1])) {
    return kNext;
  }
  return replace(top, step.pops, PyObject_Format(top[-step.pops], top[1 - step.pops]));
}

template <int (*kAdd)(PyObject*, PyObject*)>
Outcome add_to(Run& /*run*/, Step& step, Top top) noexcept {
  return consume(top, 1, kAdd(top[-1 - step.argument], top[-1]));
}

Outcome dict_add(Run& /*run*/, Step& step, Top top) noexcept {
  return consume(top, 2, PyDict_SetItem(top[-2 - step.argument], top[-2], top[-1]));
}

Outcome list_extend(Run& run, Step& step, Top top) noexcept {
  if (!PyList_CheckExact(top[-1]) && !PyTuple_CheckExact(top[-1]) && !PyGen_CheckExact(top[-1])) {
    return stub(run, step, top);
  }
  const auto extend = [&] {
    const Relay relay(run, step, top - 1);
    return PyList_SetSlice(top[-1 - step.argument], PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, top[-1]);
  };
  return consume(top, 1, extend());
}

Outcome dict_merge(Run& run, Step& step, Top top) noexcept {
  PyObject* const merged = top[-1 - step.argument];
  if (!PyDict_CheckExact(top[-1]) || PyDict_GET_SIZE(merged) != 0) {
    return stub(run, step, top);
  }
  return consume(top, 1, PyDict_Update(merged, top[-1]));
}

const Forms kForms{
    named_special<binary>("BINARY_OP"),
    named<unary<PyNumber_Negative>>("UNARY_NEGATIVE"),
    named<unary<PyNumber_Positive>>("UNARY_POSITIVE"),
    named<unary<PyNumber_Invert>>("UNARY_INVERT"),
    named<unary<negation>>("UNARY_NOT"),
    named<unary<to_bool>>("TO_BOOL"),
    named<unary<PyList_AsTuple>>("LIST_TO_TUPLE"),
    named<unary<PyObject_Str>>("CONVERT_STR"),
    named<unary<PyObject_Repr>>("CONVERT_REPR"),
    named<unary<PyObject_ASCII>>("CONVERT_ASCII"),
    named_special<compare>("COMPARE_OP"),
    named<is>("IS_OP"),
    named_special<contains>("CONTAINS_OP"),
    named<build_sequence<PyTuple_New>>("BUILD_TUPLE"),
    named<build_sequence<PyList_New>>("BUILD_LIST"),
    named<build_set>("BUILD_SET"),
    named<build_dict>("BUILD_MAP"),
    named<build_slice>("BUILD_SLICE"),
    named<build_string>("BUILD_STRING"),
    named<format>("FORMAT"),
    named<add_to<PyList_Append>>("LIST_APPEND"),
    named<add_to<PySet_Add>>("SET_ADD"),
    named<dict_add>("MAP_ADD"),
    named<stub>("SET_UPDATE"),
    named<list_extend>("LIST_EXTEND"),
    named<dict_merge>("DICT_MERGE"),
};

}  // namespace
}  // namespace pyhook::native
