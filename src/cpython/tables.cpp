#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/dict_keys.h"
#include "cpython/free_lists.h"
#include "cpython/tables.h"

#if PY_VERSION_HEX >= 0x030D0000
#include <internal/pycore_setobject.h>
#endif

namespace pyhook::cpython {
namespace {

[[gnu::always_inline]] inline Py_hash_t hash_of_item(Key key) noexcept {
  return key.pointer == nullptr ? hash_of_int(key.word)
                                : plain_hash(static_cast<PyObject*>(key.pointer));
}

[[gnu::noinline]] Answer equals_boxed(PyObject* stored, Key key) noexcept {
  const NoCollection no_collection;
  const Ref boxed = key.box();
  return boxed ? plain_equal(stored, boxed.get()) : kUnknown;
}

[[gnu::always_inline]] inline Answer equals_object(PyObject* stored, PyObject* key) noexcept {
  return stored == key || are_same_word(stored, key) ? kYes : plain_equal(stored, key);
}

[[gnu::always_inline]] inline Answer equals_item(PyObject* stored, Key key) noexcept {
  if (key.pointer != nullptr) {
    return equals_object(stored, static_cast<PyObject*>(key.pointer));
  }
  std::int64_t value = 0;
  const bool is_read =
      read_small(stored, value) || (PyLong_CheckExact(stored) && read_two_digits(stored, value));
  return is_read ? answer(value == key.word) : equals_boxed(stored, key);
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

[[gnu::always_inline]] inline PyDictKeyEntry entry_at(PyDictKeysObject* keys,
                                                      Py_ssize_t index) noexcept {
  if (!DK_IS_UNICODE(keys)) {
    return DK_ENTRIES(keys)[index];
  }
  const PyDictUnicodeEntry entry = DK_UNICODE_ENTRIES(keys)[index];
  return {reinterpret_cast<PyASCIIObject*>(entry.me_key)->hash, entry.me_key, entry.me_value};
}

[[gnu::always_inline]] inline PyObject** value_slot(PyDictObject* dict, Py_ssize_t index) noexcept {
  PyDictKeysObject* const keys = dict->ma_keys;
  return !DK_IS_UNICODE(keys)         ? &DK_ENTRIES(keys)[index].me_value
         : dict->ma_values == nullptr ? &DK_UNICODE_ENTRIES(keys)[index].me_value
                                      : +dict->ma_values->values + index;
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
                 [object](PyObject* stored) { return equals_object(stored, object); });
  }
  return probe(hash_of_tuple(key.size(), [key](std::size_t at) { return hash_of_item(key[at]); }),
               [key](PyObject* stored) { return equals_tuple(stored, key); });
}

// CPython would compare a rival again when it changes the table, and that may run Python.
[[gnu::always_inline]] inline Answer decisive(Answer same) noexcept {
  return same == kNo && has_comparers() ? kUnknown : same;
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
    if (const Answer same = entry.me_hash == hash ? decisive(matches(entry.me_key)) : kNo;
        same != kNo) {
      PyObject** const place = value_slot(dict, index);
      return {*place == nullptr && same == kYes ? kNo : same, hash, entry.me_key, *place, place};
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
        return {kNo, &entry, hash};
      }
      if (const Answer same = entry.hash == hash ? decisive(matches(entry.key)) : kNo;
          same != kNo) {
        return {same, &entry};
      }
    }
  }
}

PyObject* value_or(const DictEntry& entry, PyObject* otherwise) noexcept {
  return entry.is_found == kYes ? entry.value : entry.is_found == kNo ? otherwise : nullptr;
}

[[gnu::noinline]] PyObject* value_for_equal(PyObject* dict, PyObject* key, Py_hash_t hash,
                                            PyObject* otherwise) noexcept {
  const auto matches = [key](PyObject* stored) { return plain_equal(stored, key); };
  return hash != -1 ? value_or(probe_dict(as_dict(dict), hash, matches), otherwise) : nullptr;
}

