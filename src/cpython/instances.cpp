#include "cpython/internals.h"
// internals.h goes first.
#include <algorithm>
#include <span>

#include "cpython/inline_values.h"
#include "cpython/instances.h"

namespace pyhook::cpython {

Ref make_instance(PyTypeObject* type, PyObject* places, PyObject* const* parts) noexcept {
  static PyObject* const no_arguments = PyTuple_New(0);
  Ref made = Ref::steal(PyBaseObject_Type.tp_new(type, no_arguments, nullptr));
  PyDictValues* const values = made ? inline_values(made.get()) : nullptr;
  const std::span all(reinterpret_cast<const std::int16_t*>(PyBytes_AS_STRING(places)),
                      PyBytes_GET_SIZE(places) / sizeof(std::int16_t));
  for (const std::int16_t place : made ? all : all.first(0)) {
    if (place < 0) {
      *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(made.get()) - place) = *parts++;
    } else if (values != nullptr) {
      (+values->values)[place] = *parts++;
      _PyDictValues_AddToInsertionOrder(values, place);
    }
  }
  return made;
}

void add_attribute(PyObject* object, std::int64_t index) noexcept {
  _PyDictValues_AddToInsertionOrder(inline_values(object), index);
}

}  // namespace pyhook::cpython
