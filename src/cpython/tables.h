// Probes dicts and sets as CPython does, and gives up where that would run Python.
#pragma once

#include "cpython/elements.h"

namespace pyhook::cpython {

inline PyDictObject* as_dict(PyObject* object) noexcept {
  return reinterpret_cast<PyDictObject*>(object);
}

// A key that need not be allocated. With no pointer, the word is an int. With a word of zero, the
// pointer is an object. Otherwise it points to the words of a tuple, whose length is in the word's
// low byte. Each higher bit says whether an item is an int or an object.
struct Key {
  static constexpr std::size_t kLongest = 8;

  void* pointer;
  std::int64_t word;

  [[nodiscard]] bool is_tuple() const noexcept { return pointer != nullptr && word != 0; }
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::uint8_t>(word); }
  [[nodiscard]] Key operator[](std::size_t index) const noexcept {
    const std::int64_t item = static_cast<const std::int64_t*>(pointer)[index];
    return (static_cast<std::uint64_t>(word) >> (8 + index) & 1U) != 0
               ? Key{nullptr, item}
               : Key{reinterpret_cast<void*>(item), 0};
  }
  [[nodiscard]] Ref box() const noexcept;
};

// The key and the value are borrowed.
struct DictEntry {
  Answer is_found = kUnknown;
  Py_hash_t hash = -1;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  PyObject** slot = nullptr;  // that holds the value
};
Py_hash_t hash_of_key(Key key) noexcept;  // or -1, as `plain_hash`
DictEntry find_in_dict(PyObject* dict, Key key) noexcept;
// Each of these gives a borrowed value, `otherwise` if the key is missing, or null if that is
// unknown. The hash is what `plain_hash` has given.
PyObject* value_for_key(PyObject* dict, Key key, PyObject* otherwise) noexcept;
PyObject* value_for_int(PyObject* dict, std::int64_t key, PyObject* otherwise) noexcept;
PyObject* value_for_hashed(PyObject* dict, PyObject* key, Py_hash_t hash,
                           PyObject* otherwise) noexcept;
PyObject* value_for_object(PyObject* dict, PyObject* key, PyObject* otherwise) noexcept;
PyObject* value_for_character(PyObject* dict, std::int64_t code, PyObject* otherwise) noexcept;
// For a constant string. Dicts that were filled alike have it at the same index, which is the hint.
PyObject* value_for_name(PyObject* dict, PyObject* name, std::int64_t* hint,
                         PyObject* otherwise) noexcept;
// Comes before a value is overwritten in its slot. False if the dict has watchers, which want to
// hear of each store.
bool note_change(PyObject* dict) noexcept;
// As `find_in_dict`. In a dict over an instance's attributes, only a string may be the key.
inline DictEntry find_to_change(PyObject* dict, Key key) noexcept {
  const bool is_split = reinterpret_cast<PyDictObject*>(dict)->ma_values != nullptr;
  const bool is_name = key.word == 0 && key.pointer != nullptr &&
                       PyUnicode_CheckExact(static_cast<PyObject*>(key.pointer));
  return is_split && !is_name ? DictEntry{} : find_in_dict(dict, key);
}
// Whether `dict.copy` takes the table as it is, which it does unless many keys have been deleted.
bool is_copied_whole(PyObject* dict) noexcept;
// For a key that the dict lacks. False if it has no room for one of this kind, or has watchers.
bool append_to_dict(PyObject* dict, PyObject* key, Py_hash_t hash, PyObject* value) noexcept;
// These two give CPython's status.
int store_in_dict(PyObject* dict, PyObject* key, Py_hash_t hash, PyObject* value) noexcept;
int remove_from_dict(PyObject* dict, const DictEntry& entry) noexcept;

// The key and the value of the next entry from this position on, which moves past it.
struct Pair {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
};
Pair next_in_dict(PyObject* dict, Py_ssize_t& position) noexcept;
// The position after the next entry, or zero if there is none. The next two take such a position.
Py_ssize_t dict_advance(PyObject* dict, Py_ssize_t position) noexcept;
PyObject* dict_key_before(PyObject* dict, Py_ssize_t after) noexcept;
PyObject* dict_value_before(PyObject* dict, Py_ssize_t after) noexcept;

struct SetEntry {
  Answer is_found = kUnknown;
  setentry* place = nullptr;  // of the key, or else the empty one at which the search has ended
  Py_hash_t hash = -1;        // of a key that is missing
};
// Adds a missing key where CPython would. False if that would have to search or grow the table.
inline bool add_in_place(PyObject* object, const SetEntry& entry, PyObject* key) noexcept {
  auto* const set = reinterpret_cast<PySetObject*>(object);
  const bool fits = set->fill == set->used && (set->fill + 1) * 5 < set->mask * 3;
  if (fits) {
    *entry.place = {Ref::borrow(key).release(), entry.hash};
    set->used = ++set->fill;
  }
  return fits;
}
SetEntry find_in_set(PyObject* set, Key key) noexcept;
SetEntry find_in_set(PyObject* set, PyObject* key, Py_hash_t hash) noexcept;
Answer set_has(PyObject* set, Key key) noexcept;
Answer set_has_character(PyObject* set, std::int64_t code) noexcept;
// For a set of weak references, and an object that is hashed by its address.
bool set_refers_to(PyObject* set, const PyObject* object) noexcept;
Answer set_is_within(PyObject* part, PyObject* whole, int depth = 0) noexcept;
// Gives the key that the set had.
Ref remove_from_set(PyObject* set, setentry* place) noexcept;

// Whether each key of the dict or set that has this hash is plain.
bool has_plain_rivals(PyObject* table, Py_hash_t hash) noexcept;

// The start of an iterator over a dict or a set.
struct TableIterator {
  PyObject head;
  PyObject* table;
  Py_ssize_t size;
  Py_ssize_t position;

  // How many items it has yet to give.
  [[nodiscard]] Py_ssize_t& left() noexcept {
    return (&position)[Py_IS_TYPE(&head, &PySetIter_Type) ? 1 : 2];
  }
  // The tuple that one over a dict's items fills again and again, or null.
  [[nodiscard]] PyObject* pair() noexcept {
    return Py_IS_TYPE(&head, &PySetIter_Type) ? nullptr
                                              : reinterpret_cast<PyObject*>((&position)[1]);
  }
};

}  // namespace pyhook::cpython
