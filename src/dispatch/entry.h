// A chain of guards, and what to run when it matches.
#pragma once

#include <cstdint>

#include "dispatch/trial.h"
#include "guards/chain.h"

namespace pyhook {

class Cache;

class Entry final : public Chain {
 public:
  enum class Mode : std::uint8_t { run, interpret, trial };

  // `target` is a callable, a code object whose parameters are all positional, or null to
  // interpret.
  Entry(std::vector<Check> checks, PyObject* target, bool on_trial) noexcept;

  // `count` is as vectorcall takes it.
  [[nodiscard]] PyObject* run(const Call& call, std::size_t count) noexcept {
    if (vectorcall_ != nullptr) [[likely]] {
      return vectorcall_(target_.get(), call.arguments, count, nullptr);
    }
    return run_slowly(call, count);
  }

  [[nodiscard]] Mode mode() const noexcept { return mode_; }
  // Calls that the target served, and calls that matched but were interpreted.
  [[nodiscard]] std::uint64_t hits() const noexcept { return hits_; }
  [[nodiscard]] std::uint64_t fallbacks() const noexcept { return fallbacks_; }

  void traverse(Visitor& visit) const noexcept override;

 private:
  friend class Cache;

  void set_target(Ref target) noexcept;
  PyObject* run_slowly(const Call& call, std::size_t count) noexcept;
  void on_dependency_dead() noexcept override;

  Mode mode_;
  Ref target_;
  vectorcallfunc vectorcall_ = nullptr;
  std::uint64_t hits_ = 0;
  std::uint64_t fallbacks_ = 0;
  std::uint64_t next_trial_ = 0;  // the value of `fallbacks_` at which a new trial starts
  Trial trial_;
  bool being_timed_ = false;
  Cache* owner_ = nullptr;  // valid while the entry is not dead
};

}  // namespace pyhook
