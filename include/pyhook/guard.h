// The interface of a guard. Only `check` is required; the rest makes it faster in a tree.
#pragma once

#include <pyhook/traced.h>
#include <pyhook/witness.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace pyhook {

// After `error`, a Python exception is set.
enum class Verdict : std::uint8_t { fail, pass, error };

constexpr Verdict verdict_of(bool passed) noexcept {
  return passed ? Verdict::pass : Verdict::fail;
}

// Converts a C API answer of 1, 0 or -1.
constexpr Verdict verdict_of_status(int status) noexcept {
  return status < 0 ? Verdict::error : verdict_of(status != 0);
}

// Turns an error into a failed check if it is an Exception, which it clears. KeyboardInterrupt and
// its like stay errors, so that they reach the program.
inline Verdict settle(Verdict verdict) noexcept {
  if (verdict == Verdict::error && PyErr_ExceptionMatches(PyExc_Exception) != 0) {
    PyErr_Clear();
    return Verdict::fail;
  }
  return verdict;
}

// Guards of one family hash values alike, so a tree picks among them with one lookup.
struct BranchKey {
  std::uint64_t family;
  std::uint64_t hash;  // what `hash_value` gives for every value that passes
};

constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t value) noexcept {
  const std::uint64_t product = (seed ^ value) * 0x9E3779B97F4A7C15ULL;
  return product ^ (product >> 32U);
}

inline std::uint64_t address_of(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

class Guard : public Traced {
 public:
  // The caller keeps `value` alive.
  [[nodiscard]] virtual Verdict check(PyObject* value) const noexcept = 0;

  // Whether both guards pass the same values, so that chains can share one check. Runs no Python
  // code.
  [[nodiscard]] virtual bool same_as(const Guard& other) const noexcept { return this == &other; }
  // A hash that is equal for guards that are `same_as` each other.
  [[nodiscard]] virtual std::uint64_t fingerprint() const noexcept {
    const auto key = branch_key();
    return key ? mix(key->family, key->hash) : address_of(this);
  }

  // Empty if the tree cannot branch on this guard, and has to try it in turn.
  [[nodiscard]] virtual std::optional<BranchKey> branch_key() const noexcept { return {}; }
  // The family's hash of any value. Empty when an exception is set.
  [[nodiscard]] virtual std::optional<std::uint64_t> hash_value(
      PyObject* /*value*/) const noexcept {
    return 0;
  }

  // Decides without running Python code, and reads all mutable state through `witness`.
  // Empty where that is not possible; the guard is then checked on every call.
  [[nodiscard]] virtual std::optional<bool> prove(PyObject* /*value*/,
                                                  Witness& /*witness*/) const noexcept {
    return {};
  }

  // The value that was expected, for explaining a miss. Null if there is none, or on an error.
  [[nodiscard]] virtual Ref expected() const noexcept { return {}; }

  // Whether one object at most can ever pass.
  [[nodiscard]] virtual bool pins_identity() const noexcept { return false; }
  // Appends the objects that this guard holds weakly and cannot pass without, or null for one that
  // has died. An entry is dropped when any of them dies.
  virtual void list_weak_dependencies(std::vector<PyObject*>& dependencies) const {
    list_mortals(dependencies);
  }
  // The name that `list_weak_dependencies` had in version 0.1, for guards that override it.
  virtual void list_mortals(std::vector<PyObject*>& /*dependencies*/) const {}
};

}  // namespace pyhook
