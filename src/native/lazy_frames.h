// Calls from one variant to another, for which the caller's frames are pushed only once something
// could look at them.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// Pushes those of all the calls that wait. The callee has no frame yet.
void push_lazy_frames(Run& run) noexcept;

}  // namespace pyhook::native