// CPython keeps no object for it, or has not yet hashed that.
[[gnu::noinline]] Ref rare_character(std::int64_t code) noexcept {
  Ref made = Ref::steal(new_character(code));
  if (!made) {
    PyErr_Clear();
  }
  return made;
}

[[gnu::noinline]] PyObject* value_for_rare(PyObject* dict, std::int64_t code,
                                           PyObject* otherwise) noexcept {
  const Ref key = rare_character(code);
  return key ? value_for_key(dict, {key.get(), 0}, otherwise) : nullptr;
}

[[gnu::noinline]] Answer set_has_rare(PyObject* set, std::int64_t code) noexcept {
  const Ref key = rare_character(code);
  return key ? find_in_set(set, {key.get(), 0}).is_found : kUnknown;
}

[[gnu::noinline]] Answer set_has_slowly(PyObject* set, Key key) noexcept {
  return find_in_set(set, key).is_found;
}

// -1 for a rare one.
Py_hash_t hash_of_character(std::int64_t code) noexcept {
  return static_cast<std::uint64_t>(code) < kCharacters.size()
             ? reinterpret_cast<PyASCIIObject*>(kCharacters[code])->hash
             : -1;
}

[[gnu::noinline]] PyObject* value_for_moved(PyObject* dict, PyObject* name, std::int64_t& hint,
                                            PyObject* otherwise) noexcept {
  const DictEntry entry = find_in_dict(dict, {name, 0});
  PyDictKeysObject* const keys = as_dict(dict)->ma_keys;
  if (entry.is_found == kYes && keys->dk_kind == DICT_KEYS_UNICODE) {
    hint = (entry.slot - &DK_UNICODE_ENTRIES(keys)->me_value) / 2;
  }
  return value_or(entry, otherwise);
}

template <auto kField>
[[gnu::noinline]] PyObject* part_of_split(PyObject* dict, Py_ssize_t position) noexcept {
  return next_in_dict(dict, position).*kField;
}

}  // namespace

Ref Key::box() const noexcept {
  if (pointer != nullptr && word == 0) {
    return Ref::borrow(static_cast<PyObject*>(pointer));
  }
  Ref made;
  if (is_tuple()) {
    std::array<PyObject*, kLongest> items{};
    const std::span used = std::span(items).first(size());
    std::ranges::generate(used, [this, at = 0]() mutable { return (*this)[at++].box().release(); });
    made = Ref::steal(std::ranges::count(used, nullptr) == 0 ? new_tuple(used) : nullptr);
    for (PyObject* const item : made ? used.first(0) : used) {
      const Ref dropped = Ref::steal(item);
    }
  } else {
    made = Ref::steal(new_int(word));
  }
  if (!made) {
    PyErr_Clear();
  }
  return made;
}

Py_hash_t hash_of_key(Key key) noexcept {
  return by_form(key, [](Py_hash_t hash, auto /*matches*/) { return hash; });
}

DictEntry find_in_dict(PyObject* dict, Key key) noexcept {
  return by_form(key, [dict](Py_hash_t hash, auto matches) {
    return hash == -1 ? DictEntry{} : probe_dict(as_dict(dict), hash, matches);
  });
}

[[gnu::noinline]] PyObject* value_for_key(PyObject* dict, Key key, PyObject* otherwise) noexcept {
  return value_or(find_in_dict(dict, key), otherwise);
}

// The usual case of these two calls nothing, and so saves no registers.
PyObject* value_for_int(PyObject* dict, std::int64_t key, PyObject* otherwise) noexcept {
  constexpr std::int64_t kSmall = 1U << unsigned{PyLong_SHIFT};
  if (key >= 0 && key < kSmall && !DK_IS_UNICODE(as_dict(dict)->ma_keys)) [[likely]] {
    // A small int with this hash is this one.
    const DictEntry entry = probe_dict(as_dict(dict), key, [](PyObject* stored) {
      std::int64_t value = 0;
      return read_small(stored, value) ? kYes : kUnknown;
    });
    if (entry.is_found != kUnknown) [[likely]] {
      return value_or(entry, otherwise);
    }
  }
  return value_for_key(dict, {nullptr, key}, otherwise);
}

