// The shape and strides that a tensor guard expects, where some sizes may vary.
#pragma once

#include <pyhook/tensor_view.h>

#include <cstdint>
#include <vector>

#include "guards/factories.h"

namespace pyhook {

class ShapePattern {
 public:
  explicit ShapePattern(Dims dims) noexcept
      : sizes_(std::move(dims.sizes)), smallest_(dims.smallest) {}

  [[nodiscard]] bool matches(Extents shape) const noexcept {
    if (shape.size() != sizes_.size()) {
      return false;
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (sizes_[axis] < 0 ? shape[axis] < smallest_ : shape[axis] != sizes_[axis]) {
        return false;
      }
    }
    return true;
  }

  // Hashes only the axes of fixed size, so that the hash is equal for all shapes that match.
  [[nodiscard]] std::uint64_t hash(Extents shape) const noexcept {
    std::uint64_t hash = shape.size();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis >= sizes_.size() || sizes_[axis] >= 0) {
        hash = (hash * kMultiplier) + shape[axis];
      }
    }
    return hash;
  }

  // Equal for patterns that hash alike; zero if no size varies.
  [[nodiscard]] std::uint64_t varying_axes() const noexcept;
  [[nodiscard]] Extents sizes() const noexcept { return sizes_; }
  bool operator==(const ShapePattern&) const = default;

 private:
  static constexpr std::uint64_t kMultiplier = 1'000'003;

  std::vector<std::int64_t> sizes_;
  std::int64_t smallest_;
};

// With fixed sizes the strides must be the example's. With varying ones they must follow its
// layout: an axis that was packed against the next inner one still is, and any other stride stays.
class StridePattern {
 public:
  StridePattern(Extents shape, Extents strides, bool sizes_vary);

  // The shape has the example's rank.
  [[nodiscard]] bool matches(Extents shape, Extents strides) const noexcept {
    if (strides.size() != strides_.size()) {
      return false;
    }
    if (!axes_.empty()) {
      return follows_layout(shape, strides);
    }
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] != strides_[axis]) {
        return false;
      }
    }
    return true;
  }

  bool operator==(const StridePattern&) const = default;

 private:
  struct Axis {
    std::size_t index;
    bool packed;
    bool operator==(const Axis&) const = default;
  };

  [[nodiscard]] bool follows_layout(Extents shape, Extents strides) const noexcept;

  std::vector<std::int64_t> strides_;
  std::vector<Axis> axes_;  // innermost first; empty if sizes are fixed
};

}  // namespace pyhook
