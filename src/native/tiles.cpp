#include "native/tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "native/float_errors.h"
#include "native/objects.h"
#include "native/workers.h"

namespace pyhook::native {
namespace {

constexpr Word kRoom = 24 * Word{1024};  // bytes for a tile's copies, which stay in the first cache
constexpr Word kVector = 64;             // bytes at most
constexpr Word kMostRows = 256;
constexpr Word kMostPieces = 64;

using Sizes = std::array<Word, kMostAxes>;
using Pointers = std::array<char*, kMostOperands>;

struct Grid {
  char* data;
  Word row_stride;
  Word stride;
};

void copy(Grid to, Grid from, Word rows, Word count, Word size) noexcept {
  constexpr Word kLine = 64;  // bytes of the cache
  // Each line of a transposed operand is used up while it is at hand.
  const auto is_transposed = [=](Grid each) {
    return each.row_stride != 0 && std::abs(each.row_stride) * 4 <= kLine &&
           std::abs(each.stride) > kLine;
  };
  if (rows >= 8 && (is_transposed(from) || is_transposed(to))) {
    std::swap(rows, count);
    std::swap(to.row_stride, to.stride);
    std::swap(from.row_stride, from.stride);
  }
  with_size(size, [=](auto item) {
    constexpr Word kSize = sizeof item;
    for (Word row = 0; row < rows; ++row) {
      char* target = to.data + row * to.row_stride;
      const char* source = from.data + row * from.row_stride;
      if (to.stride == kSize && from.stride == kSize) {
        std::memcpy(target, source, count * kSize);
        continue;
      }
#pragma GCC unroll 8
      for (Word left = count; left > 0; --left, target += to.stride, source += from.stride) {
        std::memcpy(target, source, kSize);
      }
    }
  });
}

// Fills that many bytes for each row with the row's one element.
void spread(char* to, Word width, Grid from, Word rows, Word size) noexcept {
  with_size(size, [=](auto item) {
    for (Word row = 0; row < rows; ++row) {
      std::memcpy(&item, from.data + row * from.row_stride, sizeof item);
      std::fill_n(reinterpret_cast<decltype(item)*>(to + row * width), width / sizeof item, item);
    }
  });
}

// Calls `visit` with the addresses of some operands, at each place along all but the last two axes.
template <class Visitor>
void each_plane(const Space& space, const Sizes& sizes, std::span<char*> data, Word first,
                const Visitor& visit) noexcept {
  Sizes indices{};
  for (Word axis = 0; axis >= 0;) {
    visit();
    for (axis = space.rank - 3; axis >= 0; --axis) {
      const bool wraps = ++indices[axis] == sizes[axis];
      const Word steps = wraps ? 1 - std::exchange(indices[axis], 0) : 1;
      for (Word each = 0; each < std::ssize(data); ++each) {
        data[each] += steps * space.axes[axis].strides[first + each];
      }
      if (!wraps) {
        break;
      }
    }
  }
}

// Calls `visit` with each plane of an operand, and its rows and columns.
template <class Visitor>
void each_own_plane(const Space& space, Word operand, const Visitor& visit) noexcept {
  Sizes sizes{};
  for (Word axis = 0; axis < space.rank; ++axis) {
    sizes[axis] = space.axes[axis].strides[operand] != 0 ? space.axes[axis].size : 1;
  }
  char* data = space.data[operand];
  const Word last = space.rank - 1;
  each_plane(space, sizes, {&data, 1}, operand, [&] {
    visit(Grid{data, space.axes[last - 1].strides[operand], space.axes[last].strides[operand]},
          sizes[last - 1], sizes[last]);
  });
}

// Folds the words that rows have given into the elements of a result. The terms of one float are
// added with compensation, so that the error does not grow with their number.
class Folder {
 public:
  explicit Folder(const Plan& plan) noexcept
      : fold_(plan.fold),
        family_(plan.family),
        size_(plan.operands[plan.inputs + plan.outputs - 1].size) {}
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { flush(); }

