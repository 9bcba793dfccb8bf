// Draws from the program's own generators.
#include "native/objects.h"

namespace pyhook::native {
namespace {

// 53 bits from two outputs of `random.Random`'s generator, whose state follows its position.
double twister_draw(std::uint32_t* position) noexcept {
  constexpr std::uint32_t kSize = 624;
  std::uint32_t* const state = position + 1;
  const auto next = [&] {
    if (*position >= kSize) {
      for (std::uint32_t at = 0; at < kSize; ++at) {
        const std::uint32_t mixed = (state[at] & 1U << 31U) | (state[(at + 1) % kSize] & ~0U >> 1U);
        state[at] = state[(at + 397) % kSize] ^ mixed >> 1U ^ (mixed & 1U) * 0x9908B0DFU;
      }
      *position = 0;
    }
    std::uint32_t bits = state[(*position)++];
    bits ^= bits >> 11U;
    bits ^= bits << 7U & 0x9D2C5680U;
    bits ^= bits << 15U & 0xEFC60000U;
    return std::uint64_t{bits ^ bits >> 18U};
  };
  const std::uint64_t high = next() >> 5U;
  return static_cast<double>(high << 26U | next() >> 6U) * 0x1p-53;
}

double numpy_draw(double (*next_double)(void*), void* state) noexcept { return next_double(state); }

const Routines kRoutines{
    symbol("twister_draw", twister_draw),
    symbol("numpy_draw", numpy_draw),
};

}  // namespace
}  // namespace pyhook::native
