// Makes a guard through its registered factory, as Python does.
#pragma once

#include "guards/factories.h"

namespace pyhook {

inline Ref boxed(PyObject* argument) { return Ref::borrow(argument); }
inline Ref boxed(long argument) { return Ref::steal(PyLong_FromLong(argument)); }

template <class... Arguments>
Gc<Guard> guard_named(const char* name, Arguments... arguments) {
  const Ref tuple = Ref::steal(PyTuple_Pack(sizeof...(arguments), boxed(arguments).get()...));
  return make_guard(name, tuple.get());
}

}  // namespace pyhook
