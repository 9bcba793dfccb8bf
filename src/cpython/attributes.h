// getattr() under a witness, for the attributes that can be found without running any code.
#pragma once

#include "cpython/witness.h"

namespace pyhook::cpython {

// Never null: an absent attribute may reach __getattr__, so it cannot be vouched for.
Witness::Read witness_attribute(PyObject* object, PyObject* name, Witness& witness);

}  // namespace pyhook::cpython
