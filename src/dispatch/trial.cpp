#include "dispatch/trial.h"

#include <algorithm>
#include <utility>

namespace pyhook {
namespace {

constexpr std::size_t kMostSizes = 512;
// Running calls the slower way, to time them, takes at most one part in this many of a run.
// An entry that shows no loss also has about one in this many of its calls interpreted, at most.
constexpr std::int64_t kShare = 50;
constexpr Nanoseconds kBetweenWatches = 20 * kMillisecond;
// Interpreting some sizes alone means finding the size of each call, which takes about this long.
constexpr Nanoseconds kSortingCost = 20;
// A size that has had a long call depends on more than its arguments.
constexpr int kShortCallsAfterALongOne = 64;
constexpr Nanoseconds kShortIfDoubted = 500 * kMillisecond;
// The interpreted calls of a lost size may take this much more than four times what was measured.
constexpr Nanoseconds kLeeway = 25 * kMillisecond;

int calls_in(Nanoseconds time, Nanoseconds each, int fewest, int most) noexcept {
  return static_cast<int>(std::clamp<Nanoseconds>(time / (each + 1), fewest, most));
}

// 1, 4, 16 and so on, up to 256.
int back_off(int times) noexcept {
  return static_cast<int>(1U << (2U * static_cast<unsigned>(std::min(times, 4))));
}

// A shorter call may be slow only because caches and bytecode are still cold.
bool is_clear_win(const Times& interpreted, Nanoseconds compiled) noexcept {
  const Nanoseconds least = interpreted.least();
  if (least < kMillisecond) {
    return interpreted.count() >= 3 && least > 3 * compiled;
  }
  return least > 3 * compiled || (interpreted.count() >= 3 && least > compiled + (compiled / 5));
}

}  // namespace

void Times::add(Nanoseconds time) noexcept {
  ++count_;
  total_ += time;
  least_ = std::min(least_, time);
  longest_ = {std::max(longest_[0], time), std::clamp(time, longest_[1], longest_[0])};
}

Nanoseconds Times::typical() const noexcept {
  return count_ < kFull ? least_ : (total_ - longest_[0] - longest_[1]) / (count_ - 2);
}

Trial::Calls* Trial::find(CallSize size) {
  if (const auto found = sizes_.find(size); found != sizes_.end()) {
    return &found->second;
  }
  return sizes_.size() < kMostSizes ? &sizes_[size] : nullptr;
}

bool Trial::rests_after_call(Nanoseconds now) noexcept {
  if (has_lost()) {
    calls_to_watch_ = kWatchedInARow;
  } else if (!is_resting()) {
    --calls_to_watch_;
    next_watch_ = now + kBetweenWatches;
  } else if (now >= next_watch_) {
    calls_to_watch_ = kWatchedInARow;
    // What was timed in the last watch no longer shows that these calls are short.
    for (auto& [size, calls] : sizes_) {
      if (calls.way == Way::timed_interpreted) {
        end_round(calls);
      }
    }
  }
  return is_resting();
}

void Trial::note_hit(Calls& calls, int weight) noexcept {
  debt_.calls -= weight;
  debt_.time -= calls.latest * weight;
  if (calls.is_current) {
    saved_ = saved_.value_or(0) + (calls.gain * weight);
  }
  if (calls.way == Way::compiled) {
    calls.rest -= weight;
    calls.way = calls.rest > 0 ? Way::compiled : Way::timed_compiled;
  }
}

std::optional<Trial::News> Trial::note(Calls& calls, Way way, Nanoseconds time,
                                       Nanoseconds now) noexcept {
  if (way != calls.way) {  // Another call has ended the round meanwhile.
    return std::nullopt;
  }
  if (way == Way::timed_compiled) {
    note_compiled(calls, time, now);
    return std::nullopt;
  }
  return way == Way::interpreted ? note_lost(calls, time) : note_interpreted(calls, time, now);
}

void Trial::note_compiled(Calls& calls, Nanoseconds time, Nanoseconds now) noexcept {
  const bool is_short = time < (calls.is_doubted || calls.is_lost ? kShortIfDoubted : short_call_);
  calls.short_calls_wanted =
      is_short ? std::max(calls.short_calls_wanted - 1, 0) : kShortCallsAfterALongOne;
  calls.compiled_times.add(time);
  if (calls.compiled_times.count() < Times::kFull) {
    return;
  }
  const Nanoseconds compiled = calls.latest = calls.compiled_times.typical();
  calls.is_current = compiled < 2 * calls.compiled && calls.compiled < 2 * compiled;
  calls.gain = calls.interpreted - compiled;
  if (is_worth_comparing(calls, now)) {
    calls.way = Way::timed_interpreted;
    return;
  }
  calls.awaits_confirmation = false;
  calls.rounds_to_skip = std::max(calls.rounds_to_skip - 1, 0);
  note_hit(calls, Times::kFull);
  end_round(calls);
}

bool Trial::is_worth_comparing(const Calls& calls, Nanoseconds now) const noexcept {
  if (calls.is_lost) {
    return true;
  }
  const Nanoseconds compiled = calls.compiled_times.typical();
  const bool is_in_doubt = !calls.is_current || compiled + (compiled / 8) > calls.interpreted;
  // A long call is interpreted only if the recorded one was about as fast, despite its recording.
  const bool is_cheap = calls.short_calls_wanted == 0 ||
                        (calls.recorded > 0 && calls.recorded < compiled + (compiled / 4));
  const bool is_due = calls.rounds_to_skip == 0 && now >= next_comparison_ &&
                      (is_suspect(calls) || debt_.calls <= 0 || debt_.time <= 0);
  return is_in_doubt && is_cheap && is_due;
}

bool Trial::is_suspect(const Calls& calls) const noexcept {
  return has_lost() || calls.awaits_confirmation || (calls.is_doubted && !calls.is_current);
}

void Trial::incur_debt(Nanoseconds interpreted) noexcept {
  debt_ = {.calls = kShare * Times::kFull, .time = kShare * Times::kFull * interpreted};
  // A size that was about to be compared has to wait too.
  for (auto& [size, calls] : sizes_) {
    if (calls.way == Way::timed_interpreted && calls.interpreted_times.count() == 0 &&
        !is_suspect(calls)) {
      end_round(calls);
    }
  }
}

std::optional<Trial::News> Trial::note_interpreted(Calls& calls, Nanoseconds time,
                                                   Nanoseconds now) noexcept {
  Times& times = calls.interpreted_times;
  times.add(time);
  incur_debt(times.least());
  const Nanoseconds compiled = calls.compiled_times.typical();
  if (times.count() < Times::kFull && !is_clear_win(times, compiled)) {
    return std::nullopt;
  }
  calls.compiled = compiled;
  calls.interpreted = times.typical();
  calls.gain = calls.interpreted - compiled;
  calls.is_current = true;
  next_comparison_ = now + (kShare * times.count() * std::max<Nanoseconds>(calls.gain, 0));
  const bool seems_slower = -calls.gain > (calls.interpreted / 20) + kSortingCost;
  // The means must agree, since the few long calls that are not typical may be what gains most.
  const bool is_slower = seems_slower && calls.compiled_times.mean() > times.mean();
  // A change in the machine's load can feign a narrow loss, so the next round has to confirm one.
  calls.awaits_confirmation =
      is_slower && !calls.is_lost && !calls.awaits_confirmation && compiled < 2 * calls.interpreted;
  std::optional<News> news;
  if (!calls.awaits_confirmation) {
    news = set_verdict(calls, is_slower);
    note_hit(calls, Times::kFull);
  }
  if (seems_slower) {
    debt_ = {};
  }
  end_round(calls);
  return news;
}

std::optional<Trial::News> Trial::note_lost(Calls& calls, Nanoseconds time) noexcept {
  calls.allowance =
      std::min(calls.allowance + (4 * calls.interpreted), kLeeway + (4 * calls.interpreted)) - time;
  if (calls.allowance >= 0) {
    if (--calls.rest <= 0) {
      calls.way = Way::timed_compiled;
    }
    return std::nullopt;
  }
  // These are no longer like the calls that lost, though their arguments are.
  std::optional<News> news = set_verdict(calls, false);
  if (news) {
    news->interpreted = time;
  }
  calls.is_current = false;
  calls.rounds_to_skip = back_off(++calls.surprises);
  end_round(calls);
  return news;
}

std::optional<Trial::News> Trial::set_verdict(Calls& calls, bool is_lost) noexcept {
  const bool had_lost = has_lost();
  calls.streak = is_lost == calls.is_lost ? calls.streak + 1 : 1;
  calls.rounds_to_skip = is_lost ? 0 : back_off(calls.streak - 1) - 1;
  lost_sizes_ +=
      static_cast<int>(is_lost) - static_cast<int>(std::exchange(calls.is_lost, is_lost));
  if (saved_ && had_lost == has_lost()) {
    return std::nullopt;
  }
  saved_ = saved_.value_or(0);
  return News{.won = !is_lost, .compiled = calls.compiled, .interpreted = calls.interpreted};
}

void Trial::end_round(Calls& calls) noexcept {
  has_ended_a_round_ = true;
  if (calls.is_lost) {
    const Nanoseconds loss = calls.compiled_times.total() - (Times::kFull * calls.interpreted);
    calls.rest =
        calls_in(kShare * loss, calls.interpreted, 256 * back_off(calls.streak - 1), 16'000'000);
    calls.allowance = kLeeway;
    calls.way = Way::interpreted;
  } else {
    calls.rest = calls_in(
        2 * kMillisecond,
        calls.compiled_times.count() > 0 ? calls.compiled_times.least() : calls.compiled, 32, 4096);
    // Long calls are all timed, which costs them nothing.
    const bool goes_on = calls.short_calls_wanted > 0 || calls.awaits_confirmation;
    calls.way = goes_on ? Way::timed_compiled : Way::compiled;
  }
  calls.compiled_times = calls.interpreted_times = {};
}

}  // namespace pyhook
