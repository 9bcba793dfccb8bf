#include "tensors/jax_modes.h"

#include <algorithm>
#include <array>
#include <span>

namespace pyhook {
namespace {

// Kept for good. pyhook._libraries.jax.settings says what each is.
struct Sources {
  PyObject* trace_context = nullptr;
  PyObject* other_settings = nullptr;
  PyObject* describe = nullptr;
};

// The settings that were last described. They are held, so equal addresses mean equal settings.
struct Seen {
  Ref context;
  Ref others;
  Ref description;
};

constexpr std::size_t kMostOthers = 8;

std::span<PyObject* const> items(PyObject* tuple) noexcept {
  return {PySequence_Fast_ITEMS(tuple), static_cast<std::size_t>(PyTuple_GET_SIZE(tuple))};
}

// False if an exception is set.
bool find_sources(Sources& sources) noexcept {
  const Ref module = Ref::steal(PyImport_ImportModule("pyhook._libraries.jax.settings"));
  Ref found = Ref::steal(module ? PyObject_GetAttrString(module.get(), "SOURCES") : nullptr);
  Sources read;
  if (!found || PyArg_ParseTuple(found.release(), "OO!O", &read.trace_context, &PyTuple_Type,
                                 &read.other_settings, &read.describe) == 0) {
    return false;
  }
  if (items(read.other_settings).size() > kMostOthers) {
    PyErr_SetString(PyExc_SystemError, "too many of JAX's settings are listed");
    return false;
  }
  sources = read;
  return true;
}

PyObject* jax_mode(PyObject* /*self*/, PyObject* /*unused*/) noexcept {
  static Sources sources;
  static auto* const last = new Seen();  // never destroyed: the interpreter has gone by then
  static PyObject* const value_name = PyUnicode_InternFromString("value");
  if (sources.describe == nullptr && !find_sources(sources)) {
    return nullptr;
  }
  Ref context = Ref::steal(PyObject_CallNoArgs(sources.trace_context));
  if (!context) {
    return nullptr;
  }
  const std::span settings = items(sources.other_settings);
  std::array<Ref, kMostOthers> values;
  for (std::size_t index = 0; index < settings.size(); ++index) {
    values[index] = Ref::steal(PyObject_GetAttr(settings[index], value_name));
    if (!values[index]) {
      return nullptr;
    }
  }
  const std::span others = std::span(values).first(settings.size());
  if (last->description && PyTuple_Check(context.get()) &&
      std::ranges::equal(items(context.get()), items(last->context.get())) &&
      std::ranges::equal(others, items(last->others.get()), {}, &Ref::get)) [[likely]] {
    return Ref(last->description).release();
  }

  Seen seen{.context = std::move(context),
            .others = Ref::steal(PyTuple_New(std::ssize(others))),
            .description = {}};
  if (!seen.others) {
    return nullptr;
  }
  for (Py_ssize_t index = 0; index < std::ssize(others); ++index) {
    PyTuple_SET_ITEM(seen.others.get(), index, others[index].release());
  }
  Ref description = Ref::steal(PyObject_CallFunctionObjArgs(sources.describe, seen.context.get(),
                                                            seen.others.get(), nullptr));
  if (description && PyTuple_Check(seen.context.get())) {
    seen.description = description;
    std::swap(*last, seen);
  }
  return description.release();
}

}  // namespace

Ref jax_mode_function() noexcept {
  static PyMethodDef definition{"jax_mode", jax_mode, METH_NOARGS, nullptr};
  return Ref::steal(PyCFunction_New(&definition, nullptr));
}

}  // namespace pyhook
