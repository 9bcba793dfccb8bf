#include "native/undo.h"

#include <cstring>
#include <new>

namespace pyhook::native {

void Undo::cover(char* data, Word item_size, int rank, const Word* sizes, const Word* strides) {
  Region region{.data = data, .run = item_size, .axes = {}};
  Word total = item_size;
  for (int axis = rank - 1; axis >= 0; --axis) {
    total *= sizes[axis];
    if (region.axes.empty() && strides[axis] == region.run) {
      region.run *= sizes[axis];
    } else {
      region.axes.push_back({.size = sizes[axis], .stride = strides[axis]});
    }
  }
  if (total > 0) {
    bytes_ += total;
    regions_.push_back(std::move(region));
  }
}

template <class Copy>
void Undo::each_run(Copy copy) const noexcept {
  char* kept = copy_;
  for (const Region& region : regions_) {
    const auto walk = [&](const auto& self, char* data, std::size_t axes_left) -> void {
      if (axes_left == 0) {
        copy(data, kept, static_cast<std::size_t>(region.run));
        kept += region.run;
        return;
      }
      const Axis& axis = region.axes[axes_left - 1];
      for (Word index = 0; index < axis.size; ++index) {
        self(self, data + (index * axis.stride), axes_left - 1);
      }
    };
    walk(walk, region.data, region.axes.size());
  }
}

void Undo::save() noexcept {
  if (bytes_ > kBytesOnStack && bytes_ <= kMostBytes) {
    heap_.reset(new (std::nothrow) char[static_cast<std::size_t>(bytes_)]);
  }
  copy_ = bytes_ > kBytesOnStack ? heap_.get() : stack_.data();
  if (saved()) {
    each_run([](const char* data, char* kept, std::size_t run) { std::memcpy(kept, data, run); });
  }
}

void Undo::restore() const noexcept {
  if (saved()) {
    each_run([](char* data, const char* kept, std::size_t run) { std::memcpy(data, kept, run); });
  }
}

}  // namespace pyhook::native
