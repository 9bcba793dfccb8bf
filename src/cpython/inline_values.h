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

}  // namespace pyhook::cpython
