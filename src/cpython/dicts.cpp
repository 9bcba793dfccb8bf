#include "cpython/internals.h"
// internals.h goes first.
#include <unordered_map>

#include "cpython/compat.h"
#include "cpython/dicts.h"
#include "cpython/inline_values.h"

namespace pyhook::cpython {
namespace {

PyDictObject* as_dict(PyObject* object) noexcept { return reinterpret_cast<PyDictObject*>(object); }

// The instances of a class share one short table of names.
PyDictKeysObject* shared_keys(PyObject* object) noexcept {
  return reinterpret_cast<PyHeapTypeObject*>(Py_TYPE(object))->ht_cached_keys;
}

#if PY_VERSION_HEX >= 0x030D0000

using Counters = std::unordered_map<PyObject*, std::weak_ptr<std::uint64_t>>;

// This is never destroyed, since dicts change until the very end of the process.
Counters& counters() {
  static auto* const all = new Counters;
  return *all;
}

int count_change(PyDict_WatchEvent /*event*/, PyObject* dict, PyObject* /*key*/,
                 PyObject* /*value*/) noexcept {
  if (const auto found = counters().find(dict); found != counters().end()) {
    ++*found->second.lock();
  }
  return 0;
}

// Negative if other extensions have taken every watcher.
int watcher_id() noexcept {
  static const int id = [] {
    const NoCollection no_collection;
    const int added = PyDict_AddWatcher(count_change);
    PyErr_Clear();
    return added;
  }();
  return id;
}

std::shared_ptr<std::uint64_t> watch(PyObject* dict) {
  // Stores to inline attributes do not reach the watchers of every 3.13 release.
  const bool shares_inline_values = as_dict(dict)->ma_values != nullptr;
  if (shares_inline_values || watcher_id() < 0 || PyDict_Watch(watcher_id(), dict) != 0) {
    return nullptr;
  }
  std::weak_ptr<std::uint64_t>& known = counters()[dict];
  std::shared_ptr<std::uint64_t> counter = known.lock();
  if (!counter) {
    counter.reset(new std::uint64_t(0), [dict](const std::uint64_t* unused) {
      counters().erase(dict);
      delete unused;
    });
    known = counter;
  }
  return counter;
}

#endif

}  // namespace

#if PY_VERSION_HEX < 0x030D0000
DictVersion::DictVersion(PyObject* dict) : counter_(&as_dict(dict)->ma_version_tag) {}
#else
DictVersion::DictVersion(PyObject* dict) : watched_(watch(dict)) { counter_ = watched_.get(); }
#endif

bool has_only_str_keys(PyObject* dict) noexcept { return DK_IS_UNICODE(as_dict(dict)->ma_keys); }

PyObject* const* dict_word(PyObject* object) noexcept {
  if (has_flag(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) {
    return reinterpret_cast<PyObject**>(object) + kManagedDictOffset;
  }
  return _PyObject_GetDictPtr(object);
}

PyObject* instance_dict(PyObject* object) noexcept {
  PyObject* const* const word = dict_word(object);
  const bool is_tagged = word != nullptr && (reinterpret_cast<std::uintptr_t>(*word) & 1U) != 0;
  return word == nullptr || is_tagged ? nullptr : *word;
}

std::span<PyObject* const> inline_slots(PyObject* object) noexcept {
  PyDictValues* const values = inline_values(object);
  if (values == nullptr) {
    return {};
  }
  PyObject* const* const slots = values->values;
  return {slots, static_cast<std::size_t>(shared_keys(object)->dk_nentries)};
}

Py_ssize_t inline_index(PyObject* object, PyObject* name) noexcept {
  const auto count = std::ssize(inline_slots(object));
  for (Py_ssize_t index = 0; index < count; ++index) {
    PyObject* const key = DK_UNICODE_ENTRIES(shared_keys(object))[index].me_key;
    const bool both_interned =
        PyUnicode_CHECK_INTERNED(key) != 0 && PyUnicode_CHECK_INTERNED(name) != 0;
    if (key == name || (!both_interned && PyUnicode_Compare(key, name) == 0)) {
      return index;
    }
  }
  return -1;
}

PyObject* own_attribute(PyObject* object, PyObject* name) noexcept {
  if (PyObject* const dict = instance_dict(object)) {
    return PyDict_GetItemWithError(dict, name);
  }
  const Py_ssize_t index = inline_index(object, name);
  return index >= 0 ? inline_slots(object)[index] : nullptr;
}

}  // namespace pyhook::cpython
