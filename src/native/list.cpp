#include "native/list.h"

#include <algorithm>
#include <cstring>

namespace pyhook::native {
namespace {

// No machine has room for more words than this, and sizes below it cannot overflow when they are
// added.
constexpr Word kMostWords = std::uint64_t{1} << 48U;

std::size_t bytes(Word count, const ValueLayout* item) noexcept {
  return static_cast<std::size_t>(count * item->width) * sizeof(Word);
}

bool possible(Word count, Word factor) noexcept {
  Word product = 0;
  return !__builtin_mul_overflow(count, std::max<Word>(factor, 1), &product) &&
         product < kMostWords;
}

// The first items share the list's own allocation.
Word* first_items(List* list) noexcept { return reinterpret_cast<Word*>(list + 1); }

List* allocate(const ValueLayout* item, Word size) noexcept {
  void* const memory =
      possible(size, item->width) ? PyMem_Malloc(sizeof(List) + bytes(size, item)) : nullptr;
  if (memory == nullptr) {
    PyErr_NoMemory();
    return nullptr;
  }
  auto* const list = static_cast<List*>(memory);
  *list = {
      .references = 1, .size = size, .capacity = size, .items = first_items(list), .item = item};
  return list;
}

void free_items(List* list) noexcept {
  if (list->items != first_items(list)) {
    PyMem_Free(list->items);
  }
}

bool reserve(List* list, Word size) noexcept {
  if (size <= list->capacity) {
    return true;
  }
  const Word capacity = size + (size / 2) + 4;
  void* const items =
      possible(capacity, list->item->width) ? PyMem_Malloc(bytes(capacity, list->item)) : nullptr;
  if (items == nullptr) {
    PyErr_NoMemory();
    return false;
  }
  std::memcpy(items, list->items, bytes(list->size, list->item));
  free_items(list);
  list->items = static_cast<Word*>(items);
  list->capacity = capacity;
  return true;
}

void retain_items(const List* list) noexcept {
  for (Word index = 0; list->item->counted && index < list->size; ++index) {
    list->item->retain(list->at(index));
  }
}

void release_items(const List* list, Word start, Word stop) noexcept {
  for (Word index = start; list->item->counted && index < stop; ++index) {
    list->item->release(list->at(index));
  }
}

void move_tail(List* list, Word from, Word to) noexcept {
  if (from != to) {
    std::memmove(list->at(to), list->at(from), bytes(list->size - from, list->item));
    list->size += to - from;
  }
}

}  // namespace

List* new_list(const ValueLayout* item, Word size) noexcept {
  List* const list = allocate(item, size);
  if (list != nullptr) {
    std::memset(list->items, 0, bytes(size, item));
  }
  return list;
}

void free_list(List* list) noexcept {
  release_items(list, 0, list->size);
  free_items(list);
  PyMem_Free(list);
}

List* slice_list(const List* list, Word start, Word step, Word count) noexcept {
  List* const slice = allocate(list->item, count);
  if (slice == nullptr) {
    return nullptr;
  }
  const Word width = list->item->width;
  const Word* const from = list->items;
  Word* const to = slice->items;
  for (Word word = 0; word < width; ++word) {
    for (Word index = 0; index < count; ++index) {
      to[(index * width) + word] = from[((start + (index * step)) * width) + word];
    }
  }
  retain_items(slice);
  return slice;
}

List* repeat_list(const List* list, Word times) noexcept {
  times = list->size == 0 ? 0 : std::max<Word>(times, 0);
  List* const repeated =
      allocate(list->item, possible(times, list->size) ? times * list->size : kMostWords);
  if (repeated == nullptr) {
    return nullptr;
  }
  // Each copy doubles what is there.
  Word filled = std::min(list->size, repeated->size);
  std::memcpy(repeated->items, list->items, bytes(filled, list->item));
  for (; filled < repeated->size; filled *= 2) {
    const Word count = std::min(filled, repeated->size - filled);
    std::memcpy(repeated->at(filled), repeated->items, bytes(count, list->item));
  }
  retain_items(repeated);
  return repeated;
}

bool splice_list(List* list, Word start, Word stop, const List* source) noexcept {
  if (source == list) {
    const OwnedList copy(slice_list(list, 0, 1, list->size));
    return copy && splice_list(list, start, stop, copy.get());
  }
  const Word count = source != nullptr ? source->size : 0;
  if (!reserve(list, list->size - (stop - start) + count)) {
    return false;
  }
  if (count > 0) {
    retain_items(source);
  }
  release_items(list, start, stop);
  move_tail(list, stop, start + count);
  if (count > 0) {
    std::memcpy(list->at(start), source->items, bytes(count, list->item));
  }
  return true;
}

bool open_list(List* list, Word index) noexcept {
  if (!reserve(list, list->size + 1)) {
    return false;
  }
  move_tail(list, index, index + 1);
  return true;
}

}  // namespace pyhook::native
