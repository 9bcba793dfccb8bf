// Runs a call: in compiled code while that lasts, and otherwise step by step, on generic forms.
// That gives the profile for the next compile, and a way back in at each loop and call.
#include <bit>

#include "cpython/generators.h"
#include "cpython/running_frame.h"
#include "cpython/stack.h"
#include "native/adaptors.h"
#include "native/calls.h"
#include "native/decorated.h"
#include "native/exceptions.h"
#include "native/generators.h"
#include "native/profile.h"

namespace pyhook::native {
namespace {

// Shows the sampler what this thread runs: a variant, or with no marker anything else.
class Marked {
 public:
  Marked(const PyThreadState* thread, std::uintptr_t marker) noexcept : thread_(thread) {
    const Activity& activity = *shared.activity;
    outer_ = activity.thread.load(kOrder) == thread ? activity.compiled.load(kOrder) : 0;
    show(marker);
  }
  Marked(const Marked&) = delete;
  Marked& operator=(const Marked&) = delete;
  ~Marked() { show(outer_); }

 private:
  static constexpr auto kOrder = std::memory_order_relaxed;

  void show(std::uintptr_t marker) const noexcept {
    shared.activity->thread.store(thread_, kOrder);
    shared.activity->compiled.store(marker, kOrder);
  }

  const PyThreadState* thread_;
  std::uintptr_t outer_;
};

// Whether to catch the calls that C code makes for the step. That takes as long as the step itself,
// so one that has made none for long is only looked at now and then.
bool is_watched(const Step& step) noexcept {
  constexpr int kAlways = 128;
  constexpr int kInterval = 7;
  return step.special != Py_None &&
         (step.reached != nullptr || step.is_intercepted || step.hooks_left < 0 ||
          step.runs < kAlways || step.runs % kInterval == 0);
}

class Driver {
 public:
  // The run may be a caller's. That leaves nothing in it during a generic form, but its frames.
  explicit Driver(Run& run) noexcept
      : run_(run),
        outer_top_(std::exchange(run.top, nullptr)),
        outer_generator_(std::exchange(run.generator, nullptr)),
        outer_base_(run.base) {
    constexpr int kLeftToTheProgram = 600;
    is_deep_ = reinterpret_cast<Word>(__builtin_frame_address(0)) < run.stack_limit ||
               cpython::c_recursion_left(run.thread) < kLeftToTheProgram;
  }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() {
    run_.top = outer_top_;
    run_.generator = outer_generator_;
    run_.base = outer_base_;
  }

  [[gnu::always_inline]] PyObject* call(PyObject* function, Script& script,
                                        PyObject* const* parameters, bool stands_alone) noexcept {
    return finish_quickly(start(function, script, parameters, stands_alone));
  }

  PyObject* resume(PyObject* object, Script& script, Step& stop, PyObject* sent) noexcept {
    const cpython::Generator generator(object);
    const bool is_new = generator.is_new();
    Activation& activation = run_.push(generator.function(), script);
    run_.generator = object;
    generator.enter(run_.thread, activation.frame.slots());
    std::transform(activation.frame.slots(), activation.stack(), activation.stored,
                   cpython::from_slot);
    activation.stack()[stop.depth - stop.pops] = Ref::borrow(sent).release();
    activation.go_to(&stop + 1);
    Variant* const variant = activation.step->variant;
    PyObject* result = nullptr;
    if (may_enter(variant, activation.function) && *run_.breaker == 0 && variant->count_entry()) {
      result = finish_quickly(enter(*variant, 0, activation.stored));
    } else {
      for (Step* step = script.steps.data(); is_new && step <= &stop; ++step) {
        count_up(step->runs);
      }
      const Activation started = activation;
      result = finish(promote(variant) ? kPending : kRaised);
      add_heat(*run_.kernel, started.step->heat, started);
    }
    generator.leave(run_.thread);
    return result;
  }

