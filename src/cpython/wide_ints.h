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
  UnsignedWide size = 0;
  for (std::size_t place = digit_count(number); place > 0; --place) {
    size = size << unsigned{PyLong_SHIFT} | digits_of(number)[place - 1];
  }
  return static_cast<Wide>(is_negative(number) ? -size : size);
}

// A new reference, or null with an error set.
inline PyObject* new_wide(Wide value) noexcept {
  const auto word = static_cast<std::int64_t>(value);
  if (word == value && (digits_for(word) != 0 || (word >= -5 && word <= 256))) {
    return new_int(word);
  }
  std::array<digit, kWideDigits + 1> digits{};
  std::size_t count = 0;
  const auto bits = static_cast<UnsignedWide>(value);
  for (UnsignedWide size = value < 0 ? -bits : bits; size != 0; size >>= unsigned{PyLong_SHIFT}) {
    digits[count++] = static_cast<digit>(size & PyLong_MASK);
  }
  PyObject* const number = new_digits(count);
  for (std::size_t place = 0; number != nullptr && place < count; ++place) {
    digits_of(number)[place] = digits[place];
  }
  if (number != nullptr) {
    set_digit_count(number, count, value < 0);
  }
  return number;
}

}  // namespace pyhook::cpython
