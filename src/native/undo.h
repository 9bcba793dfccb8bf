// A copy of the arrays that a call may write, so that it can still be handed to the interpreter.
#pragma once

#include <array>
#include <boost/container/small_vector.hpp>
#include <memory>

#include "native/layout.h"

namespace pyhook::native {

class Undo {
 public:
  static constexpr Word kCheapBytes = 4096;
  static constexpr Word kMostBytes = Word{256} * 1024 * 1024;

  Undo() noexcept {}  // NOLINT(*-member-init,*-use-equals-default): the buffer needs no zeroing
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;
  ~Undo() = default;

  // The memory must stay where it is for as long as this lives.
  void cover(char* data, Word item_size, int rank, const Word* sizes, const Word* strides);
  [[nodiscard]] Word bytes() const noexcept { return bytes_; }

  // Does nothing past `kMostBytes`, or if memory runs out.
  void save() noexcept;
  [[nodiscard]] bool saved() const noexcept { return copy_ != nullptr; }
  void restore() const noexcept;

 private:
  static constexpr Word kBytesOnStack = 512;

  struct Axis {
    Word size;
    Word stride;
  };
  struct Region {
    char* data;
    Word run;                                      // bytes that lie together
    boost::container::small_vector<Axis, 2> axes;  // over the runs, innermost first
  };

  template <class Copy>
  void each_run(Copy copy) const noexcept;

  boost::container::small_vector<Region, 4> regions_;
  Word bytes_ = 0;
  char* copy_ = nullptr;
  std::unique_ptr<char[]> heap_;  // NOLINT(*-avoid-c-arrays): a vector would zero it first
  std::array<char, kBytesOnStack> stack_;
};

}  // namespace pyhook::native
