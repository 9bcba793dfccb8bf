// Steps that come down to one call of a special method or a property's function.
#pragma once

#include "native/calls.h"

namespace pyhook::native {

// The call of a class or an instance, or a load or a store of an attribute or an item.
class SpecialCall {
 public:
  // Runs no Python. The operands have to outlive it.
  SpecialCall(Run& run, Step& step, PyObject** top) noexcept;

  // False if the step does more than call a function that has a variant.
  bool bind(Binding& binding) noexcept;
  // Takes what the function has given, and gives the step's result or None. Null on an error.
  PyObject* finish(PyObject* result) noexcept;

 private:
  bool bind_method(Binding& binding, PyObject* function, PyObject* self, Call call) noexcept;
  bool bind_constructor(Binding& binding, const Call& call) noexcept;
  bool bind_property(Binding& binding) noexcept;

  Run& run_;
  Step& step_;
  PyObject** top_;
  std::array<PyObject*, 2> arguments_{};
  PyObject* made_ = nullptr;  // the new instance, which the binding holds
};

}  // namespace pyhook::native
