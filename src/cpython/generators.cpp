#include "cpython/internals.h"
// internals.h goes first.
#include <opcode.h>

#include <algorithm>
#include <cstring>

#include "cpython/allocation.h"
#include "cpython/elements.h"
#include "cpython/generators.h"
#include "cpython/interpreter_frame.h"

namespace pyhook::cpython {
namespace {

#if PY_VERSION_HEX < 0x030D0000
constexpr int kAhead = 0;
constexpr auto kDelegating = FRAME_SUSPENDED;
#else
constexpr int kAhead = 2;  // A suspended frame points at its next instruction.
constexpr auto kDelegating = FRAME_SUSPENDED_YIELD_FROM;
#endif
// Before 3.13, `gi_yieldfrom` takes a frame that stands at its yield for a suspended one.
constexpr int kBackToSend = 2 - kAhead;

}  // namespace

Generator::Generator(PyObject* object) noexcept
    : generator_(reinterpret_cast<PyGenObject*>(object)),
      frame_(reinterpret_cast<Frame*>(&generator_->gi_iframe)) {}

Ref Generator::make(PyThreadState* thread, PyCodeObject* code, PyObject* globals,
                    int start) noexcept {
  const Ref function = Ref::steal(PyFunction_New(as_object(code), globals));
  if (!function) {
    return {};
  }
  const int words = code->co_nlocalsplus + code->co_stacksize;
  ++calls_left(thread);  // The frame that it is made from may be there already.
  Ref made =
      Ref::steal(LiveFrame::push(thread, function.get(), code, words).resume(thread, start, 0));
  --calls_left(thread);
  return made;
}

Ref Generator::make(PyThreadState* thread, PyObject* function,
                    std::span<PyObject* const> parameters) noexcept {
  PyCodeObject* const code = as_code(as_function(function)->func_code);
  const int words = code->co_nlocalsplus + code->co_stacksize;
  const auto share = [](PyObject* each) { return to_slot(Ref::borrow(each).release()); };
  const int start = code->co_nfreevars != 0 ? 2 : 0;  // after the instruction that copies those
  if (static_cast<unsigned char>((+code->co_code_adaptive)[start]) != RETURN_GENERATOR) {
    const LiveFrame frame = LiveFrame::push(thread, function, code, words);
    std::ranges::transform(parameters, frame.slots(), share);
    return Ref::steal(frame.resume(thread, 0, 0));  // This makes its cells first.
  }
  const std::size_t size = PyGen_Type.tp_basicsize + words * sizeof(PyObject*);
  PyObject* const object = allocate_container(&PyGen_Type, size);
  if (object == nullptr) {
    return {};
  }
  std::memset(object + 1, 0, size - sizeof(PyObject));
  const Generator made(object);
  start_frame(made.frame_, function, code);
  made.frame_->owner = FRAME_OWNED_BY_GENERATOR;
  made.instruction() = code->co_code_adaptive + start + kAhead;
  made.generator_->gi_frame_state = FRAME_CREATED;
#if PY_VERSION_HEX < 0x030C0000
  made.generator_->gi_code = as_code(Ref::borrow(as_object(code)).release());
#endif
  made.name_after(function);
  std::ranges::transform(parameters, made.slots().begin(), share);
  if (code->co_nfreevars != 0) {
    std::ranges::transform(elements_of(as_function(function)->func_closure),
                           made.slots().last(code->co_nfreevars).begin(), share);
  }
  track(object);
  return Ref::steal(object);
}

void Generator::free_ended() const noexcept {
  PyObject* const object = as_object(generator_);
  untrack(object);
  for (PyObject* const owned :
       {generator_->gi_name, generator_->gi_qualname, generator_->gi_exc_state.exc_value}) {
    const Ref dropped = Ref::steal(owned);
  }
#if PY_VERSION_HEX < 0x030C0000
  const Ref own_code = Ref::steal(as_object(generator_->gi_code));
#elif PY_VERSION_HEX < 0x030E0000
  const Ref own_code = Ref::steal(as_object(code()));
#else
  PyStackRef_CLEAR(frame_->f_executable);
#endif
  free_container(object);
}

void Generator::name_after(PyObject* function) const noexcept {
  for (const auto& [field, name] :
       {std::pair(&generator_->gi_name, as_function(function)->func_name),
        std::pair(&generator_->gi_qualname, as_function(function)->func_qualname)}) {
    const Ref old = Ref::steal(std::exchange(*field, Ref::borrow(name).release()));
  }
}

bool Generator::mark() const noexcept {
  PyObject*& name = generator_->gi_name;
  const Py_ssize_t length = PyUnicode_GET_LENGTH(name);
  Ref copy = Ref::steal(PyUnicode_New(length, PyUnicode_MAX_CHAR_VALUE(name)));
  if (!copy || PyUnicode_CopyCharacters(copy.get(), 0, name, 0, length) < 0) {
    return false;
  }
  const Ref old = Ref::steal(std::exchange(name, copy.release()));
  return true;
}

bool Generator::is_marked(PyObject* object) noexcept {
  return PyUnicode_CHECK_INTERNED(reinterpret_cast<PyGenObject*>(object)->gi_name) == 0;
}

char*& Generator::instruction() const noexcept {
#if PY_VERSION_HEX < 0x030D0000
  void* const field = &frame_->prev_instr;
#else
  void* const field = &frame_->instr_ptr;
#endif
  return *static_cast<char**>(field);
}

bool Generator::is_new() const noexcept { return generator_->gi_frame_state == FRAME_CREATED; }

bool Generator::is_suspended() const noexcept {
  return generator_->gi_frame_state == FRAME_SUSPENDED || generator_->gi_frame_state == kDelegating;
}

bool Generator::is_bare() const noexcept {
  const PyObject* const handled = generator_->gi_exc_state.exc_value;
  return (handled == nullptr || handled == Py_None) && PyUnicode_CheckExact(generator_->gi_name) &&
         PyUnicode_CheckExact(generator_->gi_qualname) && Py_REFCNT(as_object(code())) > 1;
}

bool Generator::has_ended() const noexcept { return generator_->gi_frame_state == FRAME_CLEARED; }

void Generator::mark_delegating() const noexcept { generator_->gi_frame_state = kDelegating; }

bool Generator::is_resumable() const noexcept {
#if PY_VERSION_HEX < 0x030C0000
  // The loop trap gives one to each frame that runs meanwhile.
  if (frame_->frame_obj != nullptr && is_suspended() && !is_in_use(frame_)) [[unlikely]] {
    const Ref unused = Ref::steal(as_object(std::exchange(frame_->frame_obj, nullptr)));
  }
#endif
  return (is_new() || is_suspended()) && frame_->frame_obj == nullptr &&
         frame_->f_locals == nullptr && as_function(function())->func_code == as_object(code());
}

PyObject* Generator::function() const noexcept { return function_in(frame_); }

PyCodeObject* Generator::code() const noexcept { return code_in(frame_); }

int Generator::offset() const noexcept {
  return static_cast<int>(instruction() - code()->co_code_adaptive) - kAhead;
}

std::span<PyObject*> Generator::slots() const noexcept {
  return {reinterpret_cast<PyObject**>(frame_->localsplus),
          static_cast<std::size_t>(top_of(frame_))};
}

bool Generator::is_running() const noexcept {
  return generator_->gi_frame_state == FRAME_EXECUTING;
}

void Generator::move_out(PyObject** room) const noexcept {
  for (PyObject*& slot : slots()) {
    *room++ = take_slot(slot).release();
  }
  set_top(frame_, code()->co_nlocalsplus);
  instruction() -= is_delegating() ? kBackToSend : 0;
  generator_->gi_frame_state = FRAME_EXECUTING;
}

void Generator::enter(PyThreadState* thread, PyObject** live) const noexcept {
  move_out(live);
  std::transform(live, live + code()->co_nlocalsplus, live, to_slot);
  generator_->gi_exc_state.previous_item =
      std::exchange(thread->exc_info, &generator_->gi_exc_state);
}

void Generator::suspend(PyObject** live, int depth, int offset, bool moves) const noexcept {
  const PyObject* const* const stack = live + code()->co_nlocalsplus;
  set_top(frame_, code()->co_nlocalsplus + depth);
  for (PyObject*& slot : slots()) {
    PyObject* const object = from_slot(*live);
    slot = to_slot(moves ? object : Ref::borrow(object).release());
    if (moves) {
      *live = live < stack ? to_slot(nullptr) : nullptr;
    }
    ++live;
  }
  if (!is_new() || offset != this->offset()) {
    instruction() = code()->co_code_adaptive + offset + kAhead;
    generator_->gi_frame_state = FRAME_SUSPENDED;
  }
}

void Generator::leave(PyThreadState* thread) const noexcept {
  thread->exc_info = std::exchange(generator_->gi_exc_state.previous_item, nullptr);
  if (!is_suspended()) {
    finish();
  }
}

void Generator::finish() const noexcept {
  const Ref handled = Ref::steal(std::exchange(generator_->gi_exc_state.exc_value, nullptr));
  // If Python code has seen the frame meanwhile, it is cleared when the generator is freed.
  if (frame_->frame_obj != nullptr || frame_->f_locals != nullptr) {
    generator_->gi_frame_state = FRAME_COMPLETED;
    return;
  }
  generator_->gi_frame_state = FRAME_CLEARED;
#if PY_VERSION_HEX < 0x030E0000
  const Ref own_function = Ref::steal(function());
#else
  PyStackRef_CLEAR(frame_->f_funcobj);
#endif
#if PY_VERSION_HEX < 0x030C0000
  const Ref own_code = Ref::steal(as_object(code()));
#endif
}

// The argument of the RESUME that comes next says what kind of yield it was.
bool Generator::is_delegating() const noexcept {
  return generator_->gi_frame_state == kDelegating &&
         (kAhead != 0 || static_cast<unsigned char>(instruction()[3]) >= 2);
}

PyObject* Generator::delegate() const noexcept {
  const PyObject* const handled = generator_->gi_exc_state.exc_value;
  PyObject* const inner = is_delegating() && (handled == nullptr || handled == Py_None)
                              ? from_slot(slots().back())
                              : nullptr;
  return inner != nullptr && PyGen_CheckExact(inner) ? inner : nullptr;
}

void Generator::set_delegate(Ref iterator) const noexcept {
  const Ref old = take_slot(slots().back());
  slots().back() = to_slot(iterator.release());
}

void Generator::link(PyThreadState* thread) const noexcept {
  generator_->gi_frame_state = FRAME_EXECUTING;
  instruction() -= kBackToSend;
  frame_->previous = std::exchange(current_frame(thread), frame_);
  --calls_left(thread);
}

void Generator::unlink(PyThreadState* thread) const noexcept {
  generator_->gi_frame_state = kDelegating;
  instruction() += kBackToSend;
  current_frame(thread) = std::exchange(frame_->previous, nullptr);
  ++calls_left(thread);
}

}  // namespace pyhook::cpython
