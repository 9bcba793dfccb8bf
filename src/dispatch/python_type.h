// A Python object that is called through vectorcall and holds some C++ state.
#pragma once

#include <pyhook/traced.h>

#include <cstddef>
#include <memory>

#include "cpython/compat.h"

namespace pyhook {

// There is no `tp_clear`: the cache breaks the cycles.
template <class State>
struct CallableObject {
  PyObject head;
  vectorcallfunc call;
  alignas(State) std::byte state[sizeof(State)];

  static State& state_of(PyObject* self) noexcept {
    return *std::launder(reinterpret_cast<State*>(reinterpret_cast<CallableObject*>(self)->state));
  }

  // Null if an exception is set.
  static Ref allocate(PyTypeObject* type, vectorcallfunc call) noexcept {
    Ref self = Ref::steal(type->tp_alloc(type, 0));
    if (self) {
      auto* const object = reinterpret_cast<CallableObject*>(self.get());
      object->call = call;
      new (object->state) State();
    }
    return self;
  }

  static PyTypeObject describe(const char* name, newfunc create) noexcept {
    PyTypeObject type = cpython::blank_type();
    type.tp_name = name;
    type.tp_basicsize = sizeof(CallableObject);
    type.tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_BASETYPE;
    type.tp_vectorcall_offset = offsetof(CallableObject, call);
    type.tp_call = PyVectorcall_Call;
    type.tp_new = create;
    type.tp_traverse = [](PyObject* self, visitproc visit, void* argument) noexcept {
      Visitor visitor(visit, argument);
      state_of(self).traverse(visitor);
      return visitor.status();
    };
    type.tp_dealloc = [](PyObject* self) noexcept {
      PyObject_GC_UnTrack(self);
      std::destroy_at(&state_of(self));
      Py_TYPE(self)->tp_free(self);
    };
    return type;
  }
};

}  // namespace pyhook