PyObject* value_for_hashed(PyObject* dict, PyObject* key, Py_hash_t hash,
                           PyObject* otherwise) noexcept {
  const auto is_same = [key](PyObject* stored) {
    return stored == key || are_same_word(stored, key) ? kYes : kUnknown;
  };
  const DictEntry entry = hash != -1 ? probe_dict(as_dict(dict), hash, is_same) : DictEntry{};
  return entry.is_found != kUnknown ? value_or(entry, otherwise)
                                    : value_for_equal(dict, key, hash, otherwise);
}

PyObject* value_for_object(PyObject* dict, PyObject* key, PyObject* otherwise) noexcept {
  if (PyUnicode_CheckExact(key) && reinterpret_cast<PyASCIIObject*>(key)->hash != -1) {
    return value_for_hashed(dict, key, reinterpret_cast<PyASCIIObject*>(key)->hash, otherwise);
  }
  std::int64_t value = 0;
  return read_small(key, value) ? value_for_int(dict, value, otherwise)
                                : value_for_key(dict, {key, 0}, otherwise);
}

PyObject* value_for_character(PyObject* dict, std::int64_t code, PyObject* otherwise) noexcept {
  const Py_hash_t hash = hash_of_character(code);
  return hash != -1 ? value_for_hashed(dict, kCharacters[code], hash, otherwise)
                    : value_for_rare(dict, code, otherwise);
}

PyObject* value_for_name(PyObject* dict, PyObject* name, std::int64_t* hint,
                         PyObject* otherwise) noexcept {
  PyDictKeysObject* const keys = as_dict(dict)->ma_keys;
  const bool is_there = keys->dk_kind == DICT_KEYS_UNICODE && *hint < keys->dk_nentries &&
                        DK_UNICODE_ENTRIES(keys)[*hint].me_key == name;
  return is_there ? DK_UNICODE_ENTRIES(keys)[*hint].me_value
                  : value_for_moved(dict, name, *hint, otherwise);
}

bool note_change(PyObject* dict) noexcept {
#if PY_VERSION_HEX >= 0x030E0000
  return (as_dict(dict)->_ma_watcher_tag & DICT_WATCHER_MASK) == 0;
#else
  // Versions are unique across dicts. CPython's own counter never comes this far.
  static constinit std::uint64_t last_version = 1ULL << 63U;
  constexpr std::uint64_t kFlags = PY_VERSION_HEX < 0x030C0000 ? 0 : 0xFFF;
  constexpr std::uint64_t kWatchers = kFlags & 0xFFU;
  std::uint64_t& version = as_dict(dict)->ma_version_tag;
  if ((version & kWatchers) != 0) {
    return false;
  }
  last_version += kFlags + 1;
  version = last_version | (version & kFlags);
  return true;
#endif
}

bool is_copied_whole(PyObject* dict) noexcept {
  return as_dict(dict)->ma_used >= as_dict(dict)->ma_keys->dk_nentries * 2 / 3;
}

