// Runs a call: in compiled code while that lasts, and in the evaluator after an exit. Where a loop
// lies ahead, it runs the generic forms itself, so that it can enter compiled code there again.
#include <bit>

#include "cpython/stack.h"
#include "native/run.h"

namespace pyhook::native {
namespace {

constexpr int kHotLoop = 500;  // turns

// Past this, the rest of the C stack belongs to the program's own recursion.
Word stack_limit(PyThreadState* thread) noexcept {
  static constinit std::uint64_t last_thread = 0;
  static constinit Word limit = 0;
  if (thread->id != last_thread) [[unlikely]] {
    static_cast<void>(cpython::stack_left());
    limit = static_cast<Word>(cpython::stack_bounds.bottom + cpython::stack_bounds.size / 4 * 3);
    last_thread = thread->id;
  }
  return limit;
}

class Driver {
 public:
  Driver(Kernel& kernel, PyThreadState* thread) noexcept : run_(kernel, thread) {
    constexpr int kLeftToTheProgram = 600;
    run_.stack_limit = stack_limit(thread);
    is_deep_ = reinterpret_cast<Word>(__builtin_frame_address(0)) < run_.stack_limit ||
               cpython::c_recursion_left(thread) < kLeftToTheProgram;
  }

  [[gnu::always_inline]] PyObject* call(PyObject* const* arguments) noexcept {
    const Kernel& kernel = *run_.kernel;
    const Outcome outcome = start(kernel.function, *kernel.script, arguments);
    return outcome == kReturned && run_.top == nullptr ? result_.release() : finish(outcome);
  }

 private:
  [[nodiscard]] bool may_enter(const Variant* variant) noexcept {
    run_.calls_left = cpython::recursion_left(run_.thread) - kRecursionMargin;
    return variant != nullptr && run_.calls_left > 0 && !(is_deep_ && variant->makes_calls);
  }

  // After kReturned, the function's frame is gone and `result_` is set.
  [[gnu::always_inline]] Outcome start(PyObject* function, Script& script,
                                       PyObject* const* arguments) noexcept {
    const Kernel& kernel = *run_.kernel;
    const bool is_own = function == kernel.function && &script == kernel.script;
    if (is_own && may_enter(kernel.entry)) [[likely]] {
      return enter(*kernel.entry, run_.depth(), arguments);
    }
    return start_slowly(function, script, arguments, is_own);
  }

  [[gnu::noinline]] Outcome start_slowly(PyObject* function, Script& script,
                                         PyObject* const* arguments, bool is_own) noexcept {
    const Kernel& kernel = *run_.kernel;
    bool failed = false;
    if (is_own && kernel.entry == nullptr && run_.may_compile()) {
      failed = !run_.ask("compile_entry", "()");
      if (!failed && may_enter(kernel.entry)) {
        return enter(*kernel.entry, run_.depth(), arguments);
      }
    }
    const Activation& activation = run_.push(function, script);
    for (Word index = 0; index < (is_own ? kernel.parameters : script.code->co_argcount); ++index) {
      activation.exchange(index, Ref::borrow(arguments[index]));
    }
    return failed ? kReraised : kPending;
  }

  [[gnu::always_inline]] Outcome enter(Variant& variant, Word level,
                                       PyObject* const* inputs) noexcept {
    run_.base = level;
    result_ = Ref::steal(variant.code(&run_, variant.table.data(), inputs));
    if (!result_) [[unlikely]] {
      return leave(variant);
    }
    run_.temporaries.clear();
    while (run_.depth() > level) {
      run_.pop();
    }
    if (std::exchange(run_.out_of_memory, false)) [[unlikely]] {
      result_ = Ref::steal(PyErr_NoMemory());
    }
    return kReturned;
  }

  [[gnu::noinline]] Outcome leave(Variant& variant) noexcept {
    const Word* end = run_.spilled.data() + run_.spilled.size();
    while (end - 2 - end[-2] != run_.spilled.data()) {
      end -= 2 + end[-2];  // to the innermost function, whose check has failed
    }
    const Word check = end[-1];
    Ref witness = Ref::borrow(std::exchange(run_.witness, nullptr));
    const int float_errors = run_.float_errors;
    const bool was_yielding = *run_.breaker != 0;
    const Outcome outcome = restore_frames(run_, variant);
    const Word failures = ++variant.failures[check];
    if (outcome != kPending) {
      return outcome;
    }
    if (!yield_if_asked(run_)) {
      return kRaised;
    }
    // Otherwise a check at a loop's header could fail for ever.
    must_step_ = !was_yielding || *run_.breaker != 0;
    if (std::has_single_bit(static_cast<std::uint64_t>(failures)) && run_.may_compile()) {
      const Ref seen = Ref::steal(witness ? PyTuple_Pack(1, witness.get()) : PyTuple_New(0));
      if (!seen ||
          !run_.ask("exited", "OnnOi", variant.owner, check, failures, seen.get(), float_errors)) {
        return kRaised;
      }
    }
    return kPending;
  }

