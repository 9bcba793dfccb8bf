#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/bytecode.h"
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

// `gi_frame` may have given a generator's empty frame an object of its own.
void swap_names_and_objects(Frame* one, Frame* other) noexcept {
  std::swap(one->f_locals, other->f_locals);
  std::swap(one->frame_obj, other->frame_obj);
  for (Frame* const frame : {one, other}) {
    if (frame->frame_obj != nullptr) {
      frame->frame_obj->f_frame = frame;
    }
  }
}

// From 3.12, `gi_code` is the frame's code. So a generator has to end by instructions of its own.
constexpr bool kGeneratorsTakeStubs = PY_VERSION_HEX < 0x030C0000;

struct Endings {
  int returns = -1;  // These are byte offsets.
  int raises = -1;
  bool takes_result = false;
  bool has_other_constants = false;  // than None, that it returns
};

Endings endings_of(PyCodeObject* code) noexcept {
  Endings found;
  for (const Instruction& each : instructions_of(code)) {
    if (each.opcode == RETURN_VALUE) {
      found.returns = each.offset;
      found.takes_result = true;
    }
#ifdef RETURN_CONST
    if (each.opcode == RETURN_CONST) {
      found.has_other_constants |= PyTuple_GET_ITEM(code->co_consts, each.argument) != Py_None;
      found.returns = found.takes_result ? found.returns : each.offset;
    }
#endif
#ifdef CALL_INTRINSIC_1
    constexpr unsigned kForbidStopIteration = 3;  // No handler covers the RERAISE after it.
    if (each.opcode == CALL_INTRINSIC_1 && each.argument == kForbidStopIteration) {
      found.raises = each.end;
    }
#endif
  }
  return found;
}

bool can_end(PyCodeObject* generator) noexcept {
  const Endings endings = endings_of(generator);
  return endings.raises >= 0 && (endings.takes_result || !endings.has_other_constants);
}

}  // namespace

RunningFrame::RunningFrame(PyThreadState* thread) noexcept
    : thread_(thread), frame_(current_frame(thread)) {}

PyObject* RunningFrame::function() const noexcept { return function_in(frame_); }

PyCodeObject* RunningFrame::code() const noexcept { return code_in(frame_); }

PyObject* RunningFrame::generator() const noexcept {
  char* const start = reinterpret_cast<char*>(frame_) - offsetof(PyGenObject, gi_iframe);
  return frame_->owner == FRAME_OWNED_BY_GENERATOR ? reinterpret_cast<PyObject*>(start) : nullptr;
}

bool RunningFrame::can_move(int depth) const noexcept {
  const bool has_plain_names =
      code_has_flag(code(), CO_OPTIMIZED) ||
      (frame_->f_locals == frame_->f_globals && PyDict_CheckExact(frame_->f_globals));
  const bool has_ending = generator() != nullptr ? kGeneratorsTakeStubs || can_end(code())
                                                 : frame_->owner == FRAME_OWNED_BY_THREAD;
  return has_ending && has_plain_names && as_function(function())->func_code == as_object(code()) &&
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
  swap_names_and_objects(frame_, frame_of(live));
}

void RunningFrame::go_to(PyCodeObject* code, int offset) const noexcept {
  auto* const instruction = reinterpret_cast<_Py_CODEUNIT*>(code->co_code_adaptive + offset);
#if PY_VERSION_HEX < 0x030D0000
  frame_->prev_instr = instruction;
#else
  frame_->instr_ptr = instruction;
#endif
}

void RunningFrame::take_back(const LiveFrame& live, int offset, int depth) noexcept {
  is_back_ = true;
  const int variables = code()->co_nlocalsplus;
  for (int index = 0; index < variables + depth; ++index) {
    PyObject* const empty = index < variables ? to_slot(nullptr) : nullptr;
    slots_of(frame_)[index] = to_slot(from_slot(std::exchange(live.slots()[index], empty)));
  }
  set_top(frame_, variables + depth);
  swap_names_and_objects(frame_of(live), frame_);
  go_to(code(), offset);
}

void RunningFrame::end_generator(Ref operand, bool raises) const noexcept {
  const Endings endings = endings_of(code());
  int top = code()->co_nlocalsplus;
  if (raises) {  // RERAISE is told where the error came from.
#if PY_VERSION_HEX < 0x030E0000
    frame_->localsplus[top++] = PyLong_FromLong(0);
#else
    frame_->localsplus[top++] = PyStackRef_TagInt(0);
#endif
  }
  if (raises || endings.takes_result) {
    slots_of(frame_)[top++] = to_slot(operand.release());
  }
  set_top(frame_, top);
  go_to(code(), raises ? endings.raises : endings.returns);
}

// With the stub's code, the frame has no handlers and no traceback shows it a second time.
void RunningFrame::end_with(PyCodeObject* stub, Ref operand, bool raises) noexcept {
  if (!kGeneratorsTakeStubs && generator() != nullptr) {
    end_generator(std::move(operand), raises);
    return;
  }
  const Ref own_code = Ref::steal(as_object(code()));  // The function still has it.
  PyObject* const owned_stub = Ref::borrow(as_object(stub)).release();
#if PY_VERSION_HEX < 0x030D0000
  frame_->f_code = as_code(owned_stub);
#elif PY_VERSION_HEX < 0x030E0000
  frame_->f_executable = owned_stub;
#else
  frame_->f_executable = PyStackRef_FromPyObjectSteal(owned_stub);
#endif
  const Ref names = Ref::steal(std::exchange(frame_->f_locals, object_.release()));
  *slots_of(frame_) = to_slot(operand.release());
  set_top(frame_, 1);
  go_to(stub, 0);
}

}  // namespace pyhook::cpython
