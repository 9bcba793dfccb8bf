// A sort that compares doubles in place of most objects.
#pragma once

#include <span>

#include "native/objects.h"

namespace pyhook::native {

// Sorts by keys that are small ints, floats but NaN, strings, or tuples of those, which have just
// one stable order. False for other keys, and for a long list that is nearly in order, where
// CPython's own sort is faster. Nothing has moved then.
bool sort_by_ranks(std::span<PyObject*> items, std::span<PyObject*> keys,
                   bool is_reversed) noexcept;

}  // namespace pyhook::native
