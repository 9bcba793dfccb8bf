#include "cpython/abstract_classes.h"

namespace pyhook::cpython {
namespace {

// Kept for good. The interpreter imports `_abc` as it starts.
PyObject* abc_function(const char* name) noexcept {
  PyObject* const module = PyDict_GetItemString(PyImport_GetModuleDict(), "_abc");
  PyObject* const function = module != nullptr && PyModule_Check(module)
                                 ? PyDict_GetItemString(PyModule_GetDict(module), name)
                                 : nullptr;
  return function != nullptr && PyCFunction_Check(function) ? Ref::borrow(function).release()
                                                            : nullptr;
}

}  // namespace

bool is_subclass_check(PyObject* function) noexcept {
  static PyObject* const check = abc_function("_abc_subclasscheck");
  return function == check;
}

std::optional<std::uint64_t> abstract_registrations() noexcept {
  static PyObject* const read = abc_function("get_cache_token");
  const Ref token = Ref::steal(read != nullptr ? PyObject_CallNoArgs(read) : nullptr);
  if (!token) {
    PyErr_Clear();
    return std::nullopt;
  }
  return PyLong_AsUnsignedLongLongMask(token.get());
}

}  // namespace pyhook::cpython
