// Looks at what the thread that has the GIL is running, from a thread that has not.
#pragma once

#include <vector>

#include "cpython/frames.h"

namespace pyhook::cpython {

// Null if the GIL is free. The thread may end at any moment, so this is only for comparing.
const PyThreadState* gil_holder() noexcept;

// Takes the GIL at the holder's next check. A plain request would wait for the switch interval, and
// so mostly find the holder where it lets go by itself. Gives the holder, if that is still there.
PyThreadState* interrupt_gil_holder(PyThreadState* own) noexcept;

Frame* top_frame(PyThreadState* thread) noexcept;
// Skips the frames that have not started, and the evaluator's own.
Frame* caller_of(Frame* frame) noexcept;
bool has_started(Frame* frame) noexcept;

// Whether the frame stands at a backward jump, its start or after a yield, and so not at a C call.
bool is_between_instructions(Frame* frame) noexcept;

// The byte offsets that backward jumps lead to.
std::vector<int> loop_headers(PyCodeObject* code) noexcept;

}  // namespace pyhook::cpython
