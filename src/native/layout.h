// How a Python value is laid out in the 8-byte words that compiled code takes and returns.
// pyhook/backends/numba/_layouts.py describes each value in these terms.
#pragma once

#include <pyhook/traced.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace pyhook::native {

using Word = std::int64_t;

template <class T>
T* as_pointer(Word word) noexcept {
  return std::bit_cast<T*>(word);
}

inline Word as_word(const void* pointer) noexcept { return std::bit_cast<Word>(pointer); }

struct ValueLayout {
  enum class Form : std::uint8_t {
    constant,  // no words; `object` is the value
    boolean,   // 0 or 1; `object` is (false, true)
    integer,   // a Python int that fits
    real,      // a Python float
    complex,   // real and imaginary part
    scalar,    // the bytes of a NumPy scalar; `object` is its type
    array,     // see ArrayWords; `object` is the dtype
    buffer,    // see BufferWords; `object` is (type, format)
    tuple,     // the children, one after another
    call,      // as a tuple, but stands for `object(*children)`; only ever boxed
    choice,    // the index of a child, then that child
    list,      // a List*; the only child is its items' layout
    boxed,     // a PyObject*; `object` is its exact type, or None for any
  };

  // Parses (form, width, object, item size, rank, dense rows, writable, written, children).
  static std::optional<ValueLayout> parse(PyObject* description);

  // Adds or drops the references that `words` hold. Zeroed words hold none.
  void retain(const Word* words) const noexcept;
  void release(const Word* words) const noexcept;
  void traverse(Visitor& visit) const noexcept;

  Form form = Form::constant;
  bool dense_rows = false;  // the last stride is the item size
  bool writable = false;
  bool written = false;  // the compiled code may store into such a value
  bool counted = false;  // holds an array, a list or a boxed object
  int rank = 0;
  Word item_size = 0;
  Word width = 0;
  Ref object;
  std::vector<ValueLayout> children;
};

// Offsets within an array's words. The strides follow the sizes.
struct ArrayWords {
  static constexpr int kOwner = 0;
  static constexpr int kFlags = 1;
  static constexpr int kData = 2;
  static constexpr int kSizes = 3;

  static constexpr Word kOutside = 1;        // a store is a side effect
  static constexpr std::uint64_t kView = 2;  // not the owner itself
};

// Offsets within the words of an array.array, a bytes object or a bytearray.
struct BufferWords {
  static constexpr int kOwner = 0;
  static constexpr int kData = 1;
  static constexpr int kLength = 2;
  static constexpr int kWidth = 3;
};

}  // namespace pyhook::native
