// What compiled code calls to keep the interpreter's frames up to date.
#include <bit>
#include <new>

#include "cpython/imports.h"
#include "cpython/instances.h"
#include "cpython/stack.h"
#include "native/lazy_arrays.h"
#include "native/lazy_frames.h"
#include "native/objects.h"
#include "native/profile.h"
#include "native/run.h"

namespace pyhook::native {

Activation& Run::push(PyObject* function, Script& script) noexcept {
  constexpr int kOwnWords = sizeof(Activation) / sizeof(Word);
  const int slots = script.variables + script.stack_size;
  const int words = slots + script.variables;
  // It is built in place, since a copy would wait for the stores that have just been made.
  PyObject** const stored = cpython::LiveFrame::reserve(thread, words + kOwnWords) + slots;
  top = new (stored + script.variables)
      Activation{cpython::LiveFrame::push(thread, function, script.code, words, kOwnWords),
                 &script,
                 script.steps.data(),
                 top,
                 function,
                 stored,
                 depth(),
                 kernel->clock};
  if (!script.is_counted) {
    top->frame.leave_uncounted(thread);
  }
  return *top;
}

void Run::pop() noexcept {
  top->clear_stack(0);
  if (top->script->is_fold) {  // its last variable is not one of the code's
    top->exchange(top->script->variables - 1, {});
  }
  const cpython::LiveFrame frame = top->frame;
  top = top->caller;
  frame.pop(thread);
}

bool Run::may_compile() const noexcept {
  constexpr int kCallsToCompile = 150;
  return cpython::recursion_left(thread) > kCallsToCompile && !cpython::stack_exhausted() &&
         !cpython::is_finalizing() &&
         !(kernel->serves_program() &&
           (cpython::traces_memory() || cpython::is_importing_library()));
}

void Run::note_many_objects() noexcept {
  static constexpr std::uint8_t kDue = 1;
  if (cpython::is_collection_overdue(thread)) {
    breaker = &kDue;
  }
}

bool yield_now(Run& run) noexcept {
  const HookPause pause;
  if (run.breaker != cpython::eval_breaker(run.thread)) {
    run.breaker = cpython::eval_breaker(run.thread);
    // Any allocation starts the collector. This type has no free list to take one from.
    const Ref allocated = Ref::steal(PyCell_New(nullptr));
    PyErr_Clear();
  }
  run.kernel->refresh();
  const bool is_quiet = static_cast<bool>(run_stub(run, shared.yield_stub, {}));
  run.kernel->refresh();
  return is_quiet;
}

Ref run_stub(Run& run, PyObject* stub, std::span<PyObject* const> inputs) noexcept {
  PyCodeObject* const code = cpython::as_code(stub);
  const cpython::LiveFrame frame = cpython::LiveFrame::push(
      run.thread, run.top->function, code, code->co_nlocalsplus + code->co_stacksize);
  PyObject** slot = frame.slots();
  for (PyObject* const input : inputs) {
    *slot++ = cpython::to_slot(Ref::borrow(input != nullptr ? input : Py_None).release());
  }
  return Ref::steal(frame.resume(run.thread, 0, 0));
}

Ref slots_by_index(std::span<PyObject* const> slots) noexcept {
  const cpython::NoCollection no_collection;
  Ref found = Ref::steal(PyDict_New());
  for (std::size_t index = 0; found && index < slots.size(); ++index) {
    const Ref key = Ref::steal(PyLong_FromSize_t(index));
    PyObject* const value = cpython::from_slot(slots[index]);
    if (!key || (value != nullptr && PyDict_SetItem(found.get(), key.get(), value) != 0)) {
      return {};
    }
  }
  return found;
}

bool is_disturbed(Run& run) noexcept {
  for (Activation* each = run.top; each != nullptr && each->level >= run.base;
       each = each->caller) {
    if (each->frame.is_exposed() && each->is_disturbed(run.thread)) {
      return true;
    }
  }
  return false;
}

namespace {

// Pushes the frame at this level unless it is there. `call` is where its caller stands.
Activation* enter(Run* run, Word level, PyObject* function, Script* script, Step* call) noexcept {
  if (Activation* const found = run->at_level(run->base + level)) {
    return found;
  }
  if (call != nullptr) {
    run->top->go_to(call);
  } else if (run->lazy_frames != nullptr) {
    push_lazy_frames(*run, true);
  }
  return &run->push(function, *script);
}

void pop_from(Run* run, Word level) noexcept {
  if (run->depth() > run->base + level) {
    run->pop();
  }
}

Word is_held(Run* run, Word level) noexcept {
  return static_cast<Word>(run->depth() > run->base + level && run->top->frame.is_held());
}

void locate(Activation* activation, Step* step) noexcept { activation->go_to(step); }

void set_variable(Activation* activation, Word index, PyObject* owned) noexcept {
  activation->exchange(index, Ref::steal(owned));
}

void set_slot(PyObject** slot, PyObject* owned) noexcept {
  const Ref old = Ref::steal(std::exchange(*slot, owned));
}

// Gives the reference that a slot has, if the frame is there.
PyObject* take(Run* run, Word level, Word index) noexcept {
  const Activation* const activation = run->at_level(run->base + level);
  if (activation == nullptr) {
    return nullptr;
  }
  return index < activation->script->variables
             ? activation->exchange(index, {}).release()
             : std::exchange(activation->frame.slots()[index], nullptr);
}

void drain(Run* run) noexcept { run->drain(); }

// Frees the temporaries that are not in use. A number in use may be an item of one that goes.
void sweep(Run* run, PyObject* const* in_use, Word count) noexcept {
  std::vector<Ref>& all = run->temporaries;
  const std::span roots(in_use, count);
  const auto is_in_use = [roots](const Ref& each) { return std::ranges::count(roots, each.get()); };
  if (std::ranges::all_of(all, is_in_use)) {
    return;
  }
  drop_lazy_arrays(*run, roots);
  const std::size_t old_size = all.size();
  for (PyObject* const root : roots) {
    const auto is_root = [root](const Ref& each) { return each.get() == root; };
    if (root != nullptr &&
        (std::ranges::any_of(all, is_root) || (!is_array(root) && is_atom(root)))) {
      all.push_back(Ref::borrow(root));
    }
  }
  for (Ref& each : std::span(all.data(), old_size)) {
    run->keep_spare(each);
  }
  all.erase(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(old_size));
}

void leave(Run* run, const Word* words, const Word* table) noexcept {
  constexpr Word kUnit = 1ULL << 32U;
  const Word count = run->exit / kUnit;
  const Word check = run->exit % kUnit;
  run->spilled.reserve(64);
  run->spilled.insert(run->spilled.end(), words, words + count);
  run->spilled.insert(run->spilled.end(), {count, check, std::bit_cast<Word>(table)});
}

// Counts the runs of a generic form that was compiled with no profile. True when one would pay.
// A large array of which nothing was known counts for many runs.
Word observe(Word* count, PyObject* unknown) noexcept {
  constexpr Word kHot = 300;
  constexpr Word kStepsPerRun = 100;
  const Word before = *count;
  *count += 1 + (unknown != nullptr ? steps_for_array(unknown) / kStepsPerRun : 0);
  return static_cast<Word>(before < kHot && *count >= kHot);
}

Word is_exit_forced() noexcept {
  const Word left = shared.exit_countdown;
  shared.exit_countdown -= static_cast<Word>(left > 0);
  return static_cast<Word>(left == 1);
}

const Routines kRoutines{
    symbol("enter", enter),
    symbol("pop_from", pop_from),
    symbol("is_held", is_held),
    symbol("locate", locate),
    symbol("set_variable", set_variable),
    symbol("set_slot", set_slot),
    symbol("take", take),
    symbol("drain", drain),
    symbol("sweep", sweep),
    symbol("observe", observe),
    symbol("leave", leave),
    symbol("is_exit_forced", is_exit_forced),
};

}  // namespace
}  // namespace pyhook::native
