// CPython 3.13 runs `__init__` inline at a warm call of a class, even while a frame hook is set.
// These functions stop it from doing so until the hook is gone. On other versions they do nothing.
#pragma once

#include "cpython/frames.h"

namespace pyhook::cpython {

#if PY_VERSION_HEX >= 0x030D0000 && PY_VERSION_HEX < 0x030E0000

// For every class that exists. Call it after setting the hook.
void stop_inlining_constructors() noexcept;

// For the class of the frame's first argument, which may be newer than the hook.
void stop_inlining_constructor(Frame* frame) noexcept;

#else

inline void stop_inlining_constructors() noexcept {}
inline void stop_inlining_constructor(Frame* /*frame*/) noexcept {}

#endif

}  // namespace pyhook::cpython
