// Draws from the program's own `random.Random`.
#include "native/objects.h"

namespace pyhook::native {
namespace {

// The Mersenne Twister inside a `random.Random`.
struct Twister {
  static constexpr std::uint32_t kSize = 624;
  std::uint32_t position;
  std::array<std::uint32_t, kSize> state;

  // In stretches that need no wrapping index, and whose lengths suit vector lanes.
  [[gnu::noinline]] void refill() noexcept {
    constexpr std::size_t kAhead = 397;
    const auto twist = [this](std::size_t at, std::size_t after, std::size_t ahead) {
      const std::uint32_t mixed = (state[at] & 1U << 31U) | (state[after] & ~0U >> 1U);
      state[at] = state[ahead] ^ mixed >> 1U ^ (-(mixed & 1U) & 0x9908B0DFU);
    };
    constexpr std::size_t kWrap = kSize - kAhead;
    for (std::size_t at = 0; at < kWrap / 4 * 4; ++at) {
      twist(at, at + 1, at + kAhead);
    }
    for (std::size_t at = kWrap / 4 * 4; at < kWrap; ++at) {
      twist(at, at + 1, at + kAhead);
    }
    for (std::size_t at = kWrap; at < kSize - 1; ++at) {
      twist(at, at + 1, at - kWrap);
    }
    twist(kSize - 1, 0, kAhead - 1);
    position = 0;
  }

  std::uint64_t next() noexcept {
    if (position >= kSize) [[unlikely]] {
      refill();
    }
    std::uint32_t bits = state[position++];
    bits ^= bits >> 11U;
    bits ^= bits << 7U & 0x9D2C5680U;
    bits ^= bits << 15U & 0xEFC60000U;
    return bits ^ bits >> 18U;
  }
};

double twister_draw(Twister* twister) noexcept {
  const std::uint64_t high = twister->next() >> 5U;
  return static_cast<double>(static_cast<Word>(high << 26U | twister->next() >> 6U)) * 0x1p-53;
}

// Up to 64 of them.
std::uint64_t twister_bits(Twister* twister, std::uint64_t count) noexcept {
  if (count <= 32) {
    return count == 0 ? 0 : twister->next() >> (32 - count);
  }
  const std::uint64_t low = twister->next();
  return low | twister->next() >> (64 - count) << 32U;
}

const Routines kRoutines{symbol("twister_draw", twister_draw),
                         symbol("twister_bits", twister_bits)};

}  // namespace
}  // namespace pyhook::native
