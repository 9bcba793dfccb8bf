// A function's instructions in the form that is the same on every version of CPython.
#pragma once

#include <cstdint>
#include <vector>

#include "cpython/lookups.h"

namespace pyhook::native {

using Word = std::int64_t;

struct Run;
struct Step;
struct Variant;

// What came of an instruction.
enum Outcome : std::int8_t { kReraised = -2, kRaised, kNext, kJumped, kReturned, kPending };

// An instruction's generic form. `top` is just past its operands, and every slot from there on is
// null. It leaves its results in place of the operands.
using GenericForm = Outcome (*)(Run& run, Step& step, PyObject** top) noexcept;

// The objects in steps, scripts and variants are borrowed from the Python side of their kernel.
struct Step {
  GenericForm form = nullptr;
  int argument = 0;
  int depth = 0;  // of the value stack before it
  int pops = 0;
  int pushes = 0;
  int offset = 0;   // in the bytecode
  int resume = -1;  // where the evaluator can take over before this step, if it can
  Step* target = nullptr;
  Step* handler = nullptr;
  bool handler_wants_offset = false;
  bool is_header = false;
  bool reaches_loop = false;
  int heat = 0;                // of a loop's header
  Variant* variant = nullptr;  // enters the loop
  PyObject* value = nullptr;
  PyObject* stub = nullptr;  // code that has the evaluator run this one instruction
  cpython::NameCache cache;
};

struct Script {
  PyObject* owner = nullptr;
  PyCodeObject* code = nullptr;
  int variables = 0;
  int stack_size = 0;
  bool is_fold = false;  // a generator expression, joined with the builtin that consumes it
  std::vector<Step> steps;
};

// One piece of machine code, for a function's start or for a loop's header.
struct Variant {
  // Gives the result, or null after an exit.
  using Code = PyObject* (*)(Run* run, Word* table, PyObject* const* inputs);

  PyObject* owner = nullptr;
  Code code = nullptr;
  PyObject* exits = nullptr;  // a tuple, with a description for each check
  bool makes_calls = false;
  std::vector<Word> table;
  std::vector<Word> failures;  // for each check
};

}  // namespace pyhook::native
