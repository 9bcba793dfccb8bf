// The magnitudes of ints in limbs of 60 bits, which are two of CPython's digits. A product or a
// quotient then takes a quarter of the steps.
#pragma once

#include "cpython/wide_ints.h"

namespace pyhook::cpython {

class Limbs {
 public:
  static constexpr std::size_t kMostDigits = 140;  // of an operand

  Limbs() noexcept = default;  // NOLINT(*-member-init)
  // The int has at most twice `kMostDigits`.
  explicit Limbs(PyObject* number) noexcept;
  explicit Limbs(std::uint64_t word) noexcept;
  Limbs(const Limbs&) = delete;
  Limbs& operator=(const Limbs&) = delete;
  ~Limbs() = default;

  // A new reference, or null with an error set.
  [[nodiscard]] PyObject* box(bool is_negative = false) const noexcept;
  [[nodiscard]] bool is_zero() const noexcept { return size_ == 0; }
  [[nodiscard]] bool is_less(const Limbs& other) const noexcept;

  void add(const Limbs& other) noexcept;
  // It is at least as large.
  void subtract(const Limbs& other) noexcept;
  // It is neither of the two.
  void set_product(const Limbs& left, const Limbs& right) noexcept;
  // Leaves the remainder in itself. The divisor is not zero.
  void divide(const Limbs& divisor, Limbs& quotient) noexcept;
  // The modulus is not zero, and the base is less.
  void set_power(const Limbs& base, const Limbs& exponent, const Limbs& modulus) noexcept;

 private:
  [[nodiscard]] std::span<const std::uint64_t> limbs() const noexcept {
    return {words_.data(), size_};
  }
  void trim() noexcept;
  void assign(const Limbs& other) noexcept;

  std::size_t size_ = 0;
  std::array<std::uint64_t, kMostDigits + 2> words_;
};

// The remainder of an int over a word, which are both positive, and of which the int has five
// digits or more. The quotient is made if it is asked for, and is null with an error set if there
// is no memory.
std::int64_t divide_by_word(PyObject* number, std::int64_t divisor, Ref* quotient) noexcept;

}  // namespace pyhook::cpython