  // A sum of floats comes as a double, and all else as the result's own type.
  void take(char* cells, Word stride, const Word* words, Word count) noexcept {
    if (family_ != 'f') {
      with_integer(size_, [&](auto item) {
        if (family_ == 'i' && fold_ != Fold::add) {
          fold<std::make_signed_t<decltype(item)>>(cells, stride, words, count);
        } else {
          fold<decltype(item)>(cells, stride, words, count);
        }
      });
    } else if (fold_ == Fold::add) {
      for (Word index = 0; index < count; ++index) {
        add(cells + index * stride, std::bit_cast<double>(words[index]));
      }
    } else if (size_ == sizeof(float)) {
      fold<float>(cells, stride, words, count);
    } else {
      fold<double>(cells, stride, words, count);
    }
  }

 private:
  template <class T>
  void fold(char* cells, Word stride, const Word* words, Word count) const noexcept {
    for (Word index = 0; index < count; ++index) {
      T& cell = *reinterpret_cast<T*>(cells + index * stride);
      T term;
      std::memcpy(&term, &words[index], sizeof term);
      cell = fold_ == Fold::add     ? static_cast<T>(cell + term)
             : fold_ == Fold::least ? std::min(cell, term)
                                    : std::max(cell, term);
    }
  }

  void add(char* cell, double term) noexcept {
    if (cell != cell_) {
      flush();
      cell_ = cell;
      sum_ = term;
      error_ = 0;
      return;
    }
    const double before = std::exchange(sum_, sum_ + term);
    if (std::isfinite(sum_)) {
      error_ += std::abs(before) >= std::abs(term) ? before - sum_ + term : term - sum_ + before;
    }
  }

  void flush() const noexcept {
    if (cell_ != nullptr && size_ == sizeof(float)) {
      *reinterpret_cast<float*>(cell_) += static_cast<float>(sum_ + error_);
    } else if (cell_ != nullptr) {
      *reinterpret_cast<double*>(cell_) += sum_ + error_;
    }
  }

  Fold fold_;
  Word family_;
  Word size_;
  char* cell_ = nullptr;
  double sum_ = 0;
  double error_ = 0;
};

// The shape of the tiles is the same for every piece, and so is the order of a sum's terms.
class Tiling {
 public:
  // NOLINTNEXTLINE(*-member-init)
  Tiling(const Plan& plan, const Space& space, const Word* numbers) noexcept
      : plan_(plan),
        space_(space),
        numbers_(numbers),
        outer_(space.axes[space.rank - 2]),
        inner_(space.axes[space.rank - 1]),
        is_across_(plan.fold != Fold::none && inner_.strides[space.operands - 1] == 0),
        rows_(outer_.size),
        columns_(inner_.size) {
    Word copied = 0;
    Word repeated = 0;
    bool is_transposed = false;
    for (Word each = 0; each < space.operands - (is_across_ ? 1 : 0); ++each) {
      const auto [size, repeats] = plan.operands[each];
      const Word stride = inner_.strides[each];
      const bool is_dense = stride == size || inner_.size == 1;
      ways_[each] = is_dense                      ? Way::direct
                    : stride == 0 && repeats != 0 ? Way::repeated
                                                  : Way::copied;
      copied += ways_[each] == Way::copied ? size : 0;
      repeated += ways_[each] == Way::repeated ? repeats * kVector : 0;
      is_transposed |= ways_[each] == Way::copied && outer_.strides[each] != 0 &&
                       std::abs(outer_.strides[each]) < std::abs(stride);
    }
    is_direct_ = !is_across_ && copied + repeated == 0;
    if (is_direct_) {
      return;
    }
    constexpr Word kSpare = kVector * kMostOperands;  // for the alignment of each copy
    if (copied != 0) {
      const Word most = std::min<Word>(is_transposed ? 64 : 512, (kRoom - 3 * kSpare) / copied);
      columns_ = std::min(columns_, most < kVector ? most : most / kVector * kVector);
    }
    const Word fitting = (kRoom - kSpare) / (copied * columns_ + repeated + 1);
    // The parts of one row reach the folder one after the other.
    rows_ = is_across_ && columns_ < inner_.size ? 1 : std::min({rows_, fitting, kMostRows});
  }

