// The thread that samples the program. It runs no Python, and so none of the program's finalisers.
#pragma once

#include "sampling/hot_spots.h"

namespace pyhook {

// All of these need the GIL.
HotSpots& hot_spots() noexcept;
void start_sampler() noexcept;
void stop_sampler() noexcept;
void collect_native_times() noexcept;
// Starts it once the fork that is under way has returned, which would otherwise warn of it.
void start_sampler_after_fork() noexcept;

}  // namespace pyhook
