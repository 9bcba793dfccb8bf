// Shows the recorder each frame that a thread enters, and the operands of chosen instructions.
#pragma once

#include <pyhook/ref.h>

#include <unordered_map>

#include "cpython/frames.h"

namespace pyhook::cpython {

inline bool is_plain_scalar(PyObject* value) noexcept {
  return value == Py_None || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
         PyBool_Check(value) || PyUnicode_CheckExact(value);
}

// On 3.11 this is a trace function that chains to the one before it. From 3.12, sys.monitoring
// must be set up to call `frame_entered` and `instruction_reached`.
//
//   enter(function, code, parameters, caller, whether the collector is running)
//     -> (context, steps): watch this frame | False: skip it and its callees | else: skip it
//   `caller` is the calling frame's context, or the answer that skipped it; True at the top.
//   steps[offset / 2] is None or (first slot, slot count, even if all are scalars, payload)
//   step(context, payload, the slots' values) -> None | a tuple of other values for those slots
class Observer {
 public:
  // Starts to observe this thread. `missing` stands in for an empty slot.
  Observer(PyObject* enter, PyObject* step, PyObject* missing) noexcept;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { stop(); }

  // Gives None if every event was seen. Otherwise, the exception that a callback raised, or a
  // string that says what got in the way.
  Ref stop() noexcept;

  // False, with an error set, if the program has to be interrupted.
  static bool frame_entered() noexcept;
  static bool instruction_reached(Py_ssize_t offset) noexcept;
  // From now on the running frame's callees are shown, even if it was skipped with them.
  static void show_callees() noexcept;

 private:
  struct FrameState {
    Ref answer;  // what `enter` returned
    bool had_opcode_events = false;
  };

  bool enter(Frame* frame) noexcept;
  bool step(Frame* frame, Py_ssize_t offset) noexcept;
  Ref slots(Frame* frame, Py_ssize_t first, Py_ssize_t count) const noexcept;
  bool callback_raised() noexcept;
  void fail(Ref failure) noexcept;
  void give_up(const char* reason) noexcept;
  void attach(PyThreadState* thread) noexcept;
  void detach(PyThreadState* thread) noexcept;
  void stop_instruction_events() noexcept;
  static int trace(PyObject* tracer, PyFrameObject* frame, int event, PyObject* argument) noexcept;

  Ref enter_;
  Ref step_;
  Ref missing_;
  Ref failure_;
  // A frame that has gone leaves its state here until another is entered at that address.
  std::unordered_map<Frame*, FrameState> frames_;
  Observer* outer_ = nullptr;
  [[maybe_unused]] Py_tracefunc chained_ = nullptr;
  bool attached_ = false;
};

// What pyhook._inference needs of the core, ended by an empty entry. They are plain C functions
// because some run for every instruction that is watched, and one on the path of a hit.
PyMethodDef* recorder_functions() noexcept;
// Whether it is the one of those that tells if its arguments are distinct objects.
bool is_all_distinct(PyObject* function) noexcept;

}  // namespace pyhook::cpython