  [[nodiscard]] unsigned run(const Sizes& sizes, Pointers& data) const noexcept {
    const Word rows = sizes[space_.rank - 2];
    const Word columns = sizes[space_.rank - 1];
    const std::span used(data.data(), space_.operands);
    Word doubt = 0;
    clear_raised_errors();
    if (is_direct_) {
      each_plane(space_, sizes, used, 0, [&] {
        std::array<Slot, kMostOperands> slots;  // NOLINT(*-member-init)
        for (Word each = 0; each < space_.operands; ++each) {
          slots[each] = {data[each], outer_.strides[each], -1};
        }
        doubt += plan_.along(slots.data(), numbers_, rows, columns);
      });
    } else {
      Folder folder(plan_);
      each_plane(space_, sizes, used, 0, [&] {
        for (Word row = 0; row < rows; row += rows_) {
          for (Word column = 0; column < columns; column += columns_) {
            doubt += run_tile(data, row, column, std::min(rows_, rows - row),
                              std::min(columns_, columns - column), folder);
          }
        }
      });
    }
    return static_cast<unsigned>(raised_errors()) | (doubt != 0 ? kDoubt : 0);
  }

 private:
  enum class Way : std::uint8_t { direct, repeated, copied };

  [[gnu::noinline]] Word run_tile(const Pointers& data, Word row, Word column, Word rows,
                                  Word columns, Folder& folder) const noexcept {
    alignas(kVector) std::array<char, kRoom> room;  // NOLINT(*-member-init)
    std::array<Slot, kMostOperands> slots;          // NOLINT(*-member-init)
    std::array<Word, kMostRows> folded;             // NOLINT(*-member-init)
    const Word last = space_.operands - 1;
    const auto place = [&](Word each) {
      return Grid{data[each] + row * outer_.strides[each] + column * inner_.strides[each],
                  outer_.strides[each], inner_.strides[each]};
    };
    const auto own_rows = [&](Word each) { return outer_.strides[each] != 0 ? rows : 1; };
    if (plan_.is_copy != 0 && ways_[0] != Way::repeated) {
      copy(place(1), place(0), rows, columns, plan_.operands[0].size);
      return 0;
    }
    char* free = room.data();
    for (Word each = 0; each <= last; ++each) {
      const Word size = plan_.operands[each].size;
      if (is_across_ && each == last) {
        slots[each] = {reinterpret_cast<char*>(folded.data()), sizeof(Word), 0};
      } else if (ways_[each] == Way::direct) {
        slots[each] = {place(each).data, outer_.strides[each], -1};
      } else {
        const bool is_repeated = ways_[each] == Way::repeated;
        const Word width = is_repeated ? plan_.operands[each].repeats * kVector : columns * size;
        slots[each] = {free, own_rows(each) > 1 ? width : 0, is_repeated ? 0 : -1};
        if (is_repeated) {
          spread(free, width, place(each), own_rows(each), size);
        } else if (each < plan_.inputs || (each == last && plan_.fold != Fold::none)) {
          copy({free, width, size}, place(each), own_rows(each), columns, size);
        }
        free += (own_rows(each) * width + kVector - 1) / kVector * kVector;
      }
    }
    const Word doubt =
        (is_across_ ? plan_.across : plan_.along)(slots.data(), numbers_, rows, columns);
    for (Word each = plan_.inputs; each <= last; ++each) {
      const Word size = plan_.operands[each].size;
      if (is_across_ && each == last) {
        folder.take(place(each).data, outer_.strides[each], folded.data(), rows);
      } else if (ways_[each] == Way::copied) {
        copy(place(each), {slots[each].data, columns * size, size}, own_rows(each), columns, size);
      }
    }
    return doubt;
  }

