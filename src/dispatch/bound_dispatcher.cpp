#include <algorithm>

#include "dispatch/dispatcher.h"
#include "dispatch/python_type.h"
#include "dispatch/signature.h"

namespace pyhook {
namespace {

struct State {
  Ref dispatcher;
  Ref receiver;
  Ref call;

  void traverse(Visitor& visit) const noexcept {
    visit(dispatcher);
    visit(receiver);
    visit(call);
  }
};

using BoundDispatcher = CallableObject<State>;

PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count,
               PyObject* keywords) noexcept {
  static PyObject* const call_name = cpython::intern("__call__");
  const State& state = BoundDispatcher::state_of(self);
  PyObject* const receiver = state.receiver.get();
  if (state.call.get() != Py_None &&
      cpython::class_lookup(Py_TYPE(receiver), call_name) != state.call.get()) [[unlikely]] {
    return PyObject_Vectorcall(receiver, arguments, count, keywords);
  }
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  const Py_ssize_t total = positional + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
  const Slots slots(total + 1);
  slots.data()[0] = receiver;
  std::copy_n(arguments, total, slots.data() + 1);
  return PyObject_Vectorcall(state.dispatcher.get(), slots.data(),
                             Slots::count_for_vectorcall(positional + 1), keywords);
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) noexcept {
  PyObject* dispatcher = nullptr;
  PyObject* receiver = nullptr;
  PyObject* method = nullptr;
  if (PyArg_ParseTuple(arguments, "OOO", &dispatcher, &receiver, &method) == 0) {
    return nullptr;
  }
  Ref self = BoundDispatcher::allocate(type, call);
  if (self) {
    BoundDispatcher::state_of(self.get()) = {.dispatcher = Ref::borrow(dispatcher),
                                             .receiver = Ref::borrow(receiver),
                                             .call = Ref::borrow(method)};
  }
  return self.release();
}

template <Ref State::* kField>
PyObject* get(PyObject* self, void* /*closure*/) noexcept {
  return Ref(BoundDispatcher::state_of(self).*kField).release();
}

}  // namespace

PyTypeObject* bound_dispatcher_type() noexcept {
  static std::array properties{
      PyGetSetDef{"_pyhook_dispatcher", get<&State::dispatcher>, nullptr, nullptr, nullptr},
      PyGetSetDef{"_pyhook_receiver", get<&State::receiver>, nullptr, nullptr, nullptr},
      PyGetSetDef{},
  };
  static PyTypeObject type = [] {
    PyTypeObject described = BoundDispatcher::describe("pyhook._core.BoundDispatcher", create);
    described.tp_getset = properties.data();
    return described;
  }();
  return PyType_Ready(&type) == 0 ? &type : nullptr;
}

}  // namespace pyhook
