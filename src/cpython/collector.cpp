#include "cpython/internals.h"
// internals.h goes first.
#include <algorithm>
#include <chrono>
#include <utility>

#include "cpython/collector.h"

namespace pyhook::cpython {
namespace {

using Clock = std::chrono::steady_clock;

// A few objects in cycles may hold much memory, but only so much can be filled in this time.
constexpr auto kLongestDelay = std::chrono::milliseconds(10);

// The first releases of 3.14 have an incremental collector.
template <class State>
constexpr bool kIsIncremental = requires(State state) { state.young; };

template <class State>
auto& youngest(State& collector) noexcept {
  if constexpr (kIsIncremental<State>) {
    return collector.young;
  } else {
    return collector.generations[0];
  }
}

// Full collections stay as frequent as they would have been.
template <class State>
void count_as_collected(State& collector, int objects) noexcept {
  if constexpr (!kIsIncremental<State>) {
    auto& generations = collector.generations;
    const int due = objects / generations[0].threshold / std::max(generations[1].threshold, 1);
    generations[2].count += generations[2].count <= generations[2].threshold ? due : 0;
  }
}

// If most new objects die in cycles, they are best freed while the processor's cache has them.
void adapt_to_garbage(PyThreadState* thread) noexcept {
  static Py_ssize_t collections = 0;
  static Py_ssize_t collected = 0;
  const auto& stats = thread->interp->gc.generation_stats[0];
  if (const Py_ssize_t count = stats.collections - std::exchange(collections, stats.collections)) {
    const Py_ssize_t freed = (stats.collected - std::exchange(collected, stats.collected)) / count;
    most_young = std::clamp(2 * freed > most_young ? most_young / 2 : most_young * 2,
                            kMostYoung / 16, kMostYoung);
  }
}

}  // namespace

Young& young_generation(PyThreadState* thread) noexcept {
  return reinterpret_cast<Young&>(youngest(thread->interp->gc));
}

int& collector_switch(PyThreadState* thread) noexcept { return thread->interp->gc.enabled; }

bool is_collection_overdue(PyThreadState* thread) noexcept {
  adapt_to_garbage(thread);
  const auto& collector = thread->interp->gc;
  return young->count > most_young && young->count > young->threshold && young->threshold != 0 &&
         collector.collecting == 0 && collector.enabled != 0;
}

void put_off_collection(PyThreadState* thread) noexcept {
  static Clock::time_point last_allowed;
  static int skipped = 0;
  static Py_ssize_t awaited = 0;  // the count of collections, once the one that was allowed has run
  constexpr int kLeastThreshold = 100;  // A program that sets less wants to see collections.
  auto& collector = thread->interp->gc;
  Py_ssize_t collections = 0;
  for (const auto& each : collector.generation_stats) {
    collections += each.collections;
  }
  if (collections < awaited || collector.enabled == 0 || collector.collecting != 0 ||
      young->threshold < kLeastThreshold) {
    return;
  }
  adapt_to_garbage(thread);
  skipped += std::exchange(young->count, 0);
  if (const auto now = Clock::now(); skipped > most_young || now - last_allowed > kLongestDelay) {
    count_as_collected(collector, skipped);
    young->count = std::exchange(skipped, 0);
    last_allowed = now;
    awaited = collections + 1;
  }
}

}  // namespace pyhook::cpython
