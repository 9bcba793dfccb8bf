#include "sampling/ways_in.h"

#include <algorithm>

#include "cpython/debugger.h"
#include "cpython/imports.h"
#include "cpython/loop_trap.h"
#include "cpython/stack.h"
#include "dispatch/cache.h"
#include "dispatch/hook.h"
#include "dispatch/other_hooks.h"

namespace pyhook {
namespace {

using cpython::Frame;

// Owned, and plain so that no destructor runs after the interpreter has gone.
PyObject* handler = nullptr;
PyObject* handler_key = nullptr;
PyObject* loop_entry = nullptr;

bool may_set_trap = false;
HookCounts counts;
constinit thread_local PyObject* offered = nullptr;

PyObject* hook(PyThreadState* thread, Frame* frame, int throwing) noexcept;

void assign(PyObject*& place, Ref value) noexcept {
  const Ref old = Ref::steal(std::exchange(place, value.release()));
}

// Tracers, recorders and other hooks expect to see each line or call.
bool is_free_to_serve(PyThreadState* thread) noexcept {
  const cpython::Evaluator evaluator = cpython::current_evaluator();
  return handler != nullptr && thread->tracing == 0 && !thread_mode.interpreting &&
         thread_mode.context.state != HookState::paused && !cpython::is_observed(thread) &&
         (activity().is_own(evaluator) || evaluator == cpython::default_evaluator()) &&
         !cpython::is_importing_library();
}

PyObject* serve(PyThreadState* thread, Frame* frame) noexcept {
  cpython::clear_tracing_trap(thread);
  if (!is_free_to_serve(thread)) {
    return cpython::default_evaluator()(thread, frame, 0);
  }
  ++counts.hot_calls;
  PyObject* const outer = std::exchange(offered, as_object(cpython::function_of(frame)));
  PyObject* const result = offer_hot(thread, frame, handler, handler_key);
  offered = outer;  // This call may have come between another's offer and its kernel.
  if (Frame* const caller = may_set_trap ? cpython::untrapped_caller(thread) : nullptr) {
    const CodeRecord* const above = find_record(cpython::code_of(caller));
    if (result != nullptr && above != nullptr && above->is_hot && !above->headers.empty()) {
      may_set_trap = false;
      cpython::set_loop_trap(thread, above->code);
    }
  }
  return result;
}

PyObject* hook(PyThreadState* thread, Frame* frame, int throwing) noexcept {
  ++counts.frames;
  // Without a hook, a deep recursion takes no more C stack.
  if (activity().armed_hook == nullptr || cpython::is_deep(thread)) [[unlikely]] {
    arm_hook(false);
    return cpython::default_evaluator()(thread, frame, throwing);
  }
  CodeRecord* const record = find_record(cpython::code_of(frame));
  const bool is_hot = record != nullptr && record->is_hot && !record->is_generator;
  return is_hot && throwing == 0 && cpython::is_function_entry(frame)
             ? serve(thread, frame)
             : cpython::default_evaluator()(thread, frame, throwing);
}

bool at_loop(PyThreadState* thread, Frame* frame, int offset) noexcept {
  PyCodeObject* const code = cpython::code_of(frame);
  const CodeRecord* const record = find_record(code);
  if (record == nullptr || std::ranges::count(record->headers, offset) == 0) {
    return true;
  }
  if (!record->is_hot && thread->c_tracefunc != nullptr) {
    return true;  // The trap may be for a frame further out.
  }
  cpython::clear_loop_trap(thread, code);
  const cpython::OutsideTrap outside(thread);
  if (!record->is_hot || !is_free_to_serve(thread) || !can_ask_site() || cpython::is_deep(thread)) {
    return true;
  }
  if (loop_entry == nullptr) {
    const HookStateScope scope(HookState::paused);
    const cpython::Untraced untraced;
    const Ref asked = Ref::borrow(handler);
    Ref answer = Ref::steal(PyObject_CallMethod(asked.get(), "loop_entry", nullptr));
    const bool has_answered = static_cast<bool>(answer);
    if (has_answered && PyCFunction_Check(answer.get()) && handler == asked.get()) {
      assign(loop_entry, std::move(answer));
    }
    return has_answered;
  }
  // A call through `vectorcall` would count towards the limit on recursion.
  const Ref entry = Ref::borrow(loop_entry);
  const Ref where = Ref::steal(PyLong_FromLong(offset));
  return where && Ref::steal(PyCFunction_GET_FUNCTION(entry.get())(
                      PyCFunction_GET_SELF(entry.get()), where.get()));
}

}  // namespace

bool serve_hot_code(PyObject* given) noexcept {
  cpython::loop_callback = at_loop;
  activity().hook = hook;
  activity().offered_function = []() noexcept { return offered; };
  Ref key = given != Py_None ? Ref::steal(PyObject_GetAttrString(given, "key")) : Ref();
  arm_hook(false);
  assign(handler, key ? Ref::borrow(given) : Ref());
  assign(handler_key, std::move(key));
  assign(loop_entry, {});
  return PyErr_Occurred() == nullptr;
}

void arm_hook(bool on) noexcept {
  activity().armed_hook = on ? hook : nullptr;
  if (cpython::current_evaluator() == (on ? cpython::default_evaluator() : hook)) {
    cpython::set_evaluator(on ? hook : cpython::default_evaluator());
  }
}

HookCounts take_hook_counts() noexcept { return std::exchange(counts, {}); }

void allow_trap() noexcept { may_set_trap = true; }

}  // namespace pyhook
