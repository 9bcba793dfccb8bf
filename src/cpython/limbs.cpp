#include "cpython/limbs.h"

#include <bit>

namespace pyhook::cpython {
namespace {

using Limb = std::uint64_t;
constexpr unsigned kDigitBits = PyLong_SHIFT;
constexpr unsigned kBits = 2 * kDigitBits;
constexpr Limb kMask = (Limb{1} << kBits) - 1;

UnsignedWide pair_of(Limb high, Limb low) noexcept { return UnsignedWide{high} << kBits | low; }

// Takes a multiple of the limbs from as many words. Gives what it has borrowed from the next.
Limb subtract_multiple(Limb* words, std::span<const Limb> limbs, Limb factor) noexcept {
  Limb borrowed = 0;
  for (const Limb each : limbs) {
    const UnsignedWide product = UnsignedWide{each} * factor;
    const Limb owed = (static_cast<Limb>(product) & kMask) + borrowed + kMask - *words;
    *words++ = ~owed & kMask;
    borrowed = static_cast<Limb>(product >> kBits) + (owed >> kBits);
  }
  return borrowed;
}

// Gives the carry.
Limb add_to(Limb* words, std::span<const Limb> limbs) noexcept {
  Limb sum = 0;
  for (const Limb each : limbs) {
    sum = (sum >> kBits) + *words + each;
    *words++ = sum & kMask;
  }
  return sum >> kBits;
}

}  // namespace

std::int64_t divide_by_word(PyObject* number, std::int64_t divisor, Ref* quotient) noexcept {
  std::size_t count = digit_count(number);
  const digit* const digits = digits_of(number);
  PyObject* const made = quotient != nullptr ? new_digits(count) : nullptr;
  Limb rest = 0;
  for (std::size_t end = count + count % 2; end > 0; end -= 2) {
    const Limb limb = (end <= count ? Limb{digits[end - 1]} << kDigitBits : 0) | digits[end - 2];
    const Division part = divide_narrowly(pair_of(rest, limb), static_cast<Limb>(divisor));
    rest = part.remainder;
    if (made != nullptr) {
      digits_of(made)[std::min(end, count) - 1] = static_cast<digit>(part.quotient >> kDigitBits);
      digits_of(made)[end - 2] = static_cast<digit>(part.quotient) & PyLong_MASK;
    }
  }
  if (made != nullptr) {
    while (digits_of(made)[count - 1] == 0) {  // At least two are left, so CPython shares none.
      --count;
    }
    set_digit_count(made, count, false);
    *quotient = Ref::steal(made);
  }
  return static_cast<std::int64_t>(rest);
}

Limbs::Limbs(PyObject* number) noexcept {  // NOLINT(*-member-init)
  const std::size_t count = digit_count(number);
  const digit* const digits = digits_of(number);
  for (std::size_t place = 0; place < count / 2; ++place) {
    words_[place] = Limb{digits[2 * place + 1]} << kDigitBits | digits[2 * place];
  }
  if (count % 2 != 0) {
    words_[count / 2] = digits[count - 1];
  }
  size_ = (count + 1) / 2;
}

Limbs::Limbs(std::uint64_t word) noexcept : size_(2) {  // NOLINT(*-member-init)
  words_[0] = word & kMask;
  words_[1] = word >> kBits;
  trim();
}

void Limbs::trim() noexcept {
  while (size_ != 0 && words_[size_ - 1] == 0) {
    --size_;
  }
}

void Limbs::assign(const Limbs& other) noexcept {
  size_ = other.size_;
  std::copy_n(other.words_.begin(), size_, words_.begin());
}

PyObject* Limbs::box(bool is_negative) const noexcept {
  if (size_ <= 1) {
    const auto word = static_cast<std::int64_t>(size_ != 0 ? words_[0] : 0);
    return new_int(is_negative ? -word : word);
  }
  const Limb top = words_[size_ - 1];
  const std::size_t count = 2 * size_ - static_cast<std::size_t>(top >> kDigitBits == 0);
  PyObject* const number = new_digits(count);
  if (number == nullptr) {
    return nullptr;
  }
  digit* const digits = digits_of(number);
  digits[count - 1] = static_cast<digit>(top);
  for (std::size_t place = 0; place < count / 2; ++place) {
    digits[2 * place] = static_cast<digit>(words_[place]) & PyLong_MASK;
    digits[2 * place + 1] = static_cast<digit>(words_[place] >> kDigitBits);
  }
  set_digit_count(number, count, is_negative);
  return number;
}

bool Limbs::is_less(const Limbs& other) const noexcept {
  if (size_ != other.size_) {
    return size_ < other.size_;
  }
  std::size_t end = size_;
  while (end != 0 && words_[end - 1] == other.words_[end - 1]) {
    --end;
  }
  return end != 0 && words_[end - 1] < other.words_[end - 1];
}

void Limbs::add(const Limbs& other) noexcept {
  while (size_ < other.size_) {
    words_[size_++] = 0;
  }
  words_[size_++] = 0;
  Limb carry = add_to(words_.data(), other.limbs());
  for (std::size_t place = other.size_; carry != 0; ++place) {
    carry = add_to(&words_[place], std::array{carry});
  }
  trim();
}

void Limbs::subtract(const Limbs& other) noexcept {
  Limb borrowed = subtract_multiple(words_.data(), other.limbs(), 1);
  for (std::size_t place = other.size_; borrowed != 0; ++place) {
    borrowed = subtract_multiple(&words_[place], std::array{borrowed}, 1);
  }
  trim();
}

// Column by column. Two words have room for the sum of 255 products.
void Limbs::set_product(const Limbs& left, const Limbs& right) noexcept {
  static_assert(kMostDigits / 2 < 255);
  size_ = left.is_zero() || right.is_zero() ? 0 : left.size_ + right.size_;
  UnsignedWide sum = 0;
  for (std::size_t column = 0; column < size_; ++column) {
    const std::size_t end = std::min(column + 1, left.size_);
    for (std::size_t row = column + 1 - std::min(column + 1, right.size_); row < end; ++row) {
      sum += UnsignedWide{left.words_[row]} * right.words_[column - row];
    }
    words_[column] = static_cast<Limb>(sum) & kMask;
    sum >>= kBits;
  }
  trim();
}

// Long division. Each estimate uses over 60 bits of the divisor, so it is at most one too many.
void Limbs::divide(const Limbs& divisor, Limbs& quotient) noexcept {
  constexpr unsigned kSpareBits = 64 - kBits;
  const std::size_t count = divisor.size_;
  const Limb first = divisor.words_[count - 1];
  const unsigned shift = std::max<unsigned>(std::bit_width(first), kSpareBits) - kSpareBits;
  const auto top =
      static_cast<Limb>(pair_of(first, count > 1 ? divisor.words_[count - 2] : 0) >> shift);
  quotient.size_ = size_ >= count ? size_ - count + 1 : 0;
  words_[size_] = 0;
  for (std::size_t place = quotient.size_; place-- > 0;) {
    const std::size_t end = place + count;
    const UnsignedWide leading = pair_of(words_[end], words_[end - 1]) << (kBits - shift) |
                                 (count > 1 ? words_[end - 2] >> shift : 0);
    Limb estimate = divide_narrowly(leading, top).quotient;
    if (estimate != 0 &&
        subtract_multiple(&words_[place], divisor.limbs(), estimate) > words_[end]) {
      --estimate;
      add_to(&words_[place], divisor.limbs());
    }
    quotient.words_[place] = estimate;
  }
  size_ = std::min(size_, count);
  trim();
  quotient.trim();
}

void Limbs::set_power(const Limbs& base, const Limbs& exponent, const Limbs& modulus) noexcept {
  Limbs product(Limb{1});
  Limbs unused;
  const auto reduce = [&] {
    product.divide(modulus, unused);
    assign(product);
  };
  reduce();
  const std::size_t bits =
      exponent.is_zero() ? 0
                         : (exponent.size_ - 1) * kBits + std::bit_width(exponent.limbs().back());
  for (std::size_t bit = bits; bit-- > 0;) {
    product.set_product(*this, *this);
    reduce();
    if ((exponent.words_[bit / kBits] >> bit % kBits & 1U) != 0) {
      product.set_product(*this, base);
      reduce();
    }
  }
}

}  // namespace pyhook::cpython
