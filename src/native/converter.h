// Turns Python values into words and back. One converter serves one call, or one operation that
// compiled code leaves to the interpreter, and keeps a list that appears twice one list.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "native/isolation.h"
#include "native/list.h"

namespace pyhook::native {

class Converter {
 public:
  // `isolation`, if given, is told of each array, buffer and list that is unboxed.
  explicit Converter(Isolation* isolation = nullptr) noexcept : isolation_(isolation) {}

  // Fills zeroed words, which the caller releases either way. False if the value does not fit.
  bool unbox(const ValueLayout& layout, PyObject* value, Word* words);
  // Null with an exception set.
  Ref box(const ValueLayout& layout, const Word* words);
  // Gives each unboxed list that may have been written its new items.
  bool write_back() { return !seen_ || write_lists(); }

 private:
  // A Python list and its unboxed copy.
  struct ListPair {
    Ref boxed;
    OwnedList unboxed;
    const ValueLayout* layout;
    bool copied;  // `boxed` was unboxed again, in another layout
  };
  struct Seen {
    std::vector<ListPair> lists;
    std::unordered_map<const void*, std::size_t> index;  // by the address of either list
  };

  bool unbox_array(const ValueLayout& layout, PyObject* value, Word* words);
  bool unbox_buffer(const ValueLayout& layout, PyObject* value, Word* words);
  bool unbox_tuple(const ValueLayout& layout, PyObject* value, Word* words);
  bool unbox_choice(const ValueLayout& layout, PyObject* value, Word* words);
  bool unbox_list(const ValueLayout& layout, PyObject* value, Word* words);
  Ref box_tuple(const ValueLayout& layout, const Word* words);
  Ref box_list(const ValueLayout& layout, List* list);
  Ref box_items(const List& list);
  bool write_lists();

  Seen& seen();
  const ListPair* find_pair(const void* either);
  void pair(PyObject* boxed, List* unboxed, const ValueLayout& layout);

  Isolation* isolation_;
  std::unique_ptr<Seen> seen_;  // made on first need, so that arrays and scalars allocate nothing
};

}  // namespace pyhook::native
