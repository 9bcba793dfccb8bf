// Routines that tell what an object's class derives from, and what it keeps of that.
#include "cpython/instances.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

// The versions of some classes that have passed a test.
template <std::size_t kCount>
class Passed {
 public:
  template <typename Test>
  bool by(const PyTypeObject* type, Test test) noexcept {
    if (type->tp_version_tag != 0 && entry_for(type) == type->tp_version_tag) [[likely]] {
      return true;
    }
    const bool passes = test();  // This may give the class a version.
    if (passes) {
      entry_for(type) = type->tp_version_tag;
    }
    return passes;
  }

 private:
  unsigned& entry_for(const PyTypeObject* type) noexcept {
    return versions_[type->tp_version_tag % versions_.size()];
  }

  std::array<unsigned, kCount> versions_{};
};

// A builtin, and the names under which a subclass has to have what that has.
struct Inheritance {
  PyTypeObject* base;
  PyObject* names;
  Passed<64> passed;
};

Word inherits(Inheritance* wanted, PyTypeObject* type) noexcept {
  const auto is_kept = [=](PyObject* name) {
    return cpython::class_lookup(type, name) == cpython::class_lookup(wanted->base, name);
  };
  return static_cast<Word>(wanted->passed.by(type, [&] {
    return PyType_IsSubtype(type, wanted->base) != 0 &&
           std::ranges::all_of(elements_of(wanted->names), is_kept);
  }));
}

Word is_derived_class(PyObject* cls, PyTypeObject* base) noexcept {
  return static_cast<Word>(PyType_Check(cls) && PyType_IsSubtype(cpython::as_type(cls), base) != 0);
}

// Whether it is a class of the program's whose instances are made and dropped without Python.
Word is_made_quietly(PyObject* cls) noexcept {
  PyTypeObject* const type = PyType_Check(cls) ? cpython::as_type(cls) : nullptr;
  return static_cast<Word>(type != nullptr && type->tp_dealloc == shared.free_instance &&
                           type->tp_alloc == PyType_GenericAlloc && type->tp_finalize == nullptr &&
                           type->tp_del == nullptr &&
                           !cpython::has_flag(type, Py_TPFLAGS_IS_ABSTRACT));
}

// False where an instance may claim another class, as a proxy does.
bool is_honest(PyTypeObject* type) noexcept {
  static constinit Passed<512> passed;
  return passed.by(type, [type] {
    static PyObject* const name = cpython::intern("__class__");
    static PyObject* const plain = cpython::class_lookup(&PyBaseObject_Type, name);
    return cpython::asks_class_first(type) && cpython::class_lookup(type, name) == plain;
  });
}

Answer is_instance(PyTypeObject* type, PyTypeObject* wanted) noexcept {
  const std::span order = elements_of(type->tp_mro);
  return std::ranges::find(order, as_object(wanted)) != order.end() ? kYes
         : is_honest(type)                                          ? kNo
                                                                    : kUnknown;
}

Word is_plain_instance(PyObject* object, PyTypeObject* wanted) noexcept {
  return static_cast<Word>(!PyType_Check(object) && PyType_IsSubtype(Py_TYPE(object), wanted) != 0);
}

// Whether it is a class, and its metaclass leaves `isinstance` to `type`.
bool is_checked_plainly(PyObject* cls) noexcept {
  static PyObject* const name = cpython::intern("__instancecheck__");
  static PyObject* const plain = cpython::class_lookup(&PyType_Type, name);
  return PyType_CheckExact(cls) ||
         (PyType_Check(cls) && cpython::class_lookup(Py_TYPE(cls), name) == plain);
}

// For a class, or a tuple of them, that is known only now.
Answer is_instance_of_any(PyTypeObject* type, PyObject* wanted) noexcept {
  const std::span all = PyTuple_CheckExact(wanted) ? elements_of(wanted) : std::span(&wanted, 1);
  for (PyObject* const each : all) {
    const Answer found =
        is_checked_plainly(each) ? is_instance(type, cpython::as_type(each)) : kUnknown;
    if (found != kNo) {
      return found;
    }
  }
  return kNo;
}

// What `ABCMeta` keeps for each class. The sets hold weak references, and may be null.
struct AbstractState {
  PyObject head;
  PyObject* registry;
  PyObject* subclasses;
  PyObject* others;
  unsigned long long version;  // of the others
};

bool refers_to(PyObject* set, PyTypeObject* type) noexcept {
  return set != nullptr && cpython::set_refers_to(set, as_object(type));
}

// `isinstance` for an abstract base class, if that has been asked about the type before.
// It never notes a class that is in its registry, but asks its hook first, which may have no say.
Answer is_registered(PyTypeObject* type, AbstractState* state, PyObject* get_version,
                     Word has_no_hook) noexcept {
  const PyTypeObject* const metaclass = Py_TYPE(type);
  if (!is_honest(type) || metaclass->tp_hash != PyType_Type.tp_hash ||
      metaclass->tp_richcompare != PyType_Type.tp_richcompare) {
    return kUnknown;
  }
  if (refers_to(state->subclasses, type) ||
      (has_no_hook != 0 && refers_to(state->registry, type))) {
    return kYes;
  }
  const Ref version = Ref::steal(
      or_clear(PyCFunction_GET_FUNCTION(get_version)(PyCFunction_GET_SELF(get_version), nullptr)));
  const bool is_current = version && PyLong_AsUnsignedLongLong(version.get()) == state->version;
  return is_current && refers_to(state->others, type) ? kNo : kUnknown;
}

const Routines kRoutines{
    symbol("is_instance", is_instance),
    symbol("is_instance_of_any", is_instance_of_any),
    symbol("is_plain_instance", is_plain_instance),
    symbol("is_registered", is_registered),
    symbol("inherits", inherits),
    symbol("is_derived_class", is_derived_class),
    symbol("is_made_quietly", is_made_quietly),
};

}  // namespace
}  // namespace pyhook::native
