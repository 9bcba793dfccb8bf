"""Inductor's code for `pyhook::row_product`: a few rows times a dense matrix of float32 weights.

Such a product takes as long as the weights take to arrive from memory. So the kernel reads each
weight once, in several streams that lie far apart, and fetches ahead in each.
"""

from typing import Any

import torch
from torch._inductor import ir
from torch._inductor.lowering import register_lowering
from torch._inductor.utils import parallel_num_threads

from pyhook.backends.torch import _runtime  # noqa: F401  It defines the operator.
from pyhook.backends.torch._own_kernels import launch

_WEIGHTS_OF_A_THREAD = 65_536
_PARAMETERS = ["const float*", "const float*", "float*", "int64_t", "int64_t", "int64_t"]

_COMMON = """
#include <torch/csrc/inductor/cpp_prefix.h>
#include <ATen/cpu/vec/functional.h>
#include <ATen/cpu/vec/vec.h>
using Vector = at::vec::Vectorized<float>;
constexpr int64_t ROWS = %d, LANES = Vector::size(), STREAMS = 4, AHEAD = 256;

template <typename Step>
static inline void in_vectors(int64_t begin, int64_t end, Step step) {
  for (; begin + LANES <= end; begin += LANES) step(begin, LANES);
  if (begin < end) step(begin, end - begin);
}
"""

# Each output's weights are adjacent, as in nn.Linear.
_BY_OUTPUTS = """
template <int64_t COUNT>
static inline void dots(const float* x, const float* w, float* out, int64_t inputs,
                        int64_t outputs, int64_t gap) {
  Vector sums[COUNT][ROWS];
  for (auto& stream : sums) for (auto& sum : stream) sum = Vector(0);
  in_vectors(0, inputs, [&](int64_t at, int64_t lanes) __attribute__((always_inline)) {
    for (int64_t s = 0; s < COUNT; ++s) {
      const float* from = w + s * gap * inputs + at;
      __builtin_prefetch(from + AHEAD);
      const Vector weights = Vector::loadu(from, lanes);
      for (int64_t r = 0; r < ROWS; ++r)
        sums[s][r] = at::vec::fmadd(Vector::loadu(x + r * inputs + at, lanes), weights, sums[s][r]);
    }
  });
  for (int64_t s = 0; s < COUNT; ++s)
    for (int64_t r = 0; r < ROWS; ++r)
      out[r * outputs + s * gap] = at::vec::vec_reduce_all<float>(std::plus<Vector>(), sums[s][r]);
}

static void columns(const float* x, const float* w, float* out, int64_t inputs, int64_t outputs,
                    int64_t begin, int64_t end) {
  const int64_t gap = (end - begin) / STREAMS;
  for (int64_t n = begin; n < begin + gap; ++n)
    dots<STREAMS>(x, w + n * inputs, out + n, inputs, outputs, gap);
  for (int64_t n = begin + STREAMS * gap; n < end; ++n)
    dots<1>(x, w + n * inputs, out + n, inputs, outputs, 0);
}
"""

# Each input's weights are adjacent, as in `x @ weight`.
_BY_INPUTS = """
template <int64_t COUNT>
static inline void add(const float* x, const float* w, float* out, int64_t inputs, int64_t outputs,
                       int64_t gap, int64_t begin, int64_t end) {
  Vector factors[COUNT][ROWS];
  for (int64_t s = 0; s < COUNT; ++s)
    for (int64_t r = 0; r < ROWS; ++r) factors[s][r] = Vector(x[r * inputs + s * gap]);
  in_vectors(begin, end, [&](int64_t at, int64_t lanes) __attribute__((always_inline)) {
    Vector sums[ROWS];
    for (int64_t r = 0; r < ROWS; ++r) sums[r] = Vector::loadu(out + r * outputs + at, lanes);
    for (int64_t s = 0; s < COUNT; ++s) {
      const float* from = w + s * gap * outputs + at;
      __builtin_prefetch(from + AHEAD);
      const Vector weights = Vector::loadu(from, lanes);
      for (int64_t r = 0; r < ROWS; ++r) sums[r] = at::vec::fmadd(factors[s][r], weights, sums[r]);
    }
    for (int64_t r = 0; r < ROWS; ++r) sums[r].store(out + r * outputs + at, lanes);
  });
}

static void columns(const float* x, const float* w, float* out, int64_t inputs, int64_t outputs,
                    int64_t begin, int64_t end) {
  for (int64_t r = 0; r < ROWS; ++r) std::fill_n(out + r * outputs + begin, end - begin, 0.0f);
  const int64_t gap = inputs / STREAMS;
  for (int64_t k = 0; k < gap; ++k)
    add<STREAMS>(x + k, w + k * outputs, out, inputs, outputs, gap, begin, end);
  for (int64_t k = STREAMS * gap; k < inputs; ++k)
    add<1>(x + k, w + k * outputs, out, inputs, outputs, 0, begin, end);
}
"""

_ENTRY = """
extern "C" void kernel(const float* x, const float* w, float* out, int64_t inputs, int64_t outputs,
                       int64_t threads) {
  if (threads == 1) return columns(x, w, out, inputs, outputs, 0, outputs);
  const int64_t share = (outputs + threads * LANES - 1) / (threads * LANES) * LANES;
  #pragma omp parallel for num_threads(threads)
  for (int64_t begin = 0; begin < outputs; begin += share)
    columns(x, w, out, inputs, outputs, begin, std::min(begin + share, outputs));
}
"""


class _RowProduct(ir.ExternKernelOut):  # type: ignore[misc]
    def __init__(self, rows: Any, weight: Any, is_by_outputs: bool) -> None:
        count, inputs = map(int, rows.get_size())
        outputs = int(weight.get_size()[0 if is_by_outputs else 1])
        threads = max(1, min(parallel_num_threads(), inputs * outputs // _WEIGHTS_OF_A_THREAD))
        super().__init__(
            ir.FixedLayout(rows.get_device(), torch.float32, [count, outputs]),
            [self.require_contiguous(self.realize_input(each)) for each in (rows, weight)],
            constant_args=(inputs, outputs, threads),
            python_kernel_name=f"product_of_{count}_by_{'outputs' if is_by_outputs else 'inputs'}",
        )
        self._source = _COMMON % count + (_BY_OUTPUTS if is_by_outputs else _BY_INPUTS) + _ENTRY

    def codegen(self, wrapper: Any) -> None:
        launch(self, wrapper, self._source, _PARAMETERS, self.constant_args)


def _lower(rows: Any, weight: Any, is_by_outputs: bool) -> Any:
    return ir.TensorBox.create(_RowProduct(rows, weight, is_by_outputs))


register_lowering(torch.ops.pyhook.row_product.default, type_promotion_kind=None)(_lower)
