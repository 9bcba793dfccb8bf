// For the work that CPython's own code does on objects whose special methods have been compiled.
#pragma once

#include "native/containers.h"

namespace pyhook::native {

// An object with this hash, which sorts as the other does or raises. It only borrows the other.
Ref stand_in_for(PyObject* object, Py_hash_t hash) noexcept;

}  // namespace pyhook::native
