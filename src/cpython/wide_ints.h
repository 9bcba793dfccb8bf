// Reads and makes the ints that fit in two words.
#pragma once

#include "cpython/free_lists.h"

namespace pyhook::cpython {

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

inline constexpr std::size_t kWideDigits = 4;

struct Division {
  std::uint64_t quotient;
  std::uint64_t remainder;
};

// The quotient fits in a word. A C++ compiler cannot know that, and would call its library.
inline Division divide_narrowly(UnsignedWide number, std::uint64_t divisor) noexcept {
#ifdef __x86_64__
  Division result{static_cast<std::uint64_t>(number), static_cast<std::uint64_t>(number >> 64U)};
  // NOLINTNEXTLINE(*-no-assembler)
  asm volatile("divq %2" : "+a"(result.quotient), "+d"(result.remainder) : "r"(divisor) : "cc");
  return result;
#else
  return {static_cast<std::uint64_t>(number / divisor),
          static_cast<std::uint64_t>(number % divisor)};
#endif
}

// Gives the quotient, and leaves the remainder in the number's place.
inline UnsignedWide divide_wide(UnsignedWide& number, std::uint64_t divisor) noexcept {
  const auto high = static_cast<std::uint64_t>(number >> 64U);
  const Division upper =
      high < divisor ? Division{0, high} : Division{high / divisor, high % divisor};
  const Division lower = divide_narrowly(
      UnsignedWide{upper.remainder} << 64U | static_cast<std::uint64_t>(number), divisor);
  number = lower.remainder;
  return UnsignedWide{upper.quotient} << 64U | lower.quotient;
}

inline std::uint64_t wide_remainder(UnsignedWide number, std::uint64_t divisor) noexcept {
  divide_wide(number, divisor);
  return static_cast<std::uint64_t>(number);
}

// The int has at most `kWideDigits` digits, or one more that is small enough.
inline Wide read_wide(PyObject* number) noexcept {
  constexpr unsigned kShift = PyLong_SHIFT;
  const std::size_t count = digit_count(number);
  // The count is hard to predict, so a digit that is not there is masked out of the first one.
  const auto at = [count, digits = digits_of(number)](std::size_t place) {
    const auto is_there = static_cast<std::uint64_t>(place < count);
    return digits[place * is_there] & -is_there;
  };
  const UnsignedWide size = (at(0) | at(1) << kShift) |
                            UnsignedWide{at(2) | at(3) << kShift} << 2 * kShift |
                            UnsignedWide{at(4)} << 4 * kShift;
  return static_cast<Wide>(is_negative(number) ? -size : size);
}

// A new reference, or null with an error set.
inline PyObject* new_wide(Wide value) noexcept {
  const auto word = static_cast<std::int64_t>(value);
  if (word == value && (digits_for(word) != 0 || is_shared_int(word))) {
    return new_int(word);
  }
  const auto bits = static_cast<UnsignedWide>(value);
  UnsignedWide size = value < 0 ? -bits : bits;
  const auto high = static_cast<std::uint64_t>(size >> 64U);
  const std::size_t width =
      high != 0 ? 64 + std::bit_width(high) : std::bit_width(static_cast<std::uint64_t>(size));
  const std::size_t count = (width + PyLong_SHIFT - 1) / PyLong_SHIFT;
  PyObject* const number = new_digits(count);
  if (number != nullptr) {
    for (digit& each : std::span(digits_of(number), count)) {
      each = static_cast<digit>(size & PyLong_MASK);
      size >>= unsigned{PyLong_SHIFT};
    }
    set_digit_count(number, count, value < 0);
  }
  return number;
}

}  // namespace pyhook::cpython
