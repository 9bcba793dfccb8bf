// The interpreter frames that a PEP 523 hook is handed.
#pragma once

#include <pyhook/ref.h>

#include <span>

namespace pyhook::cpython {

using Frame = _PyInterpreterFrame;
using Evaluator = _PyFrameEvalFunction;

Evaluator current_evaluator() noexcept;
Evaluator default_evaluator() noexcept;
void set_evaluator(Evaluator evaluator) noexcept;

PyCodeObject* code_of(Frame* frame) noexcept;
PyFunctionObject* function_of(Frame* frame) noexcept;

// True for a function's frame that has not started; false for a resumed generator, a module
// or a class body.
bool is_function_entry(Frame* frame) noexcept;

// The bound parameters. One that will become a cell is still the raw value.
void read_parameters(Frame* frame, std::span<PyObject*> parameters) noexcept;

// Does what the evaluator owes a frame that will not run.
void discard(PyThreadState* thread, Frame* frame) noexcept;

// One pointer of ours on each code object. `release` is called when the code dies.
class CodeSlot {
 public:
  explicit CodeSlot(freefunc release) noexcept;

  // False if other extensions have taken every index.
  [[nodiscard]] bool available() const noexcept { return index_ >= 0; }
  [[nodiscard]] void* get(PyCodeObject* code) const noexcept;
  [[nodiscard]] bool set(PyCodeObject* code, void* value) const noexcept;

 private:
  Py_ssize_t index_;
};

}  // namespace pyhook::cpython
