// Decides from samples what is hot, how much may be spent on it, and when the hook pays.
#pragma once

#include <vector>

#include "sampling/records.h"

namespace pyhook {

struct Times {
  double sampled = 0;  // seconds in which some thread had the GIL
  double spent = 0;    // on profiles and compiles
};

// Every method needs the GIL.
class HotSpots {
 public:
  // Code is hot after this many seconds. With zero, all that is sampled is, at any cost.
  void set_threshold(double seconds) noexcept { threshold_ = seconds; }
  [[nodiscard]] bool is_eager() const noexcept { return threshold_ == 0; }
  [[nodiscard]] const Times& times() const noexcept { return times_; }
  void forget_times() noexcept { times_ = {}; }

  void note_compiled(CodeRecord& record) noexcept;
  void add_native(CodeRecord& record, double seconds) noexcept;
  // False if the thread turns out to be in the native run-time.
  bool add_sample(PyThreadState* thread, double seconds) noexcept;

 private:
  using Stack = std::vector<CodeRecord*>;  // innermost first

  void note_interpreted(const Stack& stack, bool is_pure, double seconds) noexcept;
  void spend(double seconds) noexcept;
  void end_window() noexcept;
  bool mark_hot() noexcept;
  void review_hook(bool has_marked) noexcept;

  double threshold_ = 0;
  Times times_;
  double credit_ = 0;  // seconds that may be spent
  std::int64_t steps_ = 0;
  // Moving averages: the share of samples between instructions, and in code that was seen lately.
  double purity_ = 0;
  double concentration_ = 0;
  double samples_ = 0;

  std::int64_t window_ = 0;
  double window_seconds_ = 0;
  double window_interpreted_ = 0;
  std::vector<Stack> stacks_;

  bool has_compiled_ = false;
  bool hook_pays_ = false;
  double hook_cost_ = 0;  // as a share of the time
  double hook_gain_ = 0;
};

}  // namespace pyhook
