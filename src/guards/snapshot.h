// A value as it was, to tell whether another would behave the same.
#pragma once

#include <pyhook/guard.h>

#include <cstdint>
#include <vector>

#include "cpython/weak.h"

namespace pyhook {

class Snapshot {
 public:
  static constexpr int kDeepest = 200;
  static constexpr std::size_t kMostItems = 2'000'000;

  // For a value that is no built-in scalar or container, `project(value)` gives either None, to
  // compare by identity, or a function whose result is compared in the value's place.
  // False if an exception is set.
  [[nodiscard]] bool take(PyObject* value, PyObject* project);

  // With a witness, which needs `is_provable`, no Python code runs and `error` sets nothing: it
  // says that the witness could not watch something that was read.
  [[nodiscard]] Verdict matches(PyObject* value, Witness* witness = nullptr) const noexcept;
  // For the snapshot of a tuple: whether the dict's keys are its items.
  [[nodiscard]] Verdict matches_keys(PyObject* dict, Witness* witness) const noexcept;

  // A copy for explanations. A frozenset or a tuple subclass comes back as a set or a tuple, and
  // a projected value as slice(type, projection, None). Null if an exception is set.
  [[nodiscard]] Ref restore() const noexcept;

  [[nodiscard]] bool is_provable() const noexcept { return provable_; }
  [[nodiscard]] bool same_as(const Snapshot& other) const noexcept;
  void list_weak_dependencies(std::vector<PyObject*>& dependencies) const;
  void traverse(Visitor& visit) const noexcept;

  // A hash that is equal for values that match. It looks only at the outer levels, and runs no
  // Python code.
  static std::uint64_t hash(PyObject* value, int depth = 0) noexcept;

 private:
  enum class Kind : std::uint8_t {
    identity,
    scalar,  // int, str or bytes
    real,
    complex,
    numpy_number,
    array,
    sequence,
    dict,
    set,
    projected,
  };
  struct Progress;

  bool take(PyObject* value, Progress& progress);
  bool take_container(PyObject* value, Progress& progress);
  bool take_items(PyObject* items, Progress& progress);
  bool take_array(PyObject* value);
  bool take_other(PyObject* value, Progress& progress);

  Verdict matches_contents(PyObject* value, Witness* witness) const noexcept;
  Verdict matches_sequence(PyObject* value, Witness* witness) const noexcept;
  Verdict matches_dict(PyObject* value, Witness* witness, bool with_values) const noexcept;

  Kind kind_ = Kind::identity;
  bool provable_ = true;
  Weak referent_;                // the object itself for an identity; its exact type otherwise
  Ref payload_;                  // the immutable value, the array's copy, or the projection
  std::vector<Snapshot> items_;  // for a dict, keys and values in turn
};

}  // namespace pyhook
