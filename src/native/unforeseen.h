// Calls of Python functions that C code makes during a step, and that no interception has foreseen.
// They come to the kernel by way of a frame hook, which is set only while that C code runs.
#pragma once

#include "cpython/frames.h"
#include "native/script.h"

namespace pyhook::native {

struct Kernel;

struct HookState {
  std::uint64_t thread = 0;
  Word serial = 0;  // Zero while the hook is not set.
  Kernel* kernel = nullptr;
  Step* step = nullptr;
};
inline HookState hook_state;

PyObject* step_hook(PyThreadState* thread, cpython::Frame* frame, int is_throwing) noexcept;

// While it lives the hook is set, unless another is.
class HookedStep {
 public:
  HookedStep(Run& run, Step& step) noexcept;
  HookedStep(const HookedStep&) = delete;
  HookedStep& operator=(const HookedStep&) = delete;
  ~HookedStep();

 private:
  Word serial_ = 0;
};

// While it lives the hook is not set, since the evaluator's own calls would be slower with it.
class HookPause {
 public:
  HookPause() noexcept {
    if (hook_state.serial != 0) [[unlikely]] {
      begin();
    }
  }
  HookPause(const HookPause&) = delete;
  HookPause& operator=(const HookPause&) = delete;
  ~HookPause() {
    if (serial_ != 0) [[unlikely]] {
      end();
    }
  }

 private:
  void begin() noexcept;
  void end() const noexcept;

  Word serial_ = 0;
};

}  // namespace pyhook::native
