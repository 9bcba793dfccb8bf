// Where a module's dict keeps its names. The version of its keys shows when that may have changed.
#pragma once

#include <cstdint>

#include "cpython/lookups.h"

namespace pyhook::cpython {

inline constexpr std::int64_t kNotInNamespace = -1;
inline constexpr std::int64_t kNoNamespace = -2;  // It has other keys than strings, or shares them.

// The offset of the name's value from the start of the dict's keys, or one of those two.
std::int64_t place_in_namespace(PyObject* dict, PyObject* name) noexcept;
// Zero if the keys have none. One that is given to them lasts until a key is added or removed.
std::uint32_t version_of_keys(PyObject* dict, bool may_give) noexcept;
std::size_t offset_of_keys_version() noexcept;

// The function's global or builtin of that name, borrowed. Null also where only CPython could tell.
PyObject* find_global(NameCache* cache, PyObject* function) noexcept;

}  // namespace pyhook::cpython
