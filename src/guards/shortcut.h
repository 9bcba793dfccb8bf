// Matches a chain that asks only for its arguments' kinds, with no virtual call. That is the chain
// of a function that cannot be compiled, which should cost its callers next to nothing.
#pragma once

#include <vector>

#include "guards/chain.h"
#include "tensors/numpy.h"

namespace pyhook {

// What `kind_guard` checks.
class KindGuard final : public Guard {
 public:
  // `dtype` is null for a value that is not a tensor, or has no dtype or shape.
  KindGuard(PyTypeObject* type, PyObject* dtype, std::size_t rank) noexcept
      : type_(as_object(type)), dtype_(Ref::borrow(dtype)), rank_(rank) {}

  Verdict check(PyObject* value) const noexcept override;
  [[nodiscard]] bool same_as(const Guard& other) const noexcept override;
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override;
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    return address_of(Py_TYPE(value));
  }
  [[nodiscard]] Ref expected() const noexcept override { return Ref::borrow(type_.get()); }
  void list_weak_dependencies(std::vector<PyObject*>& dependencies) const override {
    type_.add_if_weak(dependencies);
  }
  void traverse(Visitor& visit) const noexcept override {
    type_.traverse(visit);
    visit(dtype_);
  }

 private:
  friend class Shortcut;

  Weak type_;
  Ref dtype_;
  std::size_t rank_;
};

class Shortcut {
 public:
  Shortcut() noexcept = default;
  // Never matches if the chain has any other check.
  Shortcut(Chain& chain, const Layout& layout);

  // Null is inconclusive: the full search may still find the chain.
  [[nodiscard]] Chain* match(const Call& call) const noexcept {
    if (chain_ == nullptr) {
      return nullptr;
    }
    for (const Kind& kind : kinds_) {
      PyObject* const value = call.arguments[kind.argument];
      if (value == nullptr || Py_TYPE(value) != kind.type ||
          (kind.dtype != nullptr && (numpy::as_array(value).dtype != kind.dtype ||
                                     numpy::as_array(value).rank != kind.rank))) {
        return nullptr;
      }
    }
    return chain_->is_dead() ? nullptr : chain_;  // it dies when any of the types does
  }

 private:
  struct Kind {
    const void* type;
    PyObject* dtype;  // of a NumPy array
    int rank;
    int argument;
  };

  Chain* chain_ = nullptr;
  std::vector<Kind> kinds_;
};

}  // namespace pyhook
