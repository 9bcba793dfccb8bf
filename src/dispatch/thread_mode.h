// What this thread is doing, as far as the hook has to know.
#pragma once

#include <pyhook/ref.h>

#include <cstdint>
#include <utility>

namespace pyhook {

enum class Role : std::uint8_t {
  normal,
  paused,          // in pyhook, a guard or a compiler: nothing is offered
  calling_target,  // the next frame is the target's own
  in_target,       // the next frame is one that the target calls
};

struct Stance {
  Role role = Role::normal;
  const PyObject* original = nullptr;  // the code that the target stands for
};

struct ThreadMode {
  Stance stance;
  bool interpreting = false;  // decorated functions call their originals
};

inline constinit thread_local ThreadMode thread_mode;

// Threads that are enabled or interpreting. While there is none, a hit ignores `thread_mode`.
inline constinit int watchful_threads = 0;

// Gives the old setting.
inline bool set_interpreting(bool interpreting) noexcept {
  const bool old = std::exchange(thread_mode.interpreting, interpreting);
  watchful_threads += static_cast<int>(interpreting) - static_cast<int>(old);
  return old;
}

template <bool kWatchful = true>
class StanceScope {
 public:
  explicit StanceScope(Role role, const PyObject* original = nullptr) noexcept {
    if constexpr (kWatchful) {
      outer_ = std::exchange(thread_mode.stance, {.role = role, .original = original});
    }
  }
  StanceScope(const StanceScope&) = delete;
  StanceScope& operator=(const StanceScope&) = delete;
  ~StanceScope() {
    if constexpr (kWatchful) {
      thread_mode.stance = outer_;
    }
  }

 private:
  Stance outer_;
};

// The role for running a target or a decorated function. What a compiler calls stays paused.
inline Role role_for_target() noexcept {
  return thread_mode.stance.role == Role::paused ? Role::paused : Role::calling_target;
}

}  // namespace pyhook
