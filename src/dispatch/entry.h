// A chain of guards, and what to run when it matches.
#pragma once

#include <cstdint>
#include <memory>

#include "dispatch/trial.h"
#include "guards/chain.h"

namespace pyhook {

class Cache;

class Entry final : public Chain {
 public:
  // `target` is a callable, a code object whose parameters are all positional, or null to
  // interpret.
  Entry(std::vector<Check> checks, PyObject* target) noexcept;

  // Each of these two may be called before the entry is added.
  // From then on the target has to be faster than the interpreter.
  Trial& put_on_trial(Nanoseconds short_call, bool reads_tensors);
  // For one without a target: the site is told once its calls have taken this long in all.
  void wait_for(Nanoseconds time) noexcept { patience_ = time; }

  // `count` is as vectorcall takes it.
  [[nodiscard]] PyObject* run(const Call& call, std::size_t count) noexcept {
    if (vectorcall_ != nullptr) [[likely]] {
      return vectorcall_(target_.get(), call.arguments, count, nullptr);
    }
    return run_slowly(call, count);
  }

  [[nodiscard]] bool has_target() const noexcept { return static_cast<bool>(target_); }
  [[nodiscard]] const Trial* trial() const noexcept { return trial_.get(); }
  // Calls that the target served, and calls that matched but were interpreted.
  [[nodiscard]] std::uint64_t hits() const noexcept { return hits_; }
  [[nodiscard]] std::uint64_t fallbacks() const noexcept { return fallbacks_; }

  void traverse(Visitor& visit) const noexcept override;

 private:
  friend class Cache;

  void set_target(Ref target) noexcept;
  PyObject* run_slowly(const Call& call, std::size_t count) noexcept;
  void on_dependency_dead() noexcept override;

  Ref target_;
  vectorcallfunc vectorcall_ = nullptr;
  std::uint64_t hits_ = 0;
  std::uint64_t direct_until_;  // While `hits_` is below this, a call goes straight to the target.
  std::uint64_t fallbacks_ = 0;
  Nanoseconds patience_ = 0;
  std::unique_ptr<Trial> trial_;
  const PyThreadState* timing_thread_ = nullptr;
  bool is_timing_interpreter_ = false;
  bool reads_tensors_ = false;
  Cache* owner_ = nullptr;  // valid while the entry is not dead
};

}  // namespace pyhook
