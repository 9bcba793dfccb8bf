// Calls from one variant to another, for which the caller's frames are pushed only once something
// could look at them.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// Pushes those of all the calls that wait. The callee has no frame yet.
// It `is_loss` unless compiling more may come to spare them.
void push_lazy_frames(Run& run, bool is_loss) noexcept;

}  // namespace pyhook::native
