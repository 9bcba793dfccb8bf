// The iterators of ranges, whose layout CPython keeps private.
#pragma once

#include <cstdint>

#include "cpython/compat.h"

namespace pyhook::cpython {

// What is left of an iterator over a range of machine integers.
struct RangeState {
  std::int64_t next;
  std::int64_t step;
  std::int64_t length;
};
RangeState range_state(PyObject* iterator) noexcept;
std::int64_t take_from_range(PyObject* iterator) noexcept;  // It must have an item left.
PyObject* new_range_iterator(RangeState state) noexcept;    // null with an error set

}  // namespace pyhook::cpython
