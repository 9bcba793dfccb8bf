// Checks that must all pass.
//
// Those on the call's arguments go into the tree. Those on state, which is the same from call to
// call, stay here: they run once, and again only when a witness sees that the state has changed.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "guards/check.h"
#include "guards/proof.h"

namespace pyhook {

class Chain : public Traced {
 public:
  explicit Chain(std::vector<Check> checks) noexcept : checks_(std::move(checks)) {}
  ~Chain() override;

  // Call this once, before use. False, with an exception set, if a local has no place in the
  // layout.
  [[nodiscard]] bool prepare(const Layout& layout, std::size_t order);

  [[nodiscard]] std::span<const Check> checks() const noexcept { return checks_; }
  [[nodiscard]] std::span<const Check* const> on_arguments() const noexcept {
    return on_arguments_;
  }
  [[nodiscard]] std::span<const Check* const> on_state() const noexcept { return on_state_; }
  // Of the chains that match, the one with the lowest order wins.
  [[nodiscard]] std::size_t order() const noexcept { return order_; }
  // State checks that the last proof left to be run on every call.
  [[nodiscard]] std::size_t polled_count() const noexcept {
    return proof_ ? proof_->polled_count() : 0;
  }

  // A dead chain never matches.
  [[nodiscard]] bool is_dead() const noexcept { return dead_; }
  void kill() noexcept { dead_ = true; }

  // Call this only after the checks on arguments have passed.
  [[nodiscard]] Verdict check_state(const Call& call) noexcept {
    if (dead_ || on_state_.empty()) {
      return verdict_of(!dead_);
    }
    if (!proof_ || !proof_->holds(call)) [[unlikely]] {
      prove(call);
    }
    if (proof_->failed_check() != nullptr) {
      return Verdict::fail;
    }
    return proof_->polled_count() == 0 ? Verdict::pass : poll(call);
  }

  void traverse(Visitor& visit) const noexcept override;

 protected:
  // Called when an object that the chain holds weakly has died.
  virtual void on_dependency_dead() noexcept {}

 private:
  bool sort_checks();
  bool watch_weak_dependencies();
  static PyObject* on_referent_dead(PyObject* capsule, PyObject* weak_reference) noexcept;
  void prove(const Call& call) noexcept;
  [[nodiscard]] Verdict poll(const Call& call) const noexcept;

  bool dead_ = false;
  std::size_t order_ = 0;
  std::vector<const Check*> on_state_;
  std::vector<const Expr*> varying_;  // the parts of those checks that are not state
  std::shared_ptr<Proof> proof_;
  Churn churn_;
  std::vector<const Check*> on_arguments_;
  std::vector<Check> checks_;
  Layout layout_;
  // Weak references with a callback. They are not traversed, since the collector skips the callback
  // of a weak reference that it takes for garbage.
  std::vector<Ref> watches_;
  Ref capsule_;  // points to this chain, for the callback of those watches
};

}  // namespace pyhook
