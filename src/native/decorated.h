// The generators that a decorated generator function gives.
//
// Each is a plain generator with a mark. Once there is one, the generators' type looks for the mark
// on each `next`.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// Takes a new generator of the kernel's function. Gives it back, or null on an error.
PyObject* adopt_generator(Kernel& kernel, Ref generator) noexcept;
// Its generators go on in the interpreter.
void release_generators(const Kernel& kernel) noexcept;

}  // namespace pyhook::native
