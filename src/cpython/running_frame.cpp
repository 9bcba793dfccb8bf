#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/interpreter_frame.h"
#include "cpython/running_frame.h"

namespace pyhook::cpython {
namespace {

PyObject** slots_of(Frame* frame) noexcept {
  return reinterpret_cast<PyObject**>(frame->localsplus);
}

Frame* frame_of(const LiveFrame& live) noexcept {
  return reinterpret_cast<Frame*>(live.slots() - kHeaderWords);
}

void move_names_and_object(Frame* from, Frame* to) noexcept {
  to->f_locals = std::exchange(from->f_locals, nullptr);
  to->frame_obj = std::exchange(from->frame_obj, nullptr);
  if (to->frame_obj != nullptr) {
    to->frame_obj->f_frame = to;
  }
}

}  // namespace

RunningFrame::RunningFrame(PyThreadState* thread) noexcept
    : thread_(thread), frame_(current_frame(thread)) {}

PyObject* RunningFrame::function() const noexcept { return function_in(frame_); }

PyCodeObject* RunningFrame::code() const noexcept { return code_in(frame_); }

bool RunningFrame::can_move(int depth) const noexcept {
  const bool has_plain_names =
      code_has_flag(code(), CO_OPTIMIZED) ||
      (frame_->f_locals == frame_->f_globals && PyDict_CheckExact(frame_->f_globals));
  return frame_->owner == FRAME_OWNED_BY_THREAD && has_plain_names &&
         as_function(function())->func_code == as_object(code()) &&
         top_of(frame_) == code()->co_nlocalsplus + depth;
}

void RunningFrame::unlink() const noexcept { current_frame(thread_) = frame_->previous; }

void RunningFrame::link() const noexcept { current_frame(thread_) = frame_; }

void RunningFrame::keep_object() noexcept {
  object_ = Ref::borrow(PY_VERSION_HEX < 0x030C0000 ? as_object(frame_->frame_obj) : nullptr);
}

void RunningFrame::move_to(const LiveFrame& live, int depth) const noexcept {
  const int variables = code()->co_nlocalsplus;
  // A value on the stack may be borrowed from a variable, which is alive throughout.
  for (int index = 0; index < variables + depth; ++index) {
    PyObject* const object = take_slot(slots_of(frame_)[index]).release();
    live.slots()[index] = index < variables ? to_slot(object) : object;
  }
  set_top(frame_, variables);
  move_names_and_object(frame_, frame_of(live));
}

void RunningFrame::go_to(PyCodeObject* code, int offset) const noexcept {
  auto* const instruction = reinterpret_cast<_Py_CODEUNIT*>(code->co_code_adaptive + offset);
#if PY_VERSION_HEX < 0x030D0000
  frame_->prev_instr = instruction;
#else
  frame_->instr_ptr = instruction;
#endif
}

void RunningFrame::take_back(const LiveFrame& live, int offset, int depth) const noexcept {
  const int variables = code()->co_nlocalsplus;
  for (int index = 0; index < variables + depth; ++index) {
    PyObject* const empty = index < variables ? to_slot(nullptr) : nullptr;
    slots_of(frame_)[index] = to_slot(from_slot(std::exchange(live.slots()[index], empty)));
  }
  set_top(frame_, variables + depth);
  move_names_and_object(frame_of(live), frame_);
  go_to(code(), offset);
}

// With the stub's code, the frame has no handlers and no traceback shows it a second time.
void RunningFrame::end_with(PyCodeObject* stub, Ref operand) noexcept {
  const Ref own_code = Ref::steal(as_object(code()));  // The function still has it.
  PyObject* const owned_stub = Ref::borrow(as_object(stub)).release();
#if PY_VERSION_HEX < 0x030D0000
  frame_->f_code = as_code(owned_stub);
#elif PY_VERSION_HEX < 0x030E0000
  frame_->f_executable = owned_stub;
#else
  frame_->f_executable = PyStackRef_FromPyObjectSteal(owned_stub);
#endif
  frame_->f_locals = object_.release();
  *slots_of(frame_) = to_slot(operand.release());
  set_top(frame_, 1);
  go_to(stub, 0);
}

}  // namespace pyhook::cpython
