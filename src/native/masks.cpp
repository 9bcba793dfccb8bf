// Routines that index a dense array with a dense mask of the same shape.
#include <bit>

#include "native/objects.h"
#include "native/tiles.h"

namespace pyhook::native {
namespace {

constexpr Word kGroup = 64;
constexpr std::uint64_t kAll = ~std::uint64_t{0};

// A bit for each of up to 64 bytes, which is set if the byte is not zero.
std::uint64_t bits_of(const char* mask, Word count) noexcept {
  constexpr std::uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
  constexpr std::uint64_t kCollect = 0x0102040810204080;
  std::uint64_t bits = 0;
  Word index = 0;
  for (; std::endian::native == std::endian::little && index + 8 <= count; index += 8) {
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, mask + index, sizeof bytes);
    const std::uint64_t ones = ((((bytes & kLow) + kLow) | bytes) & ~kLow) >> 7U;
    bits |= ones * kCollect >> 56U << static_cast<unsigned>(index);
  }
  for (; index < count; ++index) {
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
    if (bits == kAll && done + kGroup <= most) {
      visit(first, std::integral_constant<Word, kGroup>{}, std::exchange(done, done + kGroup));
      continue;
    }
    for (; bits != 0 && done < most; bits &= bits - 1) {
      visit(first + std::countr_zero(bits), std::integral_constant<Word, 1>{}, done++);
    }
  }
}

Word count_selected(const char* mask, Word count) noexcept {
  Word selected = 0;
  for (Word first = 0; first < count; first += kGroup) {
    selected += std::popcount(bits_of(mask + first, std::min(kGroup, count - first)));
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
