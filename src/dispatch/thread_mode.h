// What this thread is doing, as far as the hook has to know.
#pragma once

#include <pyhook/ref.h>

#include <cstdint>
#include <utility>

namespace pyhook {

enum class HookState : std::uint8_t {
  normal,
  paused,          // in pyhook, a guard or a compiler: nothing is offered
  calling_target,  // the next frame is the target's own
  in_target,       // the next frame is one that the target calls
};

struct HookContext {
  HookState state = HookState::normal;
  const PyObject* original = nullptr;  // the code that the running target replaces
};

struct ThreadMode {
  HookContext context;
  bool interpreting = false;  // decorated functions call their originals
};

inline constinit thread_local ThreadMode thread_mode;

// Threads that are enabled or interpreting. While there is none, a hit ignores `thread_mode`.
inline constinit int hook_active_threads = 0;

// Returns the old setting.
inline bool set_interpreting(bool interpreting) noexcept {
  const bool old = std::exchange(thread_mode.interpreting, interpreting);
  hook_active_threads += static_cast<int>(interpreting) - static_cast<int>(old);
  return old;
}

// Sets this thread's hook state while it lives. It does nothing unless `kHookActive`.
template <bool kHookActive = true>
class HookStateScope {
 public:
  explicit HookStateScope(HookState state, const PyObject* original = nullptr) noexcept {
    if constexpr (kHookActive) {
      outer_ = std::exchange(thread_mode.context, {.state = state, .original = original});
    }
  }
  HookStateScope(const HookStateScope&) = delete;
  HookStateScope& operator=(const HookStateScope&) = delete;
  ~HookStateScope() {
    if constexpr (kHookActive) {
      thread_mode.context = outer_;
    }
  }

 private:
  HookContext outer_;
};

// The state for running a target or a decorated function. What a compiler calls stays paused.
inline HookState state_for_target() noexcept {
  return thread_mode.context.state == HookState::paused ? HookState::paused
                                                        : HookState::calling_target;
}

}  // namespace pyhook
