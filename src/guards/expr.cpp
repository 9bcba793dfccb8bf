#include "guards/expr.h"

#include <pyhook/guard.h>

#include "cpython/dicts.h"

namespace pyhook {
namespace {

using Kind = Expr::Kind;

// The number of operands that a kind takes; negative if any number will do.
int operand_count(Kind kind) noexcept {
  if (kind == Kind::call) {
    return -1;
  }
  if (kind == Kind::item || kind == Kind::dict_lookup) {
    return 2;
  }
  return kind <= Kind::function ? 0 : 1;
}

bool payload_is_name(Kind kind) noexcept {
  return kind == Kind::local || kind == Kind::global || kind == Kind::attribute ||
         kind == Kind::class_lookup || kind == Kind::own_attribute || kind == Kind::global_of;
}

Ref refuse(PyObject* error, const char* format, PyObject* subject) noexcept {
  PyErr_Format(error, format, subject);
  return {};
}

Ref or_missing(PyObject* found) noexcept {
  if (found == nullptr && PyErr_Occurred() != nullptr) {
    return {};
  }
  return Ref::borrow(found != nullptr ? found : missing());
}

// Reads a global as the interpreter does, which calls a dict subclass's __getitem__.
Ref read_namespace(PyObject* mapping, PyObject* name) noexcept {
  if (PyDict_CheckExact(mapping)) {
    return or_missing(PyDict_GetItemWithError(mapping, name));
  }
  Ref value = Ref::steal(PyObject_GetItem(mapping, name));
  if (!value && PyErr_ExceptionMatches(PyExc_KeyError) != 0) {
    PyErr_Clear();
    return Ref::borrow(missing());
  }
  return value;
}

Ref read_global(PyObject* globals, PyObject* builtins, PyObject* name) noexcept {
  Ref value = read_namespace(globals, name);
  return value.get() == missing() ? read_namespace(builtins, name) : std::move(value);
}

Ref read_raw(Kind kind, PyObject* payload, std::span<PyObject* const> inputs) noexcept {
  PyObject* const owner = inputs[0];
  if (kind == Kind::own_attribute) {
    return or_missing(cpython::own_attribute(owner, payload));
  }
  if (kind == Kind::class_lookup && PyType_Check(owner)) {
    return or_missing(cpython::class_lookup(cpython::as_type(owner), payload));
  }
  if (kind == Kind::dict_lookup && PyDict_Check(owner)) {
    return or_missing(PyDict_GetItemWithError(owner, inputs[1]));
  }
  if (kind == Kind::global_of && PyFunction_Check(owner)) {
    const PyFunctionObject* const function = cpython::as_function(owner);
    return read_global(function->func_globals, function->func_builtins, payload);
  }
  if (PyObject* const cell =
          kind == Kind::cell ? closure_cell(owner, PyLong_AsSsize_t(payload)) : nullptr) {
    return or_missing(PyCell_GET(cell));
  }
  return refuse(PyExc_TypeError, "cannot read that from a %R", as_object(Py_TYPE(owner)));
}

}  // namespace

PyObject* missing() noexcept {
  static PyObject* const sentinel = PyType_GenericAlloc(&PyBaseObject_Type, 0);
  return sentinel;
}

PyObject* closure_cell(PyObject* function, Py_ssize_t index) noexcept {
  PyObject* const closure = function != nullptr && PyFunction_Check(function)
                                ? cpython::as_function(function)->func_closure
                                : nullptr;
  return closure != nullptr && index >= 0 && index < PyTuple_GET_SIZE(closure)
             ? PyTuple_GET_ITEM(closure, index)
             : nullptr;
}

Gc<Expr> Expr::make(Kind kind, PyObject* payload, std::vector<Gc<Expr>> operands) {
  const int wanted = operand_count(kind);
  if (kind > Kind::cell || (wanted >= 0 && std::ssize(operands) != wanted) ||
      (payload_is_name(kind) && !PyUnicode_CheckExact(payload)) ||
      (kind == Kind::cell && (!PyLong_CheckExact(payload) || PyLong_AsSsize_t(payload) < 0))) {
    PyErr_Format(PyExc_TypeError, "malformed expression of kind %d", static_cast<int>(kind));
    return {};
  }
  return make_gc<Expr>(kind, payload, std::move(operands));
}

Expr::Expr(Kind kind, PyObject* payload, std::vector<Gc<Expr>> operands) noexcept
    : kind_(kind), operands_(std::move(operands)) {
  if (kind == Kind::object) {
    object_ = Weak(payload);
  } else if (payload_is_name(kind)) {
    // The name is interned, so that equal names are one object.
    payload = Ref::borrow(payload).release();
    PyUnicode_InternInPlace(&payload);
    payload_ = Ref::steal(payload);
  } else {
    payload_ = Ref::borrow(payload);
  }
  fingerprint_ = mix(static_cast<std::uint64_t>(kind), address_of(payload));
  for (const Gc<Expr>& operand : operands_) {
    fingerprint_ = mix(fingerprint_, operand->fingerprint_);
  }
}

Ref Expr::read_local(Layout::Place place, const Call& call) const noexcept {
  PyObject* const cell =
      place.is_cell ? closure_cell(as_object(call.function), place.index) : nullptr;
  PyObject* value = nullptr;
  if (!place.is_cell) {
    value = call.arguments[place.index];
  } else if (cell != nullptr) {
    value = PyCell_GET(cell);
  }
  return value != nullptr ? Ref::borrow(value)
                          : refuse(PyExc_NameError, "local %R has no value", payload_.get());
}

Ref Expr::apply(std::span<PyObject* const> inputs, const Call& call) const noexcept {
  switch (kind_) {
    case Kind::constant:
      return payload_;
    case Kind::object:
      return object_.get() != nullptr
                 ? Ref::borrow(object_.get())
                 : refuse(PyExc_ReferenceError, "the guarded object has been freed", nullptr);
    case Kind::global: {
      Ref value = read_global(call.globals, call.builtins, payload_.get());
      return value.get() != missing()
                 ? std::move(value)
                 : refuse(PyExc_NameError, "name %R is not defined", payload_.get());
    }
    case Kind::function:
      return call.function != nullptr
                 ? Ref::borrow(as_object(call.function))
                 : refuse(PyExc_TypeError, "this call has no function object", nullptr);
    case Kind::attribute:
      return Ref::steal(PyObject_GetAttr(inputs[0], payload_.get()));
    case Kind::item:
      return Ref::steal(PyObject_GetItem(inputs[0], inputs[1]));
    case Kind::call:
      return Ref::steal(PyObject_Vectorcall(payload_.get(), inputs.data(), inputs.size(), nullptr));
    case Kind::type_of:
      return Ref::borrow(as_object(Py_TYPE(inputs[0])));
    default:
      return read_raw(kind_, payload_.get(), inputs);
  }
}

void Expr::traverse(Visitor& visit) const noexcept {
  visit(payload_);
  object_.traverse(visit);
  for (const Gc<Expr>& operand : operands_) {
    visit(operand.box());
  }
}

}  // namespace pyhook
