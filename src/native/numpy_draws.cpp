// The draws of NumPy's generators whose routines it does not export.
//
// It promises never to change the streams of `RandomState`. Each routine is also tried against the
// method that it stands for, before it is used.
#include <bit>
#include <cmath>
#include <numeric>

#include "native/objects.h"

namespace pyhook::native {
namespace {

// NumPy's `bitgen_t`.
struct BitGenerator {
  void* source;
  void* next_word;
  std::uint32_t (*next_half)(void*);
  double (*next_double)(void*);
  void* next_raw;

  [[nodiscard]] double fraction() const noexcept { return next_double(source); }

  // These two give up to `most`, which is below 2**31. The first draws until a masked one fits.
  [[nodiscard]] Word masked(Word most) const noexcept {
    const std::uint32_t mask = std::bit_ceil(static_cast<std::uint32_t>(most) + 1) - 1;
    Word value = 0;
    while (most != 0 && (value = next_half(source) & mask) > most) {
    }
    return value;
  }

  // Lemire's method, which multiplies.
  [[nodiscard]] Word scaled(Word most) const noexcept {
    const auto range = static_cast<std::uint32_t>(most + 1);
    while (most != 0) {
      const std::uint64_t product = std::uint64_t{next_half(source)} * range;
      const auto low = static_cast<std::uint32_t>(product);
      if (low >= range || low >= -range % range) {
        return static_cast<Word>(product >> 32U);
      }
    }
    return 0;
  }
};

// The fields of a `RandomState`, from its `bitgen_t` on.
struct LegacyState {
  BitGenerator bits;
  LegacyState* self;
  int has_spare;
  double spare;
};

// Marsaglia's polar method makes two at a time.
double legacy_standard_normal(LegacyState* state) noexcept {
  if (std::exchange(state->has_spare, 0) != 0) {
    return std::exchange(state->spare, 0.0);
  }
  while (true) {
    const double x = 2 * state->bits.fraction() - 1;
    const double y = 2 * state->bits.fraction() - 1;
    if (const double square = x * x + y * y; square < 1 && square != 0) {
      const double scale = std::sqrt(-2 * std::log(square) / square);
      state->has_spare = 1;
      state->spare = scale * x;
      return scale * y;
    }
  }
}

double legacy_normal(LegacyState* state, double centre, double scale) noexcept {
  return centre + scale * legacy_standard_normal(state);
}

double legacy_lognormal(LegacyState* state, double centre, double scale) noexcept {
  return std::exp(legacy_normal(state, centre, scale));
}

double legacy_standard_exponential(LegacyState* state) noexcept {
  return -std::log(1 - state->bits.fraction());
}

double legacy_exponential(LegacyState* state, double scale) noexcept {
  return scale * legacy_standard_exponential(state);
}

// Johnk's method, and Ahrens and Dieter's for the tail.
double gamma_below_one(LegacyState* state, double shape) noexcept {
  while (true) {
    const double fraction = state->bits.fraction();
    const double limit = legacy_standard_exponential(state);
    const bool is_tail = fraction > 1 - shape;
    const double excess = is_tail ? -std::log((1 - fraction) / shape) : 0;
    const double value = std::pow(is_tail ? 1 - shape + shape * excess : fraction, 1 / shape);
    if (value <= limit + excess) {
      return value;
    }
  }
}

// Marsaglia and Tsang's method. The shape is positive.
double legacy_standard_gamma(LegacyState* state, double shape) noexcept {
  if (shape <= 1) {
    return shape == 1 ? legacy_standard_exponential(state) : gamma_below_one(state, shape);
  }
  constexpr double kSqueeze = 0.0331;
  const double centre = shape - 1.0 / 3;
  const double spread = 1 / std::sqrt(9 * centre);
  while (true) {
    const double normal = legacy_standard_normal(state);
    if (const double root = 1 + spread * normal; root > 0) {
      const double cube = root * root * root;
      const double square = normal * normal;
      const double fraction = state->bits.fraction();
      if (fraction < 1 - kSqueeze * square * square ||
          std::log(fraction) < 0.5 * normal * normal + centre * (1 - cube + std::log(cube))) {
        return centre * cube;
      }
    }
  }
}

double legacy_gamma(LegacyState* state, double shape, double scale) noexcept {
  return scale * legacy_standard_gamma(state, shape);
}

double legacy_chisquare(LegacyState* state, double freedom) noexcept {
  return 2 * legacy_standard_gamma(state, freedom / 2);
}

// Neither parameter is so small that both powers could be zero.
double legacy_beta(LegacyState* state, double first, double second) noexcept {
  if (first > 1 || second > 1) {
    const double one = legacy_standard_gamma(state, first);
    return one / (one + legacy_standard_gamma(state, second));
  }
  while (true) {
    const double one = std::pow(state->bits.fraction(), 1 / first);
    if (const double sum = one + std::pow(state->bits.fraction(), 1 / second); sum <= 1) {
      return one / sum;
    }
  }
}

// By inversion, which is NumPy's way while the rarer outcome is expected at most 30 times.
Word legacy_binomial(BitGenerator* bits, double chance, Word trials) noexcept {
  const double rarer = chance <= 0.5 ? chance : 1 - chance;
  const auto count = static_cast<double>(trials);
  const double mean = count * rarer;
  const double of_none = std::exp(count * std::log(1 - rarer));
  const auto most =
      static_cast<Word>(std::min(count, mean + 10 * std::sqrt(mean * (1 - rarer) + 1)));
  while (true) {
    double rest = bits->fraction();
    double mass = of_none;
    for (Word found = 0; found <= most; ++found) {
      if (rest <= mass) {
        return chance <= 0.5 ? found : trials - found;
      }
      rest -= mass;
      mass = static_cast<double>(trials - found) * rarer * mass /
             (static_cast<double>(found + 1) * (1 - rarer));
    }
  }
}

// Whether none is negative, and their sum is this close to one.
Word are_probabilities(const double* weights, Word count, double tolerance) noexcept {
  double total = 0;
  bool has_negative = false;
  for (const double each : std::span(weights, count)) {
    total += each;
    has_negative |= each < 0;
  }
  return static_cast<Word>(!has_negative && std::abs(total - 1) < tolerance);
}

// Each of these two writes `count` positions in the population. The weights are probabilities.
void pick_weighted(BitGenerator* bits, Word* picked, Word count, Word population,
                   const double* weights) noexcept {
  const double total = std::accumulate(weights, weights + population, 0.0);
  for (Word& each : std::span(picked, count)) {
    const double fraction = bits->fraction();
    double so_far = 0;
    each = 0;
    for (const double weight : std::span(weights, population)) {
      so_far += weight;
      each += static_cast<Word>(so_far / total <= fraction);
    }
  }
}

// Floyd's method, and then a shuffle.
void pick_distinct(BitGenerator* bits, Word* picked, Word count, Word population) noexcept {
  for (Word done = 0; done < count; ++done) {
    const Word most = population - count + done;
    const Word found = bits->scaled(most);
    picked[done] = std::count(picked, picked + done, found) == 0 ? found : most;
  }
  for (Word last = count - 1; last > 0; --last) {
    std::swap(picked[last], picked[bits->scaled(last)]);
  }
}

// Of any items of eight bytes, which are this many words apart.
void shuffle_words(BitGenerator* bits, Word* items, Word count, Word step) noexcept {
  for (Word last = count - 1; last > 0; --last) {
    std::swap(items[last * step], items[bits->masked(last) * step]);
  }
}

const Routines kRoutines{
    symbol("legacy_standard_normal", legacy_standard_normal),
    symbol("legacy_normal", legacy_normal),
    symbol("legacy_lognormal", legacy_lognormal),
    symbol("legacy_standard_exponential", legacy_standard_exponential),
    symbol("legacy_exponential", legacy_exponential),
    symbol("legacy_standard_gamma", legacy_standard_gamma),
    symbol("legacy_gamma", legacy_gamma),
    symbol("legacy_chisquare", legacy_chisquare),
    symbol("legacy_beta", legacy_beta),
    symbol("legacy_binomial", legacy_binomial),
    symbol("are_probabilities", are_probabilities),
    symbol("pick_weighted", pick_weighted),
    symbol("pick_distinct", pick_distinct),
    symbol("shuffle_words", shuffle_words),
};

}  // namespace
}  // namespace pyhook::native
