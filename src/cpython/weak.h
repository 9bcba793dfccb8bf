// A reference that compares by identity. It is weak if the object allows that, and strong
// otherwise.
#pragma once

#include <pyhook/traced.h>

#include <vector>

#include "cpython/compat.h"

namespace pyhook {

class Weak {
 public:
  Weak() noexcept = default;
  explicit Weak(PyObject* object) noexcept : address_(object) {
    const bool immortal_type =
        PyType_Check(object) && !cpython::has_flag(cpython::as_type(object), Py_TPFLAGS_HEAPTYPE);
    if (!immortal_type && PyType_SUPPORTS_WEAKREFS(Py_TYPE(object)) != 0) {
      holder_ = Ref::steal(PyWeakref_NewRef(object, nullptr));
      weak_ = static_cast<bool>(holder_);
    }
    if (!weak_) {
      PyErr_Clear();
      holder_ = Ref::borrow(object);
    }
  }

  // Whether `object` is the referent, and not another at its address.
  [[nodiscard]] bool is(PyObject* object) const noexcept {
    return object == address_ && (!weak_ || referent() == object);
  }
  // Null once it has died.
  [[nodiscard]] PyObject* get() const noexcept {
    return address_ != nullptr && is(address_) && Py_REFCNT(address_) > 0 ? address_ : nullptr;
  }
  [[nodiscard]] bool same_as(const Weak& other) const noexcept {
    return holder_.get() == other.holder_.get() && weak_ == other.weak_;
  }
  [[nodiscard]] const void* address() const noexcept { return address_; }

  void add_if_weak(std::vector<PyObject*>& dependencies) const {
    if (weak_) {
      dependencies.push_back(get());
    }
  }
  void traverse(Visitor& visit) const noexcept { visit(holder_); }

 private:
  [[nodiscard]] PyObject* referent() const noexcept {
    return reinterpret_cast<PyWeakReference*>(holder_.get())->wr_object;
  }

  PyObject* address_ = nullptr;
  Ref holder_;
  bool weak_ = false;
};

}  // namespace pyhook
