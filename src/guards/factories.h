// The built-in guards. Each factory gives null if it has set an exception.
#pragma once

#include <pyhook/guard.h>
#include <pyhook/tensor_view.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace pyhook {

// The BranchKey families of the built-in guards.
enum class Family : std::uint8_t { type = 1, identity, value, length, shape, tensor };

constexpr BranchKey key_in(Family family, std::uint64_t hash, std::uint64_t variant = 0) noexcept {
  return {.family = mix(variant, 0) + static_cast<std::uint64_t>(family), .hash = hash};
}

// The other guard, if it is of the same class as `self`.
template <class T>
const T* cast_like(const T& /*self*/, const Guard& other) noexcept {
  return dynamic_cast<const T*>(&other);
}

// A negative size stands for any size from `smallest` up.
struct Dims {
  std::vector<std::int64_t> sizes;
  std::int64_t smallest = 0;
};

Gc<Guard> type_guard(PyObject* type);
Gc<Guard> instance_guard(PyObject* types);
Gc<Guard> identity_guard(PyObject* object);
Gc<Guard> length_guard(Py_ssize_t length);
Gc<Guard> predicate_guard(PyObject* predicate);
Gc<Guard> truth_guard();
Gc<Guard> constant_guard(bool passes);

// `project` is as Snapshot::take describes it.
Gc<Guard> value_guard(PyObject* value, PyObject* project);
Gc<Guard> keys_guard(PyObject* dict, PyObject* project);

Gc<Guard> dtype_guard(PyObject* dtype, bool numpy_only);
Gc<Guard> shape_guard(Dims dims, bool numpy_only);
Gc<Guard> no_allocation_guard();
// What that guard decides for a tensor of any library.
bool lacks_allocation(const TensorView& view) noexcept;
// Checks the type of `example`, and its dtype and rank if it is a tensor.
Gc<Guard> kind_guard(PyObject* example);
Gc<Guard> tensor_guard(PyObject* example, const std::optional<Dims>& dims);
// `copy` is a private, C-contiguous array. `equal(value, copy)` decides for another dtype.
Gc<Guard> array_value_guard(PyObject* copy, PyObject* equal);

}  // namespace pyhook
