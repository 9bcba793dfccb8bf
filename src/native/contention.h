// Lets other threads run during a long operation on arrays, as NumPy does.
//
// Compiled code has to forget what it knows after that. So it keeps the GIL until another thread
// has had to wait for it, and is then compiled again.
#pragma once

#include <optional>

#include "native/run.h"

namespace pyhook::native {

// What the calling code allows. pyhook/backends/native/library/numpy/contention.py writes it.
enum class GilUse : Word { exit_if_wanted, release };  // NOLINT(performance-enum-size)

// Whether the code should exit instead of starting a long operation.
bool should_make_way(GilUse use) noexcept;

// Lives while a long operation runs, which must then call nothing that needs the GIL.
class LongOperation {
 public:
  LongOperation(Run& run, GilUse use) noexcept;
  LongOperation(const LongOperation&) = delete;
  LongOperation& operator=(const LongOperation&) = delete;
  ~LongOperation();

  // The threads that it may use. The program's own have the cores while they run such operations.
  [[nodiscard]] Word threads() const noexcept { return threads_; }

 private:
  PyThreadState* thread_;
  Word threads_;
  bool has_let_go_;
};

// Calls `work`, unless the code should exit instead.
template <class Work>
bool run_operation(Run& run, GilUse use, bool is_long, const Work& work) noexcept {
  std::optional<LongOperation> operation;
  if (is_long && should_make_way(use)) {
    return false;
  }
  if (is_long) {
    operation.emplace(run, use);
  }
  work();
  return true;
}

}  // namespace pyhook::native
