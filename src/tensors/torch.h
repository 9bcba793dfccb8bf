// Tells in a few instructions that a torch tensor's metadata is as it was, since a model's guards
// ask that of hundreds of weights on each call.
#pragma once

#include <pyhook/ref.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace pyhook {

// All that a view of a plain tensor is made from. It does not keep the tensor alive.
struct TorchMemo {
  PyObject* tensor;
  PyTypeObject* type;
  std::array<std::uint64_t, 11> rank_and_extents;
  std::uint64_t dtype_and_device;
  std::uint64_t dispatch_keys;
  bool requires_grad;
};

// Empty unless the value is a tensor that can be read without running Python code.
std::optional<TorchMemo> take_torch_memo(PyObject* value) noexcept;
// False is inconclusive. Runs no Python code.
bool all_unchanged(std::span<const TorchMemo> memos) noexcept;

}  // namespace pyhook
