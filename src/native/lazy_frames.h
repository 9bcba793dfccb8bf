// Calls from one variant to another, for which the caller's frames are pushed only once something
// could look at them.
#pragma once

#include "native/run.h"

namespace pyhook::native {

// The frames of a variant that is making such a call. Its state owns all that they would hold.
struct LazyFrames {
  LazyFrames* outer;      // of its own caller, unless those were pushed before this call
  PyObject* description;  // as for an exit, but of the variables alone
  const Word* words;
  Activation* top;  // These two are the run's, as the variant has them.
  Word base;
  Word count;                    // of its frames, and of all the outer ones
  Activation* pushed = nullptr;  // the innermost frame, once they are there
};

// Pushes those of all the calls that wait. The callee has no frame yet.
void push_lazy_frames(Run& run) noexcept;

// exits.cpp has these two. The first pushes the frames that are missing, and fills in the
// variables.
void show_variables(Run& run, const LazyFrames& frames) noexcept;
// Empties those variables in the frames that were there before.
void hide_variables(const LazyFrames& frames) noexcept;

}  // namespace pyhook::native
