#include <csignal>

#include "bindings/bindings.h"
#include "cpython/parking.h"
#include "cpython/threads.h"

namespace pyhook::bindings {
namespace {

// `signal.signal` would also reset the system's handler and flags, which C code may have set.
void replace_signal_handler(int number, PyObject* handler) {
  struct sigaction kept{};
  sigaction(number, nullptr, &kept);
  const Ref module = Ref::steal(PyImport_ImportModule("_signal"));
  Ref previous = Ref::steal(
      module ? PyObject_CallMethod(module.get(), "signal", "iO", number, handler) : nullptr);
  sigaction(number, &kept, nullptr);
  to_object(std::move(previous));
}

bool handles_signals() { return cpython::is_main_thread(); }

void stop_thread(unsigned long ident) { PyThreadState_SetAsyncExc(ident, PyExc_SystemExit); }
void park_at_exit(int native_id) { cpython::park_at_exit(native_id); }

}  // namespace

void bind_signals() {
  py::def("replace_signal_handler", replace_signal_handler);
  py::def("handles_signals", handles_signals);
  py::def("stop_thread", stop_thread);
  py::def("park_at_exit", park_at_exit);
}

}  // namespace pyhook::bindings
