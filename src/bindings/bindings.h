// What the binding files share. A C++ object appears in Python as its box.
#pragma once

#include <pyhook/traced.h>

#include <boost/python/def.hpp>
#include <boost/python/object.hpp>
#include <boost/python/scope.hpp>

namespace pyhook::bindings {

namespace py = boost::python;

// Throws if the reference is null, since an exception is then set.
inline py::object to_object(Ref reference) { return py::object(py::handle<>(reference.release())); }

template <class T>
py::object to_object(const Gc<T>& object) {
  return to_object(object.box());
}

[[noreturn]] void raise_wrong_type(const char* expected, PyObject* given);

template <class T>
Gc<T> unbox(PyObject* box) {
  T* const payload = dynamic_cast<T*>(look_in_box(box));
  if (payload == nullptr) {
    raise_wrong_type("another native object", box);
  }
  return Gc<T>(payload);
}

void bind_guards();
void bind_dispatch();
void bind_recorder();
void bind_sampling();
void bind_signals();

}  // namespace pyhook::bindings
