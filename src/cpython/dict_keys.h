// The table of indices in a dict's keys. Include internals.h first.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

inline constexpr unsigned kPerturbShift = 5;

[[gnu::always_inline]] inline Py_ssize_t index_at(PyDictKeysObject* keys,
                                                  std::size_t slot) noexcept {
  const void* const indices = keys->dk_indices;
  return keys->dk_log2_size < 8    ? static_cast<const std::int8_t*>(indices)[slot]
         : keys->dk_log2_size < 16 ? static_cast<const std::int16_t*>(indices)[slot]
         : keys->dk_log2_size < 32 ? static_cast<const std::int32_t*>(indices)[slot]
                                   : static_cast<const std::int64_t*>(indices)[slot];
}

inline void set_index(PyDictKeysObject* keys, std::size_t slot, Py_ssize_t index) noexcept {
  const auto store = [keys, slot](auto narrow) {
    static_cast<decltype(narrow)*>(static_cast<void*>(keys->dk_indices))[slot] = narrow;
  };
  keys->dk_log2_size < 8    ? store(static_cast<std::int8_t>(index))
  : keys->dk_log2_size < 16 ? store(static_cast<std::int16_t>(index))
  : keys->dk_log2_size < 32 ? store(static_cast<std::int32_t>(index))
                            : store(index);
}

// For a key that they lack and have room for. Gives the index of the entry, which is to be filled.
inline Py_ssize_t add_entry(PyDictKeysObject* keys, Py_hash_t hash) noexcept {
  const std::size_t mask = (std::size_t{1} << keys->dk_log2_size) - 1;
  auto perturb = static_cast<std::size_t>(hash);
  std::size_t slot = perturb & mask;
  while (index_at(keys, slot) >= 0) {
    perturb >>= kPerturbShift;
    slot = (slot * 5 + perturb + 1) & mask;
  }
  set_index(keys, slot, keys->dk_nentries);
  keys->dk_version = 0;
  --keys->dk_usable;
  return keys->dk_nentries++;
}

}  // namespace pyhook::cpython
