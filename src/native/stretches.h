// A stretch is a loop nest that touches no Python object, and so may run without the GIL.
#pragma once

#include <chrono>

#include "native/run.h"

namespace pyhook::native {

struct NumPyArray;

// One that has let go of the GIL.
struct Stretch {
  volatile std::uint8_t alarm;  // Other threads set it to a `Due`.
  bool warnings_may_raise;
  int ticks;
  Run* run;
  Word* rest;  // its place's count of chances to pass up, unless another thread had asked
  std::chrono::steady_clock::time_point start;
  std::vector<std::pair<PyObject*, Word>> counts;  // references that pinned objects are to gain
};

// What a stretch borrows. The addresses of arrays' data belong to arrays among the objects.
struct Borrowed {
  std::span<PyObject* const> objects;
  std::span<char* const> read;
  std::span<char* const> written;
};

// Keeps it all alive and in place until the next exit. False if that cannot be done, or if another
// thread's store could be lost.
bool pin(Run& run, const Borrowed& borrowed) noexcept;
// Whether no other thread or process can be using an array's data, while this one has the GIL.
bool is_exclusive(const Run& run, NumPyArray& array) noexcept;
// Returns once no stretch uses the data of the array that owns this memory. It needs the GIL.
void stop_users_of(const void* data) noexcept;
// Whether a filter may turn a RuntimeWarning into an error, which must then come on time.
bool warnings_may_raise() noexcept;

}  // namespace pyhook::native
