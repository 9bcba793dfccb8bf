#include "guards/factories.h"

#include <map>

namespace pyhook {
namespace {

struct Registered {
  Py_ssize_t arity;
  GuardFactory::Make make;
};

// Never destroyed, because a daemon thread may make a guard while the process exits.
std::map<std::string_view, Registered>& registry() {
  static auto* const factories = new std::map<std::string_view, Registered>();
  return *factories;
}

}  // namespace

bool convert(PyObject* argument, PyObject*& parameter) noexcept {
  parameter = argument;
  return true;
}

bool convert(PyObject* argument, bool& parameter) noexcept {
  const int truth = PyObject_IsTrue(argument);
  parameter = truth > 0;
  return truth >= 0;
}

bool convert(PyObject* argument, std::int64_t& parameter) noexcept {
  parameter = PyLong_AsLongLong(argument);
  return PyErr_Occurred() == nullptr;
}

bool convert(PyObject* argument, std::vector<std::int64_t>& parameter) noexcept {
  const Py_ssize_t size = PyTuple_Size(argument);
  for (Py_ssize_t index = 0; index < size; ++index) {
    if (!convert(PyTuple_GET_ITEM(argument, index), parameter.emplace_back())) {
      return false;
    }
  }
  return size >= 0;
}

void GuardFactory::add(std::string_view name, Py_ssize_t arity, Make make) {
  if (!registry().emplace(name, Registered{.arity = arity, .make = std::move(make)}).second) {
    Py_FatalError("two guard factories have the same name");
  }
}

Gc<Guard> make_guard(const char* name, PyObject* arguments) {
  const auto found = registry().find(name);
  if (found == registry().end()) {
    PyErr_Format(PyExc_LookupError, "no guard factory is named '%s'", name);
    return {};
  }
  const auto& [arity, make] = found->second;
  if (!PyTuple_Check(arguments) || PyTuple_GET_SIZE(arguments) != arity) {
    PyErr_Format(PyExc_TypeError, "the guard factory '%s' takes a tuple of %zd", name, arity);
    return {};
  }
  return make(PySequence_Fast_ITEMS(arguments));
}

}  // namespace pyhook