  PyObject* finish_after_exit(Activation* top) noexcept {
    run_.top = top;
    return finish(leave());
  }

  // The script of a function that the sampler has found hot. Null if there is none, or on an error.
  Script* root_script(PyObject* function) noexcept {
    auto& roots = *run_.kernel->roots;
    const Ref code = Ref::borrow(cpython::as_function(function)->func_code);
    if (!roots.contains(code.get()) && run_.may_compile()) {
      if (const Ref address = run_.ask("root", "(O)", code.get())) {
        roots[code.get()] = static_cast<Script*>(PyLong_AsVoidPtr(address.get()));
      }
    }
    const auto found = roots.find(code.get());
    const bool is_same = cpython::as_function(function)->func_code == code.get();
    return found != roots.end() && is_same ? found->second : nullptr;
  }

  void take_over(cpython::RunningFrame& running, Script& script, Step& header) noexcept {
    running.keep_object();
    running.unlink();
    Activation& activation = run_.push(running.function(), script);
    activation.frame.leave_uncounted(run_.thread);
    running.move_to(activation.frame, header.depth);
    std::transform(activation.frame.slots(), activation.stack(), activation.stored,
                   cpython::from_slot);
    script.steps.front().runs = std::max(script.steps.front().runs, 1);  // It has a profile now.
    activation.go_to(&header);
    running_ = run_.taken_over = &running;
    run_.generator = running.generator();
    Ref result = Ref::steal(finish(kPending));
    if (!running.is_back() && result) {
      running.end_with(shared.return_stub, std::move(result), false);
    } else if (!running.is_back()) {
      running.end_with(shared.raise_stub, cpython::catch_exception(), true);
    }
    running.link();
  }

 private:
  [[nodiscard]] bool may_enter(const Variant* variant, const PyObject* function) noexcept {
    run_.calls_left = cpython::recursion_left(run_.thread) - kRecursionMargin;
    return variant != nullptr && run_.calls_left > 0 && !run_.has_new_tracer() &&
           !(is_deep_ && variant->makes_calls) &&
           (variant->function == function || variant->function == nullptr);
  }

  // False if a signal handler raises meanwhile.
  bool promote(Variant* variant) noexcept {
    if (variant == nullptr || variant->entries_left != 1) {
      return true;
    }
    constexpr Word kEntriesToRetry = 1000;
    variant->entries_left = run_.may_compile() ? 0 : kEntriesToRetry;
    return variant->entries_left != 0 ||
           static_cast<bool>(run_.ask("promote", "(O)", variant->owner));
  }

  // After kReturned, the function's frame is gone and `result_` is set.
  [[gnu::always_inline]] Outcome start(PyObject* function, Script& script,
                                       PyObject* const* parameters, bool stands_alone) noexcept {
    run_.function = function;
    if (may_enter(script.variant, function) && script.variant->count_entry()) [[likely]] {
      return enter(*script.variant, run_.depth(), parameters);
    }
    return start_slowly(function, script, parameters, stands_alone);
  }

  [[gnu::noinline]] Outcome start_slowly(PyObject* function, Script& script,
                                         PyObject* const* parameters, bool stands_alone) noexcept {
    bool failed =
        !sample(run_, script, script.steps.front(), parameters) || !promote(script.variant);
    const bool is_wanted =
        !failed && script.variant == nullptr && !script.is_interpreted && script.stops.empty();
    const Urgency urgency =
        is_wanted ? urgency_of_start(*run_.kernel, script, stands_alone) : Urgency::none;
    if (urgency != Urgency::none && run_.may_compile()) {
      begin_compile(*run_.kernel, script, urgency);
      failed = !run_.ask("compile_start", "OO", script.owner, function);
      if (!failed && may_enter(script.variant, function)) {
        return enter(*script.variant, run_.depth(), parameters);
      }
    }
    const Activation& activation = run_.push(function, script);
    for (Word index = 0; index < script.parameters; ++index) {
      activation.exchange(index, Ref::borrow(parameters[index]));
    }
    return failed ? kReraised : kPending;
  }

