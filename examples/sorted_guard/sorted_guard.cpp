// A separate extension that defines a guard: "this is a list of floats in ascending order".
#include <pyhook/extension.h>

#include <array>
#include <limits>
#include <optional>

namespace {

class SortedGuard final : public pyhook::Guard {
 public:
  pyhook::Verdict check(PyObject* value) const noexcept override {
    bool sorted = PyList_CheckExact(value);
    double previous = -std::numeric_limits<double>::infinity();
    for (Py_ssize_t index = 0; sorted && index < PyList_GET_SIZE(value); ++index) {
      PyObject* const item = PyList_GET_ITEM(value, index);
      sorted = PyFloat_CheckExact(item) && previous <= PyFloat_AS_DOUBLE(item);
      previous = sorted ? PyFloat_AS_DOUBLE(item) : previous;
    }
    return pyhook::verdict_of(sorted);
  }

  // This is optional. With it, a global list is checked again only after it has changed.
  std::optional<bool> prove(PyObject* value, pyhook::Witness& witness) const noexcept override {
    for (Py_ssize_t index = 0; PyList_CheckExact(value) && index < witness.length(value); ++index) {
      witness.item(value, index);
    }
    return check(value) == pyhook::Verdict::pass;
  }
};

PyObject* make_guard(PyObject* /*module*/, PyObject* /*unused*/) {
  return pyhook::to_python(std::make_unique<SortedGuard>(), "SortedGuard()").release();
}

}  // namespace

PyMODINIT_FUNC PyInit_sorted_guard() {
  static std::array functions{PyMethodDef{"SortedGuard", make_guard, METH_NOARGS, nullptr},
                              PyMethodDef{}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT,
                            "sorted_guard",
                            nullptr,
                            0,
                            functions.data(),
                            nullptr,
                            nullptr,
                            nullptr,
                            nullptr};
  return PyModuleDef_Init(&module);
}
