// The layouts of objects that CPython and NumPy do not declare, and which objects are harmless.
#pragma once

#include <cstring>
#include <span>

#include "native/run.h"

namespace pyhook::native {

// The start of every iterator over a sequence.
struct SequenceIterator {
  PyObject head;
  Py_ssize_t index;
  PyObject* sequence;
};

struct Enumerate {
  PyObject head;
  Py_ssize_t index;
  PyObject* iterator;
};

// `array.array`.
struct TypedArray {
  PyVarObject head;
  char* items;
  Py_ssize_t allocated;
  const char* format;  // a struct that starts with the type code
};

// NumPy's stable ABI.
struct NumPyArray {
  PyObject head;
  char* data;
  int rank;
  Word* sizes;
  Word* strides;
  PyObject* base;
  PyObject* dtype;
  int flags;
  PyObject* weak_references;
};

enum NumPyEntry : std::uint16_t {
  kArrayType = 2,
  kScalarBase = 10,
  kNumberBase = 11,
  kNewFromDescr = 94,
  kZeros = 183,
  kEmpty = 184,
  kSetBaseObject = 282,
};

template <class T>
T numpy_entry(NumPyEntry index) noexcept {
  return reinterpret_cast<T>(shared.numpy[index]);
}

// A NumPy scalar keeps its bytes right after the object's head.
inline Ref make_scalar(PyObject* cls, std::span<const Word> bits) noexcept {
  PyTypeObject* const type = cpython::as_type(cls);
  Ref scalar = Ref::steal(type->tp_alloc(type, 0));
  if (scalar) {
    const auto room = static_cast<std::size_t>(type->tp_basicsize) - sizeof(PyObject);
    std::memcpy(scalar.get() + 1, bits.data(), std::min(room, bits.size_bytes()));
  }
  return scalar;
}

// An int from three words, the lowest first.
inline PyObject* make_long(std::array<Word, 3> words) noexcept {
  if (words[1] == 0 && words[2] == 0) {
    return PyLong_FromUnsignedLongLong(static_cast<std::uint64_t>(words[0]));
  }
  return _PyLong_FromByteArray(reinterpret_cast<unsigned char*>(words.data()), sizeof words, 1, 1);
}

// A number or None. Typed code stores only atoms, and only over atoms.
inline constexpr auto is_atom = [](PyObject* object) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (type == &PyLong_Type || type == &PyFloat_Type || type == &PyBool_Type || object == Py_None ||
      type == &PyComplex_Type) [[likely]] {
    return true;
  }
  return shared.numpy != nullptr && !cpython::has_flag(type, Py_TPFLAGS_HEAPTYPE) &&
         PyType_IsSubtype(type, numpy_entry<PyTypeObject*>(kNumberBase)) != 0;
};

// Whether freeing it runs no Python code, and frees nothing else than atoms and arrays.
inline bool is_freed_quietly(PyObject* object) noexcept {
  constexpr int kLastNumericType = 16;
  constexpr std::size_t kTypeNumberOffset = 28;
  while (shared.numpy != nullptr && Py_IS_TYPE(object, numpy_entry<PyTypeObject*>(kArrayType))) {
    const auto* const array = reinterpret_cast<NumPyArray*>(object);
    int type_number = 0;
    std::memcpy(&type_number, reinterpret_cast<char*>(array->dtype) + kTypeNumberOffset,
                sizeof type_number);
    if (array->weak_references != nullptr || type_number > kLastNumericType) {
      return false;
    }
    if (array->base == nullptr) {
      return true;
    }
    object = array->base;
  }
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
    return std::ranges::all_of(std::span(PySequence_Fast_ITEMS(object), Py_SIZE(object)), is_atom);
  }
  return is_atom(object) || PyUnicode_CheckExact(object) || PyRange_Check(object);
}

}  // namespace pyhook::native
