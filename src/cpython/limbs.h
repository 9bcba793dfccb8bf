// The magnitudes of ints in words of 64 bits. A product or a quotient then takes under a quarter of
// the steps that it does in CPython's digits of 30.
#pragma once

#include "cpython/wide_ints.h"

namespace pyhook::cpython {

class Limbs {
 public:
  static constexpr std::size_t kMostDigits = 140;  // of an operand

  Limbs() noexcept = default;  // NOLINT(*-member-init)
  // The int has at most twice `kMostDigits`.
  explicit Limbs(PyObject* number) noexcept;
  explicit Limbs(std::uint64_t word) noexcept : size_(word != 0 ? 1 : 0) {
    words_[0] = word;
  }  // NOLINT(*-member-init)
  Limbs(const Limbs&) = delete;
  Limbs& operator=(const Limbs&) = delete;
  ~Limbs() = default;

  // A new reference, or null with an error set.
  [[nodiscard]] PyObject* box(bool is_negative = false) const noexcept;
  [[nodiscard]] bool is_zero() const noexcept { return size_ == 0; }

  // It is neither of the two.
  void set_product(const Limbs& left, const Limbs& right) noexcept;
  // Leaves the remainder in itself. The divisor is not zero.
  void divide(const Limbs& divisor, Limbs& quotient) noexcept;
  // The modulus is not zero, and the base is less.
  void set_power(const Limbs& base, const Limbs& exponent, const Limbs& modulus) noexcept;

 private:
  void trim() noexcept;
  void assign(const Limbs& other) noexcept;

  std::size_t size_ = 0;
  std::array<std::uint64_t, 2 * kMostDigits * PyLong_SHIFT / 64 + 3> words_;
};

// The remainder of an int over a word, which are both positive, and of which the int has five
// digits or more. The quotient is made if it is asked for, and is null with an error set if there
// is no memory.
std::int64_t divide_by_word(PyObject* number, std::int64_t divisor, Ref* quotient) noexcept;

}  // namespace pyhook::cpython