  // The steps since an exit count against its variant.
  void charge_exit() noexcept {
    if (left_ != nullptr) [[unlikely]] {
      std::exchange(left_, nullptr)->waste += run_.kernel->clock - left_at_;
    }
  }

  [[gnu::always_inline]] PyObject* run_code(Variant& variant, Word level,
                                            PyObject* const* inputs) noexcept {
    charge_exit();
    run_.base = level;
    const Marked marked(run_.thread, variant.marker);
    PyObject* const result = variant.code(&run_, variant.table.data(), inputs);
    if (result == nullptr && *run_.breaker != 0) [[unlikely]] {
      variant.count_interruption();
    }
    return result;
  }

  [[gnu::always_inline]] Outcome enter(Variant& variant, Word level,
                                       PyObject* const* inputs) noexcept {
    return after_code(level, run_code(variant, level, inputs));
  }

  [[gnu::always_inline]] Outcome after_code(Word level, PyObject* result) noexcept {
    if (result == nullptr) [[unlikely]] {
      return leave();
    }
    result_ = Ref::steal(run_.end_variant(level, result));
    return kReturned;
  }

  [[gnu::noinline]] Outcome leave() noexcept {
    const Word* end = run_.spilled.data() + run_.spilled.size();
    while (Spill(end).words != run_.spilled.data()) {
      end = Spill(end).words;  // to the innermost function, whose check has failed
    }
    Variant& variant = Spill(end).variant;
    const Word check = Spill(end).check;
    Ref witness = Ref::borrow(std::exchange(run_.witness, nullptr));
    const int float_errors = run_.float_errors;
    const bool was_yielding = *run_.breaker != 0;
    Ref returned = std::move(run_.returned);
    const Outcome outcome = restore_frames(run_);
    const Word failures = ++variant.failures[check];
    constexpr Word kStepsPerExit = 30;
    left_ = &variant;
    left_at_ = run_.kernel->clock;
    variant.waste += kStepsPerExit;
    const bool is_news = std::has_single_bit(static_cast<std::uint64_t>(failures));
    const auto report = [&] {
      const Ref seen = Ref::steal(witness ? PyTuple_Pack(1, witness.get()) : PyTuple_New(0));
      return seen && run_.ask("exited", "OnnnOii", variant.owner, check, failures, variant.waste,
                              seen.get(), float_errors,
                              static_cast<int>(run_.kernel->compiles && !run_.kernel->is_waiting));
    };
    if (outcome < 0 && is_news && failures > kOftenRaised && run_.may_compile()) {
      Ref raised = cpython::catch_exception();
      if (!report()) {  // A signal handler has raised meanwhile.
        return kRaised;
      }
      cpython::restore_exception(std::move(raised));
    }
    if (outcome == kReturned && is_news && run_.may_compile() && !report()) {
      return kRaised;
    }
    if (outcome != kPending) {
      result_ = outcome == kReturned ? std::move(returned) : Ref();
      return outcome;
    }
    if (!yield_if_asked(run_)) {
      return kRaised;
    }
    // Otherwise a check at a loop's header could fail for ever.
    must_step_ = !was_yielding || *run_.breaker != 0;
    return is_news && run_.may_compile() && !report() ? kRaised : kPending;
  }

