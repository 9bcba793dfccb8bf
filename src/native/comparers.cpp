// What the routines on containers need, to call special methods that have been compiled.
#include "native/comparers.h"

namespace pyhook::native {
namespace {

void set_comparers(Run* run, Word* table, cpython::Comparer hash, cpython::Comparer equal,
                   cpython::Comparer less) noexcept {
  const Word depth = std::max<Word>(levels_within(run->calls_left), 1);
  cpython::comparers = {run, table, hash, equal, less, depth};
}

void clear_comparers() noexcept { cpython::comparers = {}; }

// Stands in for `leave` in a comparer, whose words are the references that it owns.
void abandon(Run* run, PyObject* const* owned) noexcept {
  for (PyObject* const each : std::span(owned, static_cast<std::uint64_t>(run->exit) >> 32U)) {
    if (each != nullptr) {
      run->drop(each);
    }
  }
  run->witness = nullptr;
}

const Routines kRoutines{symbol("set_comparers", set_comparers),
                         symbol("clear_comparers", clear_comparers), symbol("abandon", abandon)};

// CPython hashes and orders one of these without running Python.
struct StandIn {
  PyObject head;
  PyObject* object;  // borrowed
  Py_hash_t hash;
};

PyObject* order(PyObject* one, PyObject* other, int relation) noexcept {
  const Answer is_less = relation == Py_LT && Py_TYPE(one) == Py_TYPE(other)
                             ? cpython::plain_less(reinterpret_cast<StandIn*>(one)->object,
                                                   reinterpret_cast<StandIn*>(other)->object)
                             : kUnknown;
  return is_less != kUnknown ? PyBool_FromLong(is_less)
                             : PyErr_Format(PyExc_TypeError, "only Python code could tell");
}

}  // namespace

Ref stand_in_for(PyObject* object, Py_hash_t hash) noexcept {
  static PyTypeObject type = [] {
    PyTypeObject described = cpython::blank_type();
    described.tp_name = "pyhook.stand_in";
    described.tp_basicsize = sizeof(StandIn);
    described.tp_hash = [](PyObject* self) { return reinterpret_cast<StandIn*>(self)->hash; };
    described.tp_richcompare = order;
    return described;
  }();
  auto* const made = PyType_Ready(&type) == 0 ? PyObject_New(StandIn, &type) : nullptr;
  if (made != nullptr) {
    *made = {made->head, object, hash};
  }
  return Ref::steal(as_object(made));
}

}  // namespace pyhook::native
