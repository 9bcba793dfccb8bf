// The verdict on a chain's state checks, kept for as long as a witness holds.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "cpython/stamps.h"
#include "guards/check.h"
#include "guards/fetches.h"
#include "tensors/torch.h"

namespace pyhook {

// Finds the expressions whose values differ from one proof to the next, such as a step counter.
// Polling those spares a chain from proving all its other checks again on each call.
class Churn {
 public:
  [[nodiscard]] bool keeps_changing(const Expr& expr) const noexcept {
    const auto found = seen_.find(&expr);
    return found != seen_.end() && found->second.changes >= kChangesUntilPolled;
  }
  void note(const Expr& expr, const void* value) {
    Seen& seen = seen_.try_emplace(&expr, Seen{.value = value, .changes = 0}).first->second;
    seen.changes += seen.value != value ? 1 : 0;
    seen.value = value;
  }

 private:
  static constexpr int kChangesUntilPolled = 4;
  struct Seen {
    const void* value;  // only ever compared
    int changes;
  };
  std::unordered_map<const Expr*, Seen> seen_;
};

// Borrows the checks. Making one runs no Python code.
class Proof {
 public:
  // `varying` are the parts of the checks that depend on the arguments.
  Proof(std::span<const Check* const> checks, std::span<const Expr* const> varying,
        const Layout& layout, const Call& call, Churn* churn = nullptr);

  [[nodiscard]] bool holds(const Call& call) noexcept {
    return call.globals == globals_ && call.builtins == builtins_ && witness_.holds();
  }
  // The check that failed, if one did.
  [[nodiscard]] const Check* failed_check() const noexcept { return failed_check_; }
  [[nodiscard]] std::size_t polled_count() const noexcept {
    return on_known_values_.size() + on_expressions_.checks.size() + on_subclasses_.checks.size();
  }
  // Runs the checks that could not be proved. Call it only straight after `holds`.
  [[nodiscard]] Verdict poll(const Call& call) const noexcept;

  struct OnKnownValue {
    const Guard* guard;
    PyObject* value;  // alive while the witness holds
  };
  // Null unless just one check is polled, and on a known value.
  [[nodiscard]] const OnKnownValue* only_polled() const noexcept {
    return polled_count() == 1 && on_known_values_.size() == 1 ? on_known_values_.data() : nullptr;
  }

 private:
  struct OnExpression {
    const Guard* guard;
    ValueIndex source;
  };

  struct Polls {
    [[nodiscard]] Verdict run(Values& values) const noexcept;

    std::vector<OnExpression> checks;
    Fetches fetches;
  };

  [[nodiscard]] Verdict poll_subclasses(const Call& call) const noexcept;

  PyObject* globals_;
  PyObject* builtins_;
  StampWitness witness_;
  const Check* failed_check_ = nullptr;
  std::vector<OnKnownValue> on_known_values_;
  std::size_t memo_count_ = 0;  // The last of those have memos.
  TorchMemos memos_;
  Polls on_expressions_;
  // An abstract class keeps its answers until any class is registered, and so does a proof.
  Polls on_subclasses_;
  mutable std::optional<std::uint64_t> registrations_when_passed_;
};

}  // namespace pyhook
