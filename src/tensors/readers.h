// Each tensor library has one file here, which defines a TensorLibrary. readers.cpp lists them.
#pragma once

#include <pyhook/tensor_view.h>

#include <cstddef>
#include <span>

namespace pyhook {

struct NamedConstant {
  const char* name;
  std::size_t value;
};

struct TensorLibrary {
  const char* name;  // of its folder in pyhook/_libraries
  TensorReader& (*reader)() noexcept;
  // A function without parameters that gives `describe()` of the folder's settings.py, quickly.
  PyMethodDef* settings_reader = nullptr;
  // NOLINTNEXTLINE(readability-redundant-member-init): without it, GCC warns of an omitted field.
  std::span<const NamedConstant> constants = {};  // that the folder's Python code needs
};

std::span<const TensorLibrary* const> tensor_libraries() noexcept;

// Guards on NumPy arrays have fast paths of their own, so they name this reader.
TensorReader& numpy_reader() noexcept;

// Whether two dtype objects, of any libraries, name the same type. Either may be null.
Verdict same_dtype(PyObject* left, PyObject* right) noexcept;

// Whether the tensor is anything but a dense or distributed one with a buffer.
inline bool lacks_allocation(const TensorView& view) noexcept {
  return view.kind == TensorView::Kind::other || !view.allocated;
}

// Calls a module's function without arguments. Null if an exception is set.
Ref call_python(const char* module, const char* function) noexcept;

// Reads an address or an offset from an attribute. False if an exception is set.
template <class T>
bool read_address(PyObject* owner, const char* name, T& address) noexcept {
  const Ref value = Ref::steal(PyObject_GetAttrString(owner, name));
  void* const pointer = value ? PyLong_AsVoidPtr(value.get()) : nullptr;
  address = reinterpret_cast<T>(pointer);
  return PyErr_Occurred() == nullptr;
}

}  // namespace pyhook
