// Where an object keeps its attributes. Include internals.h first.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

inline constexpr std::ptrdiff_t kManagedDictOffset = -3;

// The values of an object whose attributes have no dict yet.
inline PyDictValues* inline_values(PyObject* object) noexcept {
  if (!has_flag(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) {
    return nullptr;
  }
#if PY_VERSION_HEX < 0x030C0000
  return reinterpret_cast<PyDictValues**>(object)[kManagedDictOffset - 1];
#elif PY_VERSION_HEX < 0x030D0000
  char* const tagged = reinterpret_cast<char**>(object)[kManagedDictOffset];
  const bool is_values = (reinterpret_cast<std::uintptr_t>(tagged) & 1U) != 0;
  return is_values ? reinterpret_cast<PyDictValues*>(tagged + 1) : nullptr;
#else
  if (!has_flag(Py_TYPE(object), Py_TPFLAGS_INLINE_VALUES)) {
    return nullptr;
  }
  PyDictValues* const values = _PyObject_InlineValues(object);
  return values->valid != 0 ? values : nullptr;
#endif
}

// Before 3.12, that of a tuple or an int lies after its items.
[[gnu::noinline]] inline PyObject* dict_at_end(PyObject* object) noexcept {
  return *_PyObject_GetDictPtr(object);
}

// Null if it has none, as when its values are inline.
[[gnu::always_inline]] inline PyObject* own_dict(PyObject* object) noexcept {
  const bool is_managed = has_flag(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT);
  const Py_ssize_t offset = Py_TYPE(object)->tp_dictoffset;
  if (!is_managed && offset <= 0) {
    return offset != 0 ? dict_at_end(object) : nullptr;
  }
  if (PY_VERSION_HEX < 0x030D0000 && inline_values(object) != nullptr) {
    return nullptr;
  }
  return reinterpret_cast<PyObject**>(
      object)[is_managed ? kManagedDictOffset : offset / Py_ssize_t{sizeof(PyObject*)}];
}

// The names that a class's inline values have, or null.
inline PyDictKeysObject* shared_keys(PyTypeObject* type) noexcept {
#if PY_VERSION_HEX < 0x030D0000
  const bool is_inline = has_flag(type, Py_TPFLAGS_MANAGED_DICT);
#else
  const bool is_inline =
      has_flag(type, Py_TPFLAGS_INLINE_VALUES) && type->tp_basicsize == sizeof(PyObject);
#endif
  return is_inline && has_flag(type, Py_TPFLAGS_HEAPTYPE)
             ? reinterpret_cast<PyHeapTypeObject*>(type)->ht_cached_keys
             : nullptr;
}

}  // namespace pyhook::cpython
