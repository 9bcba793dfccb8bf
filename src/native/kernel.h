// A compiled function as a Python callable: it unboxes the inputs, runs the machine code, and
// serves that code's requests for memory and for operations that only the interpreter can do.
#pragma once

#include <pyhook/ref.h>

namespace pyhook::native {

// `description` is built by pyhook/backends/numba/_link.py. Null with an exception set.
Ref make_kernel(PyObject* description);

// The functions that compiled code calls, as a dict of addresses by name. "pyhook_attempt" is
// "pyhook_interpret" under a name that shows, after optimisation, whether code can still give up.
Ref runtime_symbols() noexcept;

// The offsets and enumerators that compiled code and its description rely on, as a dict by name.
Ref abi_constants() noexcept;

}  // namespace pyhook::native
