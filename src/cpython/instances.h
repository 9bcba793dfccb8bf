// Where the instances of a class keep their attributes, and how one is made.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "cpython/compat.h"

namespace pyhook::cpython {

// A place is an index among an instance's inline values, or a slot's offset, negated, or:
inline constexpr std::int64_t kNoPlace = 127;    // No instance with inline values has the name.
inline constexpr std::int64_t kElsewhere = 126;  // Only a lookup can tell.

std::int64_t attribute_place(PyTypeObject* type, PyObject* name) noexcept;
// How many names the instances share. It only ever grows.
const Py_ssize_t* count_of_shared_names(PyTypeObject* type) noexcept;
// How many more they could share.
Py_ssize_t room_for_names(PyTypeObject* type) noexcept;
// Gives an interned name a place among them, as its first store would, unless that is the last.
void reserve_place(PyTypeObject* type, PyObject* name) noexcept;
bool has_own_dict(PyObject* object) noexcept;
enum Storage : std::uint8_t { kInline, kSharedDict, kOwnDict };  // as specialise/guesses.py has it
Storage storage_of(PyObject* object) noexcept;
// The values of an instance whose dict still shares its class's names, or null. They have the
// places of inline ones. For a store, the dict counts as changed from now on.
void* values_in_dict(PyObject* object, std::int64_t is_for_store) noexcept;

// Gives a new instance what `copy` makes of each attribute in another's dict or inline values.
// False if that gives null, or the source's dict is odd, in use, or has a special name.
using CopyValue = std::function<Ref(PyObject*)>;
bool copy_attributes(PyObject* source, PyObject* target, const CopyValue& copy) noexcept;

// As `object.__new__` makes it.
Ref new_instance(PyTypeObject* type) noexcept;
// The same with attributes. `places` is bytes that hold a 16-bit place for each of the parts, whose
// references this takes.
Ref make_instance(PyTypeObject* type, PyObject* places, PyObject* const* parts) noexcept;
// The words in which an instance holds objects, if letting go of those is all that its death takes
// and its memory can be used again. `usual` is what frees an instance of a class written in Python.
using Fields = std::array<std::span<PyObject*>, 2>;
bool find_fields(PyObject* object, destructor usual, Fields& fields) noexcept;
// Takes the last reference to such an instance, whose fields are all null by now.
void free_empty_instance(PyObject* object) noexcept;
// Enters an empty inline value in the order of the object's attributes.
void add_attribute(PyObject* object, std::int64_t index) noexcept;

}  // namespace pyhook::cpython
