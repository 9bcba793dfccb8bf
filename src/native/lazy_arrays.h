// A lazy array stands in a variable that the program never reads again. Its elements are worked
// out only if something could look at the frame, as a traceback can.
#pragma once

#include "native/run.h"

namespace pyhook::native {

struct Extent;

// For when other code is about to run.
void fill_lazy_arrays(Run& run) noexcept;
// For a store into this memory, from which they may have to be worked out.
void protect_lazy_arrays(Run& run, const Extent& written) noexcept;
// Forgets those that are not among these objects.
void drop_lazy_arrays(Run& run, std::span<PyObject* const> in_use) noexcept;

}  // namespace pyhook::native
