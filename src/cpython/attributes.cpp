#include "cpython/attributes.h"

#include <structmember.h>

#include "cpython/compat.h"

namespace pyhook::cpython {
namespace {

using Read = Witness::Read;

Read present(Read read) noexcept { return read == nullptr ? std::nullopt : read; }

bool is_named(PyObject* name, const char* text) noexcept {
  return PyUnicode_CompareWithASCIIString(name, text) == 0;
}

// The C function behind the class's __getattribute__; null if that is written in Python.
void* attribute_getter(PyTypeObject* type) noexcept {
  static PyObject* const name = intern("__getattribute__");
  PyObject* const found = class_lookup(type, name);
  return found != nullptr && Py_IS_TYPE(found, &PyWrapperDescr_Type)
             ? reinterpret_cast<PyWrapperDescrObject*>(found)->d_wrapped
             : nullptr;
}

Read or_none(PyObject* value) noexcept { return value != nullptr ? value : Py_None; }

Read read_member(PyObject* object, PyObject* descriptor, Witness& witness) {
  const PyMemberDef& member = *reinterpret_cast<PyMemberDescrObject*>(descriptor)->d_member;
  if (member.type != T_OBJECT && member.type != T_OBJECT_EX) {
    return std::nullopt;
  }
  PyObject* const value = witness.pointer(
      reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + member.offset));
  return member.type == T_OBJECT ? or_none(value) : present(value);
}

Read read_getset(PyObject* object, PyObject* descriptor, Witness& witness) {
  PyObject* const name = PyDescr_NAME(descriptor);
  if (PyDescr_TYPE(descriptor) == &PyBaseObject_Type && is_named(name, "__class__")) {
    return as_object(Py_TYPE(object));
  }
  if (is_named(name, "__dict__") && !PyType_Check(object)) {
    // This creates the dict if there is none, as the program's own read of __dict__ would.
    const Ref dict = Ref::steal(Py_TYPE(descriptor)->tp_descr_get(descriptor, object, nullptr));
    PyErr_Clear();
    return dict && dict.get() == instance_dict(object) ? Read(witness.pointer(dict_word(object)))
                                                       : std::nullopt;
  }
  if (PyType_Check(object) && cpython::has_flag(as_type(object), Py_TPFLAGS_HEAPTYPE)) {
    auto* const type = reinterpret_cast<PyHeapTypeObject*>(object);
    for (const auto& [text, field] : {std::pair{"__mro__", &type->ht_type.tp_mro},
                                      {"__name__", &type->ht_name},
                                      {"__qualname__", &type->ht_qualname}}) {
      if (PyDescr_TYPE(descriptor) == &PyType_Type && is_named(name, text)) {
        return present(witness.pointer(field));
      }
    }
  }
  if (PyCell_Check(object) && is_named(name, "cell_contents")) {
    return present(witness.pointer(&reinterpret_cast<PyCellObject*>(object)->ob_ref));
  }
  if (PyFunction_Check(object)) {
    PyFunctionObject* const function = as_function(object);
    // The getter makes the dict on its first call.
    if (is_named(name, "__annotations__") && function->func_annotations != nullptr &&
        PyDict_CheckExact(function->func_annotations)) {
      return witness.pointer(&function->func_annotations);
    }
    for (const auto& [text, field] : {std::pair{"__code__", &function->func_code},
                                      {"__defaults__", &function->func_defaults},
                                      {"__kwdefaults__", &function->func_kwdefaults},
                                      {"__name__", &function->func_name},
                                      {"__qualname__", &function->func_qualname}}) {
      if (is_named(name, text)) {
        return or_none(witness.pointer(field));
      }
    }
  }
  return std::nullopt;
}

Read read_data_descriptor(PyObject* object, PyObject* descriptor, Witness& witness) {
  const bool is_member = Py_IS_TYPE(descriptor, &PyMemberDescr_Type);
  if ((!is_member && !Py_IS_TYPE(descriptor, &PyGetSetDescr_Type)) ||
      PyObject_TypeCheck(object, PyDescr_TYPE(descriptor)) == 0) {
    return std::nullopt;
  }
  return is_member ? read_member(object, descriptor, witness)
                   : read_getset(object, descriptor, witness);
}

// Whether a class attribute is a descriptor depends on its own class, which may change too.
bool witness_descriptor_kind(PyObject* found, Witness& witness) {
  return found == nullptr || witness.class_contents(witness.type_of(found));
}

Read read_from_class(PyTypeObject* type, PyObject* name, Witness& witness) {
  PyObject* const found = class_lookup(type, name);
  if (found == nullptr || !witness.class_contents(type) ||
      !witness_descriptor_kind(found, witness)) {
    return std::nullopt;
  }
  // A function that is read from a class is not bound.
  const bool is_plain = Py_TYPE(found)->tp_descr_get == nullptr || PyFunction_Check(found);
  return is_plain ? Read(found) : std::nullopt;
}

}  // namespace

bool is_field_getter(PyObject* function) noexcept {
  static PyObject* const name = intern("__get__");
  return function == class_lookup(&PyGetSetDescr_Type, name) ||
         function == class_lookup(&PyMemberDescr_Type, name);
}

Read witness_field(PyObject* object, PyObject* descriptor, Witness& witness) {
  return witness.class_contents(witness.type_of(object))
             ? read_data_descriptor(object, descriptor, witness)
             : std::nullopt;
}

Read witness_attribute(PyObject* object, PyObject* name, Witness& witness) {
  PyTypeObject* const type = witness.type_of(object);
  PyObject* const in_class = class_lookup(type, name);
  if (!witness.class_contents(type) || !witness_descriptor_kind(in_class, witness)) {
    return std::nullopt;
  }
  const auto uses = [getter = attribute_getter(type)](const PyTypeObject& owner) {
    return getter == reinterpret_cast<void*>(owner.tp_getattro);
  };
  const bool is_class = PyType_Check(object);
  // A method asks its own class first, like any object, and then the function.
  const bool is_method_member = PyMethod_Check(object) && in_class != nullptr;
  if (is_class ? !uses(PyType_Type)
               : !uses(PyBaseObject_Type) && !uses(PyModule_Type) && !is_method_member) {
    return std::nullopt;
  }
  const bool is_descriptor = in_class != nullptr && Py_TYPE(in_class)->tp_descr_get != nullptr;
  if (is_descriptor && PyDescr_IsData(in_class) != 0) {
    return read_data_descriptor(object, in_class, witness);
  }
  if (is_class) {
    return read_from_class(as_type(object), name, witness);
  }
  const Read own = witness.own_attribute(object, name);
  if (own != nullptr) {
    return own;
  }
  return is_descriptor ? std::nullopt : present(in_class);
}

}  // namespace pyhook::cpython
