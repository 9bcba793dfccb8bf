#include <cxxabi.h>
#include <unistd.h>

#include <boost/python/detail/exception_handler.hpp>
#include <boost/python/module.hpp>

#include "bindings/bindings.h"
#include "guards/errors.h"
#include "guards/expr.h"

namespace pyhook::bindings {
namespace {

// The hook, the watchers and the classes that C++ remembers all belong to one interpreter.
void require_main_interpreter() {
  if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
    PyErr_SetString(PyExc_ImportError, "pyhook cannot be imported in a subinterpreter");
    py::throw_error_already_set();
  }
}

// CPython ends a daemon thread at exit by unwinding it, and Boost's catch-all would make that an
// abort. The thread waits for the process to end instead.
bool outlast_thread_exit(const py::detail::exception_handler& others,
                         const boost::function0<void>& call) {
  try {
    return others(call);
  } catch (abi::__forced_unwind&) {
    while (true) {
      pause();
    }
  }
}

}  // namespace

void raise_wrong_type(const char* expected, PyObject* given) {
  PyErr_Format(PyExc_TypeError, "expected %s, got %s", expected, Py_TYPE(given)->tp_name);
  throw py::error_already_set();  // NOLINT(bugprone-std-exception-baseclass)
}

}  // namespace pyhook::bindings

BOOST_PYTHON_MODULE(_core) {
  using namespace pyhook;
  using namespace pyhook::bindings;
  require_main_interpreter();
  py::detail::register_exception_handler(outlast_thread_exit);
  py::def("require_main_interpreter", require_main_interpreter);
  py::scope().attr("GuardMismatch") = to_object(Ref::borrow(errors().guard_mismatch));
  py::scope().attr("Fallback") = to_object(Ref::borrow(errors().fallback));
  py::scope().attr("MISSING") = to_object(Ref::borrow(missing()));
  bind_guards();
  bind_dispatch();
  bind_recorder();
  bind_sampling();
  bind_signals();
}
