// Lookups by name that run no Python code and allocate nothing. Each gives a borrowed object, or
// null where there is none or only the full protocol could tell.
#pragma once

#include <cstdint>
#include <span>

#include "cpython/compat.h"

namespace pyhook::cpython {

// An interned name, and what the class of the last object that it was looked up on holds for it.
struct NameCache {
  PyObject* name = nullptr;
  PyObject* in_class = nullptr;
  std::uint32_t version = 0;
  std::int32_t shared_index = -1;  // among the names that the class's instances share
  std::int64_t shared_count = -1;
  // One more than `version`, if that class finds the name plainly, and has no data descriptor for
  // it but a slot.
  std::uint64_t plain_version = 0;
  std::int64_t slot_offset = 0;
  PyObject* own = nullptr;  // what the object holds for it, where that is a class
  std::uint64_t own_version = 0;
  std::int64_t dict_index = 0;    // where an instance's own dict last had it
  std::int64_t global_index = 0;  // where a dict of globals last had it
  std::int64_t builtin_index = 0;
  std::uint64_t lacking_version = 0;  // of a dict of globals that does not have it
};

// For one lookup, which can use what others have found out.
inline NameCache single_use_cache(PyObject* name) noexcept {
  return {.name = name, .plain_version = UINT64_MAX};
}

// An equal string that has been used as a name before, or else this one. The lookups that follow
// know it by its address. It lasts until the next call.
PyObject* usual_name(PyObject* text) noexcept;

// Whether its instances are sure to find a data descriptor of their class, before any hook is
// asked.
bool asks_class_first(PyTypeObject* type) noexcept;

PyObject* find_item(NameCache* cache, PyObject* dict) noexcept;
PyObject* held_by_class(NameCache* cache, PyTypeObject* type) noexcept;
// What the class holds, unless that is a descriptor.
PyObject* find_in_class(NameCache* cache, PyTypeObject* type) noexcept;
// The value of `object.name`, where that is stored and not computed.
PyObject* find_attribute(NameCache* cache, PyObject* object) noexcept;
// What `object.name` finds in the class, if that is a descriptor and the object does not hide it.
PyObject* find_descriptor(NameCache* cache, PyObject* object) noexcept;
// Whether only a `__getattr__` could give it.
std::int64_t is_missing(NameCache* cache, PyObject* object) noexcept;
// Whether the name is that of one of its `__slots__`, which is empty, and no hook would step in.
bool is_empty_slot(NameCache* cache, PyObject* object) noexcept;
// Whether the lookup is sure to fail, with the error that `set_missing_attribute` sets.
std::int64_t lacks_attribute(NameCache* cache, PyObject* object) noexcept;
void set_missing_attribute(PyObject* object, PyObject* name) noexcept;
// Completes an `AttributeError` as `PyObject_GetAttr` does, for its suggestions. Always null.
PyObject* name_failed_lookup(PyObject* object, PyObject* name) noexcept;
// For where `find_attribute` has failed. This may run Python, and gives a new reference or raises.
PyObject* compute_attribute(NameCache* cache, PyObject* object, bool is_for_call) noexcept;
// The occupied word that `object.name = value` would overwrite, where nothing else would change.
PyObject** find_attribute_slot(NameCache* cache, PyObject* object) noexcept;
// As `find_attribute_slot`, but also in the object's own dict, which then counts as changed. It
// takes only the commonest cases, and must be followed by the store of this value.
PyObject** find_usual_slot(NameCache* cache, PyObject* object, PyObject* value) noexcept;
// Stores where the object has no such attribute and no dict yet, if nothing intervenes and the
// name needs no new place in its class. This may allocate.
bool add_first_value(NameCache* cache, PyObject* object, PyObject* value) noexcept;
// Whether a store under this name can run no Python.
bool stores_plainly(NameCache* cache, PyTypeObject* type) noexcept;
// The dict that `object.name = value` would store in, where nothing else would change.
PyObject* find_attribute_dict(NameCache* cache, PyObject* object) noexcept;
// Stores under the name, and leaves the old value or null in `value`. This may allocate.
bool swap_item(NameCache* cache, PyObject* dict, Ref& value) noexcept;

PyObject* join_strings(std::span<PyObject* const> parts, PyObject* separator = nullptr) noexcept;

// A special method bound to the object, as `with` finds it.
Ref bind_special(PyObject* object, PyObject* name) noexcept;

}  // namespace pyhook::cpython
