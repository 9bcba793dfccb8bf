// Dict versions and instance attributes, read without running or slowing the program's code.
#pragma once

#include <pyhook/ref.h>

#include <cstdint>
#include <memory>
#include <span>

namespace pyhook::cpython {

// A counter that moves whenever a dict changes.
class DictVersion {
 public:
  DictVersion() noexcept = default;
  explicit DictVersion(PyObject* dict);

  // Null if CPython reports no changes of this dict. It is readable while a dict is at that
  // address.
  [[nodiscard]] const std::uint64_t* counter() const noexcept { return counter_; }

 private:
  const std::uint64_t* counter_ = nullptr;
  std::shared_ptr<std::uint64_t> watched_;
};

// If this is true, looking up an exact str in the dict runs no __eq__.
bool has_only_str_keys(PyObject* dict) noexcept;

// The word that points to an object's dict; null if its type gives it none.
PyObject* const* dict_word(PyObject* object) noexcept;

// Null if there is none yet, as when the attributes are still inline. This creates no dict.
PyObject* instance_dict(PyObject* object) noexcept;

// The values of the attributes that are still inline, with null for each that the object lacks.
// While its class is the same and this has the same length, each name keeps its slot.
std::span<PyObject* const> inline_slots(PyObject* object) noexcept;
// The index of a name in those slots, or -1.
Py_ssize_t inline_index(PyObject* object, PyObject* name) noexcept;

// An attribute in the object's own dict or inline values. Null if there is none, or on an error.
PyObject* own_attribute(PyObject* object, PyObject* name) noexcept;

}  // namespace pyhook::cpython
