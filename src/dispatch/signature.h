// Binds a call's arguments to a function's parameters, as CPython would.
#pragma once

#include <pyhook/ref.h>

#include <array>
#include <memory>

namespace pyhook {

struct Signature {
  Signature() noexcept = default;
  // `names` is left null if an exception is set.
  explicit Signature(PyCodeObject* code) noexcept;

  // Whether the arguments of this call are the bound parameters as they stand.
  [[nodiscard]] bool needs_no_binding(Py_ssize_t given, PyObject* keywords) const noexcept {
    return given == plain_count && keywords == nullptr;
  }

  Py_ssize_t plain_count = -1;  // of the parameters, if all are positional
  Py_ssize_t positional_only = 0;
  Py_ssize_t positional = 0;
  Py_ssize_t named = 0;  // positional and keyword-only
  Py_ssize_t total = 0;
  bool has_args = false;
  bool has_kwargs = false;
  Ref names;
};

Py_ssize_t parameter_count(PyCodeObject* code) noexcept;

// Room for a call's parameters, with a free slot in front as vectorcall likes it.
class Slots {
 public:
  explicit Slots(Py_ssize_t count) noexcept {
    if (count >= kInline) [[unlikely]] {
      heap_ = std::make_unique<PyObject*[]>(count + 1);
      first_ = heap_.get() + 1;
    }
  }
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots() = default;

  [[nodiscard]] PyObject** data() const noexcept { return first_; }
  static std::size_t count_for_vectorcall(Py_ssize_t count) noexcept {
    return static_cast<std::size_t>(count) | PY_VECTORCALL_ARGUMENTS_OFFSET;
  }

 private:
  static constexpr Py_ssize_t kInline = 16;

  std::array<PyObject*, kInline> inline_;
  std::unique_ptr<PyObject*[]> heap_;
  PyObject** first_ = inline_.data() + 1;
};

class BoundParameters {
 public:
  explicit BoundParameters(const Signature& signature) noexcept
      : slots_(signature.total), borrowed_(signature.total), total_(signature.total) {}
  BoundParameters(const BoundParameters&) = delete;
  BoundParameters& operator=(const BoundParameters&) = delete;
  ~BoundParameters() {
    for (Py_ssize_t index = borrowed_; index < total_; ++index) {
      const Ref dropped = Ref::steal(slots_.data()[index]);
    }
  }

  // False, with no exception set, for a call that CPython has to bind or refuse itself.
  [[nodiscard]] bool bind(const Signature& signature, PyFunctionObject* function,
                          PyObject* const* arguments, Py_ssize_t given,
                          PyObject* keywords) noexcept;
  [[nodiscard]] PyObject* const* data() const noexcept { return slots_.data(); }

 private:
  bool gather_extras(const Signature& signature, PyObject* const* extras,
                     Py_ssize_t count) noexcept;
  bool bind_keyword(const Signature& signature, PyObject* name, PyObject* value) noexcept;

  Slots slots_;
  Py_ssize_t borrowed_;  // the slots from here on own their values
  Py_ssize_t total_;
};

}  // namespace pyhook
