#include "native/unforeseen.h"

#include "native/calls.h"

namespace pyhook::native {
namespace {

// The steps that have set the hook and have not ended. With greenlets, they need not nest.
std::vector<HookState>& unended() noexcept {
  static auto* const all = new std::vector<HookState>;
  return *all;
}

void set_hook(const HookState& state) noexcept {
  hook_state = state;
  *shared.hook = step_hook;
}

void remove_hook() noexcept {
  hook_state = {};
  *shared.hook = *shared.hook == step_hook ? shared.activity->armed_hook : *shared.hook;
}

// The sampler's hook serves only what it has found hot, and so gives way.
bool may_set_hook() noexcept {
  return *shared.hook == nullptr || *shared.hook == shared.activity->hook;
}

void keep_hooking(Step& step, bool pays) noexcept {
  step.hooks_left = pays ? std::int8_t{-1} : step.hooks_left;
}

// Null if the frame is left to the evaluator. An error may be set then.
Script* script_for(Run& run, cpython::Frame* frame) noexcept {
  if (!cpython::is_function_entry(frame) ||
      cpython::code_has_flag(cpython::code_of(frame), CO_GENERATOR) ||
      cpython::is_observed(run.thread) || cpython::recursion_left(run.thread) < kRecursionMargin) {
    return nullptr;
  }
  PyObject* const function = as_object(cpython::function_of(frame));
  Script* last = nullptr;
  Script* script = find_script<false>(run, last, function, false);
  script = script != nullptr ? script : look_up_script(run, function, false, true);
  // The frame has been bound for the code that the function had before any other Python ran.
  const bool is_same = script != nullptr && script->code == cpython::code_of(frame) &&
                       as_object(script->code) == cpython::function_of(frame)->func_code;
  return is_same && is_runnable(*run.kernel, *script) ? script : nullptr;
}

// The hook costs each frame about as much as the evaluator takes for this many steps.
constexpr Word kHookSteps = 20;
constexpr Word kMostLost = 2000 * kHookSteps;

void note_frame(Step& step, Word compiled_steps) noexcept {
  step.hook_gain = std::min(step.hook_gain + compiled_steps - kHookSteps, 10 * kMostLost);
}

// Whether the evaluator is to run the frame under the hook, which then finds its callees. Otherwise
// a coroutine, a generator or the code of an `eval` would keep all that it calls interpreted.
bool keeps_hook(const Kernel& kernel, PyThreadState* thread, cpython::Frame* frame) noexcept {
  return !cpython::is_function_entry(frame) && !kernel.has_stopped && !kernel.serves_program() &&
         !cpython::is_observed(thread) && !cpython::is_deep(thread);
}

// Whether the step has just given the hook up, since it has lost too much by it.
bool gives_up(Step& step) noexcept {
  const bool has_lost = step.hooks_frames && step.hook_gain <= -kMostLost;
  step.hooks_left = has_lost ? std::int8_t{0} : step.hooks_left;
  return has_lost;
}

}  // namespace

PyObject* step_hook(PyThreadState* thread, cpython::Frame* frame, int is_throwing) noexcept {
  const HookState own = hook_state;
  if (own.serial == 0 || own.thread != thread->id || *shared.hook != step_hook ||
      gives_up(*own.step)) {
    remove_hook();
    return cpython::default_evaluator()(thread, frame, is_throwing);
  }
  if (keeps_hook(*own.kernel, thread, frame)) {
    own.step->hooks_frames = true;
    note_frame(*own.step, 0);
    return cpython::default_evaluator()(thread, frame, is_throwing);
  }
  const HookPause pause;
  const Ref kept = Ref::borrow(&own.kernel->head);
  Run run(*own.kernel, thread);
  PyObject* const function = as_object(cpython::function_of(frame));
  std::array<PyObject*, Binding::kMostParameters> parameters;  // NOLINT(*-member-init)
  const bool may_start = is_throwing == 0 && PyErr_Occurred() == nullptr;
  Script* const script = may_start ? script_for(run, frame) : nullptr;
  if (script == nullptr || script->parameters > std::ssize(parameters)) {
    if (may_start && PyErr_Occurred() != nullptr) {
      cpython::discard(thread, frame);
      return nullptr;
    }
    const TimedCall timed(run, cpython::is_function_entry(frame) ? function : nullptr);
    keep_hooking(*own.step, timed.is_timed());
    note_frame(*own.step, 0);
    return cpython::default_evaluator()(thread, frame, is_throwing);
  }
  own.step->reached = script;
  const Word start = run.kernel->clock;
  cpython::read_parameters(frame, std::span(parameters).first(script->parameters));
  PyObject* const result = run_nested(run, function, *script, parameters.data(), true);
  script->hooked_steps = std::max(script->hooked_steps, run.kernel->clock - start);
  const bool is_long = is_long_call(script, script->hooked_steps);
  keep_hooking(*own.step, is_long);
  note_frame(*own.step, is_long ? std::max(script->hooked_steps, std::ssize(script->steps)) : 0);
  cpython::discard(thread, frame);
  return result;
}

HookedStep::HookedStep(Run& run, Step& step) noexcept {
  static Word count = 0;
  step.hooks_left = static_cast<std::int8_t>(step.hooks_left - (step.hooks_left > 0 ? 1 : 0));
  if (may_set_hook() && step.special != Py_None) {
    serial_ = ++count;
    set_hook(unended().emplace_back(HookState{run.thread->id, serial_, run.kernel, &step}));
  }
}

HookedStep::~HookedStep() {
  if (serial_ == 0) {
    return;
  }
  std::vector<HookState>& all = unended();
  all.erase(std::ranges::find(all.rbegin(), all.rend(), serial_, &HookState::serial).base() - 1);
  if (hook_state.serial == serial_) {
    remove_hook();
  }
}

void HookPause::begin() noexcept {
  serial_ = hook_state.serial;
  remove_hook();
}

void HookPause::end() const noexcept {
  const std::vector<HookState>& all = unended();
  const auto found = std::ranges::find(all.rbegin(), all.rend(), serial_, &HookState::serial);
  if (found != all.rend() && may_set_hook()) {
    set_hook(*found);
  }
}

}  // namespace pyhook::native
