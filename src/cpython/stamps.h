// The witness that guards are given, which tells cheaply whether what they read has changed.
//
// Each read leaves stamps: a word of memory and what it held. Stamps are compared in the order
// they were taken, so the earlier ones show that the object behind a later one is still there.
// Nothing mutable is kept alive, so an object may be a new one at the old address. That is
// harmless: it has the same type, and all that was read from it has stamps of its own.
#pragma once

#include <pyhook/witness.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cpython/dicts.h"

namespace pyhook {

// Whether the value can never change, and hashing, comparing or freeing it runs no Python code.
bool is_atomic(PyObject* value) noexcept;

// No Python code may run between the first read and `seal`.
class StampWitness final : public Witness {
 public:
  // Whether every read would give the same again. Runs no Python code.
  [[nodiscard]] bool holds() noexcept {
    for (Stamp& stamp : stamps_) {
      if (load(stamp.where) != stamp.expected) [[unlikely]] {
        if (!renew(stamp)) {
          return false;
        }
      }
    }
    return true;
  }

  // Notes that the object outlives this witness, so that no other can take its address.
  void outlives(PyObject* object);
  // Frees what only reading needs, and drops the stamps that cannot move.
  void seal() noexcept;
  // The number of words that a hit compares.
  [[nodiscard]] std::size_t stamp_count() const noexcept { return stamps_.size(); }

  // Looks through the class's MRO. Unlike `class_contents`, it outlasts a change to another name.
  [[nodiscard]] Read class_attribute(PyTypeObject* type, PyObject* name);

  void word(const void* where) override;
  PyObject* pointer(PyObject* const* where) override;
  PyTypeObject* type_of(PyObject* object) override;
  [[nodiscard]] bool class_contents(PyTypeObject* type) override;
  Py_ssize_t length(PyObject* sequence) override;
  PyObject* item(PyObject* sequence, Py_ssize_t index) override;
  [[nodiscard]] Read dict_item(PyObject* dict, PyObject* key) override;
  [[nodiscard]] bool dict_contents(PyObject* dict, bool with_values) override;
  [[nodiscard]] Read own_attribute(PyObject* object, PyObject* name) override;

 private:
  struct Stamp {
    const void* where;
    std::uint64_t expected;
  };

  struct SeenValue {
    explicit SeenValue(PyObject* seen) noexcept
        : object(seen), type(seen != nullptr ? Py_TYPE(seen) : nullptr) {}
    [[nodiscard]] bool matches(PyObject* now) const noexcept {
      return now == object && (now == nullptr || Py_TYPE(now) == type);
    }

    PyObject* object;
    PyTypeObject* type;
  };

  struct Item {
    PyObject* key;
    SeenValue value;
    Py_ssize_t slot = -1;  // of an inline attribute
  };

  enum class Holder : std::uint8_t { dict, inline_attributes, type };

  // What was read from one dict, class or object's inline attributes. When its stamp moves,
  // only these are read again, so a change to another key costs next to nothing.
  struct Table {
    PyObject* owner = nullptr;
    Holder holder = Holder::dict;
    bool values_matter = false;
    std::size_t slot_count = 0;  // of the inline attributes, when they were read
    cpython::DictVersion version;
    std::vector<Item> looked_up;
    std::optional<std::vector<Item>> contents;

    [[nodiscard]] bool unchanged() const noexcept;
    [[nodiscard]] bool contents_unchanged() const noexcept;
    [[nodiscard]] Stamp stamp();
  };

  struct ReadState {
    std::unordered_set<const void*> words;
    std::unordered_set<const void*> fixed_words;
    std::unordered_set<PyObject*> kept;
    std::unordered_map<const void*, Table*> tables;
  };

  static std::uint64_t load(const void* where) noexcept {
    std::uint64_t word = 0;
    std::memcpy(&word, where, sizeof word);
    return word;
  }

  bool renew(Stamp& stamp) noexcept;
  Table& table_of(PyObject* owner, Holder holder);
  bool keep_if_atomic(PyObject* value);
  PyObject* note(Table& table, PyObject* key, PyObject* value);

  std::vector<Stamp> stamps_;
  std::vector<std::unique_ptr<Table>> tables_;  // one for each stamp; null for a plain word
  std::vector<Ref> kept_;  // atomic values, so that the same address means the same value
  std::unique_ptr<ReadState> read_state_ = std::make_unique<ReadState>();
};

}  // namespace pyhook
