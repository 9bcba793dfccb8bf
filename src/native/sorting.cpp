#include "native/sorting.h"

#include <utility>

namespace pyhook::native {
namespace {

constexpr Py_ssize_t kBeingSorted = -1;

PyListObject& fields_of(PyObject* list) noexcept { return *reinterpret_cast<PyListObject*>(list); }

void swap_storage(PyListObject& first, PyListObject& second) noexcept {
  std::swap(first.ob_base.ob_size, second.ob_base.ob_size);
  std::swap(first.ob_item, second.ob_item);
  std::swap(first.allocated, second.allocated);
}

}  // namespace

PyObject* begin_sort(PyObject* /*module*/, PyObject* list) noexcept {
  if (!PyList_Check(list)) {
    return PyErr_Format(PyExc_TypeError, "expected a list, got %s", Py_TYPE(list)->tp_name);
  }
  PyObject* const saved = PyList_New(0);
  if (saved != nullptr) {
    swap_storage(fields_of(list), fields_of(saved));
    fields_of(list).allocated = kBeingSorted;
  }
  return saved;
}

PyObject* end_sort(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* list = nullptr;
  PyObject* saved = nullptr;
  if (PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &list, &PyList_Type, &saved) == 0) {
    return nullptr;
  }
  const bool is_changed = fields_of(list).allocated != kBeingSorted;
  swap_storage(fields_of(list), fields_of(saved));
  return PyBool_FromLong(is_changed ? 1 : 0);
}

}  // namespace pyhook::native
