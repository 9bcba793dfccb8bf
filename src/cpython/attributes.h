// getattr() under a witness, for the attributes that can be found without running any code.
#pragma once

#include "cpython/stamps.h"

namespace pyhook::cpython {

// Never null: an absent attribute may reach __getattr__, so the result is then empty.
Witness::Read witness_attribute(PyObject* object, PyObject* name, Witness& witness);

}  // namespace pyhook::cpython
