// Calls of Python functions that stay with the kernel, so that they are profiled and compiled too.
#pragma once

#include <bit>
#include <boost/container/small_vector.hpp>
#include <chrono>
#include <optional>
#include <string_view>

#include "cpython/elements.h"
#include "native/run.h"

namespace pyhook::native {

// The operands of a call.
struct Call {
  Call(const Step& step, PyObject** top) noexcept;
  Call(PyObject* callee, PyObject* const* first, std::size_t positional, PyObject* tuple) noexcept
      : callable(callee), arguments(first), count(positional), names(tuple) {}

  // Those of either kind of call, unless they are not yet in a tuple and a dict.
  static std::optional<Call> plain(const Step& step, PyObject** top) noexcept;

  // The arguments, with those that have keywords.
  [[nodiscard]] std::span<PyObject* const> all() const noexcept {
    return {arguments, count + (names != nullptr ? Py_SIZE(names) : 0)};
  }

  PyObject* callable;
  PyObject* const* arguments;
  std::size_t count;
  PyObject* names;               // of the keywords, or null
  PyObject* keywords = nullptr;  // Only a `Binding` takes a dict of them.
};

inline Call::Call(const Step& step, PyObject** top) noexcept
    : names(step.form == call_form && step.value != Py_None ? step.value : nullptr) {
  PyObject** const first = top - step.pops;
  const bool has_self = first[cpython::kCallableFirst ? 1 : 0] != nullptr;
  callable = first[has_self || cpython::kCallableFirst ? 0 : 1];
  arguments = first + (has_self ? 1 : 2);
  count = static_cast<std::size_t>(top - arguments - (names != nullptr ? Py_SIZE(names) : 0));
}

inline std::optional<Call> Call::plain(const Step& step, PyObject** top) noexcept {
  if (step.form == call_form) {
    return Call(step, top);
  }
  PyObject** const first = top - step.pops;
  PyObject* const named = first[3];
  if (!PyTuple_CheckExact(first[2]) || (named != nullptr && !PyDict_CheckExact(named))) {
    return {};
  }
  const auto items = cpython::elements_of(first[2]);
  Call call(first[cpython::kCallableFirst ? 0 : 1], items.data(), items.size(), nullptr);
  call.keywords = named != nullptr && PyDict_GET_SIZE(named) != 0 ? named : nullptr;
  return call;
}

// Of a class written in C, or of a function of the module `builtins`. Otherwise it is empty.
std::string_view name_of_builtin(PyObject* callable) noexcept;

// Null if the function is left to the evaluator, for now or for good. An error may be set then.
Script* look_up_script(Run& run, PyObject* function, bool is_urgent,
                       bool is_unforeseen = false) noexcept;

// While it lives, a call of a function that waits for its script is timed. One that does all of a
// program's work may be called only a few times.
class TimedCall {
 public:
  TimedCall(Run& run, PyObject* function) noexcept;
  TimedCall(const TimedCall&) = delete;
  TimedCall& operator=(const TimedCall&) = delete;
  ~TimedCall();

  [[nodiscard]] bool is_timed() const noexcept { return callee_ != nullptr; }

