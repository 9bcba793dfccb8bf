// How hot code gets from the evaluator to the compiler: calls by a frame hook, and loops by a trap.
#pragma once

#include <pyhook/ref.h>

#include "sampling/records.h"

namespace pyhook {

// The handler is as `enable` has one, with a method `loop_entry()`. That gives a builtin, which
// takes a header's offset and runs the current frame from there. None ends the service.
[[nodiscard]] bool serve_hot_code(PyObject* handler) noexcept;

struct HookCounts {
  std::int64_t frames = 0;
  std::int64_t hot_calls = 0;
};

// It gives way to any other hook.
void arm_hook(bool on) noexcept;
// Since the last time.
HookCounts take_hook_counts() noexcept;
// Lets the hook set a trap once, for a loop that has called a hot function.
void allow_trap() noexcept;

}  // namespace pyhook
