// C++ objects that Python's collector can see through.
//
// Each lives in a small Python object, its box, and is shared by counting references to that
// box. So every reference has exactly one owner to report it, however much is shared.
#pragma once

#include <pyhook/ref.h>

#include <concepts>
#include <memory>
#include <utility>

namespace pyhook {

// Reports the references that an object owns.
class Visitor {
 public:
  Visitor(visitproc visit, void* argument) noexcept : visit_(visit), argument_(argument) {}

  void operator()(PyObject* object) noexcept {
    if (object != nullptr && status_ == 0) {
      status_ = visit_(object, argument_);
    }
  }
  void operator()(const Ref& reference) noexcept { (*this)(reference.get()); }
  [[nodiscard]] int status() const noexcept { return status_; }

 private:
  visitproc visit_;
  void* argument_;
  int status_ = 0;
};

class Traced {
 public:
  Traced() = default;
  Traced(const Traced&) = delete;
  Traced& operator=(const Traced&) = delete;
  virtual ~Traced() = default;

  virtual void traverse(Visitor& /*visit*/) const noexcept {}
  // Drops references, as `tp_clear` does. Only an object that changes after it is made can be part
  // of a cycle, so only such an object needs it.
  virtual void break_cycles() noexcept {}

  [[nodiscard]] PyObject* box() const noexcept { return box_; }

 private:
  friend Ref put_in_box(std::unique_ptr<Traced> payload) noexcept;

  PyObject* box_ = nullptr;
};

// Null, with MemoryError set, if there is no room.
Ref put_in_box(std::unique_ptr<Traced> payload) noexcept;

// Null if the object is not a box.
Traced* look_in_box(PyObject* object) noexcept;

// A shared, owning pointer to a Traced object.
template <class T>
class Gc {
 public:
  Gc() noexcept = default;
  explicit Gc(T* object) noexcept
      : object_(object), box_(Ref::borrow(object != nullptr ? object->box() : nullptr)) {}
  Gc(const Gc&) noexcept = default;
  Gc(Gc&& other) noexcept
      : object_(std::exchange(other.object_, nullptr)), box_(std::move(other.box_)) {}
  template <std::derived_from<T> Derived>
  Gc(const Gc<Derived>& other) noexcept : Gc(other.get()) {}
  Gc& operator=(Gc other) noexcept {
    std::swap(object_, other.object_);
    std::swap(box_, other.box_);
    return *this;
  }
  ~Gc() = default;

  static Gc adopt(std::unique_ptr<T> object) noexcept {
    T* const raw = object.get();
    const Ref box = put_in_box(std::move(object));
    return box ? Gc(raw) : Gc();
  }

  [[nodiscard]] T* get() const noexcept { return object_; }
  [[nodiscard]] const Ref& box() const noexcept { return box_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
  Ref box_;
};

template <class T, class... Arguments>
Gc<T> make_gc(Arguments&&... arguments) {
  return Gc<T>::adopt(std::make_unique<T>(std::forward<Arguments>(arguments)...));
}

}  // namespace pyhook
