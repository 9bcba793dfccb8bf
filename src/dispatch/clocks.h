// Times in nanoseconds, from an arbitrary start.
#pragma once

#include <cstdint>
#include <ctime>

namespace pyhook {

using Nanoseconds = std::int64_t;

inline constexpr Nanoseconds kMillisecond = 1'000'000;

inline Nanoseconds read_clock(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * 1000 * kMillisecond) + time.tv_nsec;
}

inline Nanoseconds exact_time() noexcept { return read_clock(CLOCK_MONOTONIC); }

// It is much cheaper, and moves in ticks of up to 10 ms. A tick is as likely to fall in a call as
// that call is long, so a sum over many calls is right.
inline Nanoseconds coarse_time() noexcept { return read_clock(CLOCK_MONOTONIC_COARSE); }

}  // namespace pyhook
