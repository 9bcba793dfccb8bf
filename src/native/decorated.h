// The generators that a decorated function gives, to its caller or to a builtin, and those that
// the sampler has found hot.
//
// Each is a plain generator with a mark. Once there is one, the generators' type looks for the mark
// on each `next`.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// Takes a generator that the kernel's function has given. Gives it back, or null on an error.
PyObject* adopt_generator(Run& run, Ref generator) noexcept;
// If the object is a new generator, it stays with the kernel though a builtin runs it. False on an
// error.
bool follow_generator(Run& run, PyObject* object) noexcept;
// The same for one that has been found hot while the evaluator runs it.
bool follow_running(Run& run, Script& script, PyObject* generator) noexcept;
// Its generators go on in the interpreter.
void release_generators(const Kernel& kernel) noexcept;

}  // namespace pyhook::native
