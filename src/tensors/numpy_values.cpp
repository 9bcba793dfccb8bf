#include "tensors/numpy_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <string_view>

#include "cpython/compat.h"
#include "tensors/numpy.h"

namespace pyhook::numpy {
namespace {

// The head of a dtype, which NumPy 1 and 2 share.
struct Dtype {
  PyObject head;
  PyTypeObject* scalar_type;
  char kind;
  char code;
  char byte_order;
};

const Dtype& dtype_of(PyObject* array) noexcept {
  return *reinterpret_cast<Dtype*>(as_array(array).dtype);
}

// Zero if the type is not made of single or double precision floats.
std::size_t float_width(PyTypeObject* scalar_type) noexcept {
  const std::string_view name = scalar_type->tp_name;
  if (name == "numpy.float32" || name == "numpy.complex64") {
    return sizeof(float);
  }
  return name == "numpy.float64" || name == "numpy.complex128" ? sizeof(double) : 0;
}

template <class Float>
bool differ_only_in_nans(const char* left, const char* right, std::size_t bytes) noexcept {
  for (std::size_t offset = 0; offset < bytes; offset += sizeof(Float)) {
    Float one = 0;
    Float other = 0;
    std::memcpy(&one, left + offset, sizeof one);
    std::memcpy(&other, right + offset, sizeof other);
    if (std::memcmp(left + offset, right + offset, sizeof one) != 0 &&
        !(std::isnan(one) && std::isnan(other))) {
      return false;
    }
  }
  return true;
}

bool same_bytes(const char* left, const char* right, std::size_t bytes,
                std::size_t width) noexcept {
  return std::memcmp(left, right, bytes) == 0 ||
         (width == sizeof(float) && differ_only_in_nans<float>(left, right, bytes)) ||
         (width == sizeof(double) && differ_only_in_nans<double>(left, right, bytes));
}

struct Walk {
  const char* expected;
  std::size_t item_size;
  std::size_t float_width;

  bool same(const char* data, Extents shape, Extents strides) noexcept {
    if (shape.empty()) {
      return same_bytes(data, std::exchange(expected, expected + item_size), item_size,
                        float_width);
    }
    for (std::int64_t index = 0; index < shape[0]; ++index) {
      if (!same(data + (index * strides[0]), shape.subspan(1), strides.subspan(1))) {
        return false;
      }
    }
    return true;
  }
};

}  // namespace

bool is_number(PyObject* value) noexcept {
  PyTypeObject* const type = Py_TYPE(value);
  const std::string_view name = type->tp_name;
  // A long double has stray padding, and a timedelta has a unit.
  return !cpython::has_flag(type, Py_TPFLAGS_HEAPTYPE) && number_type.is_base_of(type) &&
         !name.ends_with("longdouble") && name != "numpy.timedelta64";
}

bool same_number(PyObject* left, PyObject* right) noexcept {
  Py_buffer one{};
  Py_buffer other{};
  const bool same = PyObject_GetBuffer(left, &one, PyBUF_SIMPLE) == 0 &&
                    PyObject_GetBuffer(right, &other, PyBUF_SIMPLE) == 0 &&
                    same_bytes(static_cast<char*>(one.buf), static_cast<char*>(other.buf), one.len,
                               float_width(Py_TYPE(left)));
  PyErr_Clear();
  PyBuffer_Release(&one);
  PyBuffer_Release(&other);
  return same;
}

bool holds_plain_data(PyObject* array) noexcept {
  const Dtype& dtype = dtype_of(array);
  return std::string_view("biufcmMSU").find(dtype.kind) != std::string_view::npos &&
         dtype.code != 'g' && dtype.code != 'G';
}

bool same_elements(PyObject* array, PyObject* copy) noexcept {
  static PyObject* const item_size_name = cpython::intern("itemsize");
  const Array& live = as_array(array);
  const Array& kept = as_array(copy);
  if (!std::ranges::equal(live.shape(), kept.shape())) {
    return false;
  }
  // Where the struct keeps this differs between NumPy 1 and 2.
  const Ref item_size = Ref::steal(PyObject_GetAttr(kept.dtype, item_size_name));
  if (!item_size) {
    PyErr_Clear();
    return false;
  }
  const Dtype& dtype = dtype_of(copy);
  Walk walk{.expected = kept.data,
            .item_size = PyLong_AsSize_t(item_size.get()),
            .float_width = dtype.byte_order == '=' ? float_width(dtype.scalar_type) : 0};
  if ((live.flags & Array::kContiguous) == 0) {
    return walk.same(live.data, live.shape(), live.strides());
  }
  const std::int64_t count = std::accumulate(live.shape().begin(), live.shape().end(),
                                             std::int64_t{1}, std::multiplies<>());
  return same_bytes(live.data, kept.data, count * walk.item_size, walk.float_width);
}

}  // namespace pyhook::numpy
