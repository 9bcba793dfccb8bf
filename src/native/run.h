// One call of a kernel.
//
// Typed code borrows the objects that it works on. Before anything that can run Python, it brings
// real interpreter frames up to date, and they own all that it holds. Every slot of such a frame
// is null or an owned reference at all times.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <span>
#include <unordered_map>

#include "cpython/collector.h"
#include "cpython/debugger.h"
#include "cpython/live_frame.h"
#include "cpython/running_frame.h"
#include "cpython/stack.h"
#include "native/script.h"
#include "native/unforeseen.h"
#include "sampling/activity.h"

namespace pyhook::native {

// Compiled code nests no more frames than this, so it is entered only with as many to spare.
inline constexpr int kRecursionMargin = 32;

// A frame of the call. It lives on the data stack, behind the frame's slots.
struct Activation {
  cpython::LiveFrame frame;
  Script* script;
  Step* step;
  Activation* caller;
  PyObject* function;
  PyObject** stored;  // what each variable was last set to, which shows a store from outside
  Word level;
  Word born;  // by the kernel's clock

  [[nodiscard]] PyObject** stack() const noexcept { return frame.slots() + script->variables; }
  [[nodiscard]] PyObject* variable(Word index) const noexcept {
    return cpython::from_slot(frame.slots()[index]);
  }
  // Gives the old value.
  Ref exchange(Word index, Ref value) const noexcept {
    stored[index] = value.get();
    PyObject* const bits = cpython::to_slot(value.release());
    return Ref::steal(cpython::from_slot(std::exchange(frame.slots()[index], bits)));
  }
  void go_to(Step* next) noexcept {
    step = next;
    frame.locate(next->offset);
  }
  [[nodiscard]] bool is_changed(Word index) const noexcept {
    return stored[index] != variable(index);
  }
  // Whether it is traced, or has had a variable changed from outside.
  [[nodiscard]] bool is_disturbed(PyThreadState* thread) const noexcept {
    bool has_changed = false;
    for (Word index = 0; index < script->variables; ++index) {
      has_changed |= is_changed(index);
    }
    return has_changed || frame.is_traced(thread);
  }
  void clear_stack(Word depth) const noexcept {
    PyObject** const first = stack() + depth;
    for (PyObject** slot = stack() + script->stack_size - 1; slot >= first; --slot) {
      if (*slot != nullptr) {
        const Ref dropped = Ref::steal(std::exchange(*slot, nullptr));
      }
    }
  }
};

// The functions that a kernel has come to.
struct Callee {
  Script* script = nullptr;
  Word calls_to_wait = 0;  // before the Python side is asked for the script, if not negative
  bool is_timed = false;   // A long call counts for many.
};

struct RecentCallee {
  const PyObject* code;
  Script* script;
};

// It serves one decorated function, or all the hot code of the program.
struct Kernel {
  [[nodiscard]] bool serves_program() const noexcept { return script == nullptr; }
  // Tells the sampler of its steps, and hears whether it may make more.
  void refresh() noexcept;

  PyObject head;
  vectorcallfunc call;
  PyObject* unit;  // owned: the Python side, which compiles and keeps all else alive
  PyObject* function;
  Script* script;
  std::unordered_map<PyObject*, Callee>* callees;       // owned; by code object
  std::unordered_map<PyObject*, Script*>* roots;        // owned; those that the sampler has found
  std::unordered_map<PyObject*, PyObject*>* wrapped;    // owned; the functions in decorators
  std::array<std::array<RecentCallee, 2>, 128> recent;  // callees, by a hash of their code
  Word warm_up;                                         // the steps that are worth a compile
  Word clock;                                           // the steps that the driver has run
  Word epoch;                                           // the clock at the last compile
  Word reported;                                        // the clock when the sampler was last told
  bool compiles;     // If not, the evaluator gets all that has no compiled code.
  bool has_stopped;  // It has been compiled too often, or for too long.
  bool is_waiting;   // for a compile in the background
};

inline constexpr std::uint8_t kAlwaysSet = 1;  // for a poll that is to fire
inline bool has_company = false;  // whether several threads have lately let go of the GIL
struct Stretch;

// Past this, the rest of the C stack belongs to the program's own recursion.
inline Word stack_limit_of(PyThreadState* thread) noexcept {
  static constinit std::uint64_t last_thread = 0;
  static constinit Word limit = 0;
  if (thread->id != last_thread) [[unlikely]] {
    static_cast<void>(cpython::stack_left());
    limit = static_cast<Word>(cpython::stack_bounds.bottom + cpython::stack_bounds.size / 4 * 3);
    last_thread = thread->id;
  }
  return limit;
}
struct LazyArrays;
struct LazyFrames;

// What one native function has left behind at an exit.
struct Spill {
  explicit Spill(const Word* end) noexcept
      : variant(*std::bit_cast<Variant*>(*std::bit_cast<const Word*>(end[-1]))),
        check(end[-2]),
        words(end - 3 - end[-3]) {}

