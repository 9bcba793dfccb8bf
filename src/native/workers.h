// The threads that share a large whole-array operation with its caller.
#pragma once

#include <functional>

#include "native/script.h"

namespace pyhook::native {

// PYHOOK_THREADS, else OMP_NUM_THREADS, else the cores that the process may use; one after a fork.
Word thread_limit() noexcept;

// Calls `work` once for each piece, on up to that many threads, of which the caller is one. The
// work must run no Python. Gives the union of the bits that the calls return.
unsigned run_pieces(Word pieces, Word threads, const std::function<unsigned(Word)>& work) noexcept;

}  // namespace pyhook::native
