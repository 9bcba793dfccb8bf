// How much of this thread's C stack is left. CPython does not check that on every version.
#pragma once

#include <Python.h>

#include <cstddef>
#include <cstdint>

#include "cpython/compat.h"

namespace pyhook::cpython {

struct StackBounds {
  std::uintptr_t bottom = 0;
  std::size_t size = 0;
  // Room for raising RecursionError. Until the bounds are read, every address seems within it.
  std::size_t reserve = SIZE_MAX;
};

extern constinit thread_local StackBounds stack_bounds;

void read_stack_bounds() noexcept;

// The bytes left. On a stack that is not the thread's own, nothing is known and the result is huge.
inline std::size_t stack_left() noexcept {
  if (stack_bounds.reserve == SIZE_MAX) [[unlikely]] {
    read_stack_bounds();
  }
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - stack_bounds.bottom;
}

inline bool stack_exhausted() noexcept {
  const std::size_t left = stack_left();
  return left < stack_bounds.reserve;
}

// The same with no thread-local read, as long as the calls come from one thread.
inline bool stack_exhausted(const PyThreadState* thread) noexcept {
  static constinit std::uint64_t last_thread = 0;
  static constinit StackBounds last_bounds;
  if (thread->id != last_thread) [[unlikely]] {
    static_cast<void>(stack_left());
    last_bounds = stack_bounds;
    last_thread = thread->id;
  }
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - last_bounds.bottom <
         last_bounds.reserve;
}

// The hook uses at most a quarter of the stack, and leaves the rest to the program's C recursion.
inline bool stack_quarter_used() noexcept {
  const std::size_t left = stack_left();
  return left < stack_bounds.size / 4 * 3;
}

// Whether recursion should take no more C stack, of which CPython also keeps its own count.
inline bool is_deep(PyThreadState* thread) noexcept {
  constexpr int kReservedDepth = 700;
  return stack_quarter_used() || c_recursion_left(thread) < kReservedDepth;
}

}  // namespace pyhook::cpython
