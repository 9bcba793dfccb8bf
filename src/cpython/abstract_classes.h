// The state of the `abc` module.
#pragma once

#include <pyhook/ref.h>

#include <cstdint>
#include <optional>

namespace pyhook::cpython {

// Whether it is the C function behind `issubclass` with an abstract class.
bool is_subclass_check(PyObject* function) noexcept;

// Moves whenever a class is registered. It runs no Python code, and is empty if it cannot be read.
std::optional<std::uint64_t> abstract_registrations() noexcept;

}  // namespace pyhook::cpython
