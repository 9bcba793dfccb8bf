// NumPy's array struct, whose head is part of its stable ABI.
#pragma once

#include <pyhook/tensor_view.h>

namespace pyhook::numpy {

struct Array {
  static constexpr unsigned kContiguous = 0x1;
  static constexpr unsigned kAligned = 0x100;
  static constexpr unsigned kWriteable = 0x400;

  PyObject head;
  char* data;
  int rank;
  std::int64_t* sizes;
  std::int64_t* steps;
  PyObject* base;
  PyObject* dtype;
  unsigned flags;

  [[nodiscard]] Extents shape() const noexcept { return {sizes, static_cast<std::size_t>(rank)}; }
  [[nodiscard]] Extents strides() const noexcept { return {steps, static_cast<std::size_t>(rank)}; }
  // As TensorView::flags.
  [[nodiscard]] std::uint32_t view_flags() const noexcept {
    return ((flags & kWriteable) == 0 ? unsigned{TensorView::read_only} : 0U) |
           ((flags & kAligned) == 0 ? unsigned{TensorView::misaligned} : 0U);
  }
};

inline constinit LibraryType array_type("numpy", "ndarray");
inline constinit LibraryType scalar_type("numpy", "generic");
inline constinit LibraryType number_type("numpy", "number");

inline const Array& as_array(PyObject* value) noexcept { return *reinterpret_cast<Array*>(value); }

}  // namespace pyhook::numpy
