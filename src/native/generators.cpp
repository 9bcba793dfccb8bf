#include "native/generators.h"

#include "cpython/generators.h"
#include "native/calls.h"
#include "native/containers.h"
#include "native/objects.h"

namespace pyhook::native {
namespace {

using cpython::Generator;

Step* stop_of(const Script& script, const Generator& generator) noexcept {
  const auto found = std::ranges::find(script.stops, generator.offset(), &Step::offset);
  return found != script.stops.end() ? *found : nullptr;
}

PySendResult resume(Run& run, Script*& last, PyObject* object, PyObject* sent,
                    PyObject*& result) noexcept {
  const Generator generator(object);
  Script* const script = generator.is_resumable() && (sent == Py_None || !generator.is_new()) &&
                                 cpython::recursion_left(run.thread) > kRecursionMargin
                             ? find_script(run, last, generator.function(), false)
                             : nullptr;
  if (script == nullptr && PyErr_Occurred() != nullptr) {
    return PYGEN_ERROR;
  }
  // Asking for the script may have let other code at the generator.
  if (script != nullptr && !script->is_interpreted && generator.is_resumable()) {
    Step* const stop = stop_of(*script, generator);
    if (stop != nullptr && (run.kernel->compiles || stop[1].variant != nullptr)) {
      result = resume_nested(run, object, *script, *stop, sent);
      return result == nullptr ? PYGEN_ERROR : generator.is_suspended() ? PYGEN_NEXT : PYGEN_RETURN;
    }
  }
  return PyIter_Send(object, sent, &result);
}

PyObject* raise_given(PyObject* /*unused*/, PyObject* exception) noexcept {
  cpython::restore_exception(Ref::borrow(exception));
  return nullptr;
}

// An iterator that ends as a generator has just done: with this result, or the error that is set.
Ref ending_with(PyObject* result) noexcept {
  static PyMethodDef definition{"raise_given", raise_given, METH_O, nullptr};
  const cpython::NoCollection no_collection;
  const Ref exception = result != nullptr
                            ? Ref::steal(PyObject_CallOneArg(PyExc_StopIteration, result))
                            : cpython::catch_exception();
  return Ref::steal(PyObject_CallFunction(as_object(&PyMap_Type), "N(O)",
                                          PyCFunction_New(&definition, nullptr), exception.get()));
}

// The frame is up to date. Gives what is yielded.
PyObject* suspend(Run* run, Step* step) noexcept {
  PyObject** const top = run->top->stack() + step->depth;
  suspend_form(*run, *step, top);
  return std::exchange(top[-1], nullptr);
}

// Borrows its function and its slots, if it has stopped there and nothing else can refer to it.
Word read_generator(PyObject* object, PyCodeObject* code, Word offset, PyObject** room) noexcept {
  const Generator generator(object);
  if (Py_REFCNT(object) != 1 || has_weak_references(object) || !generator.is_resumable() ||
      generator.code() != code || generator.offset() != offset) {
    return 0;
  }
  *room = generator.function();
  std::ranges::transform(generator.slots(), room + 1, cpython::from_slot);
  return 1;
}

// The same for a `map`: its function and its iterators.
Word read_map(Map* map, Word count, PyObject** room) noexcept {
  // From 3.14, a flag follows that says whether it is strict.
  const bool has_flag = std::cmp_greater(PyMap_Type.tp_basicsize, sizeof(Map));
  if (Py_REFCNT(as_object(map)) != 1 || Py_SIZE(map->iterators) != count ||
      (has_flag && *reinterpret_cast<int*>(map + 1) != 0)) {
    return 0;
  }
  *room = map->function;
  std::copy_n(PySequence_Fast_ITEMS(map->iterators), count, room + 1);
  return 1;
}

// Whether nothing else refers to this generator, or to this `enumerate` and its generator.
bool is_fused(PyObject* object) noexcept {
  if (Py_IS_TYPE(object, &PyEnum_Type) && Py_REFCNT(object) == 1) {
    object = reinterpret_cast<Enumerate*>(object)->iterator;
  }
  return PyGen_CheckExact(object) && Py_REFCNT(object) == 1;
}

// Frees one that is fused from here on. All that goes with it is iterators, numbers, and the last
// pair that an `enumerate` around it has given.
void discard_generator(Run* run, PyObject** slot) noexcept {
  Ref object = Ref::steal(std::exchange(*slot, nullptr));
  if (Py_IS_TYPE(object.get(), &PyEnum_Type)) {
    auto* const numbering = reinterpret_cast<Enumerate*>(object.get());
    run->drop(std::exchange(numbering->result, nullptr));
    object = Ref::borrow(numbering->iterator);
  }
  const Generator generator(object.get());
  std::vector<PyObject*> slots(generator.slots().size());
  generator.enter(PyThreadState_Get(), slots.data());
  for (PyObject*& each : slots) {
    each = cpython::from_slot(each);
    if (each != nullptr && &each - slots.data() >= generator.code()->co_nlocalsplus &&
        is_fused(each)) {
      discard_generator(run, &each);
    }
    const Ref dropped = Ref::steal(each);
  }
  generator.leave(PyThreadState_Get());
}

PyObject* new_generator(Run* run, PyObject* function, PyObject* const* parameters,
                        Word count) noexcept {
  const Allocating allocating(run);
  return or_clear(Generator::make(run->thread, function, std::span(parameters, count)).release());
}

// The next five are for a generator whose steps are compiled into its consumer.
// Where it has stopped, or -1 unless it has this code and can go on.
Word generator_offset(PyObject* object, PyCodeObject* code) noexcept {
  const Generator generator(object);
  return generator.is_resumable() && generator.code() == code ? generator.offset() : -1;
}

// Lends its function, and gives its slots.
void enter_generator(PyObject* object, PyObject** room) noexcept {
  *room = Generator(object).function();
  Generator(object).move_out(room + 1);
}

void suspend_generator(PyObject* object, PyObject** slots, const Step* step) noexcept {
  Generator(object).suspend(slots, step->depth - 1, step->offset, true);
  if (step->argument != 0) {
    Generator(object).mark_delegating();
  }
}

void pass_frame_object(Run* run, Word level, PyObject* object) noexcept {
  if (const Activation* const activation = run->at_level(run->base + level)) {
    Generator(object).take_frame_object(activation->frame);
  }
}

void finish_generator(Run* run, PyObject* object) noexcept {
  Ref function = Ref::borrow(Generator(object).function());
  Generator(object).finish();
  run->drop(function.release());
}

const Routines kRoutines{symbol("suspend", suspend),
                         symbol("new_generator", new_generator),
                         symbol("generator_offset", generator_offset),
                         symbol("enter_generator", enter_generator),
                         symbol("suspend_generator", suspend_generator),
                         symbol("pass_frame_object", pass_frame_object),
                         symbol("finish_generator", finish_generator),
                         symbol("read_map", read_map),
                         symbol("read_generator", read_generator),
                         symbol("discard_generator", discard_generator)};

}  // namespace

// The evaluator passes each item through all the generators in a chain of `yield from`. This goes
// straight to the innermost.
PyObject* next_of_generator(Run& run, Script*& last, PyObject* generator, Ref* returned,
                            PyObject* sent) noexcept {
  const bool is_deep = reinterpret_cast<Word>(__builtin_frame_address(0)) < run.stack_limit;
  const bool is_plain = is_deep || cpython::is_observed(run.thread);
  std::array<PyObject*, 64> outer;  // NOLINT(*-member-init)
  std::size_t count = 0;
  const auto most = std::clamp<Word>(cpython::recursion_left(run.thread) - kRecursionMargin, 0,
                                     is_plain ? 0 : std::ssize(outer));
  for (PyObject* inner = nullptr;
       std::cmp_less(count, most) && (inner = Generator(generator).delegate()) != nullptr;) {
    Generator(generator).link(run.thread);
    outer[count++] = std::exchange(generator, inner);
  }
  for (;;) {
    PyObject* result = nullptr;
    const PySendResult status =
        is_plain ? PyIter_Send(generator, sent, &result)
                 : resume(run, last, generator, std::exchange(sent, Py_None), result);
    Ref owned = Ref::steal(result);
    if (last != nullptr) {
      ++last->resumptions;
      last->levels_passed += static_cast<Word>(count);
    }
    if (status == PYGEN_NEXT || count == 0) {
      while (count > 0) {
        Generator(outer[--count]).unlink(run.thread);
      }
      if (status == PYGEN_RETURN && returned != nullptr) {
        *returned = owned;
      }
      return status == PYGEN_NEXT ? owned.release() : nullptr;
    }
    generator = outer[--count];
    // A generator that has finished gives None when it is asked again.
    if (result != Py_None) {
      Ref ending = ending_with(result);
      if (!ending) {
        Py_FatalError("no memory for a small object");
      }
      Generator(generator).set_delegate(std::move(ending));
    }
    Generator(generator).unlink(run.thread);
  }
}

PyObject* next_or_stop(Run& run, Script*& last, PyObject* generator, PyObject* sent) noexcept {
  Ref returned;
  PyObject* const item = next_of_generator(run, last, generator, &returned, sent);
  if (returned && returned.get() != Py_None) {
    if (const Ref stop = Ref::steal(PyObject_CallOneArg(PyExc_StopIteration, returned.get()))) {
      PyErr_SetObject(PyExc_StopIteration, stop.get());
    }
  }
  return item;
}

bool is_resumption(const Call& call) noexcept {
  static PyObject* const send = cpython::class_lookup(&PyGen_Type, cpython::intern("send"));
  static const PyMethodDef* next = nullptr;
  if (call.names != nullptr || call.count > 2 || !PyGen_CheckExact(call.arguments[0])) {
    return false;
  }
  if (!PyCFunction_CheckExact(call.callable)) {
    return call.callable == send && call.count == 2;
  }
  const PyMethodDef* const definition = reinterpret_cast<PyCFunctionObject*>(call.callable)->m_ml;
  next = next == nullptr && name_of_builtin(call.callable) == "next" ? definition : next;
  return definition == next;
}

PyObject* resume_by_call(Run& run, Script*& last, const Call& call) noexcept {
  const bool is_next = PyCFunction_CheckExact(call.callable);
  if (is_next && call.count == 2) {
    PyObject* const item = next_of_generator(run, last, call.arguments[0]);
    const bool has_ended = item == nullptr && PyErr_Occurred() == nullptr;
    return has_ended ? Ref::borrow(call.arguments[1]).release() : item;
  }
  return send_by_call(run, last, call.arguments[0], is_next ? Py_None : call.arguments[1]);
}

PyObject* send_by_call(Run& run, Script*& last, PyObject* generator, PyObject* sent) noexcept {
  PyObject* const item = next_or_stop(run, last, generator, sent);
  if (item == nullptr && PyErr_Occurred() == nullptr) {
    PyErr_SetNone(PyExc_StopIteration);
  }
  return item;
}

PyObject* generator_behind(PyObject* callable) noexcept {
  static const PyTypeObject* const wrapper =
      Py_TYPE(Ref::steal(or_abort(PyObject_GetAttrString(Py_None, "__repr__"))).get());
  PyObject* const iterator = Py_TYPE(callable) == wrapper ? behind_next(callable) : nullptr;
  return iterator != nullptr && PyGen_CheckExact(iterator) ? iterator : nullptr;
}

PyObject* generator_state(PyObject* /*module*/, PyObject* object) noexcept {
  if (!PyGen_CheckExact(object) || !Generator(object).is_resumable()) {
    Py_RETURN_NONE;
  }
  const Generator generator(object);
  const Ref slots = slots_by_index(generator.slots());
  return slots ? Py_BuildValue("OiO", generator.function(), generator.offset(), slots.get())
               : nullptr;
}

Ref make_generator(const Script& script, const Step& step, PyObject* maker,
                   PyObject** slots) noexcept {
  const cpython::NoCollection no_collection;
  Ref made =
      Generator::make(PyThreadState_Get(), script.code, cpython::as_function(maker)->func_globals,
                      script.stops.front()->offset);
  if (!made) {
    Py_FatalError("no memory for a small object");
  }
  Generator(made.get()).suspend(slots, step.depth - step.pops, step.offset, false);
  // A fold starts a new generator's function afresh, and so needs its closure.
  if (const int count = script.code->co_nfreevars; count != 0) {
    PyObject* const closure = PyTuple_New(count);
    if (closure == nullptr) {
      Py_FatalError("no memory for a small object");
    }
    for (int index = 0; index < count; ++index) {
      PyObject* const cell = cpython::from_slot(slots[script.code->co_nlocalsplus - count + index]);
      PyTuple_SET_ITEM(closure, index, Ref::borrow(cell).release());
    }
    cpython::as_function(Generator(made.get()).function())->func_closure = closure;
  }
  return made;
}

PyObject* running_generator(const Activation& consumer) noexcept {
  const Step& step = *consumer.step;
  PyObject* const top = step.form == for_iter_form ? consumer.stack()[step.depth - 1] : nullptr;
  return top != nullptr && PyGen_CheckExact(top) && Generator(top).is_running() ? top : nullptr;
}

bool closes_quietly(const Run& run, PyObject* object) noexcept {
  const Generator generator(object);
  if (!generator.is_resumable()) {
    return false;
  }
  const Script* const script = known_script(*run.kernel, as_object(generator.code()));
  const Step* const stop = script != nullptr ? stop_of(*script, generator) : nullptr;
  // From 3.12, a stub that turns StopIteration into RuntimeError covers all.
  return stop != nullptr && stop->argument == 0 &&
         (stop->handler == nullptr || stop->handler->stub != Py_None);
}

Outcome suspend_form(Run& run, Step& step, PyObject** top) noexcept {
  const Activation& activation = *run.top;
  const Activation* const caller = activation.caller;
  PyObject* const real = caller == nullptr ? run.generator : running_generator(*caller);
  if (real != nullptr && run.taken_over != nullptr && run.taken_over->generator() == real) {
    run.taken_over->take_back(activation.frame, step.offset, step.depth);  // to make the yield
    top[-1] = Ref::borrow(Py_None).release();
    return kReturned;
  }
  if (step.pops != 0 && real != nullptr) {
    // A frame that Python code has seen keeps its variables.
    Generator(real).suspend(activation.frame.slots(), step.depth - 1, step.offset,
                            !activation.frame.is_exposed());
    Generator(real).take_frame_object(activation.frame);
    if (step.argument != 0) {
      Generator(real).mark_delegating();
    }
    return kReturned;
  }
  PyObject*& slot = step.pops != 0 ? caller->stack()[caller->step->depth - 1] : *top;
  const Ref count = Ref::steal(step.pops != 0 ? slot : nullptr);
  Ref made =
      make_generator(*activation.script, step, activation.function, activation.frame.slots());
  Generator(made.get()).take_frame_object(activation.frame);
  if (count) {
    const cpython::NoCollection no_collection;
    made = Ref::steal(or_abort(PyObject_CallFunction(as_object(&PyEnum_Type), "On", made.get(),
                                                     PyLong_AsSsize_t(count.get()) + 1)));
    top[-1] = or_abort(PyTuple_Pack(2, count.get(), Ref::steal(top[-1]).get()));
  }
  slot = made.release();
  return kReturned;
}

}  // namespace pyhook::native
