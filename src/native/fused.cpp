// Routines that run a fused whole-array operation, with NumPy's rules on overlap and on errors.
#include <bit>

#include "native/float_errors.h"
#include "native/objects.h"
#include "native/stretches.h"
#include "native/tiles.h"

namespace pyhook::native {
namespace {

// pyhook/backends/native/library/numpy/plans.py reads these.
enum Status : std::uint8_t {
  kDone,
  kDoubtful,     // Nothing that the program can see has been written.
  kOverlapping,  // The same.
  kMustWarn,     // It is done, and the warning is still to be given.
};

bool is_clean(PyObject* errstate, unsigned errors) noexcept {
  return errors == 0 ||
         ((errors & kDoubt) == 0 && reported_errors(errstate, static_cast<int>(errors)) == 0);
}

// The results are new arrays, or words on the stack.
Word compute_fused(const Plan* plan, const Word* words, const Word* numbers,
                   PyObject* errstate) noexcept {
  const Space space(*plan, words);
  return space.count == 0 || is_clean(errstate, run_tiles(*plan, space, numbers)) ? kDone
                                                                                  : kDoubtful;
}

struct Extent {
  Extent(const Space& space, Word operand, Word size) noexcept
      : low(std::bit_cast<Word>(space.data[operand])), high(low + size), bytes(size) {
    for (const Space::Axis& axis : std::span(space.axes.data(), space.rank)) {
      const Word reach = (axis.size - 1) * axis.strides[operand];
      (reach < 0 ? low : high) += reach;
      bytes *= reach != 0 ? axis.size : 1;
    }
  }

  Word low;
  Word high;
  Word bytes;  // of a dense copy
};

// Whether two of its elements may share memory, as those of a sliding window do.
bool overlaps_itself(const Space& space, Word operand, Word size) noexcept {
  const std::span axes(space.axes.data(), space.rank);
  return std::ranges::any_of(axes, [&](const Space::Axis& axis) {
    const Word step = std::abs(axis.strides[operand]);
    Word reach = size;  // of the axes that lie within this one
    for (const Space::Axis& other : axes) {
      const Word inner = std::abs(other.strides[operand]);
      reach += &other != &axis && inner <= step ? (other.size - 1) * inner : 0;
    }
    return axis.size > 1 && step < reach;
  });
}

bool has_same_strides(const Space& space, Word one, Word other) noexcept {
  return std::all_of(space.axes.begin(), space.axes.begin() + space.rank,
                     [=](const auto& axis) { return axis.strides[one] == axis.strides[other]; });
}

// Has an operand stand for a dense block, as `gather` and `scatter` lay it out.
void redirect(Space& space, Word operand, Word size, char* block) noexcept {
  space.data[operand] = block;
  for (Word axis = space.rank - 1; axis >= 0; --axis) {
    Word& stride = space.axes[axis].strides[operand];
    stride = stride != 0 ? std::exchange(size, size * space.axes[axis].size) : 0;
  }
}

constexpr Word kAlignment = 64;

Word aligned(Word bytes) noexcept { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

// Null if there is no memory.
char* scratch(Run& run, Word bytes) noexcept {
  const auto array = [&run] { return reinterpret_cast<NumPyArray*>(run.scratch.get()); };
  Word doubles = (bytes + kAlignment) / 8 + 1;
  if (!run.scratch || array()->sizes[0] < doubles) {
    using Make = PyObject* (*)(int, const Word*, PyObject*, int);
    run.scratch = {};
    run.scratch = Ref::steal(or_clear(numpy_entry<Make>(kEmpty)(1, &doubles, nullptr, 0)));
  }
  return run.scratch ? std::bit_cast<char*>(aligned(std::bit_cast<Word>(array()->data))) : nullptr;
}

// Works it all out before the first store.
Word store_through_scratch(Run& run, const Plan& plan, Space& space, const Word* numbers,
                           PyObject* errstate) noexcept {
  const Word target = plan.inputs;
  const Word size = plan.operands[target].size;
  alignas(kAlignment) std::array<char, 2048> room;  // NOLINT(*-member-init)
  const Word bytes = space.count * size;
  char* const block = bytes <= std::ssize(room) ? room.data() : scratch(run, bytes);
  if (block == nullptr) {
    return kOverlapping;
  }
  char* const data = space.data[target];
  std::array<Word, kMostAxes> strides{};
  for (Word axis = 0; axis < space.rank; ++axis) {
    strides[axis] = space.axes[axis].strides[target];
  }
  redirect(space, target, size, block);
  if (!is_clean(errstate, run_tiles(plan, space, numbers))) {
    return kDoubtful;
  }
  space.data[target] = data;
  for (Word axis = 0; axis < space.rank; ++axis) {
    space.axes[axis].strides[target] = strides[axis];
  }
  scatter(space, target, size, block);
  return kDone;
}

// The one result goes into an array that the program has. It is as if all were read beforehand.
Word store_fused(Run* run, const Plan* plan, const Word* words, const Word* numbers,
                 PyObject* errstate, Word may_warn) noexcept {
  constexpr Word kFew = 128;  // elements, for which a warning on time costs next to nothing
  Space space(*plan, words);
  if (space.count == 0) {
    return kDone;
  }
  const Word target = plan->inputs;
  const Word size = plan->operands[target].size;
  if (overlaps_itself(space, target, size)) {
    return kOverlapping;
  }
  const Extent written(space, target, size);
  std::array<std::pair<Word, Word>, kMostOperands> endangered;  // inputs, and their bytes
  Word count = 0;
  Word bytes = 0;
  for (Word each = 0; each < target; ++each) {
    const Extent read(space, each, plan->operands[each].size);
    if (read.high <= written.low || written.high <= read.low) {
      continue;
    }
    const bool is_parallel = has_same_strides(space, each, target);
    if (plan->is_copy != 0 && plan->rank == 1 && !is_parallel) {
      return kOverlapping;  // Some releases of NumPy make no temporary here.
    }
    if (!is_parallel || read.low != written.low || read.high != written.high) {
      endangered[count++] = {each, aligned(read.bytes)};
      bytes += aligned(read.bytes);
    }
  }
  if (plan->needs_care != 0 || bytes >= written.bytes ||
      (may_warn != 0 && (space.count <= kFew || warnings_may_raise()))) {
    return store_through_scratch(*run, *plan, space, numbers, errstate);
  }
  char* block = count > 0 ? scratch(*run, bytes) : nullptr;
  if (count > 0 && block == nullptr) {
    return kOverlapping;
  }
  for (const auto& [each, length] : std::span(endangered.data(), count)) {
    gather(space, each, plan->operands[each].size, block);
    redirect(space, each, plan->operands[each].size, std::exchange(block, block + length));
  }
  const int errors = reported_errors(errstate, static_cast<int>(run_tiles(*plan, space, numbers)));
  if (errors == 0 || may_warn == 0) {
    return kDone;
  }
  note_errors(*run, errors);
  return kMustWarn;
}

const Routines kRoutines{
    symbol("compute_fused", compute_fused),
    symbol("store_fused", store_fused),
};

}  // namespace
}  // namespace pyhook::native
