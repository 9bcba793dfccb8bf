#include <pyhook/traced.h>

#include <array>

namespace pyhook {
namespace {

struct Box {
  PyObject base;
  Traced* payload;
};

Traced*& payload_of(PyObject* box) noexcept { return reinterpret_cast<Box*>(box)->payload; }

int traverse(PyObject* box, visitproc visit, void* argument) noexcept {
  Visitor visitor(visit, argument);
  payload_of(box)->traverse(visitor);
  return visitor.status();
}

int clear(PyObject* box) noexcept {
  payload_of(box)->break_cycles();
  return 0;
}

void deallocate(PyObject* box) noexcept {
  PyObject_GC_UnTrack(box);
  const Ref type = Ref::steal(as_object(Py_TYPE(box)));
  delete payload_of(box);
  PyObject_GC_Del(box);
}

PyTypeObject* make_box_type() noexcept {
  std::array slots{
      PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
      PyType_Slot{Py_tp_clear, reinterpret_cast<void*>(clear)},
      PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
      PyType_Slot{0, nullptr},
  };
  PyType_Spec spec{"pyhook._core.Box", sizeof(Box), 0,
                   Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  return reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
}

}  // namespace

Ref put_in_box(std::unique_ptr<Traced> payload) noexcept {
  // This is not a static initialiser: making the type can switch threads, which would deadlock on
  // the initialiser's lock.
  static PyTypeObject* type = nullptr;
  if (type == nullptr) {
    type = make_box_type();
  }
  Box* const box = type != nullptr ? PyObject_GC_New(Box, type) : nullptr;
  if (box == nullptr) {
    return {};
  }
  payload->box_ = as_object(box);
  box->payload = payload.release();
  PyObject_GC_Track(box);
  return Ref::steal(as_object(box));
}

Traced* look_in_box(PyObject* object) noexcept {
  return Py_TYPE(object)->tp_dealloc == deallocate ? payload_of(object) : nullptr;
}

}  // namespace pyhook
