#include "bindings/bindings.h"
#include "native/kernel.h"

namespace pyhook::bindings {

void bind_native() {
  py::def(
      "make_kernel", +[](const py::object& description) {
        return to_object(native::make_kernel(description.ptr()));
      });
  py::def("runtime_symbols", +[] { return to_object(native::runtime_symbols()); });
  py::def("abi_constants", +[] { return to_object(native::abi_constants()); });
}

}  // namespace pyhook::bindings
