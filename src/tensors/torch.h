// Tells in a few instructions that a torch tensor's metadata is as it was, since a model's guards
// ask that of hundreds of weights on each call.
#pragma once

#include <pyhook/ref.h>

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

namespace pyhook {

// All that a view of a plain tensor is made from.
struct TorchMemo {
  static constexpr std::size_t kMostExtents = 5;

  auto operator<=>(const TorchMemo&) const = default;

  std::size_t rank;
  std::array<std::int64_t, kMostExtents> sizes;  // zero beyond the rank, as are the strides
  std::array<std::int64_t, kMostExtents> strides;
  std::uint64_t dtype_and_device;
  std::uint64_t dispatch_keys;
  PyTypeObject* type;
  bool requires_grad;
};

// Empty unless the value is a tensor that can be read without running Python code.
std::optional<TorchMemo> take_torch_memo(PyObject* value) noexcept;

// It does not keep the tensors alive. A model's layers repeat, so many tensors share each memo.
class TorchMemos {
 public:
  // The memo has just been taken of the tensor.
  void add(PyObject* tensor, const TorchMemo& memo);
  // False is inconclusive. Runs no Python code.
  [[nodiscard]] bool all_unchanged() const noexcept;

 private:
  struct Watched {
    const void* impl;
    PyObject* tensor;
    const TorchMemo* memo;
  };

  std::set<TorchMemo> memos_;
  std::vector<Watched> tensors_;  // by the address of `impl`, so that each page is visited once
};

}  // namespace pyhook
