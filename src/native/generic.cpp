// The generic form of each instruction. The common cases are written out, and a stub has the
// evaluator itself run the rest, so that the errors are its own.
#include <array>

#include "cpython/elements.h"
#include "native/calls.h"
#include "native/decorated.h"
#include "native/exceptions.h"
#include "native/generators.h"
#include "native/objects.h"
#include "native/regex.h"
#include "native/relay.h"
#include "native/run.h"

namespace pyhook::native {
namespace {

using cpython::kCallableFirst;
using Top = PyObject**;

Ref take(PyObject*& slot) noexcept { return Ref::steal(std::exchange(slot, nullptr)); }

PyObject* share(PyObject* object) noexcept { return Ref::borrow(object).release(); }

void drop(Top top, int count) noexcept {
  for (PyObject*& slot : std::span(top - count, count)) {
    take(slot);
  }
}

[[gnu::always_inline]] inline Outcome replace(Top top, int count, PyObject* result) noexcept {
  drop(top, count);
  top[-count] = result;
  return result != nullptr ? kNext : kRaised;
}

Outcome consume(Top top, int count, int status) noexcept {
  drop(top, count);
  return status < 0 ? kRaised : kNext;
}

PyObject* boolean(int truth) noexcept {
  return truth < 0 ? nullptr : share(truth != 0 ? Py_True : Py_False);
}

Outcome stub(Run& run, Step& step, Top top) noexcept {
  const int reads = cpython::as_code(step.stub)->co_nlocalsplus;
  const Ref results = run_stub(run, step.stub, std::span(top - reads, reads));
  drop(top, step.pops);
  if (!results) {
    return kRaised;
  }
  PyObject** const end = PySequence_Fast_ITEMS(results.get()) + Py_SIZE(results.get());
  std::transform(end - step.pushes, end, top - step.pops, share);
  return kNext;
}

// Variables and constants

Outcome nothing(Run& /*run*/, Step& /*step*/, Top /*top*/) noexcept { return kNext; }

Outcome poll(Run& run, Step& /*step*/, Top /*top*/) noexcept {
  return yield_if_asked(run) ? kNext : kRaised;
}

Outcome name_error(const char* format, PyObject* name) noexcept {
  PyErr_Format(PyExc_NameError, format, name);
  Ref error = cpython::catch_exception();
  if (PyObject_SetAttrString(error.get(), "name", name) == 0) {
    cpython::restore_exception(std::move(error));
  }
  return kRaised;
}

Outcome unbound(Run& run, Step& step) noexcept {
  const PyCodeObject* const code = run.top->script->code;
  if (step.argument >= code->co_nlocalsplus - code->co_nfreevars) {
    return name_error(
        "cannot access free variable '%U' where it is not associated with a value in enclosing "
        "scope",
        step.value);
  }
  PyErr_Format(PyExc_UnboundLocalError,
               "cannot access local variable '%U' where it is not associated with a value",
               step.value);
  return kRaised;
}

Outcome load_fast(Run& run, Step& step, Top top) noexcept {
  *top = share(run.top->variable(step.argument));
  return *top != nullptr ? kNext : unbound(run, step);
}

Outcome take_fast(Run& run, Step& step, Top top) noexcept {
  *top = run.top->exchange(step.argument, {}).release();
  return kNext;
}

Outcome store_fast(Run& run, Step& step, Top top) noexcept {
  run.top->exchange(step.argument, take(top[-1]));
  return kNext;
}

Outcome delete_fast(Run& run, Step& step, Top /*top*/) noexcept {
  return run.top->exchange(step.argument, {}) ? kNext : unbound(run, step);
}

Outcome load_const(Run& /*run*/, Step& step, Top top) noexcept {
  *top = share(step.value);
  return kNext;
}

Outcome pop_top(Run& /*run*/, Step& /*step*/, Top top) noexcept { return consume(top, 1, 0); }

Outcome copy(Run& /*run*/, Step& step, Top top) noexcept {
  *top = share(top[-step.argument]);
  return kNext;
}

Outcome swap(Run& /*run*/, Step& step, Top top) noexcept {
  std::swap(top[-1], top[-step.argument]);
  return kNext;
}

Outcome make_cell(Run& run, Step& step, Top /*top*/) noexcept {
  Ref cell = Ref::steal(PyCell_New(run.top->variable(step.argument)));
  if (!cell) {
    return kRaised;
  }
  run.top->exchange(step.argument, std::move(cell));
  return kNext;
}

Outcome copy_free_variables(Run& run, Step& step, Top /*top*/) noexcept {
  PyObject* const closure = cpython::as_function(run.top->function)->func_closure;
  const int first = run.top->script->code->co_nlocalsplus - step.argument;
  for (int index = 0; index < step.argument; ++index) {
    run.top->exchange(first + index, Ref::borrow(PyTuple_GET_ITEM(closure, index)));
  }
  return kNext;
}

PyObject*& cell_contents(Run& run, Step& step) noexcept {
  return reinterpret_cast<PyCellObject*>(run.top->variable(step.argument))->ob_ref;
}

Outcome load_cell(Run& run, Step& step, Top top) noexcept {
  *top = share(cell_contents(run, step));
  return *top != nullptr ? kNext : unbound(run, step);
}

Outcome store_cell(Run& run, Step& step, Top top) noexcept {
  std::swap(cell_contents(run, step), top[-1]);
  return consume(top, 1, 0);
}

Outcome delete_cell(Run& run, Step& step, Top /*top*/) noexcept {
  return take(cell_contents(run, step)) ? kNext : unbound(run, step);
}

Outcome load_global(Run& run, Step& step, Top top) noexcept {
  *top = share(cpython::find_global(&step.cache, run.top->function));
  const PyFunctionObject* const function = cpython::as_function(run.top->function);
  for (PyObject* const space : {function->func_globals, function->func_builtins}) {
    *top = *top != nullptr ? *top : PyObject_GetItem(space, step.value);
    if (*top != nullptr) {
      return kNext;
    }
    if (PyErr_ExceptionMatches(PyExc_KeyError) == 0) {
      return kRaised;
    }
    PyErr_Clear();
  }
  return name_error("name '%.200U' is not defined", step.value);
}

Outcome store_global(Run& run, Step& step, Top top) noexcept {
  PyObject* const globals = cpython::as_function(run.top->function)->func_globals;
  return consume(top, 1, PyDict_SetItem(globals, step.value, top[-1]));
}

// Attributes and items

Outcome load_attribute(Run& /*run*/, Step& step, Top top) noexcept {
  if (PyObject* const found = cpython::find_attribute(&step.cache, top[-1])) {
    return replace(top, 1, share(found));
  }
  count_up(step.computes);
  return replace(top, 1, cpython::compute_attribute(&step.cache, top[-1]));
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
    return load_attribute(run, step, top);
  }
  const Interception interception(run, step, top, false);
  return load_attribute(run, step, top);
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

template <unaryfunc kOperator>
Outcome unary(Run& /*run*/, Step& /*step*/, Top top) noexcept {
  return replace(top, 1, kOperator(top[-1]));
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

// Control

Outcome jump(Run& /*run*/, Step& /*step*/, Top /*top*/) noexcept { return kJumped; }

Outcome jump_if(Run& /*run*/, Step& step, Top top) noexcept {
  const int truth = PyObject_IsTrue(take(top[-1]).get());
  if (truth < 0) {
    return kRaised;
  }
  return truth == step.argument ? kJumped : kNext;
}

Outcome jump_if_none(Run& /*run*/, Step& step, Top top) noexcept {
  return (take(top[-1]).get() == Py_None) == (step.argument != 0) ? kJumped : kNext;
}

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
  return match && match.get() != Py_None ? match.release() : PyIter_Next(iterator);
}

Outcome get_delegate(Run& run, Step& step, Top top) noexcept {
  if (PyCoro_CheckExact(top[-1])) {
    return stub(run, step, top);
  }
  return PyGen_CheckExact(top[-1]) ? kNext : replace(top, 1, PyObject_GetIter(top[-1]));
}

Outcome return_value(Run& /*run*/, Step& /*step*/, Top /*top*/) noexcept { return kReturned; }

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

Outcome make_function_form(Run& run, Step& /*step*/, Top top) noexcept {
  return replace(top, 1, make_function(top[-1], run.top->function));
}

Outcome set_function_field(Run& /*run*/, Step& step, Top top) noexcept {
  PyObject* const function = take(top[-1]).release();
  cpython::set_function_field(cpython::as_function(function), step.argument,
                              std::exchange(top[-2], function));
  return kNext;
}

// Exceptions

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
  if (!PyExceptionClass_Check(top[-1])) {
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
  if (step.pops != 1 || !PyExceptionInstance_Check(top[-1])) {
    return stub(run, step, top);
  }
  PyErr_SetObject(as_object(Py_TYPE(top[-1])), top[-1]);
  return consume(top, 1, -1);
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

[[gnu::noinline]] Outcome hooked(GenericForm form, Run& run, Step& step, Top top) noexcept {
  const HookedStep hook(run, step);
  return form(run, step, top);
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

// These two can run Python only if they free something.
Word perform_store(Run* run, Step* step, Top top) noexcept {
  PyObject* const old = run->top->variable(step->argument);
  if (old != nullptr && Py_REFCNT(old) == 1 && !PyUnicode_CheckExact(old) &&
      !PyLong_CheckExact(old)) {
    return perform<store_fast>(run, step, top);
  }
  return store_fast(*run, *step, top);
}

Word perform_pop(Run* run, Step* step, Top top) noexcept {
  const bool may_free = top[-1] != nullptr && Py_REFCNT(top[-1]) == 1;
  return may_free ? perform<pop_top>(run, step, top) : Word{pop_top(*run, *step, top)};
}

Outcome for_iter_from_compiled(Run& run, Step& step, Top top) noexcept {
  return step.is_intercepted ? intercepting<for_iter_form>(run, step, top)
                             : for_iter_form(run, step, top);
}

template <GenericForm kForm>
constexpr NamedForm named(const char* name) noexcept {
  return {name, kForm, perform<kForm>};
}

template <GenericForm kForm>
constexpr NamedForm named_special(const char* name) noexcept {
  return {name, kForm, perform<intercepting<kForm>>};
}

}  // namespace

Outcome load_method_form(Run& run, Step& step, Top top) noexcept {
  PyObject* const found = cpython::find_descriptor(&step.cache, top[-1]);
  if (found == nullptr || !cpython::has_flag(Py_TYPE(found), Py_TPFLAGS_METHOD_DESCRIPTOR)) {
    return without_self(top, load_callable(run, step, top));
  }
  top[0] = std::exchange(top[-1], share(found));
  return kNext;
}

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

Outcome call_form(Run& run, Step& step, Top top) noexcept {
  const Call operands(step, top);
  if (regex::is_method(operands.callable)) {
    return after_call(run, step, top, regex::call_method(run, step, operands));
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
  return step.form == call_form ? from_compiled<call_from_compiled>(run, step, top)
                                : from_compiled<call_unpacked_from_compiled>(run, step, top);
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

std::span<const NamedForm> generic_forms() noexcept {
  static constexpr std::array kAll{
      named<stub>("STUB"),
      named<stub>("LOAD_SUPER_ATTR"),
      named<nothing>("NOP"),
      named<nothing>("PUSH_NULL"),
      named<poll>("POLL"),
      named<load_fast>("LOAD_FAST"),
      named<take_fast>("LOAD_FAST_AND_CLEAR"),
      NamedForm{"STORE_FAST", store_fast, perform_store},
      named<delete_fast>("DELETE_FAST"),
      named<load_const>("LOAD_CONST"),
      NamedForm{"POP_TOP", pop_top, perform_pop},
      named<copy>("COPY"),
      named<swap>("SWAP"),
      named<make_cell>("MAKE_CELL"),
      named<copy_free_variables>("COPY_FREE_VARS"),
      named<load_cell>("LOAD_DEREF"),
      named<store_cell>("STORE_DEREF"),
      named<delete_cell>("DELETE_DEREF"),
      named<load_global>("LOAD_GLOBAL"),
      named<store_global>("STORE_GLOBAL"),
      named<load_attribute>("LOAD_ATTR"),
      named<load_method_form>("LOAD_METHOD"),
      named<load_special>("LOAD_SPECIAL"),
      named<bind_manager>("BIND_MANAGER"),
      named<store_attribute>("STORE_ATTR"),
      named<delete_attribute>("DELETE_ATTR"),
      named_special<load_item>("BINARY_SUBSCR"),
      named_special<store_item>("STORE_SUBSCR"),
      named<delete_item>("DELETE_SUBSCR"),
      named_special<binary>("BINARY_OP"),
      named<unary<PyNumber_Negative>>("UNARY_NEGATIVE"),
      named<unary<PyNumber_Positive>>("UNARY_POSITIVE"),
      named<unary<PyNumber_Invert>>("UNARY_INVERT"),
      named<unary<negation>>("UNARY_NOT"),
      named<unary<to_bool>>("TO_BOOL"),
      named_special<unary<PyObject_GetIter>>("GET_ITER"),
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
      named<unpack_form>("UNPACK_SEQUENCE"),
      named<jump>("JUMP"),
      named<jump_if>("JUMP_IF"),
      named<jump_if_none>("JUMP_IF_NONE"),
      NamedForm{"FOR_ITER", for_iter_form, perform<for_iter_from_compiled>},
      named<get_delegate>("GET_YIELD_FROM_ITER"),
      named<send_form>("SEND"),
      named<suspend_form>("YIELD_VALUE"),
      named<suspend_form>("RETURN_GENERATOR"),
      named<return_value>("RETURN_VALUE"),
      NamedForm{"CALL", call_form, perform<call_from_compiled>},
      NamedForm{"CALL_FUNCTION_EX", call_unpacked_form, perform<call_unpacked_from_compiled>},
      named<make_function_form>("MAKE_FUNCTION"),
      named<set_function_field>("SET_FUNCTION_FIELD"),
      named<push_exception>("PUSH_EXC_INFO"),
      named<pop_exception>("POP_EXCEPT"),
      named<match_exception>("CHECK_EXC_MATCH"),
      named<reraise>("RERAISE"),
      named<raise>("RAISE"),
      named<raise_again>("RAISE_AGAIN"),
      named<exit_with_exception>("WITH_EXCEPT_START"),
  };
  return kAll;
}

}  // namespace pyhook::native