  Variant& variant;
  Word check;
  const Word* words;  // They start where the callee's spill ends.
};

struct Run {
  Run(Kernel& running, PyThreadState* current) noexcept
      : breaker(cpython::eval_breaker(current)),
        stack_limit(stack_limit_of(current)),
        thread(current),
        tracer(current->c_tracefunc),
        kernel(&running) {}

  Activation& push(PyObject* function, Script& script) noexcept;
  void pop() noexcept;
  // Takes an object whose freeing runs no Python, and lends it back.
  PyObject* keep(PyObject* object) noexcept {
    if (object != nullptr) {
      temporaries.push_back(Ref::steal(object));
    } else {
      PyErr_Clear();
    }
    return object;
  }
  // Lets go of a reference. If that would run Python, it waits among the temporaries.
  void drop(PyObject* object) noexcept {
    if (Py_REFCNT(object) != 1) {
      const Ref dropped = Ref::steal(object);
    } else {
      destroy(object);
    }
  }
  void destroy(PyObject* object) noexcept;
  void drain() noexcept;
  // After a variant that began at this level has given its result.
  [[gnu::always_inline]] PyObject* end_variant(Word level, PyObject* result) noexcept {
    if (!temporaries.empty() || !spares.empty()) [[unlikely]] {
      drain();
    }
    while (depth() > level) {
      pop();
    }
    if (std::exchange(out_of_memory, false)) [[unlikely]] {
      const Ref dropped = Ref::steal(result);
      return PyErr_NoMemory();
    }
    return result;
  }
  // Takes a temporary that is about to be freed, if it is an array that is worth using again.
  void keep_spare(Ref& dead) noexcept;
  // Has the next poll exit, if the collector is due. It cannot run in typed code.
  void note_allocation() noexcept;
  void note_many_objects() noexcept;
  // Not near the end of the stack, nor at exit: the program must not see an error of ours.
  [[nodiscard]] bool may_compile() const noexcept;
  // Calls a method of the kernel's Python side.
  template <class... Arguments>
  Ref ask(const char* method, const char* format, Arguments... arguments) const noexcept {
    const cpython::Untraced untraced;
    const HookPause pause;
    return Ref::steal(PyObject_CallMethod(kernel->unit, method, format, arguments...));
  }
  // It has to see the calls from here on, so no code may run that has them compiled in.
  [[nodiscard]] bool has_new_tracer() const noexcept {
    return thread->c_tracefunc != tracer || has_other_hook();
  }
  // Such as torch.compile's, which a program that nobody has decorated may set at any time.
  [[nodiscard]] bool has_other_hook() const noexcept;
  // Null if that frame has not been pushed.
  [[nodiscard]] Activation* at_level(Word level) const noexcept {
    Activation* found = level < depth() ? top : nullptr;
    while (found != nullptr && found->level != level) {
      found = found->caller;
    }
    return found;
  }
  [[nodiscard]] Word depth() const noexcept { return top != nullptr ? top->level + 1 : 0; }

  // Compiled code reads and writes these.
  const volatile std::uint8_t* breaker;
  const volatile std::uint8_t* first_alarm = has_company ? &kAlwaysSet : breaker;
  const volatile std::uint8_t* alarm = nullptr;  // what a stretch polls, starting with the above
  Stretch* stretch = nullptr;                    // while the GIL is let go of
  Word stack_limit;
  Word calls_left = 0;
  Word has_finalisers = 0;       // among the temporaries
  PyObject* function = nullptr;  // that a variant is entered for
  Word exit = 0;                 // the count of its words, and in the low half its check
  PyObject* witness = nullptr;   // the object that failed a check

