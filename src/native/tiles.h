// Walks the elements of some arrays in tiles, each of which is one call of a vector loop.
#pragma once

#include <array>
#include <limits>

#include "native/script.h"

namespace pyhook::native {

// pyhook/backends/native/library/numpy/plans.py has the same limits, and writes a `Plan`.
inline constexpr Word kMostAxes = 8;
inline constexpr Word kMostOperands = 32;

// An operand as a vector loop sees it. The elements of a row lie side by side.
struct Slot {
  char* data;
  Word row_stride;
  Word mask;  // for the index; zero if each row is one vector, which stands for all of it
};

// It gives zero, unless only NumPy can be trusted with one of the elements.
using VectorLoop = Word (*)(const Slot* slots, const Word* numbers, Word rows, Word count);

enum class Fold : Word { none, add, least, most };  // NOLINT(performance-enum-size)

// What is known of a fused operation when it is compiled.
struct Plan {
  struct Operand {
    Word size;     // of an element
    Word repeats;  // the vectors that stand for a row, or zero if the loops ignore its mask
  };

  VectorLoop along;   // It stores each element, or folds it into the one that is there.
  VectorLoop across;  // It folds each row into one word.
  Word rank;
  Word inputs;
  Word outputs;  // The result of a reduction is the last.
  Fold fold;
  Word family;      // of that result, as `dtype.kind`
  Word identity;    // its bytes
  Word grain;       // the elements that are worth handing to another thread
  Word needs_care;  // A store must wait until all is known to be right.
  Word is_copy;     // of its one input
  std::array<Operand, kMostOperands> operands;
};

// The axes, outermost first. It is large, and only what is in use is ever set.
struct Space {
  struct Axis {
    Word size;
    std::array<Word, kMostOperands> strides;
  };

  // The words are the sizes, and then the address and the strides of each operand. This drops the
  // axes of size one, puts the others in the order of memory, and joins those that are evenly
  // spaced. It leaves at least two.
  Space(const Plan& plan, const Word* words) noexcept;

  Word rank = 0;
  Word count = 1;  // of the elements
  Word operands;
  std::array<char*, kMostOperands> data;
  std::array<Axis, kMostAxes> axes;
};

struct NumPyArray;

// The memory from an array's first byte to its last.
struct Extent {
  Extent() noexcept = default;  // all memory
  Extent(const Space& space, Word operand, Word size) noexcept;
  explicit Extent(const NumPyArray& array) noexcept;

  [[nodiscard]] bool overlaps(const Extent& other) const noexcept {
    return low < other.high && other.low < high;
  }

  Word low = 0;
  Word high = std::numeric_limits<Word>::max();
  Word bytes = 0;  // of an operand's dense copy
};

// Calls `visit` with an unsigned integer of that many bytes.
template <class Visitor>
void with_integer(Word size, const Visitor& visit) noexcept {
  switch (size) {
    case 1:
      return visit(std::uint8_t{});
    case 2:
      return visit(std::uint16_t{});
    case 4:
      return visit(std::uint32_t{});
    default:
      return visit(std::uint64_t{});
  }
}

// The same for an element of any size, of which only the bytes matter.
template <class Visitor>
void with_size(Word size, const Visitor& visit) noexcept {
  using Wide = std::array<std::uint64_t, 2>;
  if (size == sizeof(Wide)) {
    return visit(Wide{});
  }
  with_integer(size, visit);
}

inline constexpr unsigned kDoubt = 1U << 16U;  // beside the flags of <cfenv>

// Runs the plan's loops, on up to that many threads. Gives the errors that they have raised.
unsigned run_tiles(const Plan& plan, const Space& space, const Word* numbers,
                   Word threads) noexcept;

// Copies an operand's elements to or from a dense block. An axis of stride zero counts once.
void gather(const Space& space, Word operand, Word size, char* block) noexcept;
void scatter(const Space& space, Word operand, Word size, const char* block) noexcept;
// Has an operand stand for such a block.
void redirect(Space& space, Word operand, Word size, char* block) noexcept;

}  // namespace pyhook::native