 private:
  Callee* callee_ = nullptr;
  std::chrono::steady_clock::time_point start_;
};

// Null unless the kernel has come to this code before.
inline Script* known_script(const Kernel& kernel, PyObject* code) noexcept {
  const auto found = kernel.callees->find(code);
  return found != kernel.callees->end() ? found->second.script : nullptr;
}

// Whether the code is left to the evaluator for good.
inline bool has_no_script(const Kernel& kernel, PyObject* code) noexcept {
  const auto found = kernel.callees->find(code);
  return found != kernel.callees->end() && found->second.calls_to_wait < 0 &&
         found->second.script == nullptr;
}

// As `look_up_script`, by way of the kernel's cache. `last` is told what a step has called.
template <bool kMayAsk = true>
inline Script* find_script(Run& run, Script*& last, PyObject* function, bool is_urgent) noexcept {
  constexpr std::uintptr_t kMixer = 0x9E3779B97F4A7C15;
  PyObject* const code = cpython::as_function(function)->func_code;
  auto& recent = run.kernel->recent;
  auto& pair = recent[(std::bit_cast<std::uintptr_t>(code) * kMixer >> 48U) % recent.size()];
  for (const auto& [known, script] : pair) {
    if (known == code) [[likely]] {
      return last = script;
    }
  }
  last = kMayAsk ? look_up_script(run, function, is_urgent) : known_script(*run.kernel, code);
  if (last != nullptr || has_no_script(*run.kernel, code)) {
    pair[1] = std::exchange(pair[0], {code, last});
  }
  return last;
}

inline bool is_runnable(const Kernel& kernel, const Script& script) noexcept {
  return script.variant != nullptr || (!script.is_interpreted && kernel.compiles);
}

// To catch a call that C code makes costs about as much as the evaluator takes for 60 steps.
inline bool is_long_call(const Script* script, Word steps) noexcept {
  constexpr Word kWorthwhile = 60;
  return steps > kWorthwhile || (script != nullptr && std::ssize(script->steps) > kWorthwhile);
}

// A builtin that takes an array of arguments is called directly, as the evaluator does.
[[gnu::always_inline]] inline PyObject* call_builtin_method(PyObject* callable,
                                                            PyObject* const* arguments,
                                                            std::size_t count,
                                                            PyObject* names) noexcept {
  using Fast = PyObject* (*)(PyObject*, PyObject* const*, std::size_t, PyObject*);
  using Positional = PyObject* (*)(PyObject*, PyObject* const*, std::size_t);
  const std::size_t given = PyVectorcall_NARGS(count);
  if (!Py_IS_TYPE(callable, &PyMethodDescr_Type) || given == 0 ||
      !Py_IS_TYPE(arguments[0], PyDescr_TYPE(callable))) {
    return PyObject_Vectorcall(callable, arguments, count, names);
  }
  const auto* const descriptor = reinterpret_cast<PyMethodDescrObject*>(callable);
  auto* const untyped = reinterpret_cast<void*>(descriptor->d_method->ml_meth);
  if (descriptor->d_method->ml_flags == (METH_FASTCALL | METH_KEYWORDS)) {
    return reinterpret_cast<Fast>(untyped)(arguments[0], arguments + 1, given - 1, names);
  }
  if (descriptor->d_method->ml_flags == METH_FASTCALL && names == nullptr) {
    return reinterpret_cast<Positional>(untyped)(arguments[0], arguments + 1, given - 1);
  }
  return descriptor->vectorcall(callable, arguments, given, names);
}

// A call's function, its script and its bound parameters.
class Binding {
 public:
  static constexpr std::size_t kMostParameters = 64;

  enum class Need : std::uint8_t {
    urgent,    // Any script will do.
    runnable,  // It has to be worth running.
    variant,   // It has to be compiled, and no Python may run meanwhile.
  };

  // False if the evaluator should make the call, as for any mistake. An error may be set then.
  template <Need kNeed = Need::runnable>
  [[gnu::always_inline]] bool bind(Run& run, Script*& last, const Call& call,
                                   PyObject* self = nullptr) noexcept;

  // Takes a reference for as long as the call lasts.
  PyObject* hold(PyObject* owned) noexcept { return held_.emplace_back(Ref::steal(owned)).get(); }

  // Lets go of what it holds, as typed code would.
  void release(Run& run) noexcept {
    for (Ref& each : held_) {
      if (each) {
        run.drop(each.release());
      }
    }
  }

  // The same for a builtin, such as `sum`, that is given a generator.
  bool bind_fold(Run& run, Step& step, const Call& call) noexcept;

  PyObject* function = nullptr;
  Script* script = nullptr;
  PyObject* const* parameters = nullptr;

 private:
  bool bind_in_order(PyObject* self, const Call& call) noexcept;
  bool bind_slowly(PyObject* self, const Call& call) noexcept;
  bool bind_keywords(const Call& call, PyObject* rest) noexcept;
  bool bind_keyword(PyObject* name, PyObject* value, PyObject* rest) noexcept;

