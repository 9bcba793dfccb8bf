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

int& collector_switch(PyThreadState* thread) noexcept { return thread->interp->gc.enabled; }

bool is_collection_overdue(PyThreadState* thread) noexcept {
  constexpr int kMostYoung = 20'000;
  const auto& collector = thread->interp->gc;
#if PY_VERSION_HEX < 0x030E0000
  const auto& young = collector.generations[0];
#else
  const auto& young = [](const auto& state) -> const auto& {
    // The first releases of 3.14 have an incremental collector.
    if constexpr (requires { state.young; }) {
      return state.young;
    } else {
      return state.generations[0];
    }
  }(collector);
#endif
  return young.count > kMostYoung && young.count > young.threshold && young.threshold != 0 &&
         collector.collecting == 0 && collector.enabled != 0;
}

}  // namespace pyhook::cpython
