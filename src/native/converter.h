// Turns Python values into words and back. One converter serves one call, or one operation that
// compiled code leaves to the interpreter, and keeps a list that appears twice one list.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "native/list.h"
#include "native/undo.h"

namespace pyhook::native {

class Converter {
 public:
  // With `undo`, the arrays that may be written are entered there.
  explicit Converter(Undo* undo = nullptr) noexcept : undo_(undo) {}

  // Fills zeroed words, which the caller releases either way. False if the value does not fit.
  bool unbox(const Layout& layout, PyObject* value, Word* words);
  // Null with an exception set.
  Ref box(const Layout& layout, const Word* words);
  // Gives each unboxed list that may have been written its new items.
  bool write_back() { return !seen_ || write_lists(); }

 private:
  struct ReleaseBuffer {
    void operator()(Py_buffer* buffer) const noexcept {
      PyBuffer_Release(buffer);
      delete buffer;
    }
  };
  struct Twins {
    Ref boxed;
    OwnedList unboxed;
    const Layout* layout;
    bool copied;  // `boxed` was unboxed again, in another layout
  };
  struct Seen {
    std::vector<Twins> lists;
    std::unordered_map<const void*, std::size_t> index;  // by either twin
    std::vector<std::unique_ptr<Py_buffer, ReleaseBuffer>> buffers;
  };

  bool unbox_array(const Layout& layout, PyObject* value, Word* words);
  bool unbox_buffer(const Layout& layout, PyObject* value, Word* words);
  bool unbox_tuple(const Layout& layout, PyObject* value, Word* words);
  bool unbox_choice(const Layout& layout, PyObject* value, Word* words);
  bool unbox_list(const Layout& layout, PyObject* value, Word* words);
  Ref box_tuple(const Layout& layout, const Word* words);
  Ref box_list(const Layout& layout, List* list);
  Ref box_items(const List& list);
  bool write_lists();

  Seen& seen();
  const Twins* twins_of(const void* either);
  void pair(PyObject* boxed, List* unboxed, const Layout& layout);

  Undo* undo_;
  std::unique_ptr<Seen> seen_;  // made on first need, so that arrays and scalars allocate nothing
};

}  // namespace pyhook::native
