#include "cpython/recorder.h"

#include "bindings/bindings.h"

namespace pyhook::bindings {

void bind_recorder() {
  if (PyModule_AddFunctions(py::scope().ptr(), cpython::recorder_functions()) != 0) {
    py::throw_error_already_set();
  }
}

}  // namespace pyhook::bindings
