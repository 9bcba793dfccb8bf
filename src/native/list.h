// The unboxed list of compiled code, which reads the first four fields directly.
#pragma once

#include <memory>

#include "native/layout.h"

namespace pyhook::native {

struct List {
  Word references;
  Word size;
  Word capacity;
  Word* items;
  const ValueLayout* item;

  [[nodiscard]] Word* at(Word index) const noexcept { return items + (index * item->width); }
};

// The functions that can fail give null or false, with MemoryError set. Indices are already in
// range.

// The new list's items are zeroed.
List* new_list(const ValueLayout* item, Word size) noexcept;
void free_list(List* list) noexcept;
List* slice_list(const List* list, Word start, Word step, Word count) noexcept;
List* repeat_list(const List* list, Word times) noexcept;
// list[start:stop] = source, which may be the list itself, or null for no items.
bool splice_list(List* list, Word start, Word stop, const List* source) noexcept;
// Makes room for one item at `index`, which the caller fills.
bool open_list(List* list, Word index) noexcept;

inline void release_list(List* list) noexcept {
  if (--list->references == 0) {
    free_list(list);
  }
}

struct ReleaseList {
  void operator()(List* list) const noexcept { release_list(list); }
};
using OwnedList = std::unique_ptr<List, ReleaseList>;

}  // namespace pyhook::native
