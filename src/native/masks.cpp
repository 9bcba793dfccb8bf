// Routines that index a dense array with a dense mask of the same shape.
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <bit>

#include "native/objects.h"
#include "native/tiles.h"

namespace pyhook::native {
namespace {

constexpr Word kGroup = 64;

// A bit for each of up to 64 bytes, which is set if the byte is not zero.
[[gnu::always_inline]] inline std::uint64_t bits_of(const char* mask, Word count) noexcept {
  std::uint64_t bits = 0;
#ifdef __SSE2__
  if (count == kGroup) {
#pragma GCC unroll 4
    for (unsigned index = 0; index < kGroup; index += sizeof(__m128i)) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(mask + index));
      const int zeros = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128()));
      bits |= static_cast<std::uint64_t>(zeros) << index;
    }
    return ~bits;
  }
#endif
  for (Word index = 0; index < count; ++index) {
    bits |= static_cast<std::uint64_t>(mask[index] != 0) << static_cast<unsigned>(index);
  }
  return bits;
}

// Calls `visit` with the start and the length of runs of selected elements, and the count of those
// before. It stops short of `most`, since another thread may change the mask meanwhile.
template <class Visitor>
void each_selected(const char* mask, Word count, Word most, const Visitor& visit) noexcept {
  Word done = 0;
  for (Word first = 0; first < count; first += kGroup) {
    std::uint64_t bits = bits_of(mask + first, std::min(kGroup, count - first));
    // A mask of regions has few runs in a group, and a mask of noise has unpredictable ones.
    std::uint64_t starts = bits & ~(bits << 1U);
    starts &= starts - 1;
    while ((starts & (starts - 1)) == 0 && bits != 0 && done + kGroup <= most) {
      const auto start = static_cast<unsigned>(std::countr_zero(bits));
      const Word length = std::countr_one(bits >> start);
      visit(first + start, length, std::exchange(done, done + length));
      bits &= bits + (std::uint64_t{1} << start);
    }
    for (; bits != 0 && done < most; bits &= bits - 1) {
      visit(first + std::countr_zero(bits), std::integral_constant<Word, 1>{}, done++);
    }
  }
}

Word count_selected(const char* mask, Word count) noexcept {
  Word selected = 0;
  for (Word first = 0; first < count; first += kGroup) {
    const std::uint64_t bits = bits_of(mask + first, std::min(kGroup, count - first));
    selected += bits != 0 ? std::popcount(bits) : 0;
  }
  return selected;
}

void take_selected(const char* mask, Word count, const char* array, Word size, char* items,
                   Word selected) noexcept {
  with_size(size, [=](auto item) {
    each_selected(mask, count, selected, [=](Word start, auto length, Word done) {
      std::memcpy(items + done * sizeof item, array + start * sizeof item, length * sizeof item);
    });
  });
}

// A stride of zero repeats one item.
void put_selected(const char* mask, Word count, char* array, Word size, const char* items,
                  Word stride, Word selected) noexcept {
  with_size(size, [=](auto item) {
    each_selected(mask, count, selected, [=](Word start, auto length, Word done) {
      if (stride == sizeof item) {
        std::memcpy(array + start * sizeof item, items + done * stride, length * sizeof item);
        return;
      }
      for (Word index = 0; index < length; ++index) {
        std::memcpy(array + (start + index) * sizeof item, items + (done + index) * stride,
                    sizeof item);
      }
    });
  });
}

const Routines kRoutines{
    symbol("count_selected", count_selected),
    symbol("take_selected", take_selected),
    symbol("put_selected", put_selected),
};

}  // namespace
}  // namespace pyhook::native
