// What the Python code that stands in for builtins needs, and could not do itself.
#pragma once

#include "native/objects.h"

namespace pyhook::native {

// Makes a frozen set of a new set, in place, since a copy could have another order.
PyObject* freeze(PyObject* module, PyObject* set) noexcept;
// Gives the next number of an `enumerate` or of a sequence's iterator, which then counts on.
PyObject* take_number(PyObject* module, PyObject* numbering) noexcept;
// Marks what `iter` has made for a sequence as used up.
PyObject* end_indexing(PyObject* module, PyObject* iterator) noexcept;

// Takes a builtin, and an argument that it is sure to refuse. Returns the exception.
PyObject* refusal_of(PyObject* module, PyObject* arguments) noexcept;
// The error for an object and the name of an attribute that it lacked.
PyObject* missing_attribute(PyObject* module, PyObject* arguments) noexcept;
// Takes a tuple of lists and tuples, and an index. Gives a turn of `zip(*rows)`, or None.
PyObject* column_of(PyObject* module, PyObject* arguments) noexcept;

}  // namespace pyhook::native
