#include "sampling/hot_spots.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "cpython/compat.h"
#include "cpython/debugger.h"
#include "cpython/loop_trap.h"
#include "cpython/sampling.h"
#include "sampling/ways_in.h"

namespace pyhook {
namespace {

constexpr std::size_t kDeepest = 12;  // distinct functions of one sample that can become hot
constexpr int kMostFrames = 200;      // that are looked at
constexpr double kStepSeconds = 5e-9;
constexpr double kHookSeconds = 30e-9;  // for each frame
constexpr double kFreeShare = 0.02;     // of any program's time may be spent
constexpr double kNativeGain = 0.25;    // is taken as saved, for each second in compiled code
constexpr double kMostCredit = 2;
constexpr double kPatience = 1;  // seconds spent, after which credit comes half as fast
constexpr double kHotShare = 0.2;
constexpr double kWholeShare = 0.8;
constexpr double kFading = 0.9;  // of an estimate, in each window

// Rises from 0 at `low` to 1 at `high`, slowly at first.
double ramp(double value, double low, double high) noexcept {
  return std::pow(std::clamp((value - low) / (high - low), 0.0, 1.0), 2);
}

}  // namespace

void HotSpots::add_native(CodeRecord& record, double seconds) noexcept {
  record.native_seconds += seconds;
  times_.sampled += seconds;
  window_seconds_ += seconds;
  credit_ += kNativeGain * seconds;
}

bool HotSpots::add_sample(PyThreadState* thread, double seconds) noexcept {
  cpython::clear_tracing_trap(thread);
  cpython::Frame* const top = cpython::top_frame(thread);
  // The run-time lets other threads in from a frame that never starts.
  const bool is_evaluator = top != nullptr && cpython::has_started(top);
  bool is_ours = false;
  Stack stack;
  cpython::Frame* frame = is_evaluator || top == nullptr ? top : cpython::caller_of(top);
  for (int count = 0; frame != nullptr && count < kMostFrames; ++count) {
    CodeRecord* const each = examined_record(cpython::code_of(frame), cpython::function_of(frame));
    is_ours |= each->is_pyhooks_own;
    if (stack.size() < kDeepest && std::ranges::count(stack, each) == 0) {
      stack.push_back(each);
    }
    frame = cpython::caller_of(frame);
  }
  times_.sampled += seconds;
  window_seconds_ += seconds;
  spend(kStepSeconds * static_cast<double>(activity().steps - steps_));
  steps_ = activity().steps;
  const bool is_pure = is_evaluator && !is_ours && cpython::is_between_instructions(top);
  if (is_ours) {
    spend(seconds);
  } else if (!stack.empty()) {
    stack.front()->interpreted_seconds += seconds;
    if (is_evaluator && !cpython::is_observed(thread)) {
      note_interpreted(stack, is_pure, seconds);
    }
  }
  if (window_seconds_ >= threshold_) {
    end_window();
  }
  credit_ = std::min(credit_, kMostCredit);
  activity().may_spend = (is_eager() || credit_ > 0) && !cpython::traces_memory();
  arm_hook(hook_pays_ && (activity().may_spend || has_compiled_));
  allow_trap();
  for (const CodeRecord* const each : is_pure && thread->tracing == 0 ? stack : Stack()) {
    if (each->is_hot && (activity().may_spend || each->is_compiled) && !each->headers.empty() &&
        !cpython::is_observed(thread)) {
      cpython::set_loop_trap(thread, each->code);
    }
  }
  return is_evaluator;
}

// As much may be spent on a hot spot as it has cost, if it is small and mostly Python's own work.
void HotSpots::note_interpreted(const Stack& stack, bool is_pure, double seconds) noexcept {
  constexpr double kMemory = 64;  // samples
  CodeRecord& inner = *stack.front();
  const auto age = static_cast<double>(window_ - std::exchange(inner.window, window_));
  inner.recent_samples *= std::pow(0.7, age);
  samples_ = std::min(samples_ + 1, kMemory);
  purity_ += (static_cast<double>(is_pure) - purity_) / samples_;
  concentration_ += (static_cast<double>(inner.recent_samples >= 0.5) - concentration_) / samples_;
  inner.recent_samples += 1;
  const double promise = ramp(purity_, 0.2, 0.6) * ramp(concentration_, 0.5, 0.85);
  const double hope = inner.is_given_up ? 0 : promise / (1 + times_.spent / kPatience);
  credit_ += seconds * std::max(hope, kFreeShare);
  window_interpreted_ += seconds;
  stacks_.push_back(stack);
}

void HotSpots::note_compiled(CodeRecord& record) noexcept {
  record.is_compiled = has_compiled_ = true;
  // A generator is compiled only with the code that consumes it.
  record.is_hot = !record.is_given_up && !cpython::code_has_flag(record.code, CO_GENERATOR);
  hook_cost_ = 0;
}

void HotSpots::spend(double seconds) noexcept {
  times_.spent += seconds;
  credit_ -= seconds;
}

void HotSpots::end_window() noexcept {
  const bool is_worth_it = is_eager() || (concentration_ >= 0.5 && credit_ >= threshold_ / 2);
  review_hook(is_worth_it && mark_hot());
  ++window_;
  window_seconds_ = window_interpreted_ = 0;
  stacks_.clear();
}

// Marks the functions with a good share of the window, up to a loop that has nearly all of it, or
// else up to any function that has.
bool HotSpots::mark_hot() noexcept {
  std::unordered_map<CodeRecord*, double> seconds;
  for (const Stack& stack : stacks_) {
    for (CodeRecord* const each : stack) {
      seconds[each] += window_interpreted_ / static_cast<double>(stacks_.size());
    }
  }
  const auto has_all = [&](CodeRecord* each) {
    return !is_eager() && seconds[each] >= kWholeShare * window_interpreted_;
  };
  bool has_marked = false;
  for (const Stack& stack : stacks_) {
    auto last = std::ranges::find_if(
        stack, [&](CodeRecord* each) { return !each->headers.empty() && has_all(each); });
    last = last != stack.end() ? last : std::ranges::find_if(stack, has_all);
    for (CodeRecord* const each : std::span(stack.begin(), last + (last != stack.end() ? 1 : 0))) {
      if (seconds[each] >= kHotShare * window_seconds_ && !each->is_given_up &&
          (each->is_callable || !each->headers.empty())) {
        has_marked |= !std::exchange(each->is_hot, true);
      }
    }
  }
  return has_marked;
}

// What the hook costs shows while it is on, and what it could gain while it is off.
void HotSpots::review_hook(bool has_marked) noexcept {
  const HookCounts counts = take_hook_counts();
  if (hook_pays_ && !has_marked) {
    hook_cost_ = kHookSeconds * static_cast<double>(counts.frames) / window_seconds_;
    hook_gain_ *= counts.hot_calls != 0 ? kFading : 0;
  } else {
    const auto is_served = [has_marked](const CodeRecord* each) {
      return each->is_hot && each->is_callable && (has_marked || each->has_been_called);
    };
    const auto served = std::ranges::count_if(
        stacks_, [&](const Stack& stack) { return std::ranges::any_of(stack, is_served); });
    const double share = static_cast<double>(served) / static_cast<double>(stacks_.size() + 1) *
                         window_interpreted_ / window_seconds_;
    hook_gain_ = share >= kHotShare || has_marked ? std::max(share / (1 - share) / 2, 0.1) : 0;
    hook_cost_ *= has_marked ? 0 : kFading;
  }
  const bool is_free = hook_pays_ && hook_cost_ < kFreeShare;
  hook_pays_ = is_eager() || is_free || hook_gain_ > hook_cost_;
}

}  // namespace pyhook
