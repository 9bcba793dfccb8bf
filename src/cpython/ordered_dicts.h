// What an `OrderedDict` keeps beside its dict.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

// Its first or its last key, borrowed. Null if it is empty.
PyObject* end_of_order(PyObject* dict, bool is_last) noexcept;

// Whether its next change may look each key up again. `added` is null, or a key that it lacks.
bool may_index_again(PyObject* dict, PyObject* added) noexcept;

}  // namespace pyhook::cpython