  // Hands `result_` to the step that made the call.
  Outcome deliver() noexcept {
    Step& step = *run_.top->step;
    if (PyObject* const ended = running_generator(*run_.top)) {
      cpython::Generator(ended).finish();
      run_.top->clear_stack(step.depth - 1);
      return std::exchange(result_, {}) ? kJumped : kRaised;
    }
    if (!result_ && step.form == for_iter_form &&
        PyErr_ExceptionMatches(PyExc_StopIteration) != 0) {
      PyErr_Clear();
      run_.top->clear_stack(step.depth - 1);
      return kJumped;
    }
    if (!result_) {
      return kRaised;
    }
    Ref result = std::move(result_);
    if (result.get() == shared.skipped && step.form == for_iter_form) {
      return kPending;
    }
    if (result.get() == shared.ended && step.form == for_iter_form) {
      run_.top->clear_stack(step.depth - 1);
      return kJumped;
    }
    if (result.get() == shared.ended && step.form == send_form) {
      run_.top->clear_stack(step.depth - 1);
      run_.top->stack()[step.depth - 1] = Ref::borrow(Py_None).release();
      return kJumped;
    }
    if (result.get() == shared.ended && step.form == call_form) {  // It stands for `next`.
      PyErr_SetNone(PyExc_StopIteration);
      return kRaised;
    }
    if (step.form == for_iter_form) {
      PyObject** const top = run_.top->stack() + step.depth;
      // Only a fused generator that has ended leaves its slot empty, or a count in it.
      if (top[-1] != nullptr && PyLong_CheckExact(top[-1])) {
        run_.top->clear_stack(step.depth - 1);
      }
      *top = top[-1] != nullptr ? result.release() : nullptr;
      return *top != nullptr ? sample_results(step) : kJumped;
    }
    run_.top->clear_stack(step.depth - step.pops);
    if (step.pushes != 0 || step.target != nullptr) {
      // A getter has given what is about to be called, and the slot for its object stays empty.
      const bool is_second = step.form == load_method_form && !cpython::kCallableFirst;
      run_.top->stack()[step.depth - step.pops + (is_second ? 1 : 0)] = result.release();
    }
    // These two are run again, on the truth or the list that the call has given.
    const bool is_jump = step.target != nullptr && step.form != send_form;
    return is_jump || step.form == unpack_form ? kPending : sample_results(step);
  }

  Outcome sample_results(Step& step) noexcept {
    Script& script = *run_.top->script;
    PyObject** const results = run_.top->stack() + step.depth - step.pops;
    if (&step == script.steps.data() || sample(run_, script, step, results)) {
      return kNext;
    }
    if (step.form == call_form && step.argument != 0) {  // The signal belongs in the `with` block.
      run_.top->go_to(&step + 1);
    }
    return kRaised;
  }

  // For a loop that has started before the profile did. False if that raises.
  bool sample_iterator(Step& step, PyObject** top) noexcept {
    Step& source = (&step)[-1];
    const bool is_missed = source.runs == 0 && source.pushes == 1 && source.samples.size() == 1;
    return !is_missed || sample(run_, *run_.top->script, source, top - 1);
  }

  [[nodiscard]] bool is_for_evaluator(const Activation& activation) const noexcept {
    const Step& step = *activation.step;
    // The evaluator would take a live frame for the generator's own.
    if (step.resume < 0 || (!activation.script->stops.empty() && !is_taken_over(activation))) {
      return false;
    }
    const bool is_near_limit = cpython::recursion_left(run_.thread) < kRecursionMargin / 2;
    const bool has_way_in = step.variant != nullptr && !must_step_;
    const bool is_hopeless = activation.script->is_interpreted || !run_.kernel->compiles;
    const bool is_cold = step.is_cold && !activation.script->raises_often;
    const bool may_leave =
        is_taken_over(activation) || (!is_deep_ && !cpython::is_observed(run_.thread));
    return is_near_limit || activation.frame.is_traced(run_.thread) ||
           (may_leave && (is_cold || (is_hopeless && !has_way_in)));
  }

  [[nodiscard]] bool is_taken_over(const Activation& activation) const noexcept {
    return running_ != nullptr && activation.caller == nullptr;
  }

  Outcome hand_over() noexcept {
    const Activation activation = *run_.top;
    const Step& step = *activation.step;
    if (is_taken_over(activation)) {
      running_->take_back(activation.frame, step.resume, step.depth);
      run_.pop();
      result_ = {};
    } else {
      run_.top = activation.caller;
      result_ = Ref::steal(activation.frame.resume(run_.thread, step.resume, step.depth));
    }
    return kReturned;
  }

