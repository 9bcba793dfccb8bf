// The exception classes that C++ raises or catches.
#pragma once

#include <pyhook/ref.h>

namespace pyhook {

struct Errors {
  PyObject* guard_mismatch;
  PyObject* fallback;
};

// The classes are made by the first call, which is at import, and are never released.
inline const Errors& errors() noexcept {
  static const Errors all{
      .guard_mismatch = PyErr_NewExceptionWithDoc(
          "pyhook.GuardMismatch", "The guard tree and the reference evaluator disagree.",
          PyExc_RuntimeError, nullptr),
      .fallback = PyErr_NewExceptionWithDoc(
          "pyhook.Fallback",
          "Fallback(reason): raised by a target, before any side effect, to have this one call "
          "interpreted.",
          PyExc_Exception, nullptr),
  };
  return all;
}

}  // namespace pyhook
