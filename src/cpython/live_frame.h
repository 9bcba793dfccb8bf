// A real interpreter frame that other code than the evaluator runs, and can hand back to it.
#pragma once

#include <cstdint>

#include "cpython/compat.h"

namespace pyhook::cpython {

// From 3.13 a call's empty slot comes after the callable.
inline constexpr bool kCallableFirst = PY_VERSION_HEX >= 0x030D0000;

#if PY_VERSION_HEX < 0x030E0000
inline PyObject* from_slot(PyObject* bits) noexcept { return bits; }
inline PyObject* to_slot(PyObject* object) noexcept { return object; }
#else
// The low bit of a slot says that it needs no counting.
inline PyObject* from_slot(PyObject* bits) noexcept {
  return reinterpret_cast<PyObject*>(reinterpret_cast<std::uintptr_t>(bits) & ~std::uintptr_t{1});
}
inline PyObject* to_slot(PyObject* object) noexcept {
  const bool uncounted = object == nullptr || (object->ob_flags & 1U) != 0;
  return reinterpret_cast<PyObject*>(reinterpret_cast<std::uintptr_t>(object) | uncounted);
}
#endif

// From 3.14, a slot may only borrow its object.
inline Ref take_slot(PyObject*& slot) noexcept {
  PyObject* const bits = std::exchange(slot, to_slot(nullptr));
  return from_slot(bits) == bits ? Ref::steal(bits) : Ref::borrow(from_slot(bits));
}

// Finds out whether the frame of a generator that has ended keeps its `f_back`, which differs even
// between patch releases. False after an error.
[[nodiscard]] bool probe_ended_generators() noexcept;

class LiveFrame {
 public:
  // Makes it the thread's current frame, with `words` slots of which all are empty. The spare words
  // that follow are left as they are.
  static LiveFrame push(PyThreadState* thread, PyObject* function, PyCodeObject* code, int words,
                        int spare = 0) noexcept;
  // Where the slots of the next frame will lie, if it has this many words in all.
  static PyObject** reserve(PyThreadState* thread, int words) noexcept;
  // For a frame that the interpreter would not have had.
  void leave_uncounted(PyThreadState* thread) noexcept;
  // The value stack must be empty.
  void pop(PyThreadState* thread) const noexcept;
  // The evaluator runs it from this byte offset to its end, and pops it.
  [[nodiscard]] PyObject* resume(PyThreadState* thread, int offset, int depth) const noexcept;

  // Variables, in the form of `to_slot`, and then the value stack, as plain pointers.
  [[nodiscard]] PyObject** slots() const noexcept { return slots_; }
  void locate(int offset) const noexcept { *instruction_ = bytecode_ + offset; }
  [[nodiscard]] int offset() const noexcept { return static_cast<int>(*instruction_ - bytecode_); }
  // Whether Python code has asked for this frame, and so may change or trace it.
  [[nodiscard]] bool is_exposed() const noexcept { return *object_ != nullptr; }
  // Whether Python code still has it, and so may look at it after the call.
  [[nodiscard]] bool is_held() const noexcept {
    return is_exposed() && Py_REFCNT(reinterpret_cast<PyObject*>(*object_)) > 1;
  }
  // Whether it is held, or has been given something that another frame object would lack.
  [[nodiscard]] bool is_in_use() const noexcept;
  [[nodiscard]] bool is_traced(PyThreadState* thread) const noexcept;
  // If its frame object is in use, that stands for the other frame from now on, unless it has one.
  void pass_object_to(_PyInterpreterFrame* other) const noexcept;

 private:
  _PyInterpreterFrame* frame_ = nullptr;
  PyObject** slots_ = nullptr;
  char* bytecode_ = nullptr;
  char** instruction_ = nullptr;
  PyFrameObject** object_ = nullptr;
  int count_ = 1;
};

// While it lives, frames go on one large chunk of the data stack. CPython's own chunks are small,
// and calls that cross from one to the next map and unmap it each time.
class RoomyStack {
 public:
  explicit RoomyStack(PyThreadState* thread) noexcept;
  RoomyStack(const RoomyStack&) = delete;
  RoomyStack& operator=(const RoomyStack&) = delete;
  ~RoomyStack();

 private:
  PyThreadState* thread_;
  _PyStackChunk* chunk_ = nullptr;
};

// Not zero while a signal, another thread or the collector waits for the evaluator.
const volatile std::uint8_t* eval_breaker(PyThreadState* thread) noexcept;

// Sets an exception again, with the traceback that it has.
void restore_exception(Ref exception) noexcept;

// The exception that is set, with its traceback attached, as a handler gets it.
Ref catch_exception() noexcept;

}  // namespace pyhook::cpython
