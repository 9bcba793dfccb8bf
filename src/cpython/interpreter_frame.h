// The fields of a frame that differ among versions. Include internals.h first.
#pragma once

#include <algorithm>

#include "cpython/compat.h"

namespace pyhook::cpython {

using Frame = _PyInterpreterFrame;

inline constexpr std::size_t kHeaderWords = offsetof(Frame, localsplus) / sizeof(PyObject*);

inline Frame*& current_frame(PyThreadState* thread) noexcept {
#if PY_VERSION_HEX < 0x030D0000
  return thread->cframe->current_frame;
#else
  return thread->current_frame;
#endif
}

inline int& calls_left(PyThreadState* thread) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return thread->recursion_remaining;
#else
  return thread->py_recursion_remaining;
#endif
}

inline PyCodeObject* code_in(Frame* frame) noexcept {
#if PY_VERSION_HEX < 0x030D0000
  return frame->f_code;
#else
  return _PyFrame_GetCode(frame);
#endif
}

inline PyObject* function_in(Frame* frame) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return as_object(frame->f_func);
#elif PY_VERSION_HEX < 0x030E0000
  return frame->f_funcobj;
#else
  return PyStackRef_AsPyObjectBorrow(frame->f_funcobj);
#endif
}

inline int top_of(Frame* frame) noexcept {
#if PY_VERSION_HEX < 0x030E0000
  return frame->stacktop;
#else
  return static_cast<int>(frame->stackpointer - frame->localsplus);
#endif
}

inline void set_top(Frame* frame, int slot) noexcept {
#if PY_VERSION_HEX < 0x030E0000
  frame->stacktop = slot;
#else
  frame->stackpointer = frame->localsplus + slot;
#endif
}

// Its memory has been cleared. It gets no owner, caller or instruction.
// Whether the object that it has is held, or has been given something that another would lack.
inline bool is_in_use(const Frame* frame) noexcept {
  PyFrameObject* const object = frame->frame_obj;
#if PY_VERSION_HEX >= 0x030D0000
  if (object->f_extra_locals != nullptr) {
    return true;
  }
#endif
  return Py_REFCNT(as_object(object)) > 1 || frame->f_locals != nullptr ||
         object->f_trace != nullptr || object->f_trace_lines == 0 || object->f_trace_opcodes != 0;
}

inline void start_frame(Frame* frame, PyObject* function, PyCodeObject* code) noexcept {
  PyObject* const owned_function = Ref::borrow(function).release();
  PyObject* const owned_code = Ref::borrow(as_object(code)).release();
#if PY_VERSION_HEX < 0x030C0000
  frame->f_func = as_function(owned_function);
  frame->f_code = as_code(owned_code);
#elif PY_VERSION_HEX < 0x030D0000
  frame->f_funcobj = owned_function;
  frame->f_code = as_code(owned_code);
#elif PY_VERSION_HEX < 0x030E0000
  frame->f_funcobj = owned_function;
  frame->f_executable = owned_code;
#else
  frame->f_funcobj = PyStackRef_FromPyObjectSteal(owned_function);
  frame->f_executable = PyStackRef_FromPyObjectSteal(owned_code);
  std::fill_n(frame->localsplus, code->co_nlocalsplus, PyStackRef_NULL);
#endif
  frame->f_globals = as_function(function)->func_globals;
  frame->f_builtins = as_function(function)->func_builtins;
  set_top(frame, code->co_nlocalsplus);
}

}  // namespace pyhook::cpython
