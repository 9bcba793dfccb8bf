// The tables that a compiled function runs against, and the state of one call of it.
#pragma once

#include <vector>

#include "native/isolation.h"
#include "native/layout.h"

namespace pyhook::native {

// The side effects that a call has had, as bits.
struct Effects {
  static constexpr Word kWroteArray = 1;
  static constexpr Word kIrreversible = 2;
};

// A parameter, or a value that is fetched on each call, such as a global array.
struct Input {
  Py_ssize_t parameter = -1;  // where the path starts, if not at `root`
  Ref root;
  Ref path;  // a tuple of (is attribute, key)
  ValueLayout layout;
  Ref on_mismatch;  // raises; called with a value that does not fit
};

// An operation that compiled code may leave to the interpreter.
struct SlowPath {
  ValueLayout operands;
  ValueLayout result;
  Ref perform;      // (*operands) -> result
  Ref on_mismatch;  // raises; called with (can fall back, a result that does not fit)
};

struct Call;

struct Program {
  // Gives -1 with an exception set, or else the call's effects.
  using Code = Word (*)(Call*, const Word* inputs, Word* result);

  // Null with an exception set. `description` is built by pyhook/backends/numba/_link.py.
  static std::unique_ptr<Program> parse(PyObject* description);
  void traverse(Visitor& visit) const noexcept;

  Code code = nullptr;
  Ref machine_code;  // keeps `code` mapped
  std::vector<Input> inputs;
  ValueLayout result;
  std::vector<SlowPath> slow_paths;
  std::vector<ValueLayout> allocated;  // of the arrays, and the lists' items, that the code makes
  Ref fallback;                        // the exception class
  // Takes (can fall back, overflow, underflow, invalid); null if NumPy would report none of them.
  Ref on_float_error;
  bool recursive = false;
  bool may_give_up = false;
  Exposure irreversible_at = Exposure::none;  // see Isolation::begin
  Word input_width = 0;
};

struct RecursionLimits {
  Word stack_limit = 0;
  Word depth_limit = 0;
  Word entries = 0;  // counts recursive calls, to poll for Ctrl-C every so often
};

struct Call {
  explicit Call(const Program& called) noexcept
      : program(&called), isolation(called.fallback.get()) {}

  [[nodiscard]] bool can_fall_back(Word effects) const noexcept {
    const Undo& undo = isolation.undo();
    return effects == 0 || (effects == Effects::kWroteArray && (undo.saved() || undo.bytes() == 0));
  }
  // NumPy has to report float errors, so the processor's flags are cleared before the code runs and
  // read after it.
  void forget_float_errors() const noexcept;
  // False with an exception set.
  [[nodiscard]] bool report_float_errors(Word effects) noexcept;

  RecursionLimits limits;  // comes first, where compiled code looks for it
  const Program* program;
  Word blocking_effects = 0;  // the effects that kept a failed call from the interpreter
  Isolation isolation;
};

}  // namespace pyhook::native
