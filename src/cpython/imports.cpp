#include "cpython/imports.h"

#include <algorithm>
#include <array>

#include "cpython/compat.h"

namespace pyhook::cpython {
namespace {

// It has a key for each module that is being imported.
PyObject* module_locks() noexcept {
  PyObject* const module = PyDict_GetItemString(PyImport_GetModuleDict(), "_frozen_importlib");
  return module != nullptr && PyModule_Check(module)
             ? Ref::borrow(PyDict_GetItemString(PyModule_GetDict(module), "_module_locks"))
                   .release()
             : nullptr;
}

bool is_library(PyObject* name) noexcept {
  static constexpr std::array kLibraries{"llvmlite", "numba", "numpy", "scipy"};
  const Py_ssize_t size = PyUnicode_GET_LENGTH(name);
  const Py_ssize_t dot = PyUnicode_FindChar(name, '.', 0, size, 1);
  const Ref package = Ref::steal(PyUnicode_Substring(name, 0, dot >= 0 ? dot : size));
  PyObject* const standard = PySys_GetObject("stdlib_module_names");
  if (!package || standard == nullptr || !PyFrozenSet_CheckExact(standard)) {
    PyErr_Clear();
    return true;
  }
  return PySet_Contains(standard, package.get()) == 1 ||
         std::ranges::any_of(kLibraries, [&](const char* each) {
           return PyUnicode_CompareWithASCIIString(package.get(), each) == 0;
         });
}

}  // namespace

bool is_importing_library() noexcept {
  static PyObject* const locks = module_locks();
  if (locks == nullptr || !PyDict_CheckExact(locks) || PyDict_GET_SIZE(locks) == 0) {
    return false;
  }
  PyObject* name = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(locks, &position, &name, nullptr) != 0;) {
    // The traceback of an import that has failed may keep its lock.
    if (PyUnicode_CheckExact(name) && is_library(name) &&
        PyDict_GetItem(PyImport_GetModuleDict(), name) != nullptr) {
      return true;
    }
  }
  return false;
}

}  // namespace pyhook::cpython
