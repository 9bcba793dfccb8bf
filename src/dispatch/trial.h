// Times an entry against the interpreter on real calls, each run one way.
#pragma once

#include <cstdint>
#include <optional>

namespace pyhook {

class Trial {
 public:
  [[nodiscard]] bool next_is_compiled() const noexcept { return runs_ % 2 == 0; }
  // Takes the time of that next call. Once it is clear, says whether the compiled code wins.
  std::optional<bool> note(std::int64_t nanoseconds) noexcept;

  [[nodiscard]] std::int64_t best_compiled() const noexcept { return best_compiled_; }
  [[nodiscard]] std::int64_t best_interpreted() const noexcept { return best_interpreted_; }

 private:
  int runs_ = 0;
  std::int64_t spent_ = 0;
  std::int64_t best_compiled_ = INT64_MAX;
  std::int64_t best_interpreted_ = INT64_MAX;
};

}  // namespace pyhook
