// What an `OrderedDict` keeps beside its dict.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

// Its first or its last key, borrowed. Null if it is empty.
PyObject* end_of_order(PyObject* dict, bool is_last) noexcept;

// Whether its next change may look each key up again. `added` is null, or a key that it lacks.
bool may_index_again(PyObject* dict, PyObject* added) noexcept;

// What an iterator over one gives: a borrowed key, a value or both. With neither, it has ended or
// has not moved, since that would raise or run Python.
struct Ordered {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  bool has_ended = false;
  PyObject* dropped = nullptr;  // the reference to the dict, which it lets go of at its end
};
Ordered next_in_order(PyObject* iterator) noexcept;

}  // namespace pyhook::cpython
