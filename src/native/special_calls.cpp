#include "native/special_calls.h"

#include "cpython/instances.h"
#include "native/lazy_frames.h"
#include "native/objects.h"

namespace pyhook::native {
namespace {

// Whether a call of it does no more than allocate an object, and call `__init__`.
bool is_made_plainly(PyTypeObject* type) noexcept {
  return Py_TYPE(as_object(type))->tp_call == PyType_Type.tp_call &&
         type->tp_dealloc == shared.free_instance && type->tp_new == PyBaseObject_Type.tp_new &&
         type->tp_finalize == nullptr && type->tp_del == nullptr &&
         !cpython::has_flag(type, Py_TPFLAGS_IS_ABSTRACT);
}

}  // namespace

SpecialCall::SpecialCall(Run& run, Step& step, PyObject** top) noexcept
    : run_(run), step_(step), top_(top) {}

bool SpecialCall::bind(Binding& binding) noexcept {
  if (step_.form == call_form || step_.form == call_unpacked_form) {
    const std::optional<Call> call = Call::plain(step_, top_);
    if (!call || PyType_Check(call->callable)) {
      return call && bind_constructor(binding, *call);
    }
    PyObject* const method = cpython::class_lookup(Py_TYPE(call->callable), step_.special);
    return bind_method(binding, method, call->callable, *call);
  }
  if (step_.special == step_.value) {
    return bind_property(binding);
  }
  const bool is_store = step_.pushes == 0;
  arguments_ = {top_[-1], is_store ? top_[-3] : nullptr};
  return bind_method(binding, cpython::class_lookup(Py_TYPE(top_[-2]), step_.special), top_[-2],
                     Call(nullptr, arguments_.data(), is_store ? 2 : 1, nullptr));
}

bool SpecialCall::bind_method(Binding& binding, PyObject* function, PyObject* self,
                              Call call) noexcept {
  if (function == nullptr || !PyFunction_Check(function)) {
    return false;
  }
  call.callable = binding.hold(Ref::borrow(function).release());  // It may leave its class.
  return binding.bind<Binding::Need::variant>(run_, step_.reached, call, self);
}

bool SpecialCall::bind_constructor(Binding& binding, const Call& call) noexcept {
  static PyObject* const name = cpython::intern("__init__");
  PyTypeObject* const type = cpython::as_type(call.callable);
  if (!is_made_plainly(type)) {
    return false;
  }
  const Allocating allocating(&run_);
  made_ = or_clear(cpython::new_instance(type).release());
  return made_ != nullptr &&
         bind_method(binding, cpython::class_lookup(type, name), binding.hold(made_), call);
}

bool SpecialCall::bind_property(Binding& binding) noexcept {
  PyTypeObject* const type = Py_TYPE(top_[-1]);
  const bool is_store = step_.pushes == 0;
  const bool is_plain = is_store ? type->tp_setattro == PyObject_GenericSetAttr
                                 : type->tp_getattro == PyObject_GenericGetAttr;
  PyObject* const held = is_plain ? cpython::held_by_class(&step_.cache, type) : nullptr;
  if (held == nullptr || !Py_IS_TYPE(held, &PyProperty_Type)) {
    return false;
  }
  const auto* const property = reinterpret_cast<Property*>(held);
  return bind_method(binding, is_store ? property->setter : property->getter, top_[-1],
                     Call(nullptr, top_ - step_.pops, is_store ? 1 : 0, nullptr));
}

PyObject* SpecialCall::finish(PyObject* result) noexcept {
  if (result == nullptr) {
    const bool is_getter = step_.special == step_.value && step_.pushes != 0;
    return is_getter ? cpython::name_failed_lookup(top_[-1], step_.value) : nullptr;
  }
  if (made_ == nullptr) {
    return result;
  }
  const Ref given = Ref::steal(result);
  if (result == Py_None) [[likely]] {
    return Ref::borrow(made_).release();
  }
  push_lazy_frames(run_, true);
  return PyErr_Format(PyExc_TypeError, "__init__() should return None, not '%.200s'",
                      Py_TYPE(result)->tp_name);
}

}  // namespace pyhook::native
