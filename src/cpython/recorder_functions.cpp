#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "cpython/compat.h"
#include "cpython/recorder.h"

namespace pyhook::cpython {
namespace {

PyObject* refuse(const char* message) noexcept {
  PyErr_SetString(PyExc_TypeError, message);
  return nullptr;
}

PyObject* none_if(bool succeeded) noexcept {
  return succeeded ? Ref::borrow(Py_None).release() : nullptr;
}

// observe(enter, step, missing, failures, function) calls the function under an Observer, and
// appends to `failures` whatever kept it from seeing every event.
PyObject* observe(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) noexcept {
  if (count != 5 || !PyList_Check(arguments[3])) {
    return refuse("observe: expected enter, step, missing, a list and a function");
  }
  // The observer is on the heap, since a greenlet may swap the stack out.
  const auto observer = std::make_unique<Observer>(arguments[0], arguments[1], arguments[2]);
  PyObject* const result = PyObject_CallNoArgs(arguments[4]);
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  if (const Ref failure = observer->stop(); failure.get() != Py_None) {
    PyList_Append(arguments[3], failure.get());
  }
  PyErr_Restore(type, value, traceback);
  return result;
}

PyObject* frame_entered(PyObject* /*module*/, PyObject* const* /*arguments*/,
                        Py_ssize_t /*count*/) noexcept {
  return none_if(Observer::frame_entered());
}

PyObject* instruction_reached(PyObject* /*module*/, PyObject* const* arguments,
                              Py_ssize_t count) noexcept {
  if (count != 2 || !PyLong_CheckExact(arguments[1])) {
    return refuse("instruction_reached: expected a code object and an offset");
  }
  return none_if(Observer::instruction_reached(PyLong_AsSsize_t(arguments[1])));
}

PyObject* show_callees(PyObject* /*module*/, PyObject* /*unused*/) noexcept {
  Observer::show_callees();
  return none_if(true);
}

PyObject* all_distinct(PyObject* /*module*/, PyObject* const* arguments,
                       Py_ssize_t count) noexcept {
  // This runs on every hit, and comparing each pair is quicker than sorting a few objects.
  constexpr Py_ssize_t kFew = 12;
  if (count <= kFew) {
    bool is_repeated = false;
    for (Py_ssize_t later = 1; later < count; ++later) {
      for (Py_ssize_t earlier = 0; earlier < later; ++earlier) {
        is_repeated |= arguments[earlier] == arguments[later];
      }
    }
    return Ref::borrow(is_repeated ? Py_False : Py_True).release();
  }
  std::vector<PyObject*> objects(arguments, arguments + count);
  std::ranges::sort(objects);
  return PyBool_FromLong(std::ranges::adjacent_find(objects) == objects.end() ? 1 : 0);
}

// A list of what each weak reference in a tuple refers to. Any other item stands for itself.
PyObject* referents(PyObject* /*module*/, PyObject* items) noexcept {
  if (!PyTuple_Check(items)) {
    return refuse("referents: expected a tuple");
  }
  PyObject* const list = PyList_New(PyTuple_GET_SIZE(items));
  for (Py_ssize_t index = 0; list != nullptr && index < PyTuple_GET_SIZE(items); ++index) {
    PyObject* item = PyTuple_GET_ITEM(items, index);
    if (PyWeakref_CheckRefExact(item)) {
      item = reinterpret_cast<PyWeakReference*>(item)->wr_object;
      item = Py_REFCNT(item) > 0 ? item : Py_None;
    }
    PyList_SET_ITEM(list, index, Ref::borrow(item).release());
  }
  return list;
}

bool holds_plain_values(PyObject* sequence, int depth) noexcept {
  constexpr int kDeepest = 8;
  for (Py_ssize_t index = 0; index < Py_SIZE(sequence); ++index) {
    PyObject* const item = PySequence_Fast_GET_ITEM(sequence, index);
    const bool is_plain = PyTuple_CheckExact(item)
                              ? depth < kDeepest && holds_plain_values(item, depth + 1)
                              : is_plain_scalar(item) || PyBytes_CheckExact(item) ||
                                    PyComplex_CheckExact(item) || PyRange_Check(item) ||
                                    item == Py_Ellipsis || item == Py_NotImplemented;
    if (!is_plain) {
      return false;
    }
  }
  return true;
}

// True for a list or tuple of nothing but scalars and tuples of them.
PyObject* all_plain(PyObject* /*module*/, PyObject* values) noexcept {
  if (!PyList_Check(values) && !PyTuple_Check(values)) {
    return refuse("all_plain: expected a list or a tuple");
  }
  return PyBool_FromLong(holds_plain_values(values, 0) ? 1 : 0);
}

// True for a class made by a class statement or by type(): it has no hidden state of its own.
PyObject* is_python_class(PyObject* /*module*/, PyObject* type) noexcept {
  // Every class statement installs the same private traversal function.
  static const traverseproc kOfPythonClasses = [] {
    const Ref probe = Ref::steal(PyObject_CallFunction(as_object(&PyType_Type), "s(){}", "Probe"));
    PyErr_Clear();
    return probe ? as_type(probe.get())->tp_traverse : nullptr;
  }();
  const bool is_python = PyType_Check(type) && kOfPythonClasses != nullptr &&
                         as_type(type)->tp_traverse == kOfPythonClasses &&
                         !has_flag(as_type(type), Py_TPFLAGS_IMMUTABLETYPE);
  return PyBool_FromLong(is_python ? 1 : 0);
}

// True if the type finds attributes as `object` does.
PyObject* has_generic_attributes(PyObject* /*module*/, PyObject* type) noexcept {
  const bool is_generic =
      PyType_Check(type) && as_type(type)->tp_getattro == PyObject_GenericGetAttr;
  return PyBool_FromLong(is_generic ? 1 : 0);
}

PyMethodDef fast(const char* name,
                 PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t)) noexcept {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
          METH_FASTCALL, nullptr};
}

}  // namespace

PyMethodDef* recorder_functions() noexcept {
  static std::array functions{
      fast("observe", observe),
      fast("frame_entered", frame_entered),
      fast("instruction_reached", instruction_reached),
      PyMethodDef{"show_callees", show_callees, METH_NOARGS, nullptr},
      fast("all_distinct", all_distinct),
      PyMethodDef{"referents", referents, METH_O, nullptr},
      PyMethodDef{"all_plain", all_plain, METH_O, nullptr},
      PyMethodDef{"is_python_class", is_python_class, METH_O, nullptr},
      PyMethodDef{"has_generic_attributes", has_generic_attributes, METH_O, nullptr},
      PyMethodDef{},
  };
  return functions.data();
}

bool is_all_distinct(PyObject* function) noexcept {
  return PyCFunction_Check(function) &&
         PyCFunction_GET_FUNCTION(function) == fast("", all_distinct).ml_meth;
}

}  // namespace pyhook::cpython
