#include "cpython/internals.h"
// internals.h goes first.
#include <algorithm>
#include <utility>

#include "cpython/free_lists.h"
#include "cpython/small_dicts.h"
#include "cpython/tables.h"

namespace pyhook::cpython {
namespace {

constexpr int kLog2Size = 3;

// None of them is tracked by the collector.
FreeList dead_for_strings;
FreeList dead_for_others;
FreeList dead_without_table;

FreeList& dead_for(PyObject* key) noexcept {
  return PyUnicode_CheckExact(key) ? dead_for_strings : dead_for_others;
}

// Watchers want to hear of its end, and the optimiser counts the changes to globals.
bool has_flags([[maybe_unused]] const PyDictObject* dict) noexcept {
#if PY_VERSION_HEX >= 0x030E0000
  return dict->_ma_watcher_tag != 0;
#elif PY_VERSION_HEX >= 0x030C0000
  return dict->ma_version_tag % DICT_VERSION_INCREMENT != 0;
#else
  return false;
#endif
}

bool has_table(PyObject* dict) noexcept {
  return as_dict(dict)->ma_keys->dk_log2_size != 0 || as_dict(dict)->ma_values != nullptr;
}

}  // namespace

bool is_small(PyObject* dict) noexcept { return as_dict(dict)->ma_keys->dk_log2_size == kLog2Size; }

Entries own_entries(PyObject* dict) noexcept {
  PyDictKeysObject* const keys = as_dict(dict)->ma_keys;
  if (keys->dk_kind == DICT_KEYS_SPLIT || keys->dk_refcnt != 1 || has_flags(as_dict(dict))) {
    return {};
  }
  const std::size_t stride = DK_IS_UNICODE(keys) ? 2 : 3;
  auto** const first = reinterpret_cast<PyObject**>(keys->dk_indices +
                                                    (std::size_t{1} << keys->dk_log2_index_bytes));
  return {{first, stride * keys->dk_nentries}, stride};
}

void free_empty_dict(PyObject* dict) noexcept {
  PyDictKeysObject* const keys = as_dict(dict)->ma_keys;
  keys->dk_nentries = as_dict(dict)->ma_used = 0;
  if (!is_small(dict)) {
    const Ref dropped = Ref::steal(dict);
    return;
  }
  std::fill_n(+keys->dk_indices, 1U << unsigned{kLog2Size}, DKIX_EMPTY);
  keys->dk_usable = kSmallRoom;
  keys->dk_version = 0;
  untrack(dict);
  const bool is_kept = (DK_IS_UNICODE(keys) ? dead_for_strings : dead_for_others).push(dict);
  const Ref dropped = Ref::steal(is_kept ? nullptr : dict);
}

bool free_dict_without_table(PyObject* dict) noexcept {
  if (has_table(dict) || has_flags(as_dict(dict))) {
    return false;
  }
  untrack(dict);
  const Ref dropped = Ref::steal(dead_without_table.push(dict) ? nullptr : dict);
  return true;
}

PyObject* new_dict(PyObject* first_key) noexcept {
  PyObject* const dict = (first_key != nullptr ? dead_for(first_key) : dead_without_table).pop();
  if (dict == nullptr) {
    return PyDict_New();
  }
  note_change(dict);
  if (PY_VERSION_HEX >= 0x030E0000) {  // Earlier versions wait for an item that needs it.
    track(dict);
  }
  return dict;
}

void reuse_first_table(PyObject* dict, PyObject* key) noexcept {
  PyDictKeysObject*& keys = as_dict(dict)->ma_keys;
  if (PyObject* const dead = has_table(dict) ? nullptr : dead_for(key).pop()) {
    std::swap(keys, as_dict(dead)->ma_keys);
    const Ref dropped = Ref::steal(dead_without_table.push(dead) ? nullptr : dead);
  }
}

}  // namespace pyhook::cpython
