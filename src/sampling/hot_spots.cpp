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

constexpr std::size_t kDeepest = 12;    // distinct functions of one sample that can become hot
constexpr int kMostFrames = 200;        // that are looked at
constexpr double kStepSeconds = 60e-9;  // the most that a step loses
constexpr double kSteppingLoss = 0.7;   // of the time that stepping takes
constexpr double kHookSeconds = 50e-9;  // for each frame
constexpr double kLongCall = 1e-3;      // seconds
constexpr double kLoadSeconds = 0.1;
constexpr std::size_t kFewSamples = 6;
constexpr double kFreeShare = 0.02;  // of the time, which the hook may cost
constexpr double kLeastHope = 0.05;
constexpr double kNativeGain = 0.25;  // is taken as saved, for each second in compiled code
constexpr double kMostCredit = 2;
constexpr double kPatience = 1;   // seconds spent, after which credit comes half as fast
constexpr double kAllowance = 5;  // seconds, for a repetitive program
constexpr double kAllowedShare = 0.1;
constexpr double kHotShare = 0.2;
constexpr double kWholeShare = 0.8;
constexpr int kLongestPause = 128;  // windows between two tries of a hook that has not paid

}  // namespace

void HotSpots::add_native(CodeRecord& record, double seconds) noexcept {
  record.native_seconds += seconds;
  times_.sampled += seconds;
  window_seconds_ += seconds;
  window_native_ += seconds;
  credit_ += kNativeGain * seconds;
}

bool HotSpots::add_sample(PyThreadState* thread, double slept, double waited) noexcept {
  const double seconds = slept + waited;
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
  const auto steps = static_cast<double>(activity().steps - steps_);
  steps_ = activity().steps;
  const bool is_pure = is_evaluator && !is_ours && cpython::is_between_instructions(top);
  if (is_ours) {
    spend(seconds);
  } else if (!stack.empty()) {
    stack.front()->interpreted_seconds += seconds;
    spend(std::min(kStepSeconds * steps, kSteppingLoss * seconds));
    if (is_evaluator && !cpython::is_observed(thread)) {
      note_interpreted(stack, is_pure, waited < kLongCall, seconds);
    }
  }
  if (window_seconds_ >= threshold_) {
    end_window();
  } else if (has_compiled_ && is_evaluator && stacks_.size() % kFewSamples == kFewSamples - 1) {
    mark_hot();  // With the compiler loaded, a new phase is worth a compile sooner.
  }
  if (promise_.is_repetitive() && times_.spent < kAllowance + kAllowedShare * times_.sampled) {
    credit_ = std::max(credit_, threshold_);
  }
  credit_ = std::min(credit_, kMostCredit);
  activity().may_spend = (is_eager() || credit_ > 0) && !cpython::traces_memory();
  const bool is_investing = wants_hook_ && activity().may_spend && !activity().is_waiting;
  arm_hook(is_eager() || hook_pays_ || is_investing);
  allow_trap();
  const bool may_trap =
      is_evaluator && !is_ours && thread->tracing == 0 && cpython::can_trap_under(top);
  for (const CodeRecord* const each : may_trap ? stack : Stack()) {
    if (each->is_hot && (activity().may_spend || each->is_compiled) && !each->headers.empty() &&
        !cpython::is_observed(thread)) {
      cpython::set_loop_trap(thread, each->code);
    }
  }
  return is_evaluator;
}

// As much may be spent on a hot spot as it has cost, if it is small and mostly Python's own work.
void HotSpots::note_interpreted(const Stack& stack, bool is_pure, bool is_prompt,
                                double seconds) noexcept {
  CodeRecord& inner = *stack.front();
  const auto age = static_cast<double>(window_ - std::exchange(inner.window, window_));
  inner.recent_samples *= std::pow(0.7, age);
  promise_.add(
      {inner.recent_samples >= 0.5, inner.interpreted_seconds <= seconds, is_pure, is_prompt},
      seconds);
  inner.recent_samples += 1;
  if (promise_.has_lasted() && !inner.is_given_up) {
    credit_ += seconds * std::max(promise_.value() / (1 + times_.spent / kPatience), kLeastHope);
  }
  window_interpreted_ += seconds;
  stacks_.push_back(stack);
}