  const Plan& plan_;
  const Space& space_;
  const Word* numbers_;
  const Space::Axis& outer_;
  const Space::Axis& inner_;
  bool is_across_;
  bool is_direct_;
  Word rows_;
  Word columns_;
  std::array<Way, kMostOperands> ways_;
};

// Each piece takes a range along one axis, and so owns the results that it writes. A reduction to
// one number is cut up by its size alone, whatever the number of threads.
[[gnu::noinline]] unsigned run_in_pieces(const Plan& plan, const Space& space, const Tiling& tiling,
                                         Sizes& sizes, Word threads) noexcept {
  constexpr Word kEnough = 8;
  const Word last = space.operands - 1;
  const std::span axes(space.axes.data(), space.rank);
  const bool is_whole =
      std::ranges::all_of(axes, [&](const auto& each) { return each.strides[last] == 0; });
  // A piece of a row is long, so that two threads seldom write to one line of the cache.
  const auto unit_of = [&](Word axis) { return axis == space.rank - 1 ? 4 * kVector : 1; };
  Word axis = 0;
  Word units = 1;
  for (Word each = 0; each < space.rank && units < kEnough; ++each) {
    if ((is_whole || axes[each].strides[last] != 0) && sizes[each] / unit_of(each) > units) {
      axis = each;
      units = sizes[each] / unit_of(each);
    }
  }
  const Word pieces =
      is_whole || threads > 1 ? std::min({units, space.count / plan.grain, kMostPieces}) : 1;
  struct alignas(kVector) Partial {
    Word bits;
  };
  std::array<Partial, kMostPieces> partials;  // NOLINT(*-member-init)
  unsigned errors = run_pieces(pieces, threads, [&](Word piece) {
    const auto start_of = [&](Word each) {
      return each == pieces ? sizes[axis] : units * each / pieces * unit_of(axis);
    };
    Sizes own = sizes;
    own[axis] = start_of(piece + 1) - start_of(piece);
    Pointers data{};
    for (Word each = 0; each <= last; ++each) {
      data[each] = space.data[each] + start_of(piece) * axes[axis].strides[each];
    }
    if (is_whole) {
      partials[piece].bits = plan.identity;
      data[last] = reinterpret_cast<char*>(&partials[piece]);
    }
    return tiling.run(own, data);
  });
  if (is_whole) {
    Folder folder(plan);
    for (auto [bits] : std::span(partials.data(), pieces)) {
      if (plan.family == 'f' && plan.fold == Fold::add && plan.operands[last].size == 4) {
        bits = std::bit_cast<Word>(double{std::bit_cast<float>(static_cast<std::uint32_t>(bits))});
      }
      folder.take(space.data[last], 0, &bits, 1);
    }
  }
  return errors | static_cast<unsigned>(raised_errors());
}

}  // namespace

// NOLINTNEXTLINE(*-member-init)
Space::Space(const Plan& plan, const Word* words) noexcept : operands(plan.inputs + plan.outputs) {
  const Word* const addresses = words + plan.rank;
  const auto stride = [&](Word operand, Word axis) {
    return addresses[operand * (plan.rank + 1) + 1 + axis];
  };
  std::array<std::pair<Word, Word>, kMostAxes> order;  // weights and axes
  Word moving = 0;
  for (Word axis = 0; axis < plan.rank; ++axis) {
    count *= words[axis];
    if (words[axis] > 1) {
      Word weight = 0;
      for (Word each = 0; plan.rank > 1 && each < operands; ++each) {
        weight += std::abs(stride(each, axis));
      }
      Word place = moving++;
      for (; place > 0 && order[place - 1].first < weight; --place) {
        order[place] = order[place - 1];
      }
      order[place] = {weight, axis};
    }
  }
  // NumPy adds accurately along the last axis, unless the operands agree on another order.
  const auto sorted = std::span(order.data(), moving);
  const auto last = std::ranges::max_element(sorted, {}, &std::pair<Word, Word>::second);
  if (plan.fold == Fold::add && moving > 1 && stride(operands - 1, last->second) == 0 &&
      stride(operands - 1, sorted.back().second) != 0) {
    Word votes = 0;
    Word transposed = 0;
    for (Word each = 0; each < plan.inputs; ++each) {
      const Word along = std::abs(stride(each, last->second));
      const Word inner = std::abs(stride(each, sorted.back().second));
      votes += along != 0 && inner != 0 ? 1 : 0;
      transposed += inner != 0 && inner < along ? 1 : 0;
    }
    if (votes == 0 || transposed < votes) {
      std::rotate(last, last + 1, sorted.end());
    }
  }
  Word joined = 0;
  std::array<Word, kMostAxes> sizes;  // NOLINT(*-member-init)
  for (Word place = 0; place < moving; ++place) {
    const Word axis = order[place].second;
    bool is_even = joined > 0;
    for (Word each = 0; is_even && each < operands; ++each) {
      is_even = stride(each, order[joined - 1].second) == stride(each, axis) * words[axis];
    }
    joined += is_even ? 0 : 1;
    sizes[joined - 1] = words[axis] * (is_even ? sizes[joined - 1] : 1);
    order[joined - 1].second = axis;
  }
  // Rows as short as a point's coordinates would leave most of each vector empty.
  constexpr Word kShort = 4;
  if (joined > 1 && sizes[joined - 1] <= kShort && sizes[joined - 2] >= 4 * kShort) {
    std::swap(sizes[joined - 1], sizes[joined - 2]);
    std::swap(order[joined - 1], order[joined - 2]);
  }
  rank = std::max<Word>(joined, 2);
  for (Word axis = 0; axis < rank; ++axis) {
    const Word place = axis - (rank - joined);
    axes[axis].size = place < 0 ? 1 : sizes[place];
    for (Word each = 0; each < operands; ++each) {
      axes[axis].strides[each] = place < 0 ? 0 : stride(each, order[place].second);
      data[each] = std::bit_cast<char*>(addresses[each * (plan.rank + 1)]);
    }
  }
}

Extent::Extent(const Space& space, Word operand, Word size) noexcept
    : low(std::bit_cast<Word>(space.data[operand])), high(low + size), bytes(size) {
  for (const Space::Axis& axis : std::span(space.axes.data(), space.rank)) {
    const Word reach = (axis.size - 1) * axis.strides[operand];
    (reach < 0 ? low : high) += reach;
    bytes *= reach != 0 ? axis.size : 1;
  }
}

Extent::Extent(const NumPyArray& array) noexcept : low(std::bit_cast<Word>(array.data)) {
  constexpr int kItemSize = 5;  // a word of a dtype
  high = low + reinterpret_cast<const Word*>(array.dtype)[kItemSize];
  for (int axis = 0; axis < array.rank; ++axis) {
    (array.strides[axis] < 0 ? low : high) +=
        array.strides[axis] * std::max<Word>(array.sizes[axis] - 1, 0);
  }
}

unsigned run_tiles(const Plan& plan, const Space& space, const Word* numbers,
                   Word threads) noexcept {
  const Word last = space.operands - 1;
  if (plan.fold != Fold::none) {
    const Word size = plan.operands[last].size;
    Word identity = plan.identity;
    each_own_plane(space, last, [&](Grid plane, Word rows, Word count) {
      copy(plane, {reinterpret_cast<char*>(&identity), 0, 0}, rows, count, size);
    });
  }
  const Tiling tiling(plan, space, numbers);
  Sizes sizes;  // NOLINT(*-member-init)
  for (Word axis = 0; axis < space.rank; ++axis) {
    sizes[axis] = space.axes[axis].size;
  }
  if (space.count >= 4 * plan.grain) {
    return run_in_pieces(plan, space, tiling, sizes, threads);
  }
  Pointers data = space.data;
  return tiling.run(sizes, data);
}

void gather(const Space& space, Word operand, Word size, char* block) noexcept {
  each_own_plane(space, operand, [&](Grid plane, Word rows, Word count) {
    copy({block, count * size, size}, plane, rows, count, size);
    block += rows * count * size;
  });
}

void scatter(const Space& space, Word operand, Word size, const char* block) noexcept {
  each_own_plane(space, operand, [&](Grid plane, Word rows, Word count) {
    copy(plane, {const_cast<char*>(block), count * size, size}, rows, count, size);
    block += rows * count * size;
  });
}

void redirect(Space& space, Word operand, Word size, char* block) noexcept {
  space.data[operand] = block;
  for (Word axis = space.rank - 1; axis >= 0; --axis) {
    Word& stride = space.axes[axis].strides[operand];
    stride = stride != 0 ? std::exchange(size, size * space.axes[axis].size) : 0;
  }
}

}  // namespace pyhook::native
