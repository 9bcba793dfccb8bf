#include "cpython/stack.h"

#include <pthread.h>

#include <algorithm>

namespace pyhook::cpython {

constinit thread_local StackBounds stack_bounds;

void read_stack_bounds() noexcept {
  constexpr std::size_t kLargestReserve = std::size_t{512} * 1024;
  void* bottom = nullptr;
  std::size_t size = 0;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
  }
  stack_bounds = {.bottom = reinterpret_cast<std::uintptr_t>(bottom),
                  .size = size,
                  .reserve = std::min(size / 4, kLargestReserve)};
}

}  // namespace pyhook::cpython
