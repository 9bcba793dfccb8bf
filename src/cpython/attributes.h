// getattr() under a witness, for the attributes that can be found without running any code.
#pragma once

#include "cpython/stamps.h"

namespace pyhook::cpython {

// Never null: an absent attribute may reach __getattr__, so the result is then empty.
Witness::Read witness_attribute(PyObject* object, PyObject* name, Witness& witness);

// Whether it is the unbound `__get__` of slots, or of attributes with a getter in C.
bool is_field_getter(PyObject* function) noexcept;
// A call of such a function, which no __getattribute__ can intercept. Never null.
Witness::Read witness_field(PyObject* object, PyObject* descriptor, Witness& witness);

}  // namespace pyhook::cpython
