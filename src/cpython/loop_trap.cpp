#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/interpreter_frame.h"
#include "cpython/loop_trap.h"

namespace pyhook::cpython {

#if PY_VERSION_HEX < 0x030C0000

namespace {

int events_left = 0;

// Frames that other code than the evaluator runs have their stack's top recorded.
bool is_evaluated(const Frame* frame) noexcept { return frame != nullptr && frame->stacktop < 0; }

int trace(PyObject* /*object*/, PyFrameObject* object, int event, PyObject* /*value*/) noexcept {
  PyThreadState* const thread = PyThreadState_Get();
  Frame* const frame = object->f_frame;
  if (--events_left < 0 ||
      (event == PyTrace_RETURN && frame->is_entry && !is_evaluated(frame->previous))) {
    clear_tracing_trap(thread);
  }
  return event != PyTrace_LINE || loop_callback(thread, frame, 2 * _PyInterpreterFrame_LASTI(frame))
             ? 0
             : -1;
}

void set_tracer(PyThreadState* thread, Py_tracefunc tracer) noexcept {
  PyThreadState_EnterTracing(thread);
  thread->c_tracefunc = tracer;
  PyThreadState_LeaveTracing(thread);  // This tells the evaluator.
}

}  // namespace

void set_loop_trap(PyThreadState* thread, PyCodeObject* /*code*/) noexcept {
  constexpr int kMostEvents = 400;
  if (thread->c_tracefunc == nullptr && thread->c_profilefunc == nullptr) {
    events_left = kMostEvents;
    set_tracer(thread, trace);
  }
}

void clear_loop_trap(PyThreadState* thread, PyCodeObject* /*code*/) noexcept {
  clear_tracing_trap(thread);
}

void free_trap_tool(PyThreadState* /*thread*/) noexcept {}

bool clear_tracing_trap(PyThreadState* thread) noexcept {
  const bool is_set = thread->c_tracefunc == trace;
  if (is_set) {
    set_tracer(thread, nullptr);
  }
  return is_set;
}

bool can_trap_under(const Frame* top) noexcept { return is_evaluated(top); }

Frame* untrapped_caller(PyThreadState* thread) noexcept {
  return is_evaluated(current_frame(thread)) ? current_frame(thread) : nullptr;
}

OutsideTrap::OutsideTrap(PyThreadState* thread) noexcept : thread_(thread) {
  current_frame(thread)->frame_obj->f_lineno = 0;  // It would stay at the line of this event.
  PyThreadState_LeaveTracing(thread);
}

#else

namespace {

constexpr int kOptimiserTool = 5;
constexpr int kJump = 1U << PY_MONITORING_EVENT_JUMP;

PyObject* jumped(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) noexcept {
  PyThreadState* const thread = PyThreadState_Get();
  const bool is_event = count == 3 && thread->what_event == PY_MONITORING_EVENT_JUMP;
  return !is_event || loop_callback(thread, current_frame(thread),
                                    static_cast<int>(PyLong_AsLong(arguments[2])))
             ? Py_None
             : nullptr;
}

PyObject* callback() noexcept {
  static PyMethodDef method{"jumped",
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(jumped)),
                            METH_FASTCALL, nullptr};
  static PyObject* const made = PyCFunction_New(&method, nullptr);
  return made;
}

PyObject*& registered_callback(PyThreadState* thread) noexcept {
  return thread->interp->monitoring_callables[kOptimiserTool][PY_MONITORING_EVENT_JUMP];
}

// Null if another tool has the number.
PyObject* monitoring(PyThreadState* thread) noexcept {
  PyObject* const module = PySys_GetObject("monitoring");
  PyObject*& registered = registered_callback(thread);
  // `register_callback` would run the program's audit hooks on the sampler's thread.
  if (module != nullptr && registered == nullptr &&
      Ref::steal(PyObject_CallMethod(module, "use_tool_id", "is", kOptimiserTool, "pyhook"))) {
    registered = Ref::borrow(callback()).release();
  }
  return registered == callback() ? module : nullptr;
}

void set_events(PyThreadState* thread, PyCodeObject* code, int events) noexcept {
  const NoCollection no_collection;
  if (PyObject* const module = monitoring(thread)) {
    const Ref none = Ref::steal(
        PyObject_CallMethod(module, "set_local_events", "iOi", kOptimiserTool, code, events));
  }
  PyErr_Clear();
}

}  // namespace

void set_loop_trap(PyThreadState* thread, PyCodeObject* code) noexcept {
  set_events(thread, code, kJump);
}

void clear_loop_trap(PyThreadState* thread, PyCodeObject* code) noexcept {
  if (registered_callback(thread) == callback()) {
    set_events(thread, code, 0);
  }
}

void free_trap_tool(PyThreadState* thread) noexcept {
  PyObject* const module = PySys_GetObject("monitoring");
  if (module != nullptr && registered_callback(thread) == callback()) {
    const Ref ours = Ref::steal(std::exchange(registered_callback(thread), nullptr));
    const Ref none = Ref::steal(PyObject_CallMethod(module, "free_tool_id", "i", kOptimiserTool));
    PyErr_Clear();
  }
}

bool clear_tracing_trap(PyThreadState* /*thread*/) noexcept { return false; }

bool can_trap_under(const Frame* /*top*/) noexcept { return true; }

Frame* untrapped_caller(PyThreadState* /*thread*/) noexcept { return nullptr; }

OutsideTrap::OutsideTrap(PyThreadState* thread) noexcept : thread_(thread) {
  thread->what_event = -1;  // The evaluator restores it after the event.
  PyThreadState_LeaveTracing(thread);
}

#endif

}  // namespace pyhook::cpython
