// The call that guards look at.
#pragma once

#include <pyhook/traced.h>

#include <optional>
#include <span>

namespace pyhook {

// Every field is borrowed, and kept alive by the caller.
struct Call {
  PyObject* const* arguments;  // the bound parameters; null for one that is unbound
  PyFunctionObject* function;  // null if the call has none
  PyObject* globals;
  PyObject* builtins;

  static Call of(PyFunctionObject* function, PyObject* const* arguments) noexcept {
    return {.arguments = arguments,
            .function = function,
            .globals = function->func_globals,
            .builtins = function->func_builtins};
  }
};

// Where a call's local names are.
struct Layout {
  struct Place {
    bool is_cell;
    int index;  // among the arguments, or in the function's closure
  };

  // A dict from a name to its index among the arguments, or to ~index in the closure.
  Ref places;
  // Whether all calls have the same function, and so the same cells.
  bool one_function = false;

  [[nodiscard]] std::optional<Place> find(PyObject* name) const noexcept {
    PyObject* const found = PyDict_GetItem(places.get(), name);
    if (found == nullptr) {
      return std::nullopt;
    }
    const auto index = static_cast<int>(PyLong_AsLong(found));
    return Place{.is_cell = index < 0, .index = index < 0 ? -1 - index : index};
  }
};

}  // namespace pyhook
