// A function's instructions in the form that is the same on every version of CPython.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "cpython/lookups.h"

namespace pyhook::native {

using Word = std::int64_t;

struct Run;
struct Script;
struct Step;
struct Variant;

// What came of an instruction.
enum Outcome : std::int8_t { kReraised = -2, kRaised, kNext, kJumped, kReturned, kPending };

// An instruction's generic form. `top` is just past its operands, and every slot from there on is
// null. It leaves its results in place of the operands.
using GenericForm = Outcome (*)(Run& run, Step& step, PyObject** top) noexcept;

// The kinds of value that a step has been seen to give, in one of its places.
struct Samples {
  struct Kind {
    const PyTypeObject* type;
    std::uintptr_t detail;
    bool operator==(const Kind&) const = default;
  };
  std::array<Kind, 7> kinds{};
  std::size_t count = 0;
};

// How many steps the driver has run for a loop or a function since the last compile.
struct Heat {
  Word epoch = 0;
  Word total = 0;
  Word turns = 0;  // or calls
  Word last = 0;   // the clock when it was last added to
  Word stay = 0;   // the part of the total since the loop was entered
};

// The steps of one script alone. Another's compile does not reset them, as it does heat.
struct Backlog {
  Word epoch = 0;
  Word total = 0;
  Word carried = 0;  // the part of the total from before this epoch
};

// A script that comes to a cold step more often than this has those profiled and compiled too.
inline constexpr int kOftenRaised = 16;

inline void count_up(int& count) noexcept {
  constexpr int kMost = 1'000'000'000;
  count += static_cast<int>(count < kMost);
}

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
  bool is_cold = false;  // Every way on from it raises.
  int runs = 0;          // in the driver
  int raises = 0;
  int computes = 0;    // how often it has had to compute an attribute, or to leave a match to `re`
  Word lazy_gain = 0;  // the calls that have pushed no frames, less twice those that have
  Variant* variant = nullptr;  // enters the loop
  PyObject* value = nullptr;
  PyObject* stub = nullptr;     // code that has the evaluator run this one instruction
  PyObject* special = nullptr;  // the name of the method that it may call
  int special_depth = 0;        // how far down the stack that method's object lies
  Script* callee = nullptr;     // of the last call
  Script* reached = nullptr;    // of the last call that C code has made for it
  // The builtin that was first given a generator expression here, or the class of a loop's first
  // adaptor.
  PyObject* folder = nullptr;
  Script* fold = nullptr;        // joins the two, or makes the adaptor's turn
  PyObject* stand_in = nullptr;  // the function of the second
  bool is_intercepted = false;   // The builtin or iterator here calls Python that does much work.
  // How often compiled code is still to run it under the frame hook. If negative, always.
  std::int8_t hooks_left = 2;
  bool hooks_frames = false;  // The hook has stayed on in a frame of the evaluator's.
  bool gathers = false;       // The fold only makes a list for the builtin.
  Word hook_gain = 0;         // in steps, from the frames that have come by way of the hook
  cpython::NameCache cache;
  Heat heat;
  std::vector<Samples> samples;  // The first step has those of the parameters.
};

struct Script {
  PyObject* owner = nullptr;
  PyCodeObject* code = nullptr;
  int variables = 0;
  int stack_size = 0;
  int parameters = 0;
  bool is_interpreted = false;  // Compiling it has failed, or would not pay.
  Variant* variant = nullptr;   // enters the function
  Heat heat;
  Backlog backlog;
  Word price = 0;  // the further steps that another compile has to be worth, after a large one
  std::chrono::nanoseconds in_loops{};  // in variants for them, of which the profile has nothing
  Word resumptions = 0;                 // of a generator, by the run-time
  Word levels_passed = 0;               // of `yield from`, in all of those
  Word hooked_steps = 0;  // of its longest call that has come by way of the frame hook
  bool raises_often = false;
  bool is_counted = true;  // towards the limit on recursion
  bool is_fold = false;    // a generator expression, joined with the builtin that consumes it
  std::vector<Step> steps;
  std::vector<Step*> stops;  // of a generator: its start, and then its yields
};

// One piece of machine code: for a function's start, for a loop's header, or for a helper.
struct Variant {
  // Gives the result, or null after an exit.
  using Code = PyObject* (*)(Run* run, const Word* table, PyObject* const* inputs);

  // False, with nothing counted, if this entry makes it worth better machine code.
  bool count_entry() noexcept {
    const bool is_due = entries_left == 1;
    entries_left -= static_cast<Word>(!is_due);
    return !is_due;
  }

  // It has run until another thread wanted a turn, which counts for more than an entry.
  void count_interruption() noexcept { entries_left -= std::max<Word>(entries_left, 0) / 2; }

  PyObject* owner = nullptr;
  Code code = nullptr;
  PyObject* exits = nullptr;     // a tuple, with a description for each check
  PyObject* function = nullptr;  // the only one that it is for, if any
  bool makes_calls = false;
  std::uintptr_t marker = 0;   // what `Activity::compiled` is while it runs
  Word entries_left = 0;       // At one, it is worth better machine code.
  Word waste = 0;              // the steps that its exits have cost
  std::vector<Word> table;     // Its first word is the variant's own address.
  std::vector<Word> failures;  // for each check
};

}  // namespace pyhook::native
