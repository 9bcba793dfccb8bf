// A namespace to run Python in.
#pragma once

#include <pyhook/ref.h>

#include <boost/test/unit_test.hpp>
#include <string>

namespace pyhook::testing {

class Module {
 public:
  Module() { PyDict_SetItemString(globals(), "__builtins__", PyEval_GetBuiltins()); }

  void run(const std::string& source) const { execute(source, Py_file_input); }
  [[nodiscard]] Ref eval(const std::string& source) const { return execute(source, Py_eval_input); }
  [[nodiscard]] bool holds(const std::string& source) const {
    return eval(source).get() == Py_True;
  }
  // Whether an exception of this class is set. It clears the exception.
  [[nodiscard]] static bool raised(PyObject* type) {
    const bool matches = PyErr_ExceptionMatches(type) != 0;
    PyErr_Clear();
    return matches;
  }
  [[nodiscard]] PyObject* globals() const { return globals_.get(); }

 private:
  Ref execute(const std::string& source, int mode) const {
    Ref result = Ref::steal(PyRun_String(source.c_str(), mode, globals(), globals()));
    if (!result) {
      PyErr_Print();
    }
    BOOST_REQUIRE_MESSAGE(result, source);
    return result;
  }

  Ref globals_ = Ref::steal(PyDict_New());
};

}  // namespace pyhook::testing
