#include "dispatch/call_size.h"

#include <algorithm>
#include <bit>

#include "cpython/compat.h"
#include "tensors/numpy.h"

namespace pyhook {
namespace {

// A tuple or a dict of up to this many items may be `*args` or `**kwargs`, and is looked into.
constexpr Py_ssize_t kMostItems = 8;

CallSize joined(CallSize first, CallSize second) noexcept { return (first * 1'000'003) + second; }

// All counts below eight are alike.
CallSize of_count(std::uint64_t count) noexcept { return std::bit_width(count | 7U); }

CallSize of_shape(Extents shape) noexcept {
  std::uint64_t count = 1;
  for (const std::int64_t extent : shape) {
    count *= static_cast<std::uint64_t>(extent);
  }
  return of_count(count);
}

CallSize of_value(PyObject* value, bool reads_tensors) noexcept {
  if (PyLong_Check(value)) {
    const auto bits = static_cast<std::uint64_t>(_PyLong_NumBits(value));
    return bits <= 64 ? std::max<CallSize>(bits, 3) : 64 + of_count(bits);
  }
  if (PyFloat_CheckExact(value)) {
    // A float may be a step or a tolerance, but is mostly data: one size spans a factor of 256.
    return (std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(value)) << 1U) >> 56U;
  }
  if (PyList_Check(value) || PyTuple_Check(value) || PyBytes_Check(value) ||
      PyByteArray_CheckExact(value)) {
    return of_count(Py_SIZE(value));
  }
  if (PyUnicode_Check(value)) {
    return of_count(PyUnicode_GET_LENGTH(value));
  }
  if (PyDict_Check(value)) {
    return of_count(PyDict_GET_SIZE(value));
  }
  if (PyAnySet_CheckExact(value)) {
    return of_count(PySet_GET_SIZE(value));
  }
  if (PyRange_Check(value)) {
    const Py_ssize_t length = PyObject_Length(value);
    if (length < 0) {
      PyErr_Clear();  // It is too long for a word.
    }
    return of_count(length);
  }
  // The buffer saves looking for NumPy in a program that has not imported it.
  if (Py_TYPE(value)->tp_as_buffer != nullptr &&
      Py_TYPE(value)->tp_as_buffer->bf_getbuffer != nullptr &&
      numpy::array_type.is_base_of(Py_TYPE(value))) {
    return of_shape(numpy::as_array(value).shape());
  }
  if (reads_tensors && PyErr_Occurred() == nullptr) {
    const Ref held = Ref::borrow(value);
    if (TensorView view; settle(read_tensor(value, view)) == Verdict::pass) {
      return of_shape(view.shape);
    }
  }
  return value == Py_None ? 0 : 1;
}

}  // namespace

CallSize size_of_call(std::span<PyObject* const> arguments, bool reads_tensors) noexcept {
  CallSize size = 0;
  for (PyObject* const value : arguments) {
    if (value == nullptr) {
      continue;
    }
    size = joined(size, of_value(value, reads_tensors));
    if (PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) <= kMostItems) {
      for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(value); ++index) {
        size = joined(size, of_value(PyTuple_GET_ITEM(value, index), reads_tensors));
      }
    } else if (PyDict_CheckExact(value) && PyDict_GET_SIZE(value) <= kMostItems) {
      PyObject* item = nullptr;
      for (Py_ssize_t position = 0; PyDict_Next(value, &position, nullptr, &item) != 0;) {
        size = joined(size, of_value(item, reads_tensors));
      }
    }
  }
  return size;
}

}  // namespace pyhook