  std::array<PyObject*, kMostParameters> room_;  // NOLINT(*-member-init)
  boost::container::small_vector<Ref, 3> held_;
  Ref defaults_;
};

// The function in a decorator that would compile it with this back end too, or null.
PyObject* unwrap(Run& run, PyObject* decorated, bool may_ask = true) noexcept;

template <Binding::Need kNeed>
inline bool Binding::bind(Run& run, Script*& last, const Call& call, PyObject* self) noexcept {
  constexpr bool kIsUrgent = kNeed == Need::urgent;
  constexpr bool kMayAsk = kNeed != Need::variant;
  function = call.callable;
  if (PyMethod_Check(function)) {
    self = PyMethod_GET_SELF(function);
    function = PyMethod_GET_FUNCTION(function);
  }
  if (!PyFunction_Check(function)) {
    function =
        as_object(Py_TYPE(function)) == shared.decorator ? unwrap(run, function, kMayAsk) : nullptr;
  }
  // A tracer or a profiler wants to see the call.
  if (function == nullptr ||
      (!kIsUrgent && (cpython::is_observed(run.thread) ||
                      cpython::recursion_left(run.thread) < kRecursionMargin))) {
    return false;
  }
  PyCodeObject* const code = cpython::as_code(cpython::as_function(function)->func_code);
  script = cpython::code_has_flag(code, CO_GENERATOR)
               ? nullptr
               : find_script<kMayAsk>(run, last, function, kIsUrgent);
  if (script == nullptr ||
      !(kMayAsk ? kIsUrgent || is_runnable(*run.kernel, *script) : script->variant != nullptr)) {
    return false;
  }
  if (call.names != nullptr || call.keywords != nullptr ||
      script->parameters != code->co_argcount) {
    return bind_slowly(self, call);
  }
  parameters = call.arguments;
  return (self == nullptr && std::cmp_equal(call.count, script->parameters)) ||
         bind_in_order(self, call);
}

// Runs the function on frames of its own.
PyObject* run_nested(Run& caller, PyObject* function, Script& script, PyObject* const* parameters,
                     bool is_from_compiled) noexcept;
inline PyObject* run_nested(Run& caller, const Binding& binding, bool is_from_compiled) noexcept {
  return run_nested(caller, binding.function, *binding.script, binding.parameters,
                    is_from_compiled);
}

// Goes on with the call whose variant has just exited, and whose frames start at level zero.
PyObject* finish_after_exit(Run& run) noexcept;

// The wrappers that may call Python, such as a `partial`, are of heap types.
[[gnu::always_inline]] inline bool is_written_in_c(PyObject* callable) noexcept {
  PyTypeObject* const type = Py_TYPE(callable);
  if (type == &PyType_Type) {
    return cpython::has_flag(cpython::as_type(callable), Py_TPFLAGS_IMMUTABLETYPE);
  }
  return type != &PyFunction_Type && type != &PyMethod_Type &&
         !cpython::has_flag(type, Py_TPFLAGS_HEAPTYPE) && as_object(type) != shared.decorator;
}

// The same, or a subclass that leaves its construction to such a class.
bool runs_in_c(PyObject* callable) noexcept;

inline bool is_python_iterator(PyObject* object) noexcept {
  return Py_TYPE(object)->tp_dealloc == shared.free_instance && PyIter_Check(object) != 0;
}

// Whether a builtin that is given this may call a function of the program's for each item.
inline constexpr auto may_call_back = [](PyObject* argument) noexcept {
  const PyTypeObject* const type = Py_TYPE(argument);
  return type == &PyFunction_Type || type == &PyMethod_Type || type == &PyMap_Type ||
         type == &PyFilter_Type || is_python_iterator(argument);
};

// While it lives, the next call that CPython makes of one function comes to the kernel, or each
// call of a callback. So the protocols of operators, properties and constructors stay CPython's
// own.
class Interception {
 public:
  Interception(Run& run, Step& step, PyObject** top, bool is_from_compiled) noexcept;
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;
  ~Interception();

 private:
  Ref function_;
  Word serial_ = 0;
};

}  // namespace pyhook::native
