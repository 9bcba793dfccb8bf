// Holds an entry against the interpreter, for as long as it lives. Each call runs one way only.
//
// Each size of call is judged apart, in rounds. A round times a few compiled calls in a row. If
// they were all short and the verdict is in doubt, it then times a few interpreted ones.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "dispatch/call_size.h"
#include "dispatch/clocks.h"

namespace pyhook {

// The times of like calls that ran one way.
class Times {
 public:
  static constexpr int kFull = 8;

  void add(Nanoseconds time) noexcept;

  [[nodiscard]] int count() const noexcept { return count_; }
  [[nodiscard]] Nanoseconds total() const noexcept { return total_; }
  [[nodiscard]] Nanoseconds least() const noexcept { return least_; }
  [[nodiscard]] Nanoseconds mean() const noexcept { return total_ / count_; }
  // The longest are left out, since a call may be cold or be interrupted.
  [[nodiscard]] Nanoseconds typical() const noexcept;

 private:
  int count_ = 0;
  Nanoseconds total_ = 0;
  Nanoseconds least_ = INT64_MAX;
  std::array<Nanoseconds, 2> longest_{};
};

class Trial {
 public:
  enum class Way : std::uint8_t { compiled, interpreted, timed_compiled, timed_interpreted };

  // What is known of the calls of one size. It lives as long as the trial.
  struct Calls {
    Way way = Way::timed_compiled;
    bool is_lost = false;
    bool is_doubted = false;  // by the target itself, so the interpreter cannot be far slower
    bool is_current = false;  // The compiled calls still take what they did when compared.
    bool awaits_confirmation = false;  // of a narrow loss
    int rest = 0;                      // calls until the next round
    int streak = 0;                    // of equal verdicts
    int surprises = 0;  // times that its interpreted calls took far longer than expected
    int rounds_to_skip = 0;
    int short_calls_wanted = Times::kFull;
    Nanoseconds recorded = 0;     // an eager call, slowed by its recording
    Nanoseconds latest = 0;       // a compiled call, in the last round
    Nanoseconds compiled = 0;     // as last compared
    Nanoseconds interpreted = 0;  // zero until then
    Nanoseconds gain = 0;         // for each call
    Nanoseconds allowance = 0;    // that the interpreted calls of a lost size may still take
    Times compiled_times;
    Times interpreted_times;
  };

  // The first verdict, and each after which the entry has lost some size and had not, or the
  // reverse.
  struct News {
    bool won;
    Nanoseconds compiled;
    Nanoseconds interpreted;
  };

  // A call is short if its compiled code takes less than this.
  explicit Trial(Nanoseconds short_call) noexcept : short_call_(short_call) {}

  // Null for a new size once there are too many. Such calls run the compiled code.
  [[nodiscard]] Calls* find(CallSize size);
  // Counts a call that has run the compiled code untimed, and `weight - 1` others like it.
  void note_hit(Calls& calls, int weight) noexcept;
  // Takes a timed call, or the coarse time of one that was interpreted since it had lost.
  std::optional<News> note(Calls& calls, Way way, Nanoseconds time, Nanoseconds now) noexcept;

  // Unless a size has lost, the trial watches calls only now and then. While it rests it sees one
  // call in this many, which is a prime so as not to fall in step with the program.
  static constexpr int kStride = 251;
  [[nodiscard]] bool is_resting() const noexcept { return calls_to_watch_ == 0 && !has_lost(); }
  // Counts a call that it sees.
  [[nodiscard]] bool rests_after_call(Nanoseconds now) noexcept;

  // A longer call than this is compared only if the target doubts its own gain.
  [[nodiscard]] Nanoseconds short_call() const noexcept { return short_call_; }
  [[nodiscard]] bool has_lost() const noexcept { return lost_sizes_ > 0; }
  [[nodiscard]] bool has_ended_a_round() const noexcept { return has_ended_a_round_; }
  // It counts only calls of a size that has been timed both ways.
  [[nodiscard]] std::optional<Nanoseconds> saved() const noexcept { return saved_; }

 private:
  static constexpr int kWatchedInARow = 1024;

  // Compiled work that has to follow a comparison, unless that finds a loss. Either amount will do.
  struct Debt {
    std::int64_t calls = 0;
    Nanoseconds time = 0;
  };

  void note_compiled(Calls& calls, Nanoseconds time, Nanoseconds now) noexcept;
  std::optional<News> note_interpreted(Calls& calls, Nanoseconds time, Nanoseconds now) noexcept;
  std::optional<News> note_lost(Calls& calls, Nanoseconds time) noexcept;
  [[nodiscard]] bool is_worth_comparing(const Calls& calls, Nanoseconds now) const noexcept;
  // Whether there is a reason to expect a loss, so that a comparison should not wait.
  [[nodiscard]] bool is_suspect(const Calls& calls) const noexcept;
  void incur_debt(Nanoseconds interpreted) noexcept;
  std::optional<News> set_verdict(Calls& calls, bool is_lost) noexcept;
  void end_round(Calls& calls) noexcept;

  Nanoseconds short_call_;
  Nanoseconds next_comparison_ = 0;
  Debt debt_;
  Nanoseconds next_watch_ = 0;
  int calls_to_watch_ = kWatchedInARow;
  int lost_sizes_ = 0;
  bool has_ended_a_round_ = false;
  std::optional<Nanoseconds> saved_;
  std::unordered_map<CallSize, Calls> sizes_;
};

}  // namespace pyhook
