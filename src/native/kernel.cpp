// The type of an entry's target.
#include "native/decorated.h"
#include "native/run.h"

namespace pyhook::native {
namespace {

Kernel& as_kernel(PyObject* object) noexcept { return *reinterpret_cast<Kernel*>(object); }

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) noexcept {
  PyObject* unit = nullptr;
  PyObject* function = nullptr;
  PyObject* script = nullptr;
  Py_ssize_t warm_up = 0;
  if (PyArg_ParseTuple(arguments, "OOO!n", &unit, &function, &PyLong_Type, &script, &warm_up) ==
      0) {
    return nullptr;
  }
  PyObject* const self = type->tp_alloc(type, 0);
  if (self != nullptr) {
    as_kernel(self) = {.head = *self,
                       .call = function != Py_None ? call_kernel : call_offered,
                       .unit = Ref::borrow(unit).release(),
                       .function = function,
                       .script = static_cast<Script*>(PyLong_AsVoidPtr(script)),
                       .callees = new std::unordered_map<PyObject*, Callee>,
                       .roots = new std::unordered_map<PyObject*, Script*>,
                       .wrapped = new std::unordered_map<PyObject*, PyObject*>,
                       .recent = {},
                       .warm_up = warm_up,
                       .clock = 0,
                       .epoch = 0,
                       .reported = 0,
                       .compiles = true,
                       .has_stopped = false,
                       .is_waiting = false};
  }
  return self;
}

// For the trial, which does not count a call while this is true.
PyObject* is_warming_up(PyObject* self, void* /*unused*/) noexcept {
  const Kernel& kernel = as_kernel(self);
  return PyObject_CallMethod(kernel.unit, "is_warming_up", "nn", kernel.clock, kernel.epoch);
}

PyObject* may_be_slower(PyObject* self, void* /*unused*/) noexcept {
  return PyObject_CallMethod(as_kernel(self).unit, "may_be_slower", nullptr);
}

PyObject* clock(PyObject* self, void* /*unused*/) noexcept {
  return PyLong_FromSsize_t(as_kernel(self).clock);
}

// No `tp_clear`: the unit breaks the cycles.
int traverse(PyObject* self, visitproc visit, void* arg) noexcept {
  Py_VISIT(as_kernel(self).unit);
  return 0;
}

void deallocate(PyObject* self) noexcept {
  PyObject_GC_UnTrack(self);
  release_generators(as_kernel(self));
  const Ref unit = Ref::steal(as_kernel(self).unit);
  delete as_kernel(self).callees;
  delete as_kernel(self).roots;
  delete as_kernel(self).wrapped;
  PyObject_GC_Del(self);
}

}  // namespace

PyTypeObject* kernel_type() noexcept {
  static PyTypeObject type = [] {
    PyTypeObject described = cpython::blank_type();
    described.tp_name = "pyhook.backends.native._runtime.Kernel";
    described.tp_basicsize = sizeof(Kernel);
    described.tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL;
    described.tp_vectorcall_offset = offsetof(Kernel, call);
    described.tp_call = PyVectorcall_Call;
    static std::array fields{PyGetSetDef{"is_warming_up", is_warming_up, nullptr, nullptr, nullptr},
                             PyGetSetDef{"may_be_slower", may_be_slower, nullptr, nullptr, nullptr},
                             PyGetSetDef{"clock", clock, nullptr, nullptr, nullptr}, PyGetSetDef{}};
    described.tp_getset = fields.data();
    static std::array methods{PyMethodDef{"take_over_loop", take_over_loop, METH_O, nullptr},
                              PyMethodDef{}};
    described.tp_methods = methods.data();
    described.tp_new = create;
    described.tp_traverse = traverse;
    described.tp_dealloc = deallocate;
    return described;
  }();
  return PyType_Ready(&type) == 0 ? &type : nullptr;
}

}  // namespace pyhook::native
