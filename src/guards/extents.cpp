#include "guards/extents.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace pyhook {

std::uint64_t ShapePattern::varying_axes() const noexcept {
  std::uint64_t code = 0;
  for (std::size_t axis = 0; axis < sizes_.size(); ++axis) {
    if (sizes_[axis] < 0) {
      code = mix(code, axis + 1);
    }
  }
  return code;
}

StridePattern::StridePattern(Extents shape, Extents strides, bool sizes_vary)
    : strides_(strides.begin(), strides.end()) {
  // An empty example says nothing of a layout, so its strides stay as they are.
  if (!sizes_vary || strides.size() != shape.size() || std::ranges::count(shape, 0) != 0) {
    return;
  }
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    axes_.push_back({.index = axis, .packed = false});
  }
  // An axis of size one ties with its outer neighbour, and belongs inside it.
  std::ranges::sort(axes_, {}, [&](const Axis& axis) {
    return std::tuple(std::abs(strides[axis.index]), shape[axis.index] != 1,
                      shape.size() - axis.index);
  });
  for (std::size_t position = 1; position < axes_.size(); ++position) {
    const std::size_t inner = axes_[position - 1].index;
    Axis& axis = axes_[position];
    axis.packed = strides[axis.index] == strides[inner] * shape[inner];
    if (axis.packed) {
      strides_[axis.index] = 0;  // so that patterns from examples of other sizes compare equal
    }
  }
}

bool StridePattern::follows_layout(Extents shape, Extents strides) const noexcept {
  std::int64_t packed_stride = 0;
  bool follows = true;
  for (const Axis& axis : axes_) {
    const std::int64_t size = shape[axis.index];
    if (size == 0) {
      return true;
    }
    const std::int64_t expected = axis.packed ? packed_stride : strides_[axis.index];
    follows = follows && (size == 1 || strides[axis.index] == expected);
    packed_stride = expected * size;
  }
  return follows;
}

}  // namespace pyhook