  // Hands `result_` to the step that made the call.
  Outcome deliver() noexcept {
    if (!result_) {
      return kRaised;
    }
    const Step& step = *run_.top->step;
    Ref result = std::move(result_);
    run_.top->clear_stack(step.depth - step.pops);
    if (step.pushes != 0) {
      run_.top->stack()[step.depth - step.pops] = result.release();
    }
    return kNext;
  }

  Outcome unwind(Outcome outcome) noexcept {
    Activation& activation = *run_.top;
    const Step& step = *activation.step;
    const bool is_visible = step.offset >= 2 * activation.script->code->_co_firsttraceable;
    if (outcome == kRaised && is_visible) {
      Ref raised = cpython::catch_exception();
      const Ref frame = Ref::steal(as_object(PyThreadState_GetFrame(run_.thread)));
      cpython::restore_exception(std::move(raised));
      if (frame) {
        PyTraceBack_Here(reinterpret_cast<PyFrameObject*>(frame.get()));
      }
    }
    if (step.handler == nullptr) {
      if (activation.script->is_fold && is_visible) {
        forbid_stop_iteration();
      }
      run_.pop();
      result_ = {};
      return kReturned;
    }
    Ref raised = cpython::catch_exception();
    const int depth = step.handler->depth;
    activation.clear_stack(depth - (step.handler_wants_offset ? 2 : 1));
    if (step.handler_wants_offset) {
      activation.stack()[depth - 2] = PyLong_FromLong(activation.frame.offset() / 2);
    }
    activation.stack()[depth - 1] = raised.release();
    activation.step = step.handler;
    return kPending;
  }

  static void forbid_stop_iteration() noexcept {
    if (PyErr_ExceptionMatches(PyExc_StopIteration) != 0) {
      Ref cause = cpython::catch_exception();
      PyErr_SetString(PyExc_RuntimeError, "generator raised StopIteration");
      Ref error = cpython::catch_exception();
      PyException_SetContext(error.get(), Ref(cause).release());
      PyException_SetCause(error.get(), cause.release());
      cpython::restore_exception(std::move(error));
    }
  }

  [[nodiscard]] bool is_for_evaluator(const Activation& activation) const noexcept {
    const Step& step = *activation.step;
    if (step.resume < 0) {
      return false;
    }
    const bool is_near_limit = cpython::recursion_left(run_.thread) < kRecursionMargin / 2;
    return is_near_limit || activation.frame.is_traced(run_.thread) ||
           (!is_deep_ && !cpython::is_observed(run_.thread) &&
            (!step.reaches_loop || !run_.kernel->compiles_loops));
  }

  Outcome hand_over() noexcept {
    const Activation activation = *run_.top;
    run_.top = activation.caller;
    result_ = Ref::steal(
        activation.frame.resume(run_.thread, activation.step->resume, activation.step->depth));
    return kReturned;
  }

  // kPending if the header is to be stepped.
  Outcome enter_loop(Activation& activation, bool& entered) noexcept {
    Step& header = *activation.step;
    if (!yield_if_asked(run_)) {
      return kRaised;
    }
    if (header.variant == nullptr && ++header.heat >= kHotLoop && run_.may_compile()) {
      header.heat = 0;
      const Ref slots = slots_of(activation);
      if (!slots ||
          !run_.ask("compile_loop", "OnOO", activation.script->owner,
                    &header - activation.script->steps.data(), activation.function, slots.get())) {
        return kRaised;
      }
    }
    entered = may_enter(header.variant) && !activation.frame.is_traced(run_.thread);
    if (!entered) {
      return kPending;
    }
    std::transform(activation.frame.slots(), activation.stack(), activation.stored,
                   cpython::from_slot);
    return enter(*header.variant, activation.level, activation.stored);
  }

  // A dict from the index of each slot that is in use.
  static Ref slots_of(const Activation& activation) noexcept {
    Ref slots = Ref::steal(PyDict_New());
    const int count = activation.script->variables + activation.step->depth;
    for (int index = 0; slots && index < count; ++index) {
      const Ref key = Ref::steal(PyLong_FromLong(index));
      PyObject* const value = activation.variable(index);
      if (!key || (value != nullptr && PyDict_SetItem(slots.get(), key.get(), value) != 0)) {
        return {};
      }
    }
    return slots;
  }

