// What guards know about a tensor, whichever library made it. The functions that are only declared
// here are internal to pyhook: an extension cannot link to them.
#pragma once

#include <pyhook/guard.h>

#include <cstdint>
#include <span>
#include <vector>

namespace pyhook {

using Extents = std::span<const std::int64_t>;

struct TensorView {
  enum class Kind : std::uint8_t { dense, distributed, other };
  enum Flag : std::uint8_t {
    read_only = 1U << 0U,
    misaligned = 1U << 1U,
    requires_grad = 1U << 2U,
    conjugate = 1U << 3U,
    negative = 1U << 4U,
    weak_type = 1U << 5U,
    inference = 1U << 6U,
  };

  Kind kind = Kind::dense;
  bool allocated = true;     // has a buffer, even one of zero bytes
  bool has_shape = true;     // false for an undefined or lazy tensor with no shape yet
  std::uint32_t flags = 0;   // a set of Flag bits
  std::uint64_t device = 0;  // any code that tells the library's devices apart
  std::uint64_t layout = 0;  // any code for what else must match: sparse format, placements
  Ref dtype;                 // the library's own dtype object; null if there is none
  // These may point into the tensor: use them before any Python code runs.
  Extents shape;
  Extents strides;                    // in the library's unit; empty if it has none
  std::vector<std::int64_t> storage;  // for a reader that has to copy the two above
};

class TensorReader {
 public:
  TensorReader() = default;
  TensorReader(const TensorReader&) = delete;
  TensorReader& operator=(const TensorReader&) = delete;
  virtual ~TensorReader() = default;

  // Whether values of this type are the library's tensors. Imports nothing and sets no error.
  [[nodiscard]] virtual bool handles(PyTypeObject* type) noexcept = 0;
  // Fills a fresh view from a value of such a type. False if an exception is set.
  [[nodiscard]] virtual bool read(PyObject* tensor, TensorView& view) noexcept = 0;
};

// Null if the value is not a tensor.
TensorReader* reader_for(PyObject* value) noexcept;

// Gives `fail` if the value is not a tensor.
Verdict read_tensor(PyObject* value, TensorView& view) noexcept;

// A class of a library that the program may not have imported yet.
class LibraryType {
 public:
  constexpr LibraryType(const char* module, const char* name) noexcept
      : module_(module), name_(name) {}

  // Null until the module is loaded. Sets no error.
  [[nodiscard]] PyTypeObject* get() noexcept { return type_ != nullptr ? type_ : find(); }
  [[nodiscard]] bool is_base_of(PyTypeObject* type) noexcept {
    return get() != nullptr && (type == type_ || PyType_IsSubtype(type, type_) != 0);
  }

 private:
  PyTypeObject* find() noexcept;

  const char* module_;
  const char* name_;
  PyTypeObject* type_ = nullptr;  // never released
};

// The slow way to read: calls `function(tensor)` of a Python module, which returns a `View`
// of pyhook/guards/_views.py.
[[nodiscard]] bool read_through_python(const char* module, const char* function, PyObject* tensor,
                                       TensorView& view) noexcept;

}  // namespace pyhook
