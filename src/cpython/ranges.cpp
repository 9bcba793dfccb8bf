#include "cpython/internals.h"
// internals.h goes first.
#include <cstring>

#include "cpython/free_lists.h"
#include "cpython/ranges.h"

namespace pyhook::cpython {

RangeState range_state(PyObject* iterator) noexcept {
  const auto* const words = reinterpret_cast<const std::int64_t*>(iterator + 1);
#if PY_VERSION_HEX < 0x030C0000
  const auto passed = static_cast<std::uint64_t>(words[0]) * static_cast<std::uint64_t>(words[2]);
  return {static_cast<std::int64_t>(words[1] + passed), words[2], words[3] - words[0]};
#else
  return {words[0], words[1], words[2]};
#endif
}

std::int64_t take_from_range(PyObject* iterator) noexcept {
  const RangeState state = range_state(iterator);
  auto* const words = reinterpret_cast<std::uint64_t*>(iterator + 1);
#if PY_VERSION_HEX < 0x030C0000
  ++words[0];
#else
  words[0] += state.step;
  --words[2];
#endif
  return state.next;
}

PyObject* new_range_iterator(RangeState state) noexcept {
  PyObject* const iterator = allocate(&PyRangeIter_Type, PyRangeIter_Type.tp_basicsize);
  if (iterator != nullptr) {
    auto* words = reinterpret_cast<std::int64_t*>(iterator + 1);
    if (PY_VERSION_HEX < 0x030C0000) {
      *words++ = 0;  // how many it has given
    }
    std::memcpy(words, &state, sizeof state);
  }
  return iterator;
}

}  // namespace pyhook::cpython
