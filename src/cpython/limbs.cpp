#include "cpython/limbs.h"

#include <bit>

namespace pyhook::cpython {
namespace {

using Limb = std::uint64_t;
constexpr unsigned kBits = 64;
constexpr unsigned kDigitBits = PyLong_SHIFT;

Limb high_of(UnsignedWide pair) noexcept { return static_cast<Limb>(pair >> kBits); }

UnsignedWide pair_of(Limb high, Limb low) noexcept { return UnsignedWide{high} << kBits | low; }

// Takes a multiple of the divisor from one more word than that has. True if it was one too many.
bool subtract_multiple(Limb* words, std::span<const Limb> divisor, Limb factor) noexcept {
  Limb carry = 0;
  for (const Limb each : divisor) {
    const UnsignedWide product = UnsignedWide{each} * factor + carry;
    carry = high_of(product) +
            static_cast<Limb>(__builtin_sub_overflow(*words, static_cast<Limb>(product), words));
    ++words;
  }
  return __builtin_sub_overflow(*words, carry, words);
}

void add_back(Limb* words, std::span<const Limb> divisor) noexcept {
  UnsignedWide sum = 0;
  for (const Limb each : divisor) {
    sum = UnsignedWide{high_of(sum)} + *words + each;
    *words++ = static_cast<Limb>(sum);
  }
  *words += high_of(sum);
}

}  // namespace

std::int64_t divide_by_word(PyObject* number, std::int64_t divisor, Ref* quotient) noexcept {
  std::size_t count = digit_count(number);
  const digit* const digits = digits_of(number);
  PyObject* const made = quotient != nullptr ? new_digits(count) : nullptr;
  Limb rest = 0;
  for (std::size_t end = count + count % 2; end > 0; end -= 2) {  // two digits at a time
    const Limb pair = (end <= count ? Limb{digits[end - 1]} << kDigitBits : 0) | digits[end - 2];
    const UnsignedWide whole = UnsignedWide{rest} << 2 * kDigitBits | pair;
    const auto part = static_cast<Limb>(whole / static_cast<Limb>(divisor));
    rest = static_cast<Limb>(whole) - part * static_cast<Limb>(divisor);
    if (made != nullptr) {
      digits_of(made)[std::min(end, count) - 1] = static_cast<digit>(part >> kDigitBits);
      digits_of(made)[end - 2] = static_cast<digit>(part) & PyLong_MASK;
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
  Limb pending = 0;
  unsigned bits = 0;
  std::size_t size = 0;
  for (const Limb each : std::span(digits_of(number), digit_count(number))) {
    pending |= each << bits;
    bits += kDigitBits;
    if (bits >= kBits) {
      bits -= kBits;
      words_[size++] = std::exchange(pending, each >> (kDigitBits - bits));
    }
  }
  words_[size] = pending;
  size_ = size + 1;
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
    const Wide word = size_ != 0 ? words_[0] : 0;
    return new_wide(is_negative ? -word : word);
  }
  const std::size_t bits = size_ * kBits - std::countl_zero(words_[size_ - 1]);
  const std::size_t count = (bits + kDigitBits - 1) / kDigitBits;
  PyObject* const number = new_digits(count);
  for (std::size_t place = 0; number != nullptr && place < count; ++place) {
    const std::size_t at = place * kDigitBits / kBits;
    const UnsignedWide pair = pair_of(at + 1 < size_ ? words_[at + 1] : 0, words_[at]);
    digits_of(number)[place] = static_cast<digit>(pair >> place * kDigitBits % kBits) & PyLong_MASK;
  }
  if (number != nullptr) {
    set_digit_count(number, count, is_negative);
  }
  return number;
}

void Limbs::set_product(const Limbs& left, const Limbs& right) noexcept {
  const std::size_t rows = left.size_;
  const std::size_t columns = right.size_;
  for (std::size_t row = 0; row < rows; ++row) {
    const Limb factor = left.words_[row];
    Limb carry = 0;
    for (std::size_t column = 0; column < columns; ++column) {
      const UnsignedWide sum = UnsignedWide{factor} * right.words_[column] +
                               (row != 0 ? words_[row + column] : 0) + carry;
      words_[row + column] = static_cast<Limb>(sum);
      carry = high_of(sum);
    }
    words_[row + columns] = carry;
  }
  size_ = rows != 0 ? rows + columns : 0;
  trim();
}

// Long division, as Knuth gives it. Only the words for each estimate are shifted.
void Limbs::divide(const Limbs& divisor, Limbs& quotient) noexcept {
  const std::size_t count = divisor.size_;
  quotient.size_ = size_ >= count ? size_ - count + 1 : 0;
  const auto shift = static_cast<unsigned>(std::countl_zero(divisor.words_[count - 1]));
  const auto shifted = [shift](const Limb* words, std::size_t at) {
    return high_of(pair_of(words[at], at != 0 ? words[at - 1] : 0) << shift);
  };
  const Limb top = shifted(divisor.words_.data(), count - 1);
  const Limb second = count > 1 ? shifted(divisor.words_.data(), count - 2) : 0;
  const std::span whole(divisor.words_.data(), count);
  words_[size_] = 0;
  for (std::size_t place = quotient.size_; place-- > 0;) {
    const std::size_t end = place + count;
    const Limb high = shifted(words_.data(), end);
    const UnsignedWide pair = pair_of(high, shifted(words_.data(), end - 1));
    const Limb third = end > 1 ? shifted(words_.data(), end - 2) : 0;
    Limb estimate = high >= top ? ~Limb{0} : static_cast<Limb>(pair / top);
    for (UnsignedWide rest = pair - UnsignedWide{estimate} * top;
         high_of(rest) == 0 &&
         UnsignedWide{estimate} * second > pair_of(static_cast<Limb>(rest), third);
         rest += top) {
      --estimate;
    }
    if (subtract_multiple(&words_[place], whole, estimate)) {
      --estimate;
      add_back(&words_[place], whole);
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
      exponent.is_zero()
          ? 0
          : exponent.size_ * kBits - std::countl_zero(exponent.words_[exponent.size_ - 1]);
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
