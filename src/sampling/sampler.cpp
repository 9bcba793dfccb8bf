#include "sampling/sampler.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <csignal>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "cpython/compat.h"
#include "cpython/sampling.h"
#include "cpython/threads.h"

namespace pyhook {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kEagerPeriod{0.0005};
constexpr Seconds kPeriod{0.004};
constexpr Seconds kFlatPeriod{0.016};
constexpr Seconds kIdlePeriod{0.05};
constexpr Seconds kLongestWait{0.1};  // for the GIL, that counts towards one sample
constexpr int kMostUnchecked = 64;    // samples in a row that are taken to be in compiled code

struct Sampler {
  pthread_t thread{};
  std::atomic<pid_t> id = 0;
  sem_t stop{};
  Seconds period{};
  PyThreadState* state = nullptr;
  std::mutex mutex;
  std::unordered_map<CodeRecord*, double> native;  // seconds that were counted without the GIL
};
Sampler* running = nullptr;
bool is_wanted = false;

void collect_native_times(Sampler& sampler) noexcept {
  const std::lock_guard lock(sampler.mutex);
  for (const auto& [record, seconds] : std::exchange(sampler.native, {})) {
    hot_spots().add_native(*record, seconds);
  }
}

// False if it is told to stop.
bool sleep_for(Sampler& sampler, Seconds seconds) noexcept {
  constexpr long kSecond = 1'000'000'000;
  timespec end{};
  clock_gettime(CLOCK_REALTIME, &end);
  end.tv_nsec += std::chrono::duration_cast<std::chrono::nanoseconds>(seconds).count();
  end = {.tv_sec = end.tv_sec + end.tv_nsec / kSecond, .tv_nsec = end.tv_nsec % kSecond};
  return sem_timedwait(&sampler.stop, &end) != 0;
}

// Compiled code may have called code that the evaluator runs, which shows only with the GIL.
void* sample(void* argument) noexcept {
  Sampler& sampler = *static_cast<Sampler*>(argument);
  sampler.id = gettid();
  int unchecked = 0;
  int patience = kMostUnchecked;
  Seconds period = sampler.period;
  Seconds busy_period = period;
  for (Clock::time_point last = Clock::now(); sleep_for(sampler, period); last = Clock::now()) {
    const PyThreadState* const holder = cpython::gil_holder();
    const bool may_be_native = holder == nullptr || holder == activity().thread;
    const std::uintptr_t compiled = may_be_native ? activity().compiled.load() : 0;
    const bool makes_calls = (compiled & Activity::kMakesCalls) != 0;
    const double seconds = std::min<Seconds>(Clock::now() - last, 2 * busy_period).count();
    const bool is_idle = holder == nullptr && (compiled == 0 || makes_calls);
    period = is_idle ? std::min(period * 1.1, kIdlePeriod) : busy_period;
    if (is_idle) {
      continue;
    }
    const bool is_native = compiled != 0 && (!makes_calls || ++unchecked < patience);
    if (is_native) {
      const std::lock_guard lock(sampler.mutex);
      sampler.native[std::bit_cast<CodeRecord*>(compiled & ~Activity::kFlags)] += seconds;
    }
    if (is_native && (compiled & Activity::kIsQuick) == 0) {
      continue;
    }
    if (sampler.state == nullptr) {
      sampler.state = PyThreadState_New(PyInterpreterState_Main());
    }
    const Clock::time_point asked = Clock::now();
    PyThreadState* const thread = cpython::interrupt_gil_holder(sampler.state);
    const double waited = std::min<Seconds>(Clock::now() - asked, kLongestWait).count();
    collect_native_times(sampler);
    if (!is_native && thread != nullptr && running == &sampler) {
      const bool is_evaluator = hot_spots().add_sample(thread, seconds, waited);
      patience = is_evaluator && compiled != 0 ? 1 : std::min(2 * patience, kMostUnchecked);
    }
    busy_period = hot_spots().is_flat() ? kFlatPeriod : sampler.period;
    unchecked = is_native ? unchecked : 0;
    PyEval_SaveThread();
  }
  if (sampler.state != nullptr) {
    PyEval_RestoreThread(sampler.state);
    PyThreadState_Clear(sampler.state);
    PyThreadState_DeleteCurrent();
  }
  return nullptr;
}

// Handlers for the fork may run Python too, in deeper frames.
int start_if_fork_has_returned(void* depth) noexcept {
  if (is_wanted &&
      cpython::recursion_left(PyThreadState_Get()) < reinterpret_cast<std::intptr_t>(depth)) {
    static int tries = 0;
    if (++tries % 10'000 != 0 && Py_AddPendingCall(start_if_fork_has_returned, depth) == 0) {
      return 0;
    }
  }
  if (is_wanted) {
    start_sampler();
  }
  return 0;
}

}  // namespace

HotSpots& hot_spots() noexcept {
  static auto* const spots = new HotSpots;
  return *spots;
}

void start_sampler() noexcept {
  is_wanted = true;
  if (running != nullptr || cpython::is_finalizing()) {
    return;
  }
  auto sampler = std::make_unique<Sampler>();
  sem_init(&sampler->stop, 0, 0);
  sampler->period = hot_spots().is_eager() ? kEagerPeriod : kPeriod;
  sigset_t all{};
  sigset_t kept{};
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &kept);  // Signals are for the program's threads.
  if (pthread_create(&sampler->thread, nullptr, sample, sampler.get()) == 0) {
    running = sampler.release();
  }
  pthread_sigmask(SIG_SETMASK, &kept, nullptr);
}

void stop_sampler() noexcept {
  is_wanted = false;
  const std::unique_ptr<Sampler> sampler(std::exchange(running, nullptr));
  if (sampler) {
    sem_post(&sampler->stop);
    PyThreadState* const thread = PyEval_SaveThread();
    pthread_join(sampler->thread, nullptr);
    // The system counts a thread for a moment longer.
    const std::string task = "/proc/self/task/" + std::to_string(sampler->id);
    for (int tries = 0; tries < 1000 && access(task.c_str(), F_OK) == 0; ++tries) {
      usleep(20);
    }
    PyEval_RestoreThread(thread);
    collect_native_times(*sampler);
  }
}

void collect_native_times() noexcept {
  if (running != nullptr) {
    collect_native_times(*running);
  }
}

void start_sampler_after_fork() noexcept {
  is_wanted = true;
  const std::intptr_t depth = cpython::recursion_left(PyThreadState_Get());
  if (!cpython::is_main_thread() ||
      Py_AddPendingCall(start_if_fork_has_returned, reinterpret_cast<void*>(depth)) != 0) {
    start_sampler();
  }
}

}  // namespace pyhook
