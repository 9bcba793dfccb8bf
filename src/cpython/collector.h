// When the cycle collector runs.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

inline constexpr int kMostYoung = 20'000;  // objects, after which compiled code lets it run

// The end of the youngest generation's record.
struct Young {
  int threshold;
  int count;  // of the objects that were made since the last collection

  [[nodiscard]] bool is_nearly_full() const noexcept { return count > threshold - threshold / 4; }
};
Young& young_generation(PyThreadState* thread) noexcept;

// What `gc.enable` and `gc.disable` set.
int& collector_switch(PyThreadState* thread) noexcept;
// Whether far more objects have been made since the last collection than would start one.
bool is_collection_overdue(PyThreadState* thread) noexcept;
// Skips the collection that is near, if the last one was only a moment ago.
void put_off_collection(PyThreadState* thread) noexcept;

}  // namespace pyhook::cpython
