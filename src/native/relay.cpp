#include "native/relay.h"

#include "native/containers.h"
#include "native/generators.h"

namespace pyhook::native {
namespace {

struct Relayed {
  PyObject head;
  PyObject* generator;  // the slot's reference
  Run* run;
  Step* step;
};

PyObject* next_item(PyObject* self) noexcept {
  const auto* const relayed = reinterpret_cast<Relayed*>(self);
  // Only `gc.get_objects` could have passed it on.
  if (relayed->generator == nullptr || relayed->run->thread != PyThreadState_Get()) {
    return nullptr;
  }
  return next_or_stop(*relayed->run, relayed->step->callee, relayed->generator);
}

PyTypeObject* relayed_type() noexcept {
  static std::array slots{PyType_Slot{Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
                          PyType_Slot{Py_tp_iternext, reinterpret_cast<void*>(next_item)},
                          PyType_Slot{}};
  static PyType_Spec spec{
      "pyhook.relay", sizeof(Relayed), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      slots.data()};
  static PyObject* type = nullptr;
  if (type == nullptr) {
    const cpython::NoCollection no_collection;
    type = or_clear(PyType_FromSpec(&spec));
  }
  return cpython::as_type(type);
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) noexcept {
  return std::ranges::find(names, name) != names.end();
}

bool is_consuming(PyTypeObject* owner, const PyMethodDef& method) noexcept {
  return is_among(method.ml_name, {"extend", "update", "join"}) &&
         is_among(name_of_builtin(as_object(owner)),
                  {"list", "set", "dict", "collections.deque", "bytearray", "bytes", "str"});
}

// Negative if it has no such argument.
int consumed_place(const Call& call) noexcept {
  if (Py_IS_TYPE(call.callable, &PyMethodDescr_Type)) {
    const auto* const method = reinterpret_cast<PyMethodDescrObject*>(call.callable);
    return is_consuming(PyDescr_TYPE(call.callable), *method->d_method) ? 1 : -1;
  }
  if (const auto* const bound = reinterpret_cast<PyCFunctionObject*>(call.callable);
      PyCFunction_CheckExact(call.callable) && bound->m_self != nullptr &&
      is_consuming(Py_TYPE(bound->m_self), *bound->m_ml)) {
    return 0;
  }
  const std::string_view name = name_of_builtin(call.callable);
  const bool is_first = is_among(name, {"sum", "any", "all", "sorted", "list", "tuple", "set",
                                        "dict", "frozenset", "collections.deque"}) ||
                        (call.count == 1 && is_among(name, {"min", "max"}));
  return is_first ? 0 : name == "array.array" ? 1 : -1;
}

}  // namespace

PyObject** consumed_slot(const Call& call, PyObject** top) noexcept {
  const int place = consumed_place(call);
  return place >= 0 && std::cmp_less(place, call.count) ? top + (call.arguments + place - top)
                                                        : nullptr;
}

void Relay::install(Run& run, Step& step, PyObject** slot) noexcept {
  PyTypeObject* const type = relayed_type();
  PyObject* const made = type != nullptr ? or_clear(PyType_GenericAlloc(type, 0)) : nullptr;
  if (made != nullptr) {
    *reinterpret_cast<Relayed*>(made) = {*made, std::exchange(*slot, made), &run, &step};
    slot_ = slot;
  }
}

void Relay::remove() noexcept {
  const Ref relayed = Ref::steal(*slot_);
  *slot_ = std::exchange(reinterpret_cast<Relayed*>(relayed.get())->generator, nullptr);
}

}  // namespace pyhook::native
