// The methods of compiled regular expressions, on a matcher that runs no Python.
#pragma once

#include "native/calls.h"

namespace pyhook::native::regex {

inline PyTypeObject* pattern_type = nullptr;
inline PyTypeObject* match_type = nullptr;

// False with an error set.
bool import_types() noexcept;

inline bool is_method(PyObject* callable) noexcept {
  if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
    return PyDescr_TYPE(callable) == pattern_type;
  }
  PyObject* const owner = PyCFunction_CheckExact(callable) || PyCMethod_CheckExact(callable)
                              ? reinterpret_cast<PyCFunctionObject*>(callable)->m_self
                              : nullptr;
  return owner != nullptr && Py_IS_TYPE(owner, pattern_type);
}

// Advances an iterator that `finditer` has made. None at its end, and null, with nothing changed,
// for any other iterator or a search that is left to `re`.
PyObject* next_match(Run& run, PyObject* iterator) noexcept;
// For a generic form that has left the search to `re`. Each counts as a use of a new pattern, since
// one call of `finditer` may make all that the program does. False with an error set.
bool note_iterator(Run& run, PyObject* iterator) noexcept;

// For a generic form. What the matcher cannot do, `re` does, and the step counts that.
PyObject* call_method(Run& run, Step& step, const Call& call) noexcept;

}  // namespace pyhook::native::regex
