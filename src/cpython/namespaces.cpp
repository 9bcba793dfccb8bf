#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/name_probes.h"
#include "cpython/namespaces.h"

namespace pyhook::cpython {
namespace {

// It changes when a key is added, and no other dict has it. Zero stands for none.
std::uint64_t version_of_names(const PyDictObject* dict) noexcept {
#if PY_VERSION_HEX < 0x030E0000
  return dict->ma_version_tag;
#else
  return dict->ma_keys->dk_version;
#endif
}

[[gnu::always_inline]] inline PyObject* find_builtin(NameCache& cache,
                                                     PyObject* builtins) noexcept {
  PyDictKeysObject* const keys = reinterpret_cast<PyDictObject*>(builtins)->ma_keys;
  if (!PyDict_CheckExact(builtins) || keys->dk_kind != DICT_KEYS_UNICODE) [[unlikely]] {
    return in_dict(builtins, cache.name).value;
  }
  const PyDictUnicodeEntry* const entries = DK_UNICODE_ENTRIES(keys);
  if (cache.builtin_index >= keys->dk_nentries || entries[cache.builtin_index].me_key != cache.name)
      [[unlikely]] {
    const Py_ssize_t index = probe(keys, cache.name);
    if (index < 0) {
      return nullptr;
    }
    cache.builtin_index = index;
  }
  return entries[cache.builtin_index].me_value;
}

}  // namespace

std::int64_t place_in_namespace(PyObject* dict, PyObject* name) noexcept {
  PyDictKeysObject* const keys = reinterpret_cast<PyDictObject*>(dict)->ma_keys;
  const bool is_plain = PyDict_CheckExact(dict) && keys->dk_kind == DICT_KEYS_UNICODE;
  const Py_ssize_t index = is_plain && PyObject_Hash(name) != -1 ? probe(keys, name) : kUncertain;
  if (index < 0) {
    return index == kAbsent ? kNotInNamespace : kNoNamespace;
  }
  return reinterpret_cast<char*>(&DK_UNICODE_ENTRIES(keys)[index].me_value) -
         reinterpret_cast<char*>(keys);
}

std::uint32_t version_of_keys(PyObject* dict, bool may_give) noexcept {
  std::uint32_t& version = reinterpret_cast<PyDictObject*>(dict)->ma_keys->dk_version;
  if (version != 0 || !may_give) {
    return version;
  }
  PyInterpreterState* const interpreter = PyInterpreterState_Get();
#if PY_VERSION_HEX < 0x030C0000
  // CPython's own counter is private, and never comes this far. The evaluator could not use so
  // high a version for the builtins.
  static constinit std::uint32_t next = 1U << 31U;
  if (dict == interpreter->builtins) {
    return 0;
  }
#else
  std::uint32_t& next = interpreter->dict_state.next_keys_version;
#endif
  return version = next != 0 ? next++ : 0;
}

std::size_t offset_of_keys_version() noexcept { return offsetof(PyDictKeysObject, dk_version); }

PyObject* find_global(NameCache* cache, PyObject* function) noexcept {
  auto* const globals = reinterpret_cast<PyDictObject*>(as_function(function)->func_globals);
  PyDictKeysObject* const keys = globals->ma_keys;
  if (PyDict_CheckExact(globals) && keys->dk_kind == DICT_KEYS_UNICODE) [[likely]] {
    const std::uint64_t version = version_of_names(globals);
    if (version == cache->lacking_version && version != 0) {
      return find_builtin(*cache, as_function(function)->func_builtins);
    }
    const PyDictUnicodeEntry* const entries = DK_UNICODE_ENTRIES(keys);
    Py_ssize_t index = cache->global_index;
    if (index >= keys->dk_nentries || entries[index].me_key != cache->name) [[unlikely]] {
      index = probe(keys, cache->name);
      if (index < 0) {
        cache->lacking_version = version;
        return find_builtin(*cache, as_function(function)->func_builtins);
      }
      cache->global_index = index;
    }
    return entries[index].me_value;
  }
  const Found global = in_dict(as_function(function)->func_globals, cache->name);
  return global.value != nullptr || !global.is_certain
             ? global.value
             : in_dict(as_function(function)->func_builtins, cache->name).value;
}

}  // namespace pyhook::cpython
