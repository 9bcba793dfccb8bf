// Sorts calls by how much work their arguments suggest.
#pragma once

#include <Python.h>

#include <cstdint>
#include <span>

namespace pyhook {

// Equal for calls whose ints and lengths are within about a factor of two of each other.
using CallSize = std::uint64_t;

// Other tensors than NumPy's count only with `reads_tensors`, which may run Python code and leave
// an exception set.
CallSize size_of_call(std::span<PyObject* const> arguments, bool reads_tensors) noexcept;

}  // namespace pyhook
