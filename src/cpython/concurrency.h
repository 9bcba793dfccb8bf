// What else in this process could run while a call is in progress.
#pragma once

namespace pyhook::cpython {

bool other_thread_exists() noexcept;

// False if every other thread is known to be waiting. A busy thread may be writing to an array
// right now, since NumPy works without the GIL.
bool other_thread_is_busy() noexcept;

// Whether the program has a Python handler for any signal, other than the default one for Ctrl-C.
bool has_signal_handler() noexcept;

}  // namespace pyhook::cpython
