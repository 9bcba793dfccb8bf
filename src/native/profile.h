// What the driver learns while it runs steps, and when that is worth a compile.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// Tells the Python side of each new kind of value. False if a signal handler raises meanwhile.
bool sample(Run& run, Script& script, Step& step, PyObject* const* values) noexcept;

// About the steps that take as long as one pass over it, if it is a NumPy array. Else zero.
Word steps_for_array(PyObject* value) noexcept;

// Credits the steps since the last turn, or since the frame began. What was stepped before a
// compile says nothing of what is left after it.
void add_heat(const Kernel& kernel, Heat& heat, const Activation& activation) noexcept;

enum class Urgency : std::uint8_t { none, overdue, hot };

// The outermost place that is entered often gets hot first, and so takes the others with it. Short
// loops, and functions whose callers are still stepped, wait longer for that reason.
Urgency urgency_of_start(const Kernel& kernel, Script& script, bool stands_alone) noexcept;
Urgency urgency_of_loop(const Kernel& kernel, Script& script, const Step& header) noexcept;
void begin_compile(Kernel& kernel, Script& script, Urgency urgency) noexcept;

}  // namespace pyhook::native
