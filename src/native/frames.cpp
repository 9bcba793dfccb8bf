// What compiled code calls to keep the interpreter's frames up to date.
#include <bit>
#include <cstring>
#include <new>

#include "cpython/stack.h"
#include "native/objects.h"
#include "native/run.h"

namespace pyhook::native {

Activation& Run::push(PyObject* function, Script& script) noexcept {
  constexpr int kOwnWords = sizeof(Activation) / sizeof(Word);
  const int slots = script.variables + script.stack_size;
  const cpython::LiveFrame frame =
      cpython::LiveFrame::push(thread, function, script.code, slots + script.variables + kOwnWords);
  PyObject** const stored = frame.slots() + slots;
  top = new (stored + script.variables)
      Activation{frame, &script, script.steps.data(), top, function, stored, depth()};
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
         !cpython::is_finalizing();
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

bool is_disturbed(Run& run) noexcept {
  for (Activation* each = run.top; each != nullptr && each->level >= run.base;
       each = each->caller) {
    if (!each->frame.is_exposed()) {
      continue;
    }
    bool changed = each->frame.is_traced(run.thread);
    for (int index = 0; index < each->script->variables; ++index) {
      changed |= std::exchange(each->stored[index], each->variable(index)) != each->variable(index);
    }
    if (changed) {
      return true;
    }
  }
  return false;
}

namespace {

// Pushes the frame at this level unless it is there. `call` is where its caller stands.
Activation* enter(Run* run, Word level, PyObject* function, Script* script, Step* call) noexcept {
  level += run->base;
  if (level < run->depth()) {
    Activation* found = run->top;
    while (found->level != level) {
      found = found->caller;
    }
    return found;
  }
  if (call != nullptr) {
    run->top->go_to(call);
  }
  return &run->push(function, *script);
}

void pop_from(Run* run, Word level) noexcept {
  if (run->depth() > run->base + level) {
    run->pop();
  }
}

void locate(Activation* activation, Step* step) noexcept { activation->go_to(step); }

void set_variable(Activation* activation, Word index, PyObject* owned) noexcept {
  activation->exchange(index, Ref::steal(owned));
}

void set_slot(PyObject** slot, PyObject* owned) noexcept {
  const Ref old = Ref::steal(std::exchange(*slot, owned));
}

// Empties a slot where that runs no finaliser.
Word release(Run* run, Word level, Word index) noexcept {
  if (run->depth() <= run->base + level) {
    return 1;
  }
  const Activation* const activation = enter(run, level, nullptr, nullptr, nullptr);
  const bool is_variable = index < activation->script->variables;
  PyObject*& slot = activation->frame.slots()[index];
  PyObject* const old = cpython::from_slot(slot);
  if (old == nullptr) {
    return 1;
  }
  const bool is_last = Py_REFCNT(old) == 1;
  if (is_last && !is_freed_quietly(old)) {
    return 0;
  }
  Ref taken = is_variable ? activation->exchange(index, {}) : Ref::steal(std::exchange(slot, {}));
  if (is_last) {
    run->keep(taken.release());
  }
  return 1;
}

void drain(Run* run) noexcept { run->temporaries.clear(); }

// Frees the temporaries that are not in use. A number in use may be an item of one that goes.
void sweep(Run* run, PyObject* const* in_use, Word count) noexcept {
  std::vector<Ref>& all = run->temporaries;
  const std::span roots(in_use, count);
  const auto is_in_use = [roots](const Ref& each) { return std::ranges::count(roots, each.get()); };
  if (std::ranges::all_of(all, is_in_use)) {
    return;
  }
  const std::size_t old_size = all.size();
  for (PyObject* const root : roots) {
    const auto is_root = [root](const Ref& each) { return each.get() == root; };
    if (root != nullptr && (is_atom(root) || std::ranges::any_of(all, is_root))) {
      all.push_back(Ref::borrow(root));
    }
  }
  all.erase(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(old_size));
}

// The next generic form raises the MemoryError, so that boxing needs no check of its own.
PyObject* or_note_failure(Run* run, PyObject* object) noexcept {
  if (object == nullptr && PyErr_Occurred() != nullptr) [[unlikely]] {
    PyErr_Clear();
    run->out_of_memory = true;
    return Ref::borrow(Py_None).release();
  }
  return object;
}

PyObject* box_int(Run* run, Word value) noexcept {
  return or_note_failure(run, PyLong_FromLongLong(value));
}

PyObject* box_long(Run* run, Word low, Word middle, Word high) noexcept {
  return or_note_failure(run, make_long({low, middle, high}));
}

PyObject* box_float(Run* run, double value) noexcept {
  return or_note_failure(run, PyFloat_FromDouble(value));
}

// A variable keeps the object that it has, if that is the same float, since a NaN is found by it.
PyObject* box_float_variable(Run* run, Activation* activation, Word index, double value) noexcept {
  PyObject* const old = activation->variable(index);
  const bool is_same = old != nullptr && PyFloat_CheckExact(old) &&
                       std::bit_cast<Word>(PyFloat_AS_DOUBLE(old)) == std::bit_cast<Word>(value);
  return is_same ? Ref::borrow(old).release() : box_float(run, value);
}

PyObject* box_scalar(Run* run, PyObject* type, Word bits) noexcept {
  return or_note_failure(run, make_scalar(type, std::span(&bits, 1)).release());
}

// A variable that may be unbound, and is otherwise a number of this class.
PyObject* box_optional(Run* run, Word is_bound, PyObject* type, Word bits) noexcept {
  if (is_bound == 0) {
    return nullptr;
  }
  if (type == as_object(&PyFloat_Type)) {
    return box_float(run, std::bit_cast<double>(bits));
  }
  return type == as_object(&PyLong_Type) ? box_int(run, bits) : box_scalar(run, type, bits);
}

// These two take the references to the parts.
PyObject* box_tuple(Run* run, PyObject* const* parts, Word count) noexcept {
  const cpython::NoCollection no_collection;
  PyObject* const tuple = PyTuple_New(count);
  if (tuple != nullptr) {
    std::copy_n(parts, count, PySequence_Fast_ITEMS(tuple));
  }
  return or_note_failure(run, tuple);
}

PyObject* box_slice(Run* run, PyObject* start, PyObject* stop, PyObject* step) noexcept {
  const cpython::NoCollection no_collection;
  const std::array parts{Ref::steal(start), Ref::steal(stop), Ref::steal(step)};
  return or_note_failure(run, PySlice_New(start, stop, step));
}

PyObject* box(Run* run, PyObject* shape, const Word* words) noexcept {
  const cpython::NoCollection no_collection;
  return or_note_failure(run, box_shape(shape, words).release());
}

void leave(Run* run, Word check, const Word* words, Word count) noexcept {
  run->spilled.reserve(64);
  run->spilled.insert(run->spilled.end(), words, words + count);
  run->spilled.push_back(count);
  run->spilled.push_back(check);
}

PyObject* keep(Run* run, PyObject* owned) noexcept { return run->keep(owned); }

// Shows the kernel's Python side a few of the operands that reach a generic form. `record` is a
// count, and whether a typed form would pay. True when it is time to compile again.
Word observe(Run* run, Word* record, PyObject* origin, PyObject* operand) noexcept {
  constexpr Word kLastSample = 16;
  constexpr Word kHot = 300;
  const Word count = ++record[0];
  if ((count == 1 || count == kLastSample) && run->may_compile()) [[unlikely]] {
    const Ref pays = run->ask("observed", "OO", origin, operand);
    if (!pays) {
      run->outcome = kRaised;
      return 1;
    }
    record[1] += static_cast<Word>(pays.get() == Py_True);
  }
  return static_cast<Word>(count == kHot && record[1] != 0);
}

Word is_exit_forced() noexcept { return static_cast<Word>(--shared.exit_countdown == 0); }

const Routines kRoutines{
    symbol("enter", enter),
    symbol("pop_from", pop_from),
    symbol("locate", locate),
    symbol("set_variable", set_variable),
    symbol("set_slot", set_slot),
    symbol("release", release),
    symbol("drain", drain),
    symbol("sweep", sweep),
    symbol("box_int", box_int),
    symbol("box_long", box_long),
    symbol("box_float", box_float),
    symbol("box_float_variable", box_float_variable),
    symbol("box_scalar", box_scalar),
    symbol("box_optional", box_optional),
    symbol("box_tuple", box_tuple),
    symbol("box_slice", box_slice),
    symbol("box", box),
    symbol("keep", keep),
    symbol("observe", observe),
    symbol("leave", leave),
    symbol("is_exit_forced", is_exit_forced),
};

}  // namespace
}  // namespace pyhook::native
