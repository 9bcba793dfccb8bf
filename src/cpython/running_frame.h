// The frame that the evaluator is running, as a trace function or a monitoring callback finds it.
// Its contents move to a live frame, and either come back or give way to the call's outcome.
#pragma once

#include "cpython/live_frame.h"

namespace pyhook::cpython {

class RunningFrame {
 public:
  explicit RunningFrame(PyThreadState* thread) noexcept;

  [[nodiscard]] PyObject* function() const noexcept;
  [[nodiscard]] PyCodeObject* code() const noexcept;
  [[nodiscard]] PyObject* generator() const noexcept;  // whose frame it is, or null
  // Whether it is a function's, a generator's or a module's, with so many values on its stack.
  [[nodiscard]] bool can_move(int depth) const noexcept;

  // The live frame is pushed between these two, and so takes this one's place.
  void unlink() const noexcept;
  void move_to(const LiveFrame& live, int depth) const noexcept;

  // The evaluator is to go on at this byte offset. The live frame is left empty.
  void take_back(const LiveFrame& live, int offset, int depth) noexcept;
  [[nodiscard]] bool is_back() const noexcept { return is_back_; }
  // The evaluator is to return the operand or raise it. The stub does that.
  void end_with(PyCodeObject* stub, Ref operand, bool raises) noexcept;
  void link() const noexcept;

  // 3.11 reads the frame's object once more after a trace function has returned.
  void keep_object() noexcept;

 private:
  void go_to(PyCodeObject* code, int offset) const noexcept;
  void end_generator(Ref operand, bool raises) const noexcept;

  PyThreadState* thread_;
  _PyInterpreterFrame* frame_;
  Ref object_;
  bool is_back_ = false;
};

}  // namespace pyhook::cpython
