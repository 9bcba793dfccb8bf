#include "native/operator_calls.h"

#include <boost/container/flat_set.hpp>

#include "cpython/handlers.h"
#include "native/calls.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

auto& operators() noexcept {
  static auto* const all = new boost::container::flat_set<PyObject*>;
  return *all;
}

// Work on a long int may be done in Python.
bool is_operand(PyObject* object) noexcept {
  constexpr std::size_t kMostDigits = 4;
  return PyFloat_CheckExact(object) || PyUnicode_CheckExact(object) || PyBool_Check(object) ||
         (PyLong_CheckExact(object) && cpython::digit_count(object) <= kMostDigits);
}

// No callee can change the list of `f(*items)` here, so that will do as a tuple does.
std::optional<Call> operands_of(const Step& step, PyObject** top) noexcept {
  PyObject** const first = top - step.pops;
  if (step.form == call_form || !PyList_CheckExact(first[2]) || first[3] != nullptr) {
    return Call::plain(step, top);
  }
  const std::span items = items_of(first[2]);
  return Call(first[cpython::kCallableFirst ? 0 : 1], items.data(), items.size(), nullptr);
}

}  // namespace

PyObject* set_operators(PyObject* /*module*/, PyObject* functions) noexcept {
  for (PyObject* const each : elements_of(functions)) {
    operators().insert(Ref::borrow(each).release());
  }
  Py_RETURN_NONE;
}

PyObject* call_operator(Run& run, const Step& step, PyObject** top) noexcept {
  const std::optional<Call> call = operands_of(step, top);
  if (!call || call->names != nullptr || call->keywords != nullptr ||
      !operators().contains(call->callable) || !std::ranges::all_of(call->all(), is_operand)) {
    return nullptr;
  }
  const cpython::HandlersPutOff put_off(run.thread);
  return or_clear(PyObject_Vectorcall(call->callable, call->arguments, call->count, nullptr));
}

}  // namespace pyhook::native
