// Routines on numbers.
#include <bit>
#include <cmath>
#include <limits>

#include "native/objects.h"

namespace pyhook::native {
namespace {

using DoubleWord = cpython::UnsignedWide;
using Unsigned = std::uint64_t;

// The lowest value stands for any that does not fit.
Word wide_int(PyObject* object) noexcept {
  if (Word value = 0; cpython::read_two_digits(object, value)) {
    return value;
  }
  const cpython::Wide value =
      cpython::digit_count(object) <= 3 ? cpython::read_wide(object) : cpython::Wide{INT64_MAX} + 1;
  return value == static_cast<Word>(value) ? static_cast<Word>(value)
                                           : std::numeric_limits<Word>::min();
}

// In two's complement. The lowest value stands for any of more than 126 bits.
DoubleWord unbox_long(PyObject* object) noexcept {
  const std::size_t count = cpython::digit_count(object);
  const bool fits = count <= cpython::kWideDigits || (count == cpython::kWideDigits + 1 &&
                                                      cpython::digits_of(object)[count - 1] < 64);
  return fits ? cpython::read_wide(object) : DoubleWord{1} << 127U;
}

// Of an integer in three words, as Python's `%` gives it.
Unsigned long_remainder(Unsigned low, Unsigned middle, Word high, Unsigned modulus) noexcept {
  const auto reduce = [modulus](Unsigned upper, Unsigned lower) {
    return cpython::wide_remainder(DoubleWord{upper} << 64U | lower, modulus);
  };
  const auto top = static_cast<Unsigned>(high);
  if (high < 0) {
    return modulus - 1 - reduce(reduce(~top, ~middle), ~low);
  }
  return reduce(high == 0 ? middle : reduce(top, middle), low);
}

DoubleWord long_quotient(Unsigned low, Unsigned high, Unsigned divisor) noexcept {
  DoubleWord number = DoubleWord{high} << 64U | low;
  return cpython::divide_wide(number, divisor);
}

Unsigned modular_power(Unsigned base, Unsigned exponent, Unsigned modulus) noexcept {
  Unsigned result = 1 % modulus;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) {
      result = cpython::wide_remainder(DoubleWord{result} * base, modulus);
    }
    base = cpython::wide_remainder(DoubleWord{base} * base, modulus);
  }
  return result;
}

// Unlike `std::gcd`, a turn has no branch to mispredict.
Unsigned common_divisor(Unsigned left, Unsigned right) noexcept {
  const auto [smaller, larger] = std::minmax(left, right);
  Unsigned one = smaller != 0 ? larger % smaller : 0;
  if (one == 0) {
    return smaller != 0 ? smaller : larger;
  }
  const auto twos = [](Unsigned number) { return static_cast<unsigned>(std::countr_zero(number)); };
  const unsigned shared_twos = twos(one | smaller);
  Unsigned other = smaller >> twos(smaller);
  for (one >>= twos(one); one != other;) {
    const unsigned shift = twos(one - other);
    const Unsigned least = std::min(one, other);
    one = (std::max(one, other) - least) >> shift;
    other = least;
  }
  return one << shared_twos;
}

// The lowest value stands for an overflow, or a negative exponent.
Word int_power(Word base, Word exponent) noexcept {
  Word result = 1;
  bool failed = exponent < 0;
  for (; exponent > 0 && !failed; exponent /= 2) {
    failed = (exponent % 2 != 0 && __builtin_mul_overflow(result, base, &result)) ||
             (exponent > 1 && __builtin_mul_overflow(base, base, &base));
  }
  return failed ? std::numeric_limits<Word>::min() : result;
}

// As `fmod`, which takes a turn for each bit of the quotient. One rounded division is at most one
// too large here, and the fused product leaves an exact rest.
double truncated_remainder(double left, double right) noexcept {
  constexpr double kMostQuotient = 0x1p52;
  const double size = std::abs(right);
  const double quotient = std::abs(left) / size;
  if (!(quotient < kMostQuotient) || std::isinf(size)) {
    return std::fmod(left, right);
  }
  const double rest =
      std::fma(-static_cast<double>(static_cast<Word>(quotient)), size, std::abs(left));
  return std::copysign(rest < 0 ? rest + size : rest, left);
}

double float_remainder(double left, double right) noexcept {
  const double rest = truncated_remainder(left, right);
  if (rest == 0) {
    return std::copysign(0.0, right);
  }
  return (right < 0) != (rest < 0) ? rest + right : rest;
}

double float_floor_divide(double left, double right) noexcept {
  const double rest = truncated_remainder(left, right);
  const double exact = (left - rest) / right - (rest != 0 && (right < 0) != (rest < 0) ? 1 : 0);
  if (exact == 0) {
    return std::copysign(0.0, left / right);
  }
  const double floor = std::floor(exact);
  return exact - floor > 0.5 ? floor + 1 : floor;
}