  // kPending if the header is to be stepped.
  Outcome enter_loop(Activation& activation, bool& entered) noexcept {
    Step& header = *activation.step;
    if (!yield_if_asked(run_)) {
      return kRaised;
    }
    Kernel& kernel = *run_.kernel;
    if (std::exchange(jumped_back_, false)) {
      add_heat(kernel, header.heat, activation);
    } else {
      header.heat.last = kernel.clock;
      header.heat.stay = 0;
    }
    const bool is_wanted = header.variant == nullptr && !activation.script->is_interpreted;
    const Urgency urgency =
        is_wanted ? urgency_of_loop(kernel, *activation.script, header) : Urgency::none;
    if (urgency != Urgency::none && run_.may_compile()) {
      begin_compile(kernel, *activation.script, urgency);
      const Ref slots =
          slots_by_index({activation.frame.slots(), activation.stack() + header.depth});
      if (!slots ||
          !run_.ask("compile_loop", "OnOO", activation.script->owner,
                    &header - activation.script->steps.data(), activation.function, slots.get())) {
        return kRaised;
      }
    }
    if (header.variant != nullptr && !header.variant->count_entry() && !promote(header.variant)) {
      return kRaised;
    }
    entered =
        may_enter(header.variant, activation.function) && !activation.frame.is_traced(run_.thread);
    if (!entered) {
      return kPending;
    }
    // A function that does little but enter its loop gets hot this way.
    constexpr Word kStepsPerEntry = 20;
    kernel.clock += kStepsPerEntry;
    activation.script->backlog.total += kStepsPerEntry;
    add_heat(kernel, activation.script->heat, activation);
    std::transform(activation.frame.slots(), activation.stack(), activation.stored,
                   cpython::from_slot);
    Script& script = *activation.script;
    const Word level = activation.level;
    const auto start = std::chrono::steady_clock::now();
    PyObject* const result = run_code(*header.variant, level, activation.stored);
    script.in_loops += std::chrono::steady_clock::now() - start;
    return after_code(level, result);
  }

  // Makes a call of a Python function on the data stack alone. False if it is another call.
  bool step_into(Step& step, PyObject** top, Outcome& outcome) noexcept {
    Activation& caller = *run_.top;
    // A tool must not see the calls of a builtin's stand-in.
    const bool is_urgent = is_deep_ || (caller.script->is_fold && step.offset == 0);
    Binding binding;
    const Call call(step, top);
    const bool is_builtin = PyCFunction_CheckExact(call.callable) || PyType_Check(call.callable) ||
                            Py_IS_TYPE(call.callable, &PyMethodDescr_Type);
    if (cpython::recursion_left(run_.thread) < kRecursionMargin ||
        !(is_builtin  ? binding.bind_fold(run_, step, call)
          : is_urgent ? binding.bind<Binding::Need::urgent>(run_, step.callee, call)
                      : binding.bind(run_, step.callee, call))) {
      outcome = kRaised;
      return PyErr_Occurred() != nullptr;
    }
    if (is_builtin && step.gathers) {
      PyObject*& source = top[call.arguments + call.count - 1 - top];
      PyObject* const items = run_nested(run_, binding, false);
      const Ref dropped = Ref::steal(std::exchange(source, items));
      outcome = kRaised;
      return items == nullptr;
    }
    outcome = start(binding.function, *binding.script, binding.parameters,
                    binding.script == caller.script);
    if (outcome == kPending) {  // The callee's frame has the arguments now.
      caller.clear_stack(step.depth - step.pops);
    }
    return true;
  }

