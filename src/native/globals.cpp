// Stores into globals, which a loop at a module's top level makes on each turn.
#include "native/objects.h"
#include "native/run.h"

namespace pyhook::native {
namespace {

// It fails unless the old value is an atom. One that nothing else refers to is changed in place.
Word store_integer(PyObject** slot, Word value) noexcept {
  if (PyLong_CheckExact(*slot) && Py_REFCNT(*slot) == 1 && cpython::overwrite_int(*slot, value)) {
    return 1;
  }
  Ref made = Ref::steal(is_atom(*slot) ? or_clear(PyLong_FromLongLong(value)) : nullptr);
  if (!made) {
    return 0;
  }
  const Ref old = Ref::steal(std::exchange(*slot, made.release()));
  return 1;
}

const Routines kRoutines{symbol("find_global_slot", cpython::find_global_slot),
                         symbol("store_integer", store_integer)};

}  // namespace
}  // namespace pyhook::native
