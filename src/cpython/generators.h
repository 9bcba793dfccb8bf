// A generator's own frame, for other code than the evaluator to go on with.
#pragma once

#include <span>

#include "cpython/compat.h"
#include "cpython/live_frame.h"

namespace pyhook::cpython {

class Generator {
 public:
  explicit Generator(PyObject* object) noexcept;
  // One with no variables yet. `start` is the offset of its RETURN_GENERATOR.
  static Ref make(PyThreadState* thread, PyCodeObject* code, PyObject* globals, int start) noexcept;

  // As a call of the function with these parameters, but no frame hook sees it.
  static Ref make(PyThreadState* thread, PyObject* function,
                  std::span<PyObject* const> parameters) noexcept;

  void name_after(PyObject* function) const noexcept;
  // It has no field to spare, so the mark is a copy of its name that is not interned.
  [[nodiscard]] bool mark() const noexcept;
  [[nodiscard]] static bool is_marked(PyObject* object) noexcept;

  // Whether it is new or suspended, and no Python code has its frame.
  [[nodiscard]] bool is_resumable() const noexcept;
  [[nodiscard]] bool is_new() const noexcept;
  [[nodiscard]] bool is_suspended() const noexcept;
  [[nodiscard]] bool has_ended() const noexcept;  // and has let go of its frame
  // Whether it holds nothing beside its frame whose freeing could run Python.
  [[nodiscard]] bool is_bare() const noexcept;
  [[nodiscard]] PyObject* function() const noexcept;
  [[nodiscard]] PyCodeObject* code() const noexcept;
  [[nodiscard]] int offset() const noexcept;  // of the instruction at which it has stopped
  // Its variables and then its stack, in the form of `to_slot`.
  [[nodiscard]] std::span<PyObject*> slots() const noexcept;

  [[nodiscard]] bool is_running() const noexcept;
  // Marks it as running, and moves its slots out as plain pointers. `suspend` or `finish` follows.
  void move_out(PyObject** room) const noexcept;
  // Marks it as running, and gives its slots to a LiveFrame's.
  void enter(PyThreadState* thread, PyObject** live) const noexcept;
  // Takes a LiveFrame's slots, or a copy of them. It stays new if it was.
  void suspend(PyObject** live, int depth, int offset, bool moves) const noexcept;
  // Follows `suspend`. Python code that has kept the LiveFrame's frame object then has its own.
  void take_frame_object(const LiveFrame& live) const noexcept { live.pass_object_to(frame_); }
  // Follows `enter`. Unless it has been suspended meanwhile, it is finished.
  void leave(PyThreadState* thread) const noexcept;
  // Follows `suspend`, at the yield of a `yield from`.
  void mark_delegating() const noexcept;
  // Its slots must be empty.
  void finish() const noexcept;
  // For one that has ended, is bare, and has only the caller's reference, of any kind.
  void free_ended() const noexcept;

  // The generator that it waits for in a `yield from`, or null.
  [[nodiscard]] PyObject* delegate() const noexcept;
  void set_delegate(Ref iterator) const noexcept;
  // Between these two it looks as it would while its delegate runs.
  void link(PyThreadState* thread) const noexcept;
  void unlink(PyThreadState* thread) const noexcept;

 private:
  [[nodiscard]] char*& instruction() const noexcept;
  [[nodiscard]] bool is_delegating() const noexcept;

  PyGenObject* generator_;
  _PyInterpreterFrame* frame_;
};

}  // namespace pyhook::cpython
