// Keeps a thread that runs without the GIL from crashing the process as it exits.
#pragma once

#include <sys/types.h>

namespace pyhook::cpython {

// `exit` destroys the static objects of a library, such as LLVM, even while a thread is in it. This
// stops the thread for good before that, once Python has ended. It must not block SIGRTMAX.
void park_at_exit(pid_t thread) noexcept;

}  // namespace pyhook::cpython
