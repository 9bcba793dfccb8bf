// Memory views whose items are bytes in a row, as most are.
#pragma once

#include <Python.h>

namespace pyhook::cpython {

// Null unless it is such a view of bytes or of a bytearray, and has not been released.
inline const Py_buffer* plain_view(PyObject* object) noexcept {
  if (!PyMemoryView_Check(object)) {
    return nullptr;
  }
  const auto* const self = reinterpret_cast<PyMemoryViewObject*>(object);
  const Py_buffer& view = self->view;
  const auto has = [](int flags, unsigned flag) {
    return (static_cast<unsigned>(flags) & flag) != 0;
  };
  const bool is_live = !has(self->flags, _Py_MEMORYVIEW_RELEASED) &&
                       !has(self->mbuf->flags, _Py_MANAGED_BUFFER_RELEASED);
  const bool is_plain = is_live && view.ndim == 1 && view.strides[0] == 1 && view.obj != nullptr &&
                        (PyBytes_CheckExact(view.obj) || PyByteArray_CheckExact(view.obj)) &&
                        view.format[0] == 'B' && view.format[1] == 0;
  return is_plain ? &view : nullptr;
}

}  // namespace pyhook::cpython
