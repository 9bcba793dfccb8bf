// Arithmetic on ints of any size. Most of those that pass one word still fit in two.
#include <optional>

#include "cpython/handlers.h"
#include "cpython/limbs.h"
#include "native/objects.h"

namespace pyhook::native {
namespace {

using cpython::Limbs;
using cpython::UnsignedWide;
using cpython::Wide;

// In the order of library/wide_ints.py.
enum Operator : std::uint8_t {
  kAdd,
  kSubtract,
  kAnd,
  kOr,
  kXor,
  kLeft,
  kRight,
  kMultiply,
  kDivide,
  kRemainder
};

// An object, or with no pointer a word.
struct Operand {
  PyObject* object;
  Word word;

  [[nodiscard]] bool is_int() const noexcept {
    return object == nullptr || PyLong_CheckExact(object);
  }
  [[nodiscard]] std::size_t digits() const noexcept {
    return object != nullptr ? cpython::digit_count(object) : 3;
  }
  [[nodiscard]] bool fits() const noexcept { return digits() <= cpython::kWideDigits; }
  [[nodiscard]] Wide value() const noexcept {
    return object != nullptr ? cpython::read_wide(object) : word;
  }
  [[nodiscard]] bool is_negative() const noexcept {
    return object != nullptr ? cpython::is_negative(object) : word < 0;
  }
  [[nodiscard]] Limbs magnitude() const noexcept {
    const auto bits = static_cast<std::uint64_t>(word);
    return object != nullptr ? Limbs(object) : Limbs(word < 0 ? -bits : bits);
  }
  [[nodiscard]] Ref box() const noexcept {
    return object != nullptr ? Ref::borrow(object) : Ref::steal(cpython::new_int(word));
  }
};

// The operands have at most 120 bits. There is no result if it does not fit, or is an error.
[[gnu::always_inline]] inline std::optional<Wide> work_out(Operator which, Wide left,
                                                           Wide right) noexcept {
  constexpr Wide kMostShift = 126;
  Wide product = 0;
  // NOLINTBEGIN(*-signed-bitwise): Python's ints act as if they were in two's complement.
  switch (which) {
    case kAdd:
      return left + right;
    case kSubtract:
      return left - right;
    case kAnd:
      return left & right;
    case kOr:
      return left | right;
    case kXor:
      return left ^ right;
    case kRight:
      return right >= 0 ? std::optional(left >> std::min(right, kMostShift)) : std::nullopt;
    case kLeft:
      if (right < 0 || right > kMostShift) {
        return {};
      }
      product = static_cast<Wide>(static_cast<UnsignedWide>(left) << right);
      return product >> right == left ? std::optional(product) : std::nullopt;
    case kMultiply:
      return __builtin_mul_overflow(left, right, &product) ? std::nullopt : std::optional(product);
    default:
      if (right == 0) {
        return {};
      }
      if (left >= 0 && right > 0 && right <= UINT64_MAX) {
        auto rest = static_cast<UnsignedWide>(left);
        const UnsignedWide quotient = cpython::divide_wide(rest, static_cast<std::uint64_t>(right));
        return static_cast<Wide>(which == kDivide ? quotient : rest);
      }
      product = left / right;
      product -= static_cast<Wide>(product * right != left && (left < 0) != (right < 0));
      return which == kDivide ? product : left - product * right;
  }
  // NOLINTEND(*-signed-bitwise)
}

// Longer work has to be interruptible, and from 3.12 some of it is done in Python.
bool is_brief(Operator which, std::size_t left, std::size_t right) noexcept {
  constexpr std::size_t kFewDigits = 8;
  constexpr std::size_t kMostPairs = 33'000;
  const std::size_t other = which == kMultiply ? left : left - std::min(left, right);
  return std::min(other, right) <= kFewDigits || other * right <= kMostPairs;
}

[[gnu::noinline]] PyObject* ask_cpython(Run* run, Operator which, Operand left,
                                        Operand right) noexcept {
  using Methods = PyNumberMethods;
  static constexpr std::array kSlots{
      &Methods::nb_add,          &Methods::nb_subtract, &Methods::nb_and,    &Methods::nb_or,
      &Methods::nb_xor,          &Methods::nb_lshift,   &Methods::nb_rshift, &Methods::nb_multiply,
      &Methods::nb_floor_divide, &Methods::nb_remainder};
  const Ref one = left.box();
  const Ref other = right.box();
  std::optional<cpython::HandlersPutOff> put_off;
  if (which >= kMultiply) {  // Only these look for signals.
    put_off.emplace(run->thread);
  }
  const bool is_safe =
      one && other && (which < kMultiply || is_brief(which, left.digits(), right.digits()));
  return is_safe ? (PyLong_Type.tp_as_number->*kSlots[which])(one.get(), other.get()) : nullptr;
}

bool fit_in_limbs(Operand left, Operand right) noexcept {
  return std::max(left.digits(), right.digits()) <= 2 * Limbs::kMostDigits;
}

bool divides_in_limbs(Operand left, Operand right) noexcept {
  return fit_in_limbs(left, right) && right.digits() <= Limbs::kMostDigits &&
         !(right.fits() && right.value() == 0);
}

// Each that is asked for gets a new reference, or null with an error set.
void divide_large(Operand left, Operand right, Ref* quotient, Ref* remainder) noexcept {
  const bool is_negative = left.is_negative() != right.is_negative();
  if (!left.fits() && right.fits() && !is_negative && right.value() > 0 &&
      right.value() <= INT64_MAX) {
    const Word rest =
        cpython::divide_by_word(left.object, static_cast<Word>(right.value()), quotient);
    if (remainder != nullptr) {
      *remainder = Ref::steal(cpython::new_int(rest));
    }
    return;
  }
  Limbs rest = left.magnitude();
  Limbs divisor = right.magnitude();
  Limbs whole;
  rest.divide(divisor, whole);
  const bool rounds_away = is_negative && !rest.is_zero();  // Python rounds down.
  if (rounds_away) {
    whole.add(Limbs(std::uint64_t{1}));
    divisor.subtract(rest);
  }
  if (quotient != nullptr) {
    *quotient = Ref::steal(whole.box(is_negative));
  }
  if (remainder != nullptr) {
    *remainder = Ref::steal((rounds_away ? divisor : rest).box(right.is_negative()));
  }
}

PyObject* add_large(Operand left, Operand right, bool is_right_negative) noexcept {
  Limbs one = left.magnitude();
  Limbs other = right.magnitude();
  if (left.is_negative() == is_right_negative) {
    one.add(other);
  } else if (one.is_less(other)) {
    other.subtract(one);
    return other.box(is_right_negative);
  } else {
    one.subtract(other);
  }
  return one.box(left.is_negative());
}

[[gnu::noinline]] PyObject* operate_on_large(Run* run, Operator which, Operand left,
                                             Operand right) noexcept {
  constexpr std::size_t kShortSum = 20;  // digits, past which the change to limbs does not pay
  if (which <= kSubtract && std::max(left.digits(), right.digits()) <= kShortSum) {
    return add_large(left, right, right.is_negative() != (which == kSubtract));
  }
  if (which == kMultiply && std::max(left.digits(), right.digits()) <= Limbs::kMostDigits) {
    Limbs product;
    product.set_product(left.magnitude(), right.magnitude());
    return product.box(left.is_negative() != right.is_negative());
  }
  if (which < kDivide || !divides_in_limbs(left, right)) {
    return ask_cpython(run, which, left, right);
  }
  Ref result;
  divide_large(left, right, which == kDivide ? &result : nullptr,
               which == kDivide ? nullptr : &result);
  return result.release();
}

PyObject* operate_on_ints(Run* run, Word number, PyObject* one, Word first, PyObject* other,
                          Word second) noexcept {
  const Operand left{one, first};
  const Operand right{other, second};
  const auto which = static_cast<Operator>(number);
  if (!left.is_int() || !right.is_int()) {
    return nullptr;
  }
  const auto result =
      left.fits() && right.fits() ? work_out(which, left.value(), right.value()) : std::nullopt;
  return or_clear(result ? cpython::new_wide(*result) : operate_on_large(run, which, left, right));
}

// Gives the quotient, and leaves the remainder in its place.
PyObject* divide_ints(Run* run, PyObject** place, PyObject* one, Word first, PyObject* other,
                      Word second) noexcept {
  const Operand left{one, first};
  const Operand right{other, second};
  Ref quotient;
  Ref remainder;
  if (left.is_int() && right.is_int() && !left.fits() && divides_in_limbs(left, right)) {
    divide_large(left, right, &quotient, &remainder);
  } else {
    quotient = Ref::steal(operate_on_ints(run, kDivide, one, first, other, second));
    remainder = Ref::steal(operate_on_ints(run, kRemainder, one, first, other, second));
  }
  *place = or_clear(quotient ? remainder.release() : nullptr);
  return *place != nullptr ? quotient.release() : nullptr;
}

PyObject* power_of_ints(PyObject* base, PyObject* exponent, PyObject* modulus) noexcept {
  const auto is_fit = [](PyObject* each) {
    return PyLong_CheckExact(each) && !cpython::is_negative(each) &&
           cpython::digit_count(each) <= Limbs::kMostDigits;
  };
  if (!is_fit(base) || !is_fit(exponent) || !is_fit(modulus) ||
      cpython::digit_count(modulus) == 0) {
    return nullptr;
  }
  const Limbs divisor(modulus);
  Limbs reduced(base);
  Limbs result;
  reduced.divide(divisor, result);
  result.set_power(reduced, Limbs(exponent), divisor);
  return or_clear(result.box());
}

// -1, 0 or 1, as the first is less, equal or greater. 2 if one of them is no int.
Word compare_ints(PyObject* one, Word first, PyObject* other, Word second) noexcept {
  const Operand left{one, first};
  const Operand right{other, second};
  const auto order = [](auto x, auto y) {
    return static_cast<Word>(x > y) - static_cast<Word>(x < y);
  };
  if (!left.is_int() || !right.is_int()) {
    return 2;
  }
  if (left.fits() && right.fits()) {
    return order(left.value(), right.value());
  }
  const Word sign = cpython::is_negative(left.digits() >= right.digits() ? one : other) ? -1 : 1;
  if (left.digits() != right.digits() || cpython::is_negative(one) != cpython::is_negative(other)) {
    return left.digits() >= right.digits() ? sign : -sign;
  }
  std::size_t place = left.digits() - 1;
  while (place > 0 && cpython::digits_of(one)[place] == cpython::digits_of(other)[place]) {
    --place;
  }
  return sign * order(cpython::digits_of(one)[place], cpython::digits_of(other)[place]);
}

const Routines kRoutines{symbol("operate_on_ints", operate_on_ints),
                         symbol("divide_ints", divide_ints), symbol("power_of_ints", power_of_ints),
                         symbol("compare_ints", compare_ints)};

}  // namespace
}  // namespace pyhook::native
