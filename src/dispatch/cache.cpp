#include "dispatch/cache.h"

#include <chrono>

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
  if (entry != nullptr && entry->mode_ == Entry::Mode::run) {
    return run_entry(*entry, call, count, false, original);
  }
  if (entry != nullptr && entry->mode_ == Entry::Mode::trial) {
    return try_out(*entry, call, count, false, original);
  }
  ++counters_.fallbacks;
  if (entry != nullptr) {
    ++entry->fallbacks_;
  }
  return original.run();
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
  }
  ++counters_.fallbacks;
  const bool told = static_cast<bool>(
      ask_site("target_declined", "OO", entry.box(), cpython::take_exception().get()));
  return told ? original.run() : nullptr;
}

PyObject* Cache::try_out(Entry& entry, const Call& call, std::size_t count, bool is_hit,
                         Interpreter& original) noexcept {
  using Clock = std::chrono::steady_clock;
  if (std::exchange(entry.mode_, Entry::Mode::trial) != Entry::Mode::trial) {
    entry.trial_ = {};
  }
  // Calls within a timed one, or beside it on other threads, go the same way and are not timed.
  const bool is_timed = !std::exchange(entry.being_timed_, true);
  const bool compiled = entry.trial_.next_is_compiled();
  counters_.fallbacks += compiled ? 0 : 1;
  entry.fallbacks_ += compiled ? 0 : 1;
  const Clock::time_point start = Clock::now();
  Ref result =
      Ref::steal(compiled ? run_entry(entry, call, count, is_hit, original) : original.run());
  const std::chrono::nanoseconds elapsed = Clock::now() - start;
  if (!is_timed) {
    return result.release();
  }
  entry.being_timed_ = false;
  if (result && compiled && entry.target_) {
    // A target that still learns from its calls says so.
    static PyObject* const name = cpython::intern("is_warming_up");
    const Ref target = entry.target_;
    if (cpython::class_lookup(Py_TYPE(target.get()), name) != nullptr) {
      const cpython::Untraced untraced;
      const Ref answer = Ref::steal(PyObject_GetAttr(target.get(), name));
      if (!answer || answer.get() == Py_True) {
        return answer ? result.release() : nullptr;
      }
    }
  }
  const std::optional<bool> won = result ? entry.trial_.note(elapsed.count()) : std::nullopt;
  return won && !end_trial(entry, *won) ? nullptr : result.release();
}

bool Cache::end_trial(Entry& entry, bool won) noexcept {
  // Calls may differ in their work, so an entry that lost is tried again, ever more rarely.
  constexpr std::uint64_t kFirstWait = 500;
  entry.mode_ = won ? Entry::Mode::run : Entry::Mode::interpret;
  entry.next_trial_ = (entry.fallbacks_ * 8) + kFirstWait;
  return static_cast<bool>(ask_site("trial_ended", "OOLL", entry.box(), won ? Py_True : Py_False,
                                    static_cast<long long>(entry.trial_.best_compiled()),
                                    static_cast<long long>(entry.trial_.best_interpreted())));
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
