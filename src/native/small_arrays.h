// Small arrays that have died in typed code are used again, since NumPy takes longer to make and
// free one than a loop takes to fill it.
#pragma once

#include "native/objects.h"

namespace pyhook::native {

// A new reference to one of this kind, or null. From now on the dead ones of this kind are kept.
PyObject* reuse_small_array(PyObject* dtype, std::span<const Word> sizes) noexcept;
// Takes the caller's reference, if that is the last one to an array that is worth keeping.
bool keep_small_array(PyObject* object) noexcept;

}  // namespace pyhook::native
