// Generators that a kernel consumes.
//
// A real one runs on a copy of its frame, step by step or in a variant. One that is fused with its
// loop has no object, until an exit needs one.
#pragma once

#include "native/calls.h"

namespace pyhook::native {

// As `PyIter_Next`. If it returns, `returned` gets the value. `last` caches its script.
PyObject* next_of_generator(Run& run, Script*& last, PyObject* generator, Ref* returned = nullptr,
                            PyObject* sent = Py_None) noexcept;
// As `tp_iternext`, which raises StopIteration for a value that is returned.
PyObject* next_or_stop(Run& run, Script*& last, PyObject* generator,
                       PyObject* sent = Py_None) noexcept;
// Whether the call is `next(generator)`, `next(generator, default)` or `generator.send(value)`.
bool is_resumption(const Call& call) noexcept;
PyObject* resume_by_call(Run& run, Script*& last, const Call& call) noexcept;
// As `generator.send`.
PyObject* send_by_call(Run& run, Script*& last, PyObject* generator, PyObject* sent) noexcept;
// The generator of a `generator.__next__`, or null.
PyObject* generator_behind(PyObject* callable) noexcept;

// For the Python side: its function, its offset and its slots, or None.
PyObject* generator_state(PyObject* module, PyObject* object) noexcept;

// One that has stopped at this step, with these slots.
Ref make_generator(const Script& script, const Step& step, PyObject* maker,
                   PyObject** slots) noexcept;

// The real generator that compiled code has started to run for this frame's step, or null.
PyObject* running_generator(const Activation& consumer) noexcept;
// Whether it waits where no handler would see it being closed.
bool closes_quietly(const Run& run, PyObject* object) noexcept;

// The generic form of a yield, and of a generator's start. It ends the frame.
Outcome suspend_form(Run& run, Step& step, PyObject** top) noexcept;

// Runs it from the step after the one at which it has stopped, on frames of its own.
PyObject* resume_nested(Run& caller, PyObject* generator, Script& script, Step& step,
                        PyObject* sent) noexcept;

}  // namespace pyhook::native
