// When the cycle collector runs.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

inline constexpr int kMostYoung = 20'000;
inline int most_young = kMostYoung;  // objects, after which compiled code lets it run

// The two words before an object that the collector knows.
struct Links {
  static constexpr std::uintptr_t kFinalised = 1;
  static constexpr std::uintptr_t kFlags = 3;  // in the low bits of `previous`

  Links* next;
  std::uintptr_t previous;
};

// The youngest generation's record.
struct Young {
  Links head;
  int threshold;
  int count;  // of the objects that were made since the last collection

  [[nodiscard]] bool is_nearly_full() const noexcept { return count > threshold - threshold / 4; }
};
Young& young_generation(PyThreadState* thread) noexcept;
inline Young* young = nullptr;  // The run-time sets it when it is imported.

// What `gc.enable` and `gc.disable` set.
int& collector_switch(PyThreadState* thread) noexcept;
// Whether far more objects have been made since the last collection than would start one.
bool is_collection_overdue(PyThreadState* thread) noexcept;
// Skips the collection that is near, if the last one was only a moment ago.
void put_off_collection(PyThreadState* thread) noexcept;

}  // namespace pyhook::cpython
