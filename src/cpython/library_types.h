// The classes of extension modules that the run-time knows. They have no symbol, only a name.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "cpython/compat.h"

namespace pyhook::cpython {

// library_types.cpp has their names in this order.
enum class Library : std::uint8_t {
  other,
  product,
  permutations,
  combinations,
  combinations_with_replacement,
  chain,
  islice,
  filterfalse,
  starmap,
  takewhile,
  dropwhile,
  accumulate,
  groupby,
  grouper,
  count,
  repeat,
  cycle,
  pairwise,
  zip_longest,
  ascii_iterator,
  deque,
  deque_iterator,
  deque_reverse_iterator,
  defaultdict,
  tuple_field,
  partial,
  cached_function,
  key_wrapper,
  pattern,
  scanner,
  date,
  time,
  datetime,
  timedelta,
  timezone,
  decimal,
  numpy_int64,
  numpy_float64,
};

struct MetType {
  const PyTypeObject* type = nullptr;
  Library kind = Library::other;
};
inline constinit std::array<MetType, 256> met_types;  // The GIL protects it.

Library look_up_library_type(PyTypeObject* type, MetType& entry) noexcept;

inline Library library_type(PyTypeObject* type) noexcept {
  constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15U;
  MetType& entry = met_types[std::bit_cast<std::uintptr_t>(type) * kMixer >> 56U];
  if (entry.type == type) [[likely]] {
    return entry.kind;
  }
  return has_flag(type, Py_TPFLAGS_IMMUTABLETYPE) ? look_up_library_type(type, entry)
                                                  : Library::other;
}

inline Library library_of(PyObject* object) noexcept { return library_type(Py_TYPE(object)); }

}  // namespace pyhook::cpython