bool append_to_dict(PyObject* dict, PyObject* key, Py_hash_t hash, PyObject* value) noexcept {
  PyDictKeysObject* const keys = as_dict(dict)->ma_keys;
  const bool takes_key = keys->dk_kind == DICT_KEYS_GENERAL ||
                         (keys->dk_kind == DICT_KEYS_UNICODE && PyUnicode_CheckExact(key));
  if (keys->dk_usable <= 0 || !takes_key || !note_change(dict)) {
    return false;
  }
  if (!is_tracked(dict) && (may_be_in_cycle(key) || may_be_in_cycle(value))) {
    track(dict);
  }
  const Py_ssize_t index = add_entry(keys, hash);
  if (DK_IS_UNICODE(keys)) {
    DK_UNICODE_ENTRIES(keys)[index] = {Ref::borrow(key).release(), Ref::borrow(value).release()};
  } else {
    DK_ENTRIES(keys)[index] = {hash, Ref::borrow(key).release(), Ref::borrow(value).release()};
  }
  ++as_dict(dict)->ma_used;
  return true;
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

Py_ssize_t dict_advance(PyObject* dict, Py_ssize_t position) noexcept {
  if (as_dict(dict)->ma_values != nullptr) [[unlikely]] {
    return part_of_split<&Pair::value>(dict, position) != nullptr ? position + 1 : 0;
  }
  while (position < as_dict(dict)->ma_keys->dk_nentries) {
    if (*value_slot(as_dict(dict), position++) != nullptr) {
      return position;
    }
  }
  return 0;
}

// In both kinds of entry, the key lies just before the value.
PyObject* dict_key_before(PyObject* dict, Py_ssize_t after) noexcept {
  return as_dict(dict)->ma_values == nullptr ? value_slot(as_dict(dict), after - 1)[-1]
                                             : part_of_split<&Pair::key>(dict, after - 1);
}

PyObject* dict_value_before(PyObject* dict, Py_ssize_t after) noexcept {
  return as_dict(dict)->ma_values == nullptr ? *value_slot(as_dict(dict), after - 1)
                                             : part_of_split<&Pair::value>(dict, after - 1);
}

SetEntry find_in_set(PyObject* set, Key key) noexcept {
  return by_form(key, [set](Py_hash_t hash, auto matches) {
    return hash == -1 ? SetEntry{} : probe_set(set, hash, matches);
  });
}

SetEntry find_in_set(PyObject* set, PyObject* key, Py_hash_t hash) noexcept {
  return probe_set(set, hash, [key](PyObject* stored) { return plain_equal(stored, key); });
}

// The usual cases call nothing, and so save no registers.
Answer set_has(PyObject* set, Key key) noexcept {
  constexpr std::int64_t kSmall = 1U << unsigned{PyLong_SHIFT};
  auto* const object = key.word == 0 ? static_cast<PyObject*>(key.pointer) : nullptr;
  std::int64_t number = key.word;
  const bool is_int = key.pointer == nullptr || (object != nullptr && read_small(object, number));
  const Py_hash_t hash = is_int ? (number >= 0 && number < kSmall ? number : -1)
                         : object != nullptr && PyUnicode_CheckExact(object)
                             ? reinterpret_cast<PyASCIIObject*>(object)->hash
                             : -1;
  // A small int with the hash of a small one that is not negative is that one.
  const auto is_same = [=](PyObject* stored) {
    std::int64_t value = 0;
    const bool is_equal =
        stored == object || (is_int ? read_small(stored, value) : are_same_word(stored, object));
    return is_equal ? kYes : kUnknown;
  };
  const Answer is_found = hash != -1 ? probe_set(set, hash, is_same).is_found : kUnknown;
  return is_found != kUnknown ? is_found : set_has_slowly(set, key);
}

Answer set_has_character(PyObject* set, std::int64_t code) noexcept {
  const Py_hash_t hash = hash_of_character(code);
  const auto is_same = [code](PyObject* stored) {
    return stored == kCharacters[code] ? kYes : kUnknown;
  };
  const Answer is_found = hash != -1 ? probe_set(set, hash, is_same).is_found : kUnknown;
  return is_found != kUnknown ? is_found : set_has_rare(set, code);
}

bool set_refers_to(PyObject* set, const PyObject* object) noexcept {
  const auto refers = [object](PyObject* stored) {
    return answer(reinterpret_cast<PyWeakReference*>(stored)->wr_object == object);
  };
  return probe_set(set, hash_of_address(object), refers).is_found == kYes;
}

Answer set_is_within(PyObject* part, PyObject* whole, int depth) noexcept {
  Answer is_within = answer(PySet_GET_SIZE(part) <= PySet_GET_SIZE(whole));
  const auto is_found = [&](PyObject* key, Py_hash_t hash) {
    is_within = probe_set(whole, hash, [key, depth](PyObject* stored) {
                  return plain_equal(stored, key, depth);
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
