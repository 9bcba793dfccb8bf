// Gives back to the system what only a compile has needed.
#pragma once

namespace pyhook::native {

// The free part of the heap.
void trim_heap() noexcept;

// The pages of LLVM's code and constants. The next compile maps them again from the file.
void unmap_llvm() noexcept;

}  // namespace pyhook::native
