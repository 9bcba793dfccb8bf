// The verdict on a chain's state checks, kept for as long as a witness holds.
#pragma once

#include <span>
#include <vector>

#include "cpython/stamps.h"
#include "guards/check.h"
#include "guards/fetches.h"

namespace pyhook {

// Borrows the checks. Making one runs no Python code.
class Proof {
 public:
  Proof(std::span<const Check* const> checks, const Layout& layout, const Call& call);

  [[nodiscard]] bool holds(const Call& call) noexcept {
    return call.globals == globals_ && call.builtins == builtins_ && witness_.holds();
  }
  // The check that failed, if one did.
  [[nodiscard]] const Check* failed_check() const noexcept { return failed_check_; }
  [[nodiscard]] std::size_t polled_count() const noexcept {
    return on_known_values_.size() + on_expressions_.size();
  }
  // Runs the checks that could not be proved. Call it only straight after `holds`.
  [[nodiscard]] Verdict poll(const Call& call) const noexcept;

  struct OnKnownValue {
    const Guard* guard;
    PyObject* value;  // alive while the witness holds
  };
  // Null unless just one check is polled, and on a known value.
  [[nodiscard]] const OnKnownValue* only_polled() const noexcept {
    return on_expressions_.empty() && on_known_values_.size() == 1 ? on_known_values_.data()
                                                                   : nullptr;
  }

 private:
  struct OnExpression {
    const Guard* guard;
    ValueIndex source;
  };

  PyObject* globals_;
  PyObject* builtins_;
  StampWitness witness_;
  const Check* failed_check_ = nullptr;
  std::vector<OnKnownValue> on_known_values_;
  std::vector<OnExpression> on_expressions_;
  Fetches fetches_;
};

}  // namespace pyhook
