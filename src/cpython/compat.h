// Small inline reads whose form differs among CPython versions.
#pragma once

#include <pyhook/ref.h>

#if PY_VERSION_HEX < 0x030B0000 || PY_VERSION_HEX >= 0x030F0000 || defined(Py_GIL_DISABLED)
#error "pyhook supports CPython 3.11 to 3.14, with the GIL"
#endif

#include <cstdint>

namespace pyhook::cpython {

inline PyTypeObject* as_type(PyObject* object) noexcept {
  return reinterpret_cast<PyTypeObject*>(object);
}

inline PyFunctionObject* as_function(PyObject* object) noexcept {
  return reinterpret_cast<PyFunctionObject*>(object);
}

inline PyCodeObject* as_code(PyObject* object) noexcept {
  return reinterpret_cast<PyCodeObject*>(object);
}

inline bool has_flag(PyTypeObject* type, unsigned long flag) noexcept {
  return PyType_HasFeature(type, flag) != 0;
}

inline bool code_has_flag(PyCodeObject* code, unsigned flag) noexcept {
  return (static_cast<unsigned>(code->co_flags) & flag) != 0;
}

// The attribute in the MRO, with no descriptor called; null if there is none.
inline PyObject* class_lookup(PyTypeObject* type, PyObject* name) noexcept {
  return _PyType_Lookup(type, name);
}

// An interned string that is never released.
inline PyObject* intern(const char* text) noexcept { return PyUnicode_InternFromString(text); }

inline bool is_finalizing() noexcept {
#if PY_VERSION_HEX < 0x030D0000
  return _Py_IsFinalizing() != 0;
#else
  return Py_IsFinalizing() != 0;
#endif
}

// A global of a module that is loaded already; null otherwise. Sets no error, even at exit.
inline PyObject* loaded_global(const char* module_name, const char* name) noexcept {
  PyObject* const module =
      is_finalizing() ? nullptr : PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
  return module != nullptr && PyModule_Check(module)
             ? PyDict_GetItemString(PyModule_GetDict(module), name)
             : nullptr;
}

// Python calls that this thread may still nest.
inline int recursion_left(PyThreadState* thread) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return thread->recursion_remaining;
#else
  return thread->py_recursion_remaining;
#endif
}

// Re-entries of the evaluator that this thread may still nest, where CPython counts them apart.
inline int c_recursion_left([[maybe_unused]] PyThreadState* thread) noexcept {
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000
  return thread->c_recursion_remaining;
#else
  return INT_MAX;
#endif
}

// Changes whenever a sys.monitoring tool changes its global events; zero before the first.
#if PY_VERSION_HEX < 0x030C0000
inline std::uint64_t monitoring_version(PyThreadState* /*thread*/) noexcept { return 0; }
#elif PY_VERSION_HEX < 0x030D0000
std::uint64_t monitoring_version(PyThreadState* thread) noexcept;
#else
inline std::uint64_t monitoring_version(PyThreadState* thread) noexcept {
  return thread->eval_breaker >> 8U;  // the low byte holds pending events
}
#endif

// The exception that is set, which this clears.
inline Ref take_exception() noexcept {
#if PY_VERSION_HEX < 0x030C0000
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Ref owned_type = Ref::steal(type);
  const Ref owned_traceback = Ref::steal(traceback);
  return Ref::steal(value);
#else
  return Ref::steal(PyErr_GetRaisedException());
#endif
}

// While it lives, no exception is set. Any that is set meanwhile is lost.
class ErrorSetAside {
 public:
  ErrorSetAside() noexcept { PyErr_Fetch(&type_, &value_, &traceback_); }
  ErrorSetAside(const ErrorSetAside&) = delete;
  ErrorSetAside& operator=(const ErrorSetAside&) = delete;
  ~ErrorSetAside() { PyErr_Restore(type_, value_, traceback_); }

 private:
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

// A static type with nothing filled in yet.
inline PyTypeObject blank_type() noexcept {
  const struct {
    PyVarObject head;
  } start{PyVarObject_HEAD_INIT(nullptr, 0)};
  PyTypeObject type{};
  type.ob_base = start.head;
  return type;
}

// Gives `copy` what shows of `function` in its frames and generators.
inline void copy_names(PyFunctionObject* function, PyFunctionObject* copy) noexcept {
  const auto assign = [](PyObject*& field, PyObject* value) {
    const Ref old = Ref::steal(std::exchange(field, Ref::borrow(value).release()));
  };
  assign(copy->func_name, function->func_name);
  assign(copy->func_qualname, function->func_qualname);
  assign(copy->func_builtins, function->func_builtins);
}

// Gives a new function its closure, its defaults or its annotations, by the bytecode's flag for
// them. This takes the reference.
inline void set_function_field(PyFunctionObject* function, std::int64_t flag,
                               PyObject* value) noexcept {
#if PY_VERSION_HEX >= 0x030E0000
  if (flag == 16) {
    function->func_annotate = value;
    return;
  }
#endif
  (flag == 1   ? function->func_defaults
   : flag == 2 ? function->func_kwdefaults
   : flag == 4 ? function->func_annotations
               : function->func_closure) = value;
}

// While it lives, allocating runs no finaliser.
class NoCollection {
 public:
  NoCollection() noexcept : was_enabled_(PyGC_Disable() != 0) {}
  NoCollection(const NoCollection&) = delete;
  NoCollection& operator=(const NoCollection&) = delete;
  ~NoCollection() {
    if (was_enabled_) {
      PyGC_Enable();
    }
  }

 private:
  bool was_enabled_;
};

}  // namespace pyhook::cpython