void HotSpots::note_compiled(CodeRecord& record) noexcept {
  has_compiled_ = record.is_compiled = true;
  record.is_hot = !record.is_given_up;
  pause_left_ = std::min(pause_left_, pause_ / 4);
}

void HotSpots::spend(double seconds) noexcept {
  times_.spent += seconds;
  credit_ -= seconds;
}

void HotSpots::end_window() noexcept {
  mark_hot();
  review_hook();
  ++window_;
  window_seconds_ = window_interpreted_ = window_native_ = 0;
  stacks_.clear();
}

// Marks the functions with a good share of the window, up to a loop that has nearly all of it, or
// else up to any function that has.
void HotSpots::mark_hot() noexcept {
  if (!is_eager() && (!promise_.has_lasted() || credit_ < (has_compiled_ ? 0 : threshold_ / 2))) {
    return;
  }
  std::unordered_map<CodeRecord*, double> seconds;
  for (const Stack& stack : stacks_) {
    for (CodeRecord* const each : stack) {
      seconds[each] += window_interpreted_ / static_cast<double>(stacks_.size());
    }
  }
  const auto has_all = [&](CodeRecord* each) {
    return !is_eager() && seconds[each] >= kWholeShare * window_interpreted_;
  };
  for (const Stack& stack : stacks_) {
    // A generator is best compiled with the code that consumes it.
    auto last = std::ranges::find_if(stack, [&](CodeRecord* each) {
      return !each->headers.empty() && !each->is_generator && has_all(each);
    });
    last = last != stack.end() ? last : std::ranges::find_if(stack, [&](CodeRecord* each) {
      return !each->is_generator && has_all(each);
    });
    for (CodeRecord* const each : std::span(stack.begin(), last + (last != stack.end() ? 1 : 0))) {
      if (seconds[each] >= kHotShare * window_seconds_ && !each->is_given_up &&
          (each->is_callable || !each->headers.empty())) {
        each->is_hot = true;
        // A pause between loading the compiler and using it would save nothing.
        credit_ += std::exchange(has_marked_, true) ? 0 : kLoadSeconds;
        wants_hook_ |= each->is_callable;
      }
    }
  }
}

// The share of the window that was interpreted under a function which the hook could serve.
double HotSpots::servable_share(bool only_compiled) const noexcept {
  const auto is_served = [only_compiled](const CodeRecord* each) {
    return each->is_hot && each->is_callable && (each->is_compiled || !only_compiled);
  };
  const auto served = std::ranges::count_if(
      stacks_, [&](const Stack& stack) { return std::ranges::any_of(stack, is_served); });
  return served == 0 ? 0
                     : static_cast<double>(served) / static_cast<double>(stacks_.size()) *
                           window_interpreted_ / window_seconds_;
}

// The hook stays while it costs less than compiled code takes, which is about what that saves.
void HotSpots::review_hook() noexcept {
  const HookCounts counts = take_hook_counts();
  const double cost = kHookSeconds * static_cast<double>(counts.frames);
  const double gain = counts.hot_calls != 0 ? window_native_ : 0;
  spend(std::max(cost - gain, 0.0));
  if (hook_pays_) {
    hook_pays_ = cost < std::max(gain, kFreeShare * window_seconds_);
    pause_ = pause_left_ = hook_pays_ ? pause_ : std::min(2 * pause_, kLongestPause);
  } else if (servable_share(true) >= kHotShare || gain > cost) {
    hook_pays_ = --pause_left_ <= 0 || gain > cost;
  }
  wants_hook_ = promise_.has_lasted() && servable_share(false) >= kHotShare;
}

}  // namespace pyhook
