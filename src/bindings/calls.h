// Chains and calls, as Python describes them.
#pragma once

#include <span>
#include <vector>

#include "bindings/bindings.h"
#include "guards/call.h"
#include "guards/check.h"

namespace pyhook::bindings {

std::span<PyObject* const> items_of(PyObject* tuple);
Layout make_layout(PyObject* places, bool one_function);
// Takes a tuple of guards and expressions in turn.
std::vector<Check> make_checks(PyObject* tuple);

// Takes (arguments, function or None, globals, builtins), with `missing()` for an unbound argument.
class DescribedCall {
 public:
  DescribedCall(PyObject* description, const Layout& layout);
  [[nodiscard]] const Call& get() const noexcept { return call_; }

 private:
  std::vector<PyObject*> arguments_;
  Call call_{};
};

}  // namespace pyhook::bindings
