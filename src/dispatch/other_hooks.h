// Other frame hooks in the process.
#pragma once

#include <pyhook/ref.h>

#include <array>

namespace pyhook {

// While it lives, Dynamo and Paddle's SOT leave this thread's frames alone. They would otherwise
// try to compile pyhook itself, and the compiler.
class OtherHooksPaused {
 public:
  OtherHooksPaused() noexcept;
  OtherHooksPaused(const OtherHooksPaused&) = delete;
  OtherHooksPaused& operator=(const OtherHooksPaused&) = delete;
  ~OtherHooksPaused();

 private:
  struct Paused {
    Ref setter;
    Ref callback;
  };

  std::array<Paused, 2> paused_;
};

}  // namespace pyhook
