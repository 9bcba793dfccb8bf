// Calls of Python functions that stay with the kernel, so that they are profiled and compiled too.
#pragma once

#include <string_view>

#include "native/run.h"

namespace pyhook::native {

// The operands of a call.
struct Call {
  Call(const Step& step, PyObject** top) noexcept;
  Call(PyObject* callee, PyObject* const* first, std::size_t positional, PyObject* tuple) noexcept
      : callable(callee), arguments(first), count(positional), names(tuple) {}

  // The arguments, with those that have keywords.
  [[nodiscard]] std::span<PyObject* const> all() const noexcept {
    return {arguments, count + (names != nullptr ? Py_SIZE(names) : 0)};
  }

  PyObject* callable;
  PyObject* const* arguments;
  std::size_t count;
  PyObject* names;  // of the keywords, or null
};

inline Call::Call(const Step& step, PyObject** top) noexcept
    : names(step.form == call_form && step.value != Py_None ? step.value : nullptr) {
  PyObject** const first = top - step.pops;
  const bool has_self = first[cpython::kCallableFirst ? 1 : 0] != nullptr;
  callable = first[has_self || cpython::kCallableFirst ? 0 : 1];
  arguments = first + (has_self ? 1 : 2);
  count = static_cast<std::size_t>(top - arguments - (names != nullptr ? Py_SIZE(names) : 0));
}

// Of a class written in C, or of a function of the module `builtins`. Otherwise it is empty.
std::string_view name_of_builtin(PyObject* callable) noexcept;

// Null if the function is left to the evaluator, for now or for good. An error may be set then.
Script* find_script(Run& run, Script*& last, PyObject* function, bool is_urgent) noexcept;

// A call's function, its script and its bound parameters.
class Binding {
 public:
  // False if the evaluator should make the call, as for any mistake. An error may be set then.
  bool bind(Run& run, Script*& last, const Call& call, bool is_urgent) noexcept;

  // The same for a builtin, such as `sum`, that is given a generator.
  bool bind_fold(Run& run, Step& step, const Call& call) noexcept;

  PyObject* function = nullptr;
  Script* script = nullptr;
  PyObject* const* parameters = nullptr;

 private:
  bool bind_in_order(PyObject* self, const Call& call) noexcept;
  bool bind_slowly(PyObject* self, const Call& call) noexcept;
  bool bind_keywords(const Call& call, PyObject* rest) noexcept;
  PyObject* hold(PyObject* owned) noexcept { return held_.emplace_back(Ref::steal(owned)).get(); }

  std::array<PyObject*, 24> room_;  // NOLINT(*-member-init)
  std::vector<Ref> held_;
  Ref defaults_;
};

// Runs the function in a driver of its own.
PyObject* run_nested(Run& caller, PyObject* function, Script& script, PyObject* const* parameters,
                     bool is_from_compiled) noexcept;
inline PyObject* run_nested(Run& caller, const Binding& binding, bool is_from_compiled) noexcept {
  return run_nested(caller, binding.function, *binding.script, binding.parameters,
                    is_from_compiled);
}

// Whether a plain function has this script, which is compiled and takes the arguments as they lie.
inline bool is_ready(const Run& run, const Script* script, const Call& call) noexcept {
  return script != nullptr && script->variant != nullptr && call.names == nullptr &&
         as_object(script->code) == cpython::as_function(call.callable)->func_code &&
         std::cmp_equal(call.count, script->parameters) &&
         script->parameters == script->code->co_argcount && !cpython::is_observed(run.thread) &&
         cpython::recursion_left(run.thread) >= kRecursionMargin;
}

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
  Interception(Run& run, const Step& step, PyObject** top, bool is_from_compiled) noexcept;
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;
  ~Interception();

 private:
  Ref function_;
  Word serial_ = 0;
};

}  // namespace pyhook::native
