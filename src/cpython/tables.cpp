#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/tables.h"

#if PY_VERSION_HEX >= 0x030D0000
#include <internal/pycore_setobject.h>
#endif

namespace pyhook::cpython {
namespace {

constexpr unsigned kPerturbShift = 5;

PyDictObject* as_dict(PyObject* object) noexcept { return reinterpret_cast<PyDictObject*>(object); }

[[gnu::always_inline]] inline Py_hash_t hash_of_item(Key key) noexcept {
  return key.pointer == nullptr ? hash_of_int(key.word)
                                : plain_hash(static_cast<PyObject*>(key.pointer));
}

[[gnu::noinline]] Answer equals_boxed(PyObject* stored, Key key) noexcept {
  const NoCollection no_collection;
  const Ref boxed = key.box();
  return boxed ? plain_equal(stored, boxed.get()) : kUnknown;
}

[[gnu::always_inline]] inline Answer equals_item(PyObject* stored, Key key) noexcept {
  if (key.pointer != nullptr) {
    return plain_equal(stored, static_cast<PyObject*>(key.pointer));
  }
  std::int64_t value = 0;
  return read_small(stored, value) ? answer(value == key.word) : equals_boxed(stored, key);
}

[[gnu::always_inline]] inline Answer equals_tuple(PyObject* stored, Key key) noexcept {
  if (!PyTuple_CheckExact(stored) || elements_of(stored).size() != key.size()) {
    return equals_boxed(stored, key);
  }
  Answer same = kYes;
  for (std::size_t index = 0; same == kYes && index < key.size(); ++index) {
    same = equals_item(PyTuple_GET_ITEM(stored, index), key[index]);
  }
  return same;
}

[[gnu::always_inline]] inline Py_ssize_t index_at(PyDictKeysObject* keys,
                                                  std::size_t slot) noexcept {
  const void* const indices = keys->dk_indices;
  return keys->dk_log2_size < 8    ? static_cast<const std::int8_t*>(indices)[slot]
         : keys->dk_log2_size < 16 ? static_cast<const std::int16_t*>(indices)[slot]
         : keys->dk_log2_size < 32 ? static_cast<const std::int32_t*>(indices)[slot]
                                   : static_cast<const std::int64_t*>(indices)[slot];
}

[[gnu::always_inline]] inline PyDictKeyEntry entry_at(PyDictKeysObject* keys,
                                                      Py_ssize_t index) noexcept {
  if (!DK_IS_UNICODE(keys)) {
    return DK_ENTRIES(keys)[index];
  }
  const PyDictUnicodeEntry entry = DK_UNICODE_ENTRIES(keys)[index];
  return {reinterpret_cast<PyASCIIObject*>(entry.me_key)->hash, entry.me_key, entry.me_value};
}

// Each form of key gets a probing loop of its own.
template <class Probe>
[[gnu::always_inline]] inline auto by_form(Key key, Probe probe) noexcept {
  if (key.pointer == nullptr) {
    return probe(hash_of_int(key.word), [word = key.word](PyObject* stored) {
      return equals_item(stored, {nullptr, word});
    });
  }
  if (auto* const object = static_cast<PyObject*>(key.pointer); key.word == 0) {
    return probe(plain_hash(object),
                 [object](PyObject* stored) { return plain_equal(stored, object); });
  }
  return probe(hash_of_tuple(key.size(), [key](std::size_t at) { return hash_of_item(key[at]); }),
               [key](PyObject* stored) { return equals_tuple(stored, key); });
}

// Each of these two asks `matches` about the keys that have the hash, until it says other than no.
template <class Matches>
[[gnu::always_inline]] inline DictEntry probe_dict(PyDictObject* dict, Py_hash_t hash,
                                                   Matches matches) noexcept {
  PyDictKeysObject* const keys = dict->ma_keys;
  const std::size_t mask = (std::size_t{1} << keys->dk_log2_size) - 1;
  auto perturb = static_cast<std::size_t>(hash);
  for (std::size_t slot = perturb & mask;;
       perturb >>= kPerturbShift, slot = (slot * 5 + perturb + 1) & mask) {
    const Py_ssize_t index = index_at(keys, slot);
    if (index == DKIX_EMPTY) {
      return {kNo, hash};
    }
    const PyDictKeyEntry entry =
        index >= 0 ? entry_at(keys, index) : PyDictKeyEntry{-1, nullptr, nullptr};
    if (const Answer same = entry.me_hash == hash ? matches(entry.me_key) : kNo; same != kNo) {
      PyObject* const value =
          dict->ma_values != nullptr ? (+dict->ma_values->values)[index] : entry.me_value;
      return {value == nullptr && same == kYes ? kNo : same, hash, entry.me_key, value};
    }
  }
}

template <class Matches>
[[gnu::always_inline]] inline SetEntry probe_set(PyObject* object, Py_hash_t hash,
                                                 Matches matches) noexcept {
  constexpr std::size_t kLinearProbes = 9;
  const auto* const set = reinterpret_cast<PySetObject*>(object);
  const auto mask = static_cast<std::size_t>(set->mask);
  auto perturb = static_cast<std::size_t>(hash);
  for (std::size_t slot = perturb & mask;;
       perturb >>= kPerturbShift, slot = (slot * 5 + perturb + 1) & mask) {
    for (setentry& entry :
         std::span(set->table + slot, slot + kLinearProbes <= mask ? kLinearProbes + 1 : 1)) {
      if (entry.key == nullptr) {
        return {kNo};
      }
      if (const Answer same = entry.hash == hash ? matches(entry.key) : kNo; same != kNo) {
        return {same, &entry};
      }
    }
  }
}

}  // namespace

Ref Key::box() const noexcept {
  if (pointer != nullptr && word == 0) {
    return Ref::borrow(static_cast<PyObject*>(pointer));
  }
  Ref made = Ref::steal(is_tuple() ? PyTuple_New(static_cast<Py_ssize_t>(size()))
                                   : PyLong_FromLongLong(word));
  for (std::size_t index = 0; made && is_tuple() && index < size(); ++index) {
    Ref item = (*this)[index].box();
    if (!item) {
      return {};
    }
    elements_of(made.get())[index] = item.release();
  }
  if (!made) {
    PyErr_Clear();
  }
  return made;
}

DictEntry find_in_dict(PyObject* dict, Key key) noexcept {
  return by_form(key, [dict](Py_hash_t hash, auto matches) {
    return hash == -1 ? DictEntry{} : probe_dict(as_dict(dict), hash, matches);
  });
}

int store_in_dict(PyObject* dict, PyObject* key, Py_hash_t hash, PyObject* value) noexcept {
  return _PyDict_SetItem_KnownHash(dict, key, value, hash);
}

int remove_from_dict(PyObject* dict, const DictEntry& entry) noexcept {
  return _PyDict_DelItem_KnownHash(dict, entry.key, entry.hash);
}

Pair next_in_dict(PyObject* dict, Py_ssize_t& position) noexcept {
  PyDictKeysObject* const keys = as_dict(dict)->ma_keys;
  Pair pair;
  if (as_dict(dict)->ma_values != nullptr) [[unlikely]] {
    return PyDict_Next(dict, &position, &pair.key, &pair.value) != 0 ? pair : Pair{};
  }
  while (pair.value == nullptr && position < keys->dk_nentries) {
    const Py_ssize_t at = position++;
    pair = DK_IS_UNICODE(keys)
               ? Pair{DK_UNICODE_ENTRIES(keys)[at].me_key, DK_UNICODE_ENTRIES(keys)[at].me_value}
               : Pair{DK_ENTRIES(keys)[at].me_key, DK_ENTRIES(keys)[at].me_value};
  }
  return pair;
}

SetEntry find_in_set(PyObject* set, Key key) noexcept {
  return by_form(key, [set](Py_hash_t hash, auto matches) {
    return hash == -1 ? SetEntry{} : probe_set(set, hash, matches);
  });
}

SetEntry find_in_set(PyObject* set, PyObject* key, Py_hash_t hash) noexcept {
  return probe_set(set, hash, [key](PyObject* stored) { return plain_equal(stored, key); });
}

Answer set_is_within(PyObject* part, PyObject* whole) noexcept {
  Answer is_within = answer(PySet_GET_SIZE(part) <= PySet_GET_SIZE(whole));
  const auto is_found = [&](PyObject* key, Py_hash_t hash) {
    is_within = probe_set(whole, hash, [key](PyObject* stored) {
                  return plain_equal(stored, key);
                }).is_found;
    return is_within == kYes;
  };
  return is_within == kYes && all_in_set<PySet_MINSIZE>(part, is_found) ? kYes : is_within;
}

Ref remove_from_set(PyObject* set, setentry* place) noexcept {
  --reinterpret_cast<PySetObject*>(set)->used;
  place->hash = -1;
  return Ref::steal(std::exchange(place->key, _PySet_Dummy));
}

bool has_plain_rivals(PyObject* table, Py_hash_t hash) noexcept {
  const auto is_odd = [](PyObject* stored) { return is_plain(stored, Use::key) ? kNo : kUnknown; };
  return (PyDict_Check(table) ? probe_dict(as_dict(table), hash, is_odd).is_found
                              : probe_set(table, hash, is_odd).is_found) == kNo;
}

}  // namespace pyhook::cpython
