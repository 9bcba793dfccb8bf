// The generic forms for variables, constants and jumps.
#include "cpython/namespaces.h"
#include "native/generic/forms.h"

namespace pyhook::native {
namespace {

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

Outcome return_value(Run& /*run*/, Step& /*step*/, Top /*top*/) noexcept { return kReturned; }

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

const Forms kForms{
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
    named<jump>("JUMP"),
    named<jump_if>("JUMP_IF"),
    named<jump_if_none>("JUMP_IF_NONE"),
    named<return_value>("RETURN_VALUE"),
};

}  // namespace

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

Outcome nothing(Run& /*run*/, Step& /*step*/, Top /*top*/) noexcept { return kNext; }

Outcome poll(Run& run, Step& /*step*/, Top /*top*/) noexcept {
  return yield_if_asked(run) ? kNext : kRaised;
}

Outcome store_fast(Run& run, Step& step, Top top) noexcept {
  run.top->exchange(step.argument, take(top[-1]));
  return kNext;
}

Outcome hooked(GenericForm form, Run& run, Step& step, Top top) noexcept {
  const HookedStep hook(run, step);
  return form(run, step, top);
}

}  // namespace pyhook::native
