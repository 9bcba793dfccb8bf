#include "cpython/stamps.h"

#include <algorithm>

#include "cpython/compat.h"

namespace pyhook {
namespace {

static_assert(sizeof(void*) == sizeof(std::uint64_t), "pyhook needs a 64-bit machine");

// A larger dict with other keys than strings is cheaper to look up on every call.
constexpr Py_ssize_t kLargestScannedDict = 1024;

bool is_atomic_scalar(PyObject* value) noexcept {
  return value == Py_None || value == Py_Ellipsis || PyBool_Check(value) ||
         PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyUnicode_CheckExact(value) ||
         PyBytes_CheckExact(value) || PyComplex_CheckExact(value);
}

// Only instances of heap types, and modules, allow assignment to __class__.
bool class_may_change(PyObject* object) noexcept {
  return cpython::has_flag(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) || PyModule_Check(object);
}

// Registries have classes for keys, which nearly always hash and compare by their address.
bool is_plain_class(PyObject* key) noexcept {
  return PyType_Check(key) && Py_TYPE(key)->tp_hash == PyType_Type.tp_hash &&
         Py_TYPE(key)->tp_richcompare == PyType_Type.tp_richcompare;
}

bool has_version_tag(PyTypeObject* type) noexcept {
  // The tag is 32 bits wide, and padding fills the rest of its word.
  static_assert(offsetof(PyTypeObject, tp_finalize) - offsetof(PyTypeObject, tp_version_tag) == 8);
  // A lookup that misses the method cache is what gives a class its tag.
  static PyObject* const any_name = cpython::intern("__doc__");
  cpython::class_lookup(type, any_name);
  return type->tp_version_tag != 0;
}

}  // namespace

bool is_atomic(PyObject* value) noexcept {
  if (!PyTuple_CheckExact(value)) {
    return is_atomic_scalar(value);
  }
  return std::ranges::all_of(std::span(PySequence_Fast_ITEMS(value), PyTuple_GET_SIZE(value)),
                             is_atomic_scalar);
}

bool StampWitness::Table::contents_unchanged() const noexcept {
  if (!contents) {
    return true;
  }
  Py_ssize_t position = 0;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  return std::cmp_equal(PyDict_GET_SIZE(owner), contents->size()) &&
         std::ranges::all_of(*contents, [&](const Item& item) {
           return PyDict_Next(owner, &position, &key, &value) != 0 && key == item.key &&
                  (PyUnicode_CheckExact(key) || is_plain_class(key) || is_atomic(key)) &&
                  (!values_matter || item.value.matches(value));
         });
}

bool StampWitness::Table::unchanged() const noexcept {
  if (holder == Holder::type) {
    PyTypeObject* const type = cpython::as_type(owner);
    return has_version_tag(type) && std::ranges::all_of(looked_up, [&](const Item& item) {
             return item.value.matches(cpython::class_lookup(type, item.key));
           });
  }
  const bool is_dict = holder == Holder::dict;
  PyObject* const dict = is_dict ? owner : cpython::instance_dict(owner);
  if (dict == nullptr) {
    if (const std::span slots = cpython::inline_slots(owner); slots.size() == slot_count) {
      return std::ranges::all_of(looked_up, [&](const Item& item) {
        return item.value.matches(item.slot >= 0 ? slots[item.slot] : nullptr);
      });
    }
  }
  if (dict != nullptr && !looked_up.empty() && !cpython::has_only_str_keys(dict)) {
    return false;
  }
  return contents_unchanged() && std::ranges::all_of(looked_up, [&](const Item& item) {
           return item.value.matches(is_dict ? PyDict_GetItemWithError(owner, item.key)
                                             : cpython::own_attribute(owner, item.key));
         });
}

StampWitness::Stamp StampWitness::Table::stamp() {
  static constexpr std::uint64_t kZero = 0;
  if (holder == Holder::type) {
    const void* const tag = &cpython::as_type(owner)->tp_version_tag;
    return {.where = tag, .expected = load(tag)};
  }
  if (holder == Holder::dict) {
    // The version is fetched again, since this may be a new, unwatched dict at the same address.
    version = cpython::DictVersion(owner);
  }
  const std::uint64_t* const counter = version.counter();
  const Stamp never_matches{.where = &kZero, .expected = 1};
  return counter != nullptr ? Stamp{.where = counter, .expected = *counter} : never_matches;
}

bool StampWitness::renew(Stamp& stamp) noexcept {
  Table* const table = tables_[&stamp - stamps_.data()].get();
  if (table == nullptr || !table->unchanged()) {
    return false;
  }
  stamp = table->stamp();
  return true;
}

void StampWitness::word(const void* where) {
  if (read_state_->words.insert(where).second) {
    stamps_.push_back({.where = where, .expected = load(where)});
    tables_.emplace_back();
  }
}

void StampWitness::outlives(PyObject* object) {
  if (!class_may_change(object)) {
    read_state_->fixed_words.insert(static_cast<const void*>(&object->ob_type));
  }
}

void StampWitness::seal() noexcept {
  std::size_t count = 0;
  for (std::size_t index = 0; index < stamps_.size(); ++index) {
    if (!read_state_->fixed_words.contains(stamps_[index].where)) {
      stamps_[count] = stamps_[index];
      std::swap(tables_[count++], tables_[index]);
    }
  }
  stamps_.resize(count);
  tables_.resize(count);
  read_state_.reset();
}

bool StampWitness::keep_if_atomic(PyObject* value) {
  if (value == nullptr || !is_atomic(value)) {
    return false;
  }
  if (read_state_->kept.insert(value).second) {
    kept_.push_back(Ref::borrow(value));
  }
  return true;
}

PyObject* StampWitness::pointer(PyObject* const* where) {
  word(static_cast<const void*>(where));
  PyObject* const value = *where;
  if (value != nullptr && !keep_if_atomic(value)) {
    word(static_cast<const void*>(&value->ob_type));
  }
  return value;
}

PyTypeObject* StampWitness::type_of(PyObject* object) {
  if (class_may_change(object)) {
    word(static_cast<const void*>(&object->ob_type));
  }
  return Py_TYPE(object);
}

bool StampWitness::class_contents(PyTypeObject* type) {
  if (!cpython::has_flag(type, Py_TPFLAGS_HEAPTYPE)) {
    return true;
  }
  if (!has_version_tag(type)) {
    return false;
  }
  word(&type->tp_version_tag);
  return true;
}

StampWitness::Read StampWitness::class_attribute(PyTypeObject* type, PyObject* name) {
  if (!cpython::has_flag(type, Py_TPFLAGS_HEAPTYPE)) {
    return cpython::class_lookup(type, name);
  }
  if (!has_version_tag(type)) {
    return std::nullopt;
  }
  return note(table_of(as_object(type), Holder::type), name, cpython::class_lookup(type, name));
}

Py_ssize_t StampWitness::length(PyObject* sequence) {
  if (!read_state_->kept.contains(sequence)) {
    word(&reinterpret_cast<PyVarObject*>(sequence)->ob_size);
  }
  return Py_SIZE(sequence);
}

PyObject* StampWitness::item(PyObject* sequence, Py_ssize_t index) {
  PyObject* const* const items = PySequence_Fast_ITEMS(sequence);
  if (read_state_->kept.contains(sequence)) {
    return items[index];
  }
  length(sequence);
  if (PyList_Check(sequence)) {
    word(static_cast<const void*>(&reinterpret_cast<PyListObject*>(sequence)->ob_item));
  }
  return pointer(items + index);
}

StampWitness::Table& StampWitness::table_of(PyObject* owner, Holder holder) {
  // An instance of a dict subclass can have a table of items and one of attributes.
  Table*& table = read_state_->tables[reinterpret_cast<char*>(owner) + static_cast<int>(holder)];
  if (table == nullptr) {
    table = tables_.emplace_back(std::make_unique<Table>()).get();
    table->owner = owner;
    table->holder = holder;
    stamps_.push_back(table->stamp());
  }
  return *table;
}

PyObject* StampWitness::note(Table& table, PyObject* key, PyObject* value) {
  keep_if_atomic(key);
  keep_if_atomic(value);
  constexpr std::size_t kLookBack = 8;  // a repeat that is missed only costs time
  const auto recent = std::span(table.looked_up).last(std::min(table.looked_up.size(), kLookBack));
  if (std::ranges::find(recent, key, &Item::key) == recent.end()) {
    const Py_ssize_t slot =
        table.holder == Holder::inline_attributes ? cpython::inline_index(table.owner, key) : -1;
    table.looked_up.push_back({.key = key, .value = SeenValue(value), .slot = slot});
  }
  return value;
}

StampWitness::Read StampWitness::dict_item(PyObject* dict, PyObject* key) {
  if (PyUnicode_CheckExact(key) && cpython::has_only_str_keys(dict)) {
    return note(table_of(dict, Holder::dict), key, PyDict_GetItemWithError(dict, key));
  }
  const bool is_plain = is_atomic(key) || (is_plain_class(key) && class_contents(type_of(key)));
  if (is_plain && PyDict_GET_SIZE(dict) <= kLargestScannedDict && dict_contents(dict, true)) {
    return PyDict_GetItemWithError(dict, key);
  }
  return std::nullopt;
}

bool StampWitness::dict_contents(PyObject* dict, bool with_values) {
  Table& table = table_of(dict, Holder::dict);
  if (!table.contents) {
    std::vector<Item> contents;
    Py_ssize_t position = 0;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    while (PyDict_Next(dict, &position, &key, &value) != 0) {
      if (!keep_if_atomic(key) && !is_plain_class(key)) {
        return false;
      }
      contents.push_back({.key = key, .value = SeenValue(value)});
    }
    table.contents = std::move(contents);
  }
  if (with_values && !std::exchange(table.values_matter, true)) {
    for (const Item& item : *table.contents) {
      keep_if_atomic(item.value.object);
    }
  }
  return true;
}

StampWitness::Read StampWitness::own_attribute(PyObject* object, PyObject* name) {
  if (!class_contents(type_of(object))) {
    return std::nullopt;
  }
  PyObject* const* const where = cpython::dict_word(object);
  if (where == nullptr) {
    return nullptr;
  }
  if (PyObject* const dict = cpython::instance_dict(object)) {
    word(static_cast<const void*>(where));
    return dict_item(dict, name);
  }
  if (!cpython::has_flag(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) {
    word(static_cast<const void*>(where));  // It has no inline attributes, and as yet no dict.
    return nullptr;
  }
  Table& table = table_of(object, Holder::inline_attributes);
  table.slot_count = cpython::inline_slots(object).size();
  return note(table, name, cpython::own_attribute(object, name));
}

}  // namespace pyhook