  // Has a stand-in make the turn of an adaptor. False if the iterator is to make it.
  bool step_into_turn(Step& step, PyObject* iterator, Outcome& outcome) noexcept {
    if (!has_adaptor(iterator) || !run_.kernel->compiles || cpython::is_observed(run_.thread) ||
        cpython::recursion_left(run_.thread) < kRecursionMargin) {
      return false;
    }
    PyObject* const type = as_object(Py_TYPE(iterator));
    if (step.folder == nullptr && run_.may_compile()) {
      const Script& script = *run_.top->script;
      const Ref answer =
          run_.ask("stand_in", "OOn", type, script.owner, &step - script.steps.data());
      if (!answer) {
        outcome = kRaised;
        return true;
      }
      step.folder = type;
      step.stand_in = PyTuple_GET_ITEM(answer.get(), 0);
      step.fold = static_cast<Script*>(PyLong_AsVoidPtr(PyTuple_GET_ITEM(answer.get(), 1)));
    }
    std::array<PyObject*, kMostParts> parts{};
    if (step.folder != type || step.fold == nullptr || step.fold->is_interpreted ||
        read_parts(&run_, iterator, parts.data()) == 0) {
      return false;
    }
    outcome = start(step.stand_in, *step.fold, parts.data(), false);
    return true;
  }

  Outcome advance() noexcept {
    Activation& activation = *run_.top;
    Step& step = *activation.step;
    count_up(step.runs);
    if (step.is_cold && step.runs > kOftenRaised) [[unlikely]] {
      activation.script->raises_often =
          cpython::code_has_flag(activation.script->code, CO_OPTIMIZED);
    }
    if (is_for_evaluator(activation)) {
      return hand_over();
    }
    activation.go_to(&step);
    ++run_.kernel->clock;
    ++activation.script->backlog.total;
    if (!std::exchange(must_step_, false) && step.is_header) {
      bool entered = false;
      const Outcome outcome = enter_loop(activation, entered);
      if (entered || outcome != kPending) {
        return outcome;
      }
    }
    PyObject** const top = activation.stack() + step.depth;
    Outcome outcome = kNext;
    const bool is_hooked = run_.has_other_hook() && !is_deep_;
    if (step.form == call_form && !is_hooked && step_into(step, top, outcome)) {
      return outcome;
    }
    if (step.form == for_iter_form && !sample_iterator(step, top)) {
      return kRaised;
    }
    if (step.form == for_iter_form && !is_hooked && step_into_turn(step, top[-1], outcome)) {
      return outcome;
    }
    if (!is_watched(step) || is_deep_ || is_hooked) {
      outcome = step.form(run_, step, top);
    } else {
      const HookedStep hook(run_, step);
      const Interception interception(run_, step, top, false);
      outcome = step.form(run_, step, top);
    }
    if (outcome == kReturned) {
      add_heat(*run_.kernel, activation.script->heat, activation);
      Ref result = Ref::steal(std::exchange(top[-step.pops], nullptr));
      run_.pop();
      result_ = std::move(result);
    }
    return outcome == kNext && !step.samples.empty() ? sample_results(step) : outcome;
  }

  [[gnu::always_inline]] PyObject* finish_quickly(Outcome outcome) noexcept {
    return outcome == kReturned && run_.top == nullptr ? result_.release() : finish(outcome);
  }

  [[gnu::noinline]] PyObject* finish(Outcome outcome) noexcept {
    const Marked marked(run_.thread, 0);
    for (;;) {
      switch (outcome) {
        case kReturned:
          if (run_.top == nullptr) {
            charge_exit();
            return result_.release();
          }
          outcome = deliver();
          break;
        case kRaised:
        case kReraised:
          if (run_.top->step->handler == nullptr) {  // Some functions never return.
            add_heat(*run_.kernel, run_.top->script->heat, *run_.top);
          }
          outcome = unwind(run_, outcome) ? kPending : kReturned;
          result_ = {};
          break;
        case kNext:
        case kJumped:
          jumped_back_ = outcome == kJumped && run_.top->step->target <= run_.top->step;
          run_.top->step = outcome == kNext ? run_.top->step + 1 : run_.top->step->target;
          [[fallthrough]];
        case kPending:
          outcome = advance();
      }
    }
  }

