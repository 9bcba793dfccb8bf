// Dicts with the smallest table, which are used again once they have died in typed code.
#pragma once

#include <span>

#include "cpython/compat.h"

namespace pyhook::cpython {

// The entries of a dict. Each is `stride` words, of which the last two are its key and its value.
struct Entries {
  std::span<PyObject*> words;
  std::size_t stride = 0;
};
inline constexpr Py_ssize_t kSmallRoom = 5;  // entries
bool is_small(PyObject* dict) noexcept;
// With no stride, unless this exact dict has a table of its own, and no watchers.
Entries own_entries(PyObject* dict) noexcept;
// Takes the last reference to such a dict, whose keys and values are all null by now.
void free_empty_dict(PyObject* dict) noexcept;

// The same for one that has never had a table. False for any other.
bool free_dict_without_table(PyObject* dict) noexcept;

// An empty dict. It has room if the key that it will get first is given. Null with an error set.
PyObject* new_dict(PyObject* first_key) noexcept;
// Gives a dict that has no table the one that this key would, from a dead dict if there is one.
void reuse_first_table(PyObject* dict, PyObject* key) noexcept;

}  // namespace pyhook::cpython
