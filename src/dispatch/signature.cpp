#include "dispatch/signature.h"

#include <algorithm>

#include "cpython/compat.h"
#include "cpython/dicts.h"

namespace pyhook {
namespace {

// Negative if no parameter that takes a keyword has this name.
Py_ssize_t find_name(const Signature& signature, PyObject* name) noexcept {
  PyObject* const* const names = PySequence_Fast_ITEMS(signature.names.get());
  for (Py_ssize_t index = signature.named; index-- > signature.positional_only;) {
    if (names[index] == name) {
      return index;
    }
  }
  for (Py_ssize_t index = signature.named; index-- > signature.positional_only;) {
    if (PyUnicode_Compare(names[index], name) == 0) {
      return index;
    }
  }
  return -1;
}

PyObject* default_of(const Signature& signature, PyFunctionObject* function,
                     Py_ssize_t index) noexcept {
  if (index < signature.positional) {
    PyObject* const defaults = function->func_defaults;
    const Py_ssize_t position =
        defaults != nullptr ? index - signature.positional + PyTuple_GET_SIZE(defaults) : -1;
    return position >= 0 ? PyTuple_GET_ITEM(defaults, position) : nullptr;
  }
  PyObject* const defaults = function->func_kwdefaults;
  // A key of another type than str could run code that frees the dict.
  return defaults != nullptr && cpython::has_only_str_keys(defaults)
             ? PyDict_GetItemWithError(defaults, PyTuple_GET_ITEM(signature.names.get(), index))
             : nullptr;
}

}  // namespace

Py_ssize_t parameter_count(PyCodeObject* code) noexcept {
  return code->co_argcount + code->co_kwonlyargcount +
         (cpython::code_has_flag(code, CO_VARARGS) ? 1 : 0) +
         (cpython::code_has_flag(code, CO_VARKEYWORDS) ? 1 : 0);
}

Signature::Signature(PyCodeObject* code) noexcept
    : positional_only(code->co_posonlyargcount),
      positional(code->co_argcount),
      named(positional + code->co_kwonlyargcount),
      total(parameter_count(code)),
      has_args(cpython::code_has_flag(code, CO_VARARGS)),
      has_kwargs(cpython::code_has_flag(code, CO_VARKEYWORDS)),
      names(Ref::steal(PyCode_GetVarnames(code))) {
  plain_count = total == positional ? total : -1;
}

bool BoundParameters::bind(const Signature& signature, PyFunctionObject* function,
                           PyObject* const* arguments, Py_ssize_t given,
                           PyObject* keywords) noexcept {
  PyObject** const slots = slots_.data();
  borrowed_ = std::min(given, signature.positional);
  // This is one loop, since the compiler would turn two into slower calls of memcpy and memset.
  for (Py_ssize_t index = 0; index < total_; ++index) {
    slots[index] = index < borrowed_ ? arguments[index] : nullptr;
  }
  if ((total_ != signature.named || given != borrowed_) &&
      !gather_extras(signature, arguments + borrowed_, given - borrowed_)) {
    return false;
  }
  for (Py_ssize_t index = 0; keywords != nullptr && index < PyTuple_GET_SIZE(keywords); ++index) {
    if (!bind_keyword(signature, PyTuple_GET_ITEM(keywords, index), arguments[given + index])) {
      return false;
    }
  }
  for (Py_ssize_t index = borrowed_; index < signature.named; ++index) {
    if (slots[index] == nullptr) {
      slots[index] = Ref::borrow(default_of(signature, function, index)).release();
      if (slots[index] == nullptr) {
        return false;
      }
    }
  }
  return true;
}

bool BoundParameters::gather_extras(const Signature& signature, PyObject* const* extras,
                                    Py_ssize_t count) noexcept {
  const cpython::NoCollection no_collection;  // a finaliser could replace the signature
  bool gathered = signature.has_args || count == 0;
  if (signature.has_args) {
    PyObject* const tuple = slots_.data()[signature.named] = PyTuple_New(count);
    gathered = tuple != nullptr;
    for (Py_ssize_t index = 0; gathered && index < count; ++index) {
      PyTuple_SET_ITEM(tuple, index, Ref::borrow(extras[index]).release());
    }
  }
  if (gathered && signature.has_kwargs) {
    slots_.data()[total_ - 1] = PyDict_New();
    gathered = slots_.data()[total_ - 1] != nullptr;
  }
  if (!gathered) {
    PyErr_Clear();
  }
  return gathered;
}

bool BoundParameters::bind_keyword(const Signature& signature, PyObject* name,
                                   PyObject* value) noexcept {
  if (!PyUnicode_CheckExact(name)) {
    return false;
  }
  const Py_ssize_t index = find_name(signature, name);
  if (index >= 0) {
    PyObject*& slot = slots_.data()[index];
    if (slot != nullptr) {
      return false;
    }
    slot = Ref::borrow(value).release();
    return true;
  }
  if (signature.has_kwargs && PyDict_SetItem(slots_.data()[total_ - 1], name, value) == 0) {
    return true;
  }
  PyErr_Clear();
  return false;
}

}  // namespace pyhook
