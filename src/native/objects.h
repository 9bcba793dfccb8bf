// The layouts of objects that CPython and NumPy do not declare, and which objects are harmless.
#pragma once

#include <cstring>
#include <span>

#include "cpython/free_lists.h"
#include "cpython/instances.h"
#include "cpython/wide_ints.h"
#include "native/run.h"

namespace pyhook::native {

// The start of every iterator over a sequence.
struct SequenceIterator {
  PyObject head;
  Py_ssize_t index;
  PyObject* sequence;
};

// The words after an object's head.
inline PyObject*& field(PyObject* object, std::size_t index) noexcept {
  return reinterpret_cast<PyObject**>(object + 1)[index];
}

struct Enumerate {
  PyObject head;
  Py_ssize_t index;
  PyObject* iterator;
  PyObject* result;
};

struct Map {
  PyObject head;
  PyObject* iterators;
  PyObject* function;
};

struct Zip {
  PyObject head;
  Py_ssize_t count;
  PyObject* iterators;
  PyObject* result;
  int is_strict;
};

struct Partial {
  PyObject head;
  PyObject* function;
  PyObject* arguments;
  PyObject* keywords;
};

struct Property {
  PyObject head;
  PyObject* getter;
  PyObject* setter;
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
  void* buffer_info;
  PyObject* allocator;
};

// These two take a dtype.
inline PyTypeObject* scalar_class(PyObject* dtype) noexcept {
  return cpython::as_type(field(dtype, 0));
}
inline Word item_size(PyObject* dtype) noexcept { return std::bit_cast<Word>(field(dtype, 3)); }

enum NumPyEntry : std::uint16_t {
  kArrayType = 2,
  kBoolType = 8,
  kScalarBase = 10,
  kNumberBase = 11,
  kInt64Type = 23,
  kFloat64Type = 31,
  kComplex64Type = 33,
  kComplex128Type = 34,
  kUpdateFlags = 92,
  kNewFromDescr = 94,
  kZeros = 183,
  kEmpty = 184,
  kSetBaseObject = 282,
  kGetAllocator = 305,
  kDefaultAllocator = 306,
};

template <class T>
T numpy_entry(NumPyEntry index) noexcept {
  return reinterpret_cast<T>(shared.numpy[index]);
}

inline PyObject* default_allocator() noexcept {
  return *numpy_entry<PyObject**>(kDefaultAllocator);
}

inline bool is_array(PyObject* object) noexcept {
  return shared.numpy != nullptr && Py_IS_TYPE(object, numpy_entry<PyTypeObject*>(kArrayType));
}

// A NumPy scalar keeps its bytes right after the object's head.
inline Ref make_scalar(PyObject* cls, std::span<const Word> bits) noexcept {
  PyTypeObject* const type = cpython::as_type(cls);
  Ref scalar = Ref::steal(type->tp_alloc(type, 0));
  if (scalar) {
    const auto room = static_cast<std::size_t>(type->tp_basicsize) - sizeof(PyObject);
    std::memcpy(scalar.get() + 1, bits.data(), std::min(room, bits.size_bytes()));
    if (type == numpy_entry<PyTypeObject*>(kComplex64Type)) {  // Each part has come in a word.
      std::memcpy(reinterpret_cast<float*>(scalar.get() + 1) + 1, &bits.back(), sizeof(float));
    }
  }
  return scalar;
}

// An int from three words, the lowest first.
inline PyObject* make_long(std::array<Word, 3> words) noexcept {
  if (words[2] == (words[1] < 0 ? -1 : 0)) {
    return cpython::new_wide(std::bit_cast<cpython::Wide>(std::array{words[0], words[1]}));
  }
  return _PyLong_FromByteArray(reinterpret_cast<unsigned char*>(words.data()), sizeof words, 1, 1);
}

// For a routine that makes containers. The collector waits for the next poll.
class Allocating {
 public:
  explicit Allocating(Run* run) noexcept : is_enabled_(*shared.collector_switch) {
    run->note_allocation();
    was_enabled_ = std::exchange(is_enabled_, 0);
  }
  Allocating(const Allocating&) = delete;
  Allocating& operator=(const Allocating&) = delete;
  ~Allocating() { is_enabled_ = was_enabled_; }

 private:
  int& is_enabled_;
  int was_enabled_;
};

// As the function `maker` would make it.
inline PyObject* make_function(PyObject* code, PyObject* maker) noexcept {
  return PyFunction_New(code, cpython::as_function(maker)->func_globals);
}

// A number or None. Freeing one frees nothing else.
inline constexpr auto is_atom = [](PyObject* object) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (type == &PyLong_Type || type == &PyFloat_Type || type == &PyBool_Type || object == Py_None ||
      type == &PyComplex_Type) [[likely]] {
    return true;
  }
  return shared.numpy != nullptr && !cpython::has_flag(type, Py_TPFLAGS_HEAPTYPE) &&
         PyType_IsSubtype(type, numpy_entry<PyTypeObject*>(kNumberBase)) != 0;
};

inline bool has_weak_references(PyObject* object) noexcept {
  const Py_ssize_t offset = Py_TYPE(object)->tp_weaklistoffset;
  return offset != 0 &&
         *reinterpret_cast<void**>(reinterpret_cast<char*>(object) + offset) != nullptr;
}

inline bool is_sequence(PyObject* object) noexcept {
  return PyTuple_CheckExact(object) || PyList_CheckExact(object);
}

inline std::span<PyObject*> items_of(PyObject* list) noexcept {
  return {reinterpret_cast<PyListObject*>(list)->ob_item, static_cast<std::size_t>(Py_SIZE(list))};
}

// A status of CPython's as a routine's, with no error left set.
inline Word succeeded(int status) noexcept {
  if (status < 0) {
    PyErr_Clear();
  }
  return static_cast<Word>(status >= 0);
}

// For a small object whose making cannot be undone.
inline PyObject* or_abort(PyObject* object) noexcept {
  if (object == nullptr) [[unlikely]] {
    Py_FatalError("no memory for a small object");
  }
  return object;
}

// As `succeeded`, for a new reference.
inline PyObject* or_clear(PyObject* object) noexcept {
  if (object == nullptr) {
    PyErr_Clear();
  }
  return object;
}

}  // namespace pyhook::native