  PyThreadState* thread;
  Py_tracefunc tracer;  // at the start of the call
  Kernel* kernel;
  PyObject* generator = nullptr;                // whose frame is the outermost, if any
  cpython::RunningFrame* taken_over = nullptr;  // from the evaluator, which still waits for it
  Activation* top = nullptr;
  LazyFrames* lazy_frames = nullptr;  // of the innermost caller, while they are not pushed
  Word base = 0;                      // the level of the running variant's outermost frame
  Outcome outcome = kPending;         // of the generic form after which compiled code left
  Ref returned;          // by the call after which it left, if that outcome is kReturned
  int float_errors = 0;  // overflow, invalid and division by zero, from the lowest bit
  bool out_of_memory = false;
  std::vector<Ref> temporaries;
  std::vector<Ref> spares;  // large arrays that have died since the temporaries were last drained
  Ref scratch;              // an array of bytes, which whole-array stores use again and again
  std::vector<std::shared_ptr<LazyArrays>> lazy_arrays;
  // For each native function that is being left, innermost first: its words, and then a `Spill`.
  std::vector<Word> spilled;
};

// Objects that the Python side hands over once.
struct Shared {
  PyObject* yield_stub = nullptr;  // code that does no more than let the evaluator look up
  PyObject* warnings = nullptr;    // the module
  PyObject* each = nullptr;        // a generator expression that passes on its items
  PyObject* skipped = nullptr;     // what a filter's stand-in gives for an item that is left out
  PyObject* ended = nullptr;       // what an iterator's stand-in gives at its end
  PyObject* decorator = nullptr;   // the type of a decorated function
  vectorcallfunc call_function = nullptr;  // what every plain function is called through
  destructor free_instance = nullptr;      // what frees an instance of any class written in Python
  void** numpy = nullptr;                  // NumPy's table of C functions
  PyCodeObject* return_stub = nullptr;     // These two end a frame with the value on its stack.
  PyCodeObject* raise_stub = nullptr;
  Activity* activity = nullptr;
  int* collector_switch = nullptr;
  _PyFrameEvalFunction* hook = nullptr;
  Word exit_countdown = -1;  // code compiled for testing exits when this reaches zero
};
inline Shared shared;

inline bool Run::has_other_hook() const noexcept {
  return *shared.hook != nullptr && !shared.activity->is_own(*shared.hook) &&
         kernel->serves_program();
}

inline void Run::note_allocation() noexcept {
  if (cpython::young->count > cpython::most_young) [[unlikely]] {
    note_many_objects();
  }
}

inline void Kernel::refresh() noexcept {
  if (serves_program()) {
    shared.activity->steps += clock - std::exchange(reported, clock);
    shared.activity->is_waiting = is_waiting;
  }
  compiles = !has_stopped && (!serves_program() || (!is_waiting && shared.activity->may_spend));
}

// Runs a stub in a frame that tracebacks and `sys._getframe` skip. Null inputs become None.
Ref run_stub(Run& run, PyObject* stub, std::span<PyObject* const> inputs) noexcept;
// Lets signal handlers, other threads and the collector run. False if one of them raises.
bool yield_now(Run& run) noexcept;
inline bool yield_if_asked(Run& run) noexcept { return *run.breaker == 0 || yield_now(run); }

// A dict from the index of each slot that is in use.
Ref slots_by_index(std::span<PyObject* const> slots) noexcept;

// Builds the object that `shape` describes from spilled words.
Ref box_shape(PyObject* shape, const Word* words) noexcept;
// Fills in the frames after an exit, and says how the innermost one goes on.
Outcome restore_frames(Run& run) noexcept;

PyTypeObject* kernel_type() noexcept;
PyObject* call_kernel(PyObject* self, PyObject* const* arguments, std::size_t count,
                      PyObject* keywords) noexcept;

// The same for the program's kernel, which asks the hook for the function.
PyObject* call_offered(PyObject* self, PyObject* const* arguments, std::size_t count,
                       PyObject* keywords) noexcept;
// Runs the evaluator's current frame from the loop at this offset, for as long as that pays.
PyObject* take_over_loop(PyObject* self, PyObject* offset) noexcept;

// A run-time function, by the name under which compiled code calls it.
struct Symbol {
  const char* name;
  void* address;
};
template <class Function>
Symbol symbol(const char* name, Function* function) noexcept {
  return {name, reinterpret_cast<void*>(function)};
}
// Each file of routines has one. No routine runs Python code unless it says so. One that gives
// null or zero has done nothing, and compiled code then exits.
struct Routines {
  Routines(std::initializer_list<Symbol> symbols) noexcept { all().insert(all().end(), symbols); }
  static std::vector<Symbol>& all() noexcept {
    static std::vector<Symbol> symbols;
    return symbols;
  }
};

struct NamedForm {
  const char* name;
  GenericForm form;
  // The same for compiled code: the outcome, or -1 if it has to exit.
  Word (*perform)(Run* run, Step* step, PyObject** top) noexcept;
};
// Each file of generic forms has one.
struct Forms {
  Forms(std::initializer_list<NamedForm> forms) noexcept { all().insert(all().end(), forms); }
  static std::vector<NamedForm>& all() noexcept {
    static std::vector<NamedForm> forms;
    return forms;
  }
};

Outcome call_form(Run& run, Step& step, PyObject** top) noexcept;
Outcome load_method_form(Run& run, Step& step, PyObject** top) noexcept;
Outcome send_form(Run& run, Step& step, PyObject** top) noexcept;
Outcome unpack_form(Run& run, Step& step, PyObject** top) noexcept;
Outcome for_iter_form(Run& run, Step& step, PyObject** top) noexcept;
Outcome call_unpacked_form(Run& run, Step& step, PyObject** top) noexcept;
// A step that is likely to call a Python function, as compiled code makes it.
Outcome perform_call(Run& run, Step& step, PyObject** top) noexcept;

// Whether one of the call's frames is traced now, or has had a variable changed from outside.
bool is_disturbed(Run& run) noexcept;

// How deep a routine may follow nested objects. CPython may count several calls for each level
// against its recursion limit, and each takes room on the C stack here.
inline Word levels_within(Word calls_left) noexcept {
  constexpr Word kCallsPerLevel = 8;
  constexpr Word kDeepest = 100;
  return std::min(calls_left / kCallsPerLevel, kDeepest);
}

}  // namespace pyhook::native
