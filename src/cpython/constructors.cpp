#include "cpython/internals.h"
// internals.h goes first.
#include <vector>

#include "cpython/compat.h"
#include "cpython/constructors.h"

#if PY_VERSION_HEX >= 0x030D0000 && PY_VERSION_HEX < 0x030E0000

namespace pyhook::cpython {
namespace {

// CPython inlines only for a class with the generic allocator, so this stands in for it. The first
// instance that is made without a hook gives the class its fast path back.
PyObject* allocate_while_hooked(PyTypeObject* type, Py_ssize_t items) noexcept {
  if (current_evaluator() == default_evaluator()) {
    type->tp_alloc = PyType_GenericAlloc;
  }
  return PyType_GenericAlloc(type, items);
}

void stop_inlining(PyTypeObject* type) noexcept {
  if (type->tp_alloc != PyType_GenericAlloc || type->tp_new != PyBaseObject_Type.tp_new ||
      !has_flag(type, Py_TPFLAGS_HEAPTYPE)) {
    return;
  }
  type->tp_alloc = allocate_while_hooked;
  // Call sites that are warm already check only the class's version.
  PyObject*& inlined = reinterpret_cast<PyHeapTypeObject*>(type)->_spec_cache.init;
  if (inlined != nullptr) {
    PyType_Modified(type);
    inlined = nullptr;
  }
}

}  // namespace

void stop_inlining_constructors() noexcept {
  const ErrorSetAside error;
  const Ref list_subclasses =
      Ref::steal(PyObject_GetAttrString(as_object(&PyType_Type), "__subclasses__"));
  std::vector<Ref> pending{Ref::borrow(as_object(&PyBaseObject_Type))};
  while (list_subclasses && !pending.empty()) {
    const Ref base = std::move(pending.back());
    pending.pop_back();
    stop_inlining(as_type(base.get()));
    const Ref found = Ref::steal(PyObject_CallOneArg(list_subclasses.get(), base.get()));
    if (!found) {
      return;
    }
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(found.get()); ++index) {
      PyObject* const subclass = PyList_GET_ITEM(found.get(), index);
      // A class with several bases is visited from only one of them.
      if (as_object(as_type(subclass)->tp_base) == base.get()) {
        pending.push_back(Ref::borrow(subclass));
      }
    }
  }
}

void stop_inlining_constructor(Frame* frame) noexcept {
  if (is_function_entry(frame) && code_of(frame)->co_argcount > 0) {
    stop_inlining(Py_TYPE(frame->localsplus[0]));
  }
}

}  // namespace pyhook::cpython

#endif
