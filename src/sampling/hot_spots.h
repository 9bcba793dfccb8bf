// Decides from samples what is hot, how much may be spent on it, and when the hook pays.
#pragma once

#include <vector>

#include "sampling/promise.h"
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
  [[nodiscard]] bool is_flat() const noexcept { return !is_eager() && promise_.is_flat(); }
  [[nodiscard]] const Times& times() const noexcept { return times_; }
  void forget_times() noexcept { times_ = {}; }

  void note_compiled(CodeRecord& record) noexcept;
  void add_native(CodeRecord& record, double seconds) noexcept;
  // False if the thread turns out to be in the native run-time.
  bool add_sample(PyThreadState* thread, double slept, double waited) noexcept;

 private:
  using Stack = std::vector<CodeRecord*>;  // innermost first

  void note_interpreted(const Stack& stack, bool is_pure, bool is_prompt, double seconds) noexcept;
  void spend(double seconds) noexcept;
  void end_window() noexcept;
  void mark_hot() noexcept;
  [[nodiscard]] double servable_share(bool only_compiled) const noexcept;
  void review_hook() noexcept;

  double threshold_ = 0;
  Times times_;
  double credit_ = 0;  // seconds that may be spent
  std::int64_t steps_ = 0;
  Promise promise_;

  std::int64_t window_ = 0;
  double window_seconds_ = 0;
  double window_interpreted_ = 0;
  double window_native_ = 0;
  std::vector<Stack> stacks_;

  bool hook_pays_ = false;
  bool has_marked_ = false;
  bool has_compiled_ = false;
  bool wants_hook_ = false;  // to profile hot functions
  int pause_ = 2;            // windows
  int pause_left_ = 0;
};

}  // namespace pyhook
