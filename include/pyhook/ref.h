// An owned reference to a Python object. A bare PyObject* is always borrowed.
#pragma once

#include <Python.h>

#include <utility>

namespace pyhook {

class Ref {
 public:
  Ref() noexcept = default;
  Ref(const Ref& other) noexcept : object_(other.object_) { Py_XINCREF(object_); }
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  // The old object is released last, since its finaliser may look at this reference.
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  // Takes over a new reference, or null.
  static Ref steal(PyObject* object) noexcept { return Ref(object); }
  // Makes a reference of its own to a borrowed object, or null.
  static Ref borrow(PyObject* object) noexcept {
    Py_XINCREF(object);
    return Ref(object);
  }

  [[nodiscard]] PyObject* get() const noexcept { return object_; }
  // Hands the reference to the caller.
  [[nodiscard]] PyObject* release() noexcept { return std::exchange(object_, nullptr); }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  explicit Ref(PyObject* object) noexcept : object_(object) {}

  PyObject* object_ = nullptr;
};

// Any of CPython's object structs, as a PyObject.
template <class T>
PyObject* as_object(T* object) noexcept {
  return reinterpret_cast<PyObject*>(object);
}

}  // namespace pyhook
