// Lets C code consume a generator, while the kernel still runs its body.
#pragma once

#include "native/calls.h"

namespace pyhook::native {

// While it lives, a slot that had a generator has another iterator, which gives the same items.
class Relay {
 public:
  // The slot may be null, or have anything else, and is then left alone.
  Relay(Run& run, Step& step, PyObject** slot) noexcept {
    if (slot != nullptr && PyGen_CheckExact(*slot)) [[unlikely]] {
      install(run, step, slot);
    }
  }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() {
    if (slot_ != nullptr) [[unlikely]] {
      remove();
    }
  }

 private:
  void install(Run& run, Step& step, PyObject** slot) noexcept;
  void remove() noexcept;

  PyObject** slot_ = nullptr;
};

// The slot of the argument that a builtin only iterates over and does not keep, or null.
PyObject** consumed_slot(const Call& call, PyObject** top) noexcept;

}  // namespace pyhook::native
