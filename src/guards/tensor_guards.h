#pragma once

#include <pyhook/guard.h>

#include "tensors/torch.h"

namespace pyhook {

// The value passes this guard for as long as the memo is unchanged. Runs no Python code.
std::optional<TorchMemo> memo_if_passes(const Guard& guard, PyObject* value) noexcept;

}  // namespace pyhook
