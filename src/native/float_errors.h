// The processor's flags for floating-point errors, and what NumPy would do about them.
#pragma once

#include <cfenv>

#include "native/run.h"

namespace pyhook::native {

inline constexpr int kFloatErrors = FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO;

inline int raised_errors() noexcept {
#ifdef __x86_64__
  // The x87 unit's flags are slow to read, and compiled code never sets them.
  return static_cast<int>(__builtin_ia32_stmxcsr() & static_cast<unsigned>(kFloatErrors));
#else
  return std::fetestexcept(kFloatErrors);
#endif
}

inline void clear_raised_errors() noexcept {
  if (raised_errors() != 0) {
    std::feclearexcept(kFloatErrors);
  }
}

// Those of the flags that `numpy.errstate` does not ignore. `variable` holds its settings.
int reported_errors(PyObject* variable, int raised) noexcept;
// For the warning that follows the next exit.
void note_errors(Run& run, int raised) noexcept;

}  // namespace pyhook::native