  HookPause pause_;
  Run& run_;
  Activation* outer_top_;
  PyObject* outer_generator_;
  Word outer_base_;
  Ref result_;
  bool is_deep_ = false;  // Calls of Python functions must take no more C stack.
  bool must_step_ = false;
  bool jumped_back_ = false;
  cpython::RunningFrame* running_ = nullptr;  // whose place the outermost frame has taken
  Variant* left_ = nullptr;
  Word left_at_ = 0;
};

}  // namespace

PyObject* run_nested(Run& caller, PyObject* function, Script& script, PyObject* const* parameters,
                     bool is_from_compiled) noexcept {
  return Driver(caller).call(function, script, parameters, is_from_compiled);
}

PyObject* finish_after_exit(Run& run) noexcept {
  Activation* const top = std::exchange(run.top, nullptr);
  return Driver(run).finish_after_exit(top);
}

PyObject* resume_nested(Run& caller, PyObject* generator, Script& script, Step& step,
                        PyObject* sent) noexcept {
  return Driver(caller).resume(generator, script, step, sent);
}

PyObject* call_kernel(PyObject* self, PyObject* const* arguments, std::size_t count,
                      PyObject* keywords) noexcept {
  Kernel& kernel = *reinterpret_cast<Kernel*>(self);
  if (PyVectorcall_NARGS(count) != kernel.script->parameters || keywords != nullptr) [[unlikely]] {
    PyErr_SetString(PyExc_TypeError, "a kernel takes its function's bound parameters");
    return nullptr;
  }
  PyThreadState* const thread = PyThreadState_Get();
  const auto call = [&] {
    Run run(kernel, thread);
    PyObject* const result = Driver(run).call(kernel.function, *kernel.script, arguments, true);
    return result != nullptr && PyGen_CheckExact(result) ? adopt_generator(run, Ref::steal(result))
                                                         : result;
  };
  if (kernel.script->variant != nullptr && !kernel.script->variant->makes_calls) {
    return call();
  }
  const cpython::RoomyStack roomy(thread);
  return call();
}

PyObject* call_offered(PyObject* self, PyObject* const* arguments, std::size_t count,
                       PyObject* /*keywords*/) noexcept {
  Kernel& kernel = *reinterpret_cast<Kernel*>(self);
  PyObject* const function = shared.activity->offered_function();
  PyThreadState* const thread = PyThreadState_Get();
  kernel.refresh();
  Run run(kernel, thread);
  Driver driver(run);
  Script* const script = driver.root_script(function);
  if (script == nullptr || PyVectorcall_NARGS(count) != script->parameters) [[unlikely]] {
    return PyErr_Occurred() == nullptr ? PyObject_CallMethod(kernel.unit, "decline", nullptr)
                                       : nullptr;
  }
  const cpython::RoomyStack roomy(thread);
  return driver.call(function, *script, arguments, true);
}

PyObject* take_over_loop(PyObject* self, PyObject* offset) noexcept {
  Kernel& kernel = *reinterpret_cast<Kernel*>(self);
  PyThreadState* const thread = PyThreadState_Get();
  cpython::RunningFrame running(thread);
  kernel.refresh();
  Run run(kernel, thread);
  Driver driver(run);
  if (Script* const script = driver.root_script(running.function())) {
    const auto header = std::ranges::find(script->steps, PyLong_AsLong(offset), &Step::resume);
    if (header != script->steps.end() && header->is_header && running.can_move(header->depth) &&
        (header->variant != nullptr || (kernel.compiles && !script->is_interpreted))) {
      if (running.generator() != nullptr && !follow_running(run, *script, running.generator())) {
        return nullptr;
      }
      const cpython::RoomyStack roomy(thread);
      driver.take_over(running, *script, *header);
    }
  }
  return PyErr_Occurred() == nullptr ? Ref::borrow(Py_None).release() : nullptr;
}

}  // namespace pyhook::native
