#include "dispatch/cache.h"

#include "cpython/stack.h"
#include "dispatch/miss_answer.h"
#include "dispatch/other_hooks.h"
#include "guards/errors.h"

namespace pyhook {
namespace {

Ref pack(const Call& call, std::size_t count) noexcept {
  const Py_ssize_t size = PyVectorcall_NARGS(count);
  Ref tuple = Ref::steal(PyTuple_New(size));
  for (Py_ssize_t index = 0; tuple && index < size; ++index) {
    PyTuple_SET_ITEM(tuple.get(), index, Ref::borrow(call.arguments[index]).release());
  }
  return tuple;
}

// The count may have been reset since it was raised, so this stops at zero.
void take_back(std::uint64_t& count) noexcept { count -= count > 0 ? 1 : 0; }

// What a target that learns from its calls says of itself. Empty if an exception is set.
std::optional<bool> says(PyObject* target, PyObject* name) noexcept {
  if (cpython::class_lookup(Py_TYPE(target), name) == nullptr) {
    return false;
  }
  const HookStateScope scope(HookState::paused);
  const cpython::Untraced untraced;
  const Ref answer = Ref::steal(PyObject_GetAttr(target, name));
  return answer ? std::optional(answer.get() == Py_True) : std::nullopt;
}

}  // namespace

bool can_ask_site() noexcept {
  constexpr int kFrames = 60;
  PyThreadState* const thread = PyThreadState_Get();
  return !cpython::is_finalizing() && cpython::recursion_left(thread) > kFrames &&
         cpython::c_recursion_left(thread) > 3 * kFrames &&
         cpython::stack_left() / 3 > cpython::stack_bounds.reserve / 2;
}

// None if the site cannot be asked.
template <class... Arguments>
Ref Cache::ask_site(const char* method, const char* format, Arguments... arguments) noexcept {
  const Ref site = site_;
  if (!site || !can_ask_site()) {
    return Ref::borrow(Py_None);
  }
  // The name is interned, or CPython's method cache would fill up with copies.
  const Ref name = Ref::steal(PyUnicode_InternFromString(method));
  const HookStateScope scope(HookState::paused);
  const OtherHooksPaused other_hooks;
  const Ref bound = Ref::steal(name ? PyObject_GetAttr(site.get(), name.get()) : nullptr);
  return Ref::steal(bound ? PyObject_CallFunction(bound.get(), format, arguments...) : nullptr);
}

bool Cache::debugger_is_on() noexcept {
  PyThreadState* const thread = PyThreadState_Get();
  if (!cpython::is_debugged(thread)) {
    return false;
  }
  ++counters_.fallbacks;
  if (counters_.debugged++ == 0) {
    const cpython::Untraced untraced;  // so that a step does not land in pyhook
    if (!ask_site("debugger_seen", "()")) {
      PyErr_WriteUnraisable(site());
    }
  }
  return true;
}

PyObject* Cache::miss(const Call& call, std::size_t count, Interpreter& original) noexcept {
  ++counters_.misses;
  if (misses_to_pass_ > 0) {
    --misses_to_pass_;
    ++counters_.unasked;
    ++counters_.fallbacks;
    return original.run();
  }
  counters_.too_deep += can_ask_site() ? 0 : 1;
  Ref answer;
  if (const Ref arguments = pack(call, count)) {
    // Under `enable` every function misses, which would swamp a profile.
    const cpython::Unprofiled unprofiled(original.handler() != Py_None);
    answer = ask_site("miss", "OOO", as_object(call.function), arguments.get(), original.handler());
  }
  if (!answer) {
    return nullptr;
  }
  // There is no answer if the site could not be asked.
  Entry* entry = nullptr;
  if (const auto* const given = dynamic_cast<MissAnswer*>(look_in_box(answer.get()))) {
    if (const auto* const done = given->as<MissAnswer::Return>()) {
      return Ref(done->result).release();
    }
    if (const auto* const interpret = given->as<MissAnswer::Interpret>()) {
      misses_to_pass_ = interpret->unasked;
    } else {
      entry = given->as<MissAnswer::UseEntry>()->entry.get();
    }
  }
  if (entry == nullptr) {
    ++counters_.fallbacks;
    return original.run();
  }
  // No trial times this call, which may include the target's own warm-up.
  if (entry->target_) {
    return run_entry(*entry, call, count, false, original);
  }
  count_fallback(*entry);
  return entry->patience_ == 0 ? original.run() : run_waiting(*entry, original);
}

PyObject* Cache::run_entry(Entry& entry, const Call& call, std::size_t count, bool is_hit,
                           Interpreter& original) noexcept {
  counters_.hits += is_hit ? 1 : 0;
  entry.hits_ += is_hit ? 1 : 0;
  PyObject* const result = run_target<true>(entry, call, count);
  return result != nullptr ? result : target_raised(entry, is_hit, original);
}

PyObject* Cache::target_raised(Entry& entry, bool is_hit, Interpreter& original) noexcept {
  if (PyErr_ExceptionMatches(errors().fallback) == 0) {
    return nullptr;
  }
  if (is_hit) {
    take_back(counters_.hits);
    take_back(entry.hits_);
    take_back(entry.direct_until_);
  }
  ++counters_.fallbacks;
  const bool told = static_cast<bool>(
      ask_site("target_declined", "OO", entry.box(), cpython::take_exception().get()));
  return told ? original.run() : nullptr;
}

PyObject* Cache::run_waiting(Entry& entry, Interpreter& original) noexcept {
  const Nanoseconds start = coarse_time();
  Ref result = Ref::steal(original.run());
  const Nanoseconds time = coarse_time() - start;
  if (time < entry.patience_) [[likely]] {
    entry.patience_ -= time;
    return result.release();
  }
  entry.patience_ = 1;  // If the site cannot be told now, a later call tells it.
  const cpython::Untraced untraced;
  return result && (entry.is_dead() || ask_site("wait_ended", "()")) ? result.release() : nullptr;
}

PyObject* Cache::try_out(PyThreadState* thread, Entry& entry, const Call& call, std::size_t count,
                         Interpreter& original) noexcept {
  using Way = Trial::Way;
  // Interpreting a recursive function comes back here on the C stack, and a target may not.
  if (!entry.trial_ || cpython::is_deep(thread)) {
    return run_entry(entry, call, count, true, original);
  }
  // The calls within a timed one go the same way.
  if (entry.timing_thread_ == thread) {
    if (!entry.is_timing_interpreter_) {
      return run_entry(entry, call, count, true, original);
    }
    count_fallback(entry);
    return original.run();
  }
  Trial& trial = *entry.trial_;
  const std::span arguments(call.arguments, PyVectorcall_NARGS(count));
  CallSize size = 0;
  if (entry.reads_tensors_) {
    const HookStateScope scope(HookState::paused);
    size = size_of_call(arguments, true);
    if (PyErr_Occurred() != nullptr) {
      return nullptr;
    }
  } else {
    size = size_of_call(arguments, false);
  }
  Trial::Calls* const calls = trial.find(size);
  const bool is_sample = trial.is_resting();
  const Nanoseconds start = coarse_time();
  entry.direct_until_ = trial.rests_after_call(start) ? entry.hits_ + Trial::kStride : 0;
  if (calls != nullptr && calls->way == Way::interpreted) {
    count_fallback(entry);
    Ref result = Ref::steal(original.run());
    const Nanoseconds now = coarse_time();
    return announce(entry, trial.note(*calls, Way::interpreted, now - start, now),
                    std::move(result));
  }
  if (calls != nullptr && calls->way != Way::compiled && !is_sample &&
      entry.timing_thread_ == nullptr) {
    entry.timing_thread_ = thread;
    return run_timed(entry, *calls, call, count, original);
  }
  if (calls != nullptr) {
    trial.note_hit(*calls, is_sample ? Trial::kStride : 1);
  }
  return run_entry(entry, call, count, true, original);
}

PyObject* Cache::run_timed(Entry& entry, Trial::Calls& calls, const Call& call, std::size_t count,
                           Interpreter& original) noexcept {
  const Trial::Way way = calls.way;
  const bool interprets = entry.is_timing_interpreter_ = way == Trial::Way::timed_interpreted;
  if (interprets) {
    count_fallback(entry);
  }
  const Nanoseconds start = exact_time();
  Ref result =
      Ref::steal(interprets ? original.run() : run_entry(entry, call, count, true, original));
  const Nanoseconds end = exact_time();
  entry.timing_thread_ = nullptr;
  if (!result) {
    return nullptr;
  }
  if (!interprets) {
    // Near the end of the stack, asking could raise an error that the program must not see.
    static PyObject* const is_warming_up = cpython::intern("is_warming_up");
    static PyObject* const may_be_slower = cpython::intern("may_be_slower");
    const Ref target = entry.target_;
    const std::optional<bool> learns =
        can_ask_site() && target ? says(target.get(), is_warming_up) : true;
    if (learns.value_or(true)) {
      return learns ? result.release() : nullptr;
    }
    const std::optional<bool> doubts =
        end - start >= entry.trial_->short_call() ? says(target.get(), may_be_slower) : false;
    if (!doubts) {
      return nullptr;
    }
    calls.is_doubted = *doubts;
  }
  return announce(entry, entry.trial_->note(calls, way, end - start, end), std::move(result));
}

PyObject* Cache::announce(Entry& entry, std::optional<Trial::News> news, Ref result) noexcept {
  if (!news || !result) [[likely]] {
    return result.release();
  }
  const Ref told =
      ask_site("trial_ended", "OOLL", entry.box(), news->won ? Py_True : Py_False,
               static_cast<long long>(news->compiled), static_cast<long long>(news->interpreted));
  return told ? result.release() : nullptr;
}

bool Cache::add(const Gc<Entry>& entry) {
  entry->owner_ = this;
  if (!chains_.add(entry)) {
    entry->kill();
    return false;
  }
  if (entry->is_dead()) {
    chains_.note_dead_chain();
  }
  return true;
}

void Cache::drop_entry(Entry& entry) noexcept {
  misses_to_pass_ = 0;
  chains_.note_dead_chain();
  const cpython::Untraced untraced;
  if (!ask_site("entry_died", "(O)", entry.box())) {
    PyErr_WriteUnraisable(site());
  }
}

void Cache::remove(Entry& entry) noexcept {
  if (!entry.is_dead()) {
    entry.kill();
    misses_to_pass_ = 0;
    chains_.note_dead_chain();
  }
}

void Cache::reset() noexcept {
  counters_ = {};
  misses_to_pass_ = 0;
  chains_.clear();
}

void Cache::retire() noexcept {
  const Ref site = std::move(site_);
  chains_.clear();
}

void Cache::traverse(Visitor& visit) const noexcept {
  chains_.traverse(visit);
  visit(site_);
}

}  // namespace pyhook
