#include "dispatch/trial.h"

#include <algorithm>

namespace pyhook {
namespace {

constexpr int kMostRuns = 15;
// The compiled code's first two runs may include its warm-up.
constexpr int kFewestRunsToLose = 5;
// A shorter call may be slow only because caches and bytecode are still cold.
constexpr std::int64_t kLongCall = 1'000'000;
constexpr std::int64_t kBudget = 500'000'000;

}  // namespace

std::optional<bool> Trial::note(std::int64_t nanoseconds) noexcept {
  std::int64_t& best = next_is_compiled() ? best_compiled_ : best_interpreted_;
  best = std::min(best, nanoseconds);
  spent_ += nanoseconds;
  if (++runs_ < 2) {
    return std::nullopt;
  }
  if (best_interpreted_ > kLongCall && best_interpreted_ / 3 > best_compiled_) {
    return true;
  }
  if (runs_ >= kMostRuns || (runs_ >= kFewestRunsToLose && spent_ > kBudget)) {
    return best_compiled_ < best_interpreted_;
  }
  return std::nullopt;
}

}  // namespace pyhook