// Calls one of the `math` module's own functions. An error gives a NaN.
double call_math(PyObject* function, const double* operands, Word count) noexcept {
  const cpython::NoCollection no_collection;
  const Ref arguments = Ref::steal(or_abort(PyTuple_New(count)));
  std::transform(operands, operands + count, cpython::elements_of(arguments.get()).begin(),
                 [](double each) { return or_abort(PyFloat_FromDouble(each)); });
  const Ref result = Ref::steal(or_clear(PyObject_Call(function, arguments.get(), nullptr)));
  return result ? PyFloat_AS_DOUBLE(result.get()) : std::numeric_limits<double>::quiet_NaN();
}

// The rounded square and its error, by Dekker's split.
std::pair<double, double> exact_square(double number) noexcept {
  const double scaled = number * 0x1.0000002p27;
  const double high = scaled - (scaled - number);
  const double low = number - high;
  const double square = number * number;
  return {square, high * high - square + 2 * high * low + low * low};
}

// As `math.hypot`, which rounds a value that is good to about 100 bits. So does this, and the
// function itself decides if that lies near the middle of two doubles.
double vector_norm(PyObject* hypot, const double* parts, Word count) noexcept {
  constexpr double kLargest = 1e100;
  double sum = 0;
  double error = 0;
  for (const double part : std::span(parts, count)) {
    if (!std::isless(std::abs(part), kLargest)) {
      return call_math(hypot, parts, count);
    }
    const auto [square, lost] = exact_square(part);
    const double larger = std::max(sum, square);
    const double smaller = std::min(sum, square);
    sum += square;
    error += larger - sum + smaller + lost;
  }
  if (sum < 1 / kLargest) {
    return call_math(hypot, parts, count);
  }
  const double root = std::sqrt(sum);
  const auto [square, lost] = exact_square(root);
  const double correction = (sum - square - lost + error) / (2 * root);
  const double slack = root * 0x1p-80;
  const double result = root + (correction + slack);
  return result == root + (correction - slack) ? result : call_math(hypot, parts, count);
}

// These two give a negative number for an error or an overflow.
Word falling_product(Word top, Word count) noexcept {
  Word product = top < 0 || count < 0 ? -1 : static_cast<Word>(count <= top);
  for (Word done = 0; product > 0 && done < count; ++done) {
    product = __builtin_mul_overflow(product, top - done, &product) ? -1 : product;
  }
  return product;
}

Word binomial_coefficient(Word top, Word count) noexcept {
  Word ways = top < 0 || count < 0 ? -1 : static_cast<Word>(count <= top);
  for (Word done = 0; ways > 0 && done < std::min(count, top - count); ++done) {
    DoubleWord product =
        DoubleWord{static_cast<Unsigned>(ways)} * static_cast<Unsigned>(top - done);
    const DoubleWord next = cpython::divide_wide(product, done + 1);
    ways = next <= std::numeric_limits<Word>::max() ? static_cast<Word>(next) : -1;
  }
  return ways;
}

using Unary = double(double);
using Binary = double(double, double);

const Routines kRoutines{
    symbol("wide_int", wide_int),
    symbol("unbox_long", unbox_long),
    symbol("long_remainder", long_remainder),
    symbol("long_quotient", long_quotient),
    symbol("modular_power", modular_power),
    symbol("common_divisor", common_divisor),
    symbol("int_power", int_power),
    symbol("float_remainder", float_remainder),
    symbol("float_floor_divide", float_floor_divide),
    symbol("call_math", call_math),
    symbol("vector_norm", vector_norm),
    symbol("falling_product", falling_product),
    symbol("binomial_coefficient", binomial_coefficient),
    // Under names of our own, so that LLVM does not rewrite them.
    symbol<Unary>("exp", ::exp),
    symbol<Unary>("exp2", ::exp2),
    symbol<Unary>("expm1", ::expm1),
    symbol<Unary>("log", ::log),
    symbol<Unary>("log2", ::log2),
    symbol<Unary>("log10", ::log10),
    symbol<Unary>("log1p", ::log1p),
    symbol<Unary>("cbrt", ::cbrt),
    symbol<Unary>("sin", ::sin),
    symbol<Unary>("cos", ::cos),
    symbol<Unary>("tan", ::tan),
    symbol<Unary>("asin", ::asin),
    symbol<Unary>("acos", ::acos),
    symbol<Unary>("atan", ::atan),
    symbol<Unary>("sinh", ::sinh),
    symbol<Unary>("cosh", ::cosh),
    symbol<Unary>("tanh", ::tanh),
    symbol<Unary>("asinh", ::asinh),
    symbol<Unary>("acosh", ::acosh),
    symbol<Unary>("atanh", ::atanh),
    symbol<Unary>("erf", ::erf),
    symbol<Unary>("erfc", ::erfc),
    symbol<Binary>("pow", ::pow),
    symbol<Binary>("atan2", ::atan2),
    symbol("fmod", truncated_remainder),
    symbol<Binary>("hypot", ::hypot),
    symbol<float(float, float)>("hypotf", ::hypotf),
    symbol<float(float, float)>("powf", ::powf),
};

}  // namespace
}  // namespace pyhook::native
