"""Inductor's code for `pyhook::small_product`: products of float32 matrices that fit in the cache.

The kernel takes operands of any strides. It copies a panel of the right one, padded to whole
vectors, and runs a few rows of the left one over that panel with all their sums in registers.
"""

from typing import Any

import torch
from torch._inductor import ir
from torch._inductor.lowering import register_lowering

from pyhook.backends.torch import _runtime  # noqa: F401  It defines the operator.
from pyhook.backends.torch._own_kernels import launch

_PARAMETERS = ["const float*", "const float*", "float*", *["int64_t"] * 10]

_SOURCE = """
#include <torch/csrc/inductor/cpp_prefix.h>
#include <ATen/cpu/vec/vec.h>
using Vector = at::vec::Vectorized<float>;
// A processor with shorter vectors than 16 lanes has half as many registers.
constexpr int64_t LANES = Vector::size(), WIDE = LANES >= 16 ? 4 : 2, ROWS = 4, DEPTH = 128;

struct Matrix {
  const float* data;
  int64_t down, across;
  Matrix from(int64_t row, int64_t column) const {
    return {data + row * down + column * across, down, across};
  }
};

template <int64_t VECTORS>
static void pack(Matrix right, float* panel, int64_t depth, int64_t width) {
  constexpr int64_t PITCH = VECTORS * LANES;
  if (width < PITCH) std::fill_n(panel, depth * PITCH, 0.0f);
  if (right.across == 1) {
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t n = 0; n < width; n += LANES)
        Vector::loadu(right.from(k, n).data, std::min(LANES, width - n))
            .store(panel + k * PITCH + n);
    return;
  }
  const int64_t tiled_depth = right.down == 1 ? depth - depth % LANES : 0;
  const int64_t tiled_width = width - width % LANES;
  for (int64_t n = 0; n < tiled_width; n += LANES)
    for (int64_t k = 0; k < tiled_depth; k += LANES)
      at::vec::transpose_mxn<float, LANES, LANES>(right.from(k, n).data, right.across,
                                                  panel + k * PITCH + n, PITCH);
  for (int64_t n = 0; n < width; ++n)
    for (int64_t k = n < tiled_width ? tiled_depth : 0; k < depth; ++k)
      panel[k * PITCH + n] = *right.from(k, n).data;
}

template <int64_t COUNT, int64_t VECTORS>
static inline void tile(Matrix left, const float* panel, float* out, int64_t columns, int64_t depth,
                        int64_t width, bool adds) {
  Vector sums[COUNT][VECTORS];
  for (auto& row : sums) for (auto& sum : row) sum = Vector(0);
  for (int64_t k = 0; k < depth; ++k) {
    #pragma GCC unroll 8
    for (int64_t r = 0; r < COUNT; ++r) {
      const Vector factor(*left.from(r, k).data);
      #pragma GCC unroll 8
      for (int64_t v = 0; v < VECTORS; ++v)
        sums[r][v] =
            at::vec::fmadd(factor, Vector::loadu(panel + (k * VECTORS + v) * LANES), sums[r][v]);
    }
  }
  #pragma GCC unroll 8
  for (int64_t r = 0; r < COUNT; ++r) {
    #pragma GCC unroll 8
    for (int64_t v = 0; v < VECTORS; ++v) {
      float* to = out + r * columns + v * LANES;
      const int64_t lanes = VECTORS > 1 ? LANES : width;
      (adds ? sums[r][v] + Vector::loadu(to, lanes) : sums[r][v]).store(to, lanes);
    }
  }
}

// Only a strip of one vector may be narrower than its panel.
template <int64_t VECTORS>
static void strip(Matrix left, Matrix right, float* out, int64_t rows, int64_t inner,
                  int64_t columns, int64_t width) {
  alignas(64) float panel[DEPTH * VECTORS * LANES];
  for (int64_t k = 0; k < inner; k += DEPTH) {
    const int64_t depth = std::min(DEPTH, inner - k);
    pack<VECTORS>(right.from(k, 0), panel, depth, width);
    int64_t m = 0;
    for (; m + ROWS <= rows; m += ROWS)
      tile<ROWS, VECTORS>(left.from(m, k), panel, out + m * columns, columns, depth, width, k > 0);
    for (; m < rows; ++m)
      tile<1, VECTORS>(left.from(m, k), panel, out + m * columns, columns, depth, width, k > 0);
  }
}

extern "C" void kernel(const float* a, const float* b, float* out, int64_t batch, int64_t rows,
                       int64_t inner, int64_t columns, int64_t a_next, int64_t a_down,
                       int64_t a_across, int64_t b_next, int64_t b_down, int64_t b_across) {
  for (; batch > 0; --batch, a += a_next, b += b_next, out += rows * columns) {
    const Matrix left{a, a_down, a_across}, right{b, b_down, b_across};
    int64_t n = 0;
    for (; n + WIDE * LANES <= columns; n += WIDE * LANES)
      strip<WIDE>(left, right.from(0, n), out + n, rows, inner, columns, WIDE * LANES);
    for (; n < columns; n += LANES)
      strip<1>(left, right.from(0, n), out + n, rows, inner, columns, std::min(LANES, columns - n));
  }
}
"""


class _SmallProduct(ir.ExternKernelOut):  # type: ignore[misc]
    def __init__(self, left: Any, right: Any) -> None:
        shape = [*left.get_size()[:-1], right.get_size()[-1]]
        super().__init__(
            ir.FixedLayout(left.get_device(), torch.float32, shape),
            [self.realize_input(each) for each in (left, right)],
            python_kernel_name="small_product",
        )

    def codegen(self, wrapper: Any) -> None:
        """The operands' strides are not settled before now."""
        left, right = self.inputs
        sizes = [1, *left.get_size(), right.get_size()[-1]][-4:]
        strides = [step for each in (left, right) for step in [0, *each.get_stride()][-3:]]
        numbers = [wrapper.codegen_sizevar(each) for each in (*sizes, *strides)]
        launch(self, wrapper, _SOURCE, _PARAMETERS, numbers)


def _lower(left: Any, right: Any) -> Any:
    return ir.TensorBox.create(_SmallProduct(left, right))


register_lowering(torch.ops.pyhook.small_product.default, type_promotion_kind=None)(_lower)
