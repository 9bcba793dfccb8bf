// Routines that run a fused whole-array operation, with NumPy's rules on overlap and on errors.
#include <bit>
#include <optional>

#include "native/contention.h"
#include "native/float_errors.h"
#include "native/lazy_arrays.h"
#include "native/objects.h"
#include "native/stretches.h"
#include "native/tiles.h"

namespace pyhook::native {
namespace {

// pyhook/backends/native/library/numpy/plans.py reads these.
enum Status : std::int8_t {
  kMustMakeWay = -1,  // Nothing has been done.
  kDone,
  kDoubtful,     // Nothing that the program can see has been written.
  kOverlapping,  // The same.
  kMustWarn,     // It is done, and the warning is still to be given.
};

bool is_clean(PyObject* errstate, unsigned errors) noexcept {
  return errors == 0 ||
         ((errors & kDoubt) == 0 && reported_errors(errstate, static_cast<int>(errors)) == 0);
}

// One call of a fused operation.
struct Operation {
  [[nodiscard]] bool is_long() const noexcept { return space.count >= plan.grain; }
  [[nodiscard]] bool must_make_way() const noexcept { return is_long() && should_make_way(use); }

  // Gives the errors that it has raised.
  [[nodiscard]] unsigned work() const noexcept {
    if (!is_long()) {
      return run_tiles(plan, space, numbers, 1);
    }
    const LongOperation operation(run, use);
    return run_tiles(plan, space, numbers, operation.threads());
  }

  Run& run;
  GilUse use;
  const Plan& plan;
  Space space;
  const Word* numbers;
};

// The results are new arrays, or words on the stack.
Word compute_fused(Run* run, GilUse use, const Plan* plan, const Word* words, const Word* numbers,
                   PyObject* errstate) noexcept {
  const Operation operation{*run, use, *plan, Space(*plan, words), numbers};
  if (operation.must_make_way()) {
    return kMustMakeWay;
  }
  return operation.space.count == 0 || is_clean(errstate, operation.work()) ? kDone : kDoubtful;
}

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
Word store_through_scratch(Operation& operation, PyObject* errstate) noexcept {
  Space& space = operation.space;
  const Word target = operation.plan.inputs;
  const Word size = operation.plan.operands[target].size;
  alignas(kAlignment) std::array<char, 2048> room;  // NOLINT(*-member-init)
  const Word bytes = space.count * size;
  char* const block = bytes <= std::ssize(room) ? room.data() : scratch(operation.run, bytes);
  if (block == nullptr) {
    return kOverlapping;
  }
  char* const data = space.data[target];
  std::array<Word, kMostAxes> strides{};
  for (Word axis = 0; axis < space.rank; ++axis) {
    strides[axis] = space.axes[axis].strides[target];
  }
  redirect(space, target, size, block);
  if (!is_clean(errstate, operation.work())) {
    return kDoubtful;
  }
  space.data[target] = data;
  for (Word axis = 0; axis < space.rank; ++axis) {
    space.axes[axis].strides[target] = strides[axis];
  }
  std::optional<LongOperation> copying;
  if (operation.is_long()) {
    copying.emplace(operation.run, operation.use);
  }
  scatter(space, target, size, block);
  return kDone;
}

// The one result goes into an array that the program has. It is as if all were read beforehand.
Word store_fused(Run* run, GilUse use, const Plan* plan, const Word* words, const Word* numbers,
                 PyObject* errstate, Word may_warn) noexcept {
  constexpr Word kFew = 128;  // elements, for which a warning on time costs next to nothing
  Operation operation{*run, use, *plan, Space(*plan, words), numbers};
  Space& space = operation.space;
  if (space.count == 0 || operation.must_make_way()) {
    return space.count == 0 ? kDone : kMustMakeWay;
  }
  const Word target = plan->inputs;
  const Word size = plan->operands[target].size;
  if (overlaps_itself(space, target, size)) {
    return kOverlapping;
  }
  const Extent written(space, target, size);
  if (!run->lazy_arrays.empty()) {
    protect_lazy_arrays(*run, written);
  }
  std::array<std::pair<Word, Word>, kMostOperands> endangered;  // inputs, and their bytes
  Word count = 0;
  Word bytes = 0;
  for (Word each = 0; each < target; ++each) {
    const Extent read(space, each, plan->operands[each].size);
    if (!read.overlaps(written)) {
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
    return store_through_scratch(operation, errstate);
  }
  char* block = count > 0 ? scratch(*run, bytes) : nullptr;
  if (count > 0 && block == nullptr) {
    return kOverlapping;
  }
  for (const auto& [each, length] : std::span(endangered.data(), count)) {
    gather(space, each, plan->operands[each].size, block);
    redirect(space, each, plan->operands[each].size, std::exchange(block, block + length));
  }
  const int errors = reported_errors(errstate, static_cast<int>(operation.work()));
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