  // Makes a call of a Python function on the data stack alone. False if it is another call.
  bool step_into(Step& step, PyObject** top, Outcome& outcome) noexcept {
    PyObject** const first = top - step.pops;
    const bool has_self = first[cpython::kCallableFirst ? 1 : 0] != nullptr;
    PyObject** const arguments = first + (has_self ? 1 : 2);
    if (cpython::recursion_left(run_.thread) < kRecursionMargin) {
      return false;
    }
    // It answers None, or the function, the address of its script, and its bound parameters.
    const Ref given = Ref::steal(PyTuple_New(top - arguments));
    for (Py_ssize_t index = 0; given && index < top - arguments; ++index) {
      PyTuple_SET_ITEM(given.get(), index, Ref::borrow(arguments[index]).release());
    }
    const Ref found =
        given ? run_.ask("resolve", "OOO", first[has_self || cpython::kCallableFirst ? 0 : 1],
                         given.get(), step.value)
              : Ref();
    if (!found || found.get() == Py_None) {
      outcome = kRaised;
      return !found;
    }
    PyObject** const parts = PySequence_Fast_ITEMS(found.get());
    outcome = start(parts[0], *static_cast<Script*>(PyLong_AsVoidPtr(parts[1])),
                    PySequence_Fast_ITEMS(parts[2]));
    return true;
  }

  Outcome advance() noexcept {
    Activation& activation = *run_.top;
    if (is_for_evaluator(activation)) {
      return hand_over();
    }
    Step& step = *activation.step;
    activation.go_to(&step);
    if (!std::exchange(must_step_, false) && step.is_header) {
      bool entered = false;
      const Outcome outcome = enter_loop(activation, entered);
      if (entered || outcome != kPending) {
        return outcome;
      }
    }
    PyObject** const top = activation.stack() + step.depth;
    Outcome outcome = kNext;
    const bool is_hidden = activation.script->is_fold && step.offset == 0;
    if (step.form == call_form && (is_deep_ || (is_hidden && cpython::is_observed(run_.thread))) &&
        step_into(step, top, outcome)) {
      return outcome;
    }
    outcome = step.form(run_, step, top);
    if (outcome == kReturned) {
      Ref result = Ref::steal(std::exchange(top[-1], nullptr));
      run_.pop();
      result_ = std::move(result);
    }
    return outcome;
  }

  [[gnu::noinline]] PyObject* finish(Outcome outcome) noexcept {
    for (;;) {
      switch (outcome) {
        case kReturned:
          if (run_.top == nullptr) {
            return result_.release();
          }
          outcome = deliver();
          break;
        case kRaised:
        case kReraised:
          outcome = unwind(outcome);
          break;
        case kNext:
        case kJumped:
          run_.top->step = outcome == kNext ? run_.top->step + 1 : run_.top->step->target;
          [[fallthrough]];
        case kPending:
          outcome = advance();
      }
    }
  }

  Run run_;
  Ref result_;
  bool is_deep_ = false;  // Calls of Python functions must take no more C stack.
  bool must_step_ = false;
};

Kernel& as_kernel(PyObject* object) noexcept { return *reinterpret_cast<Kernel*>(object); }

PyObject* call_kernel(PyObject* self, PyObject* const* arguments, std::size_t count,
                      PyObject* keywords) noexcept {
  Kernel& kernel = as_kernel(self);
  if (PyVectorcall_NARGS(count) != kernel.parameters || keywords != nullptr) [[unlikely]] {
    PyErr_SetString(PyExc_TypeError, "a kernel takes its function's bound parameters");
    return nullptr;
  }
  return Driver(kernel, PyThreadState_Get()).call(arguments);
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) noexcept {
  PyObject* unit = nullptr;
  PyObject* function = nullptr;
  PyObject* script = nullptr;
  Py_ssize_t parameters = 0;
  if (PyArg_ParseTuple(arguments, "OO!O!n", &unit, &PyFunction_Type, &function, &PyLong_Type,
                       &script, &parameters) == 0) {
    return nullptr;
  }
  PyObject* const self = type->tp_alloc(type, 0);
  if (self != nullptr) {
    as_kernel(self) = {.head = *self,
                       .call = call_kernel,
                       .unit = Ref::borrow(unit).release(),
                       .function = function,
                       .script = static_cast<Script*>(PyLong_AsVoidPtr(script)),
                       .entry = nullptr,
                       .parameters = parameters,
                       .compiles_loops = true};
  }
  return self;
}

// No `tp_clear`: the unit breaks the cycles.
int traverse(PyObject* self, visitproc visit, void* arg) noexcept {
  Py_VISIT(as_kernel(self).unit);
  return 0;
}

void deallocate(PyObject* self) noexcept {
  PyObject_GC_UnTrack(self);
  const Ref unit = Ref::steal(as_kernel(self).unit);
  PyObject_GC_Del(self);
}

}  // namespace

PyTypeObject* kernel_type() noexcept {
  static PyTypeObject type = [] {
    PyTypeObject described = cpython::blank_type();
    described.tp_name = "pyhook.backends.native._runtime.Kernel";
    described.tp_basicsize = sizeof(Kernel);
    described.tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL;
    described.tp_vectorcall_offset = offsetof(Kernel, call);
    described.tp_call = PyVectorcall_Call;
    described.tp_new = create;
    described.tp_traverse = traverse;
    described.tp_dealloc = deallocate;
    return described;
  }();
  return PyType_Ready(&type) == 0 ? &type : nullptr;
}

}  // namespace pyhook::native
