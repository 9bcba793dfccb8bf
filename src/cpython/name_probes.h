// Finds a name, which must have its hash, among a dict's keys. It runs no Python code.
#pragma once

#include "cpython/dict_keys.h"

namespace pyhook::cpython {

inline constexpr Py_ssize_t kAbsent = -1;
inline constexpr Py_ssize_t kUncertain = -2;

inline Py_hash_t hash_of(PyObject* text) noexcept {
  return reinterpret_cast<PyASCIIObject*>(text)->hash;
}

[[gnu::always_inline]] inline Py_ssize_t probe(PyDictKeysObject* keys, PyObject* name) noexcept {
  if (!DK_IS_UNICODE(keys)) [[unlikely]] {
    return kUncertain;
  }
  const std::size_t mask = (std::size_t{1} << keys->dk_log2_size) - 1;
  auto perturb = static_cast<std::size_t>(hash_of(name));
  for (std::size_t slot = perturb & mask;; perturb >>= 5U, slot = (slot * 5 + perturb + 1) & mask) {
    const Py_ssize_t index = index_at(keys, slot);
    if (index == DKIX_EMPTY) {
      return kAbsent;
    }
    PyObject* const key = index >= 0 ? DK_UNICODE_ENTRIES(keys)[index].me_key : nullptr;
    if (key == name ||
        (key != nullptr && hash_of(key) == hash_of(name) && PyUnicode_Compare(key, name) == 0)) {
      return index;
    }
  }
}

struct Found {
  PyObject* value = nullptr;
  bool is_certain = true;
};

[[gnu::always_inline]] inline Found in_dict(PyObject* object, PyObject* name) noexcept {
  auto* const dict = reinterpret_cast<PyDictObject*>(object);
  const Py_ssize_t index = PyDict_CheckExact(object) ? probe(dict->ma_keys, name) : kUncertain;
  if (index < 0) {
    return {.is_certain = index == kAbsent};
  }
  PyDictValues* const split = dict->ma_values;
  return {split != nullptr ? (+split->values)[index]
                           : DK_UNICODE_ENTRIES(dict->ma_keys)[index].me_value};
}

}  // namespace pyhook::cpython
