// Routines on strings, bytes and bytearrays.
#include <charconv>
#include <cstring>
#include <limits>
#include <string_view>

#include "cpython/lookups.h"
#include "cpython/memory_views.h"
#include "native/texts.h"

namespace pyhook::native {
namespace {

using cpython::ascii_in;
using cpython::is_ascii;
using cpython::view_of;
using Parts = std::span<PyObject* const>;

// The two have this size, which is not zero.
[[gnu::always_inline]] inline bool are_same(const char* one, const char* other,
                                            std::size_t size) noexcept {
  return one[0] == other[0] && one[size - 1] == other[size - 1] &&
         (size <= 2 || std::memcmp(one, other, size) == 0);
}

// Null unless all are exact strings.
[[gnu::always_inline]] inline PyObject* joined(PyObject* separator, Parts parts) noexcept {
  const std::string_view between =
      separator != nullptr && is_ascii(separator) ? view_of(separator) : "";
  bool are_ascii = separator == nullptr || is_ascii(separator);
  std::size_t size = 0;
  for (PyObject* const part : parts) {
    if (!PyUnicode_CheckExact(part)) {
      return nullptr;
    }
    are_ascii &= is_ascii(part);
    size += between.size() + PyUnicode_GET_LENGTH(part);
  }
  if (!are_ascii || parts.size() < 2 || size < between.size() + 2) {
    return or_clear(cpython::join_strings(parts, separator));
  }
  PyObject* const text = or_clear(cpython::new_ascii(size - between.size()));
  if (text != nullptr) {
    char* next = copy_to(ascii_in(text), view_of(parts.front()));
    for (PyObject* const part : parts.subspan(1)) {
      next = copy_to(copy_to(next, between), view_of(part));
    }
  }
  return text;
}

Word text_character(PyObject* text, Word index) noexcept {
  return PyUnicode_READ_CHAR(text, index);
}

Word text_compare(PyObject* left, PyObject* right) noexcept {
  return left == right ? 0 : PyUnicode_Compare(left, right);
}

// The two have one length.
bool text_equal(PyObject* left, PyObject* right) noexcept {
  const std::size_t kind = PyUnicode_KIND(left);
  const std::size_t size = kind * PyUnicode_GET_LENGTH(left);
  return kind == PyUnicode_KIND(right) &&
         (size == 0 || are_same(static_cast<char*>(PyUnicode_DATA(left)),
                                static_cast<char*>(PyUnicode_DATA(right)), size));
}

Word text_contains(PyObject* text, Word character) noexcept {
  if (is_ascii(text)) {
    return static_cast<Word>(character <= INT8_MAX && view_of(text).find(static_cast<char>(
                                                          character)) != std::string_view::npos);
  }
  return static_cast<Word>(
      PyUnicode_FindChar(text, static_cast<Py_UCS4>(character), 0, PY_SSIZE_T_MAX, 1) >= 0);
}

Word text_has_part(PyObject* text, PyObject* part) noexcept {
  constexpr Py_ssize_t kShort = 64;
  const Py_ssize_t size = PyUnicode_GET_LENGTH(part);
  if (size == 1) {
    return text_contains(text, PyUnicode_READ_CHAR(part, 0));
  }
  if (size == 0 || PyUnicode_GET_LENGTH(text) > kShort || !is_ascii(text) || !is_ascii(part)) {
    return PyUnicode_Contains(text, part);
  }
  for (Py_ssize_t at = 0; at + size <= PyUnicode_GET_LENGTH(text); ++at) {
    if (are_same(ascii_in(text) + at, ascii_in(part), size)) {
      return 1;
    }
  }
  return 0;
}

// The side is -1 for the start, and 1 for the end.
Word text_has_affix(PyObject* text, PyObject* affix, Word start, Word side) noexcept {
  const Word size = PyUnicode_GET_LENGTH(affix);
  if (is_ascii(text) && is_ascii(affix) && size != 0 && start >= 0) {
    const Word last = PyUnicode_GET_LENGTH(text) - size;
    return static_cast<Word>(start <= last && are_same(ascii_in(text) + (side < 0 ? start : last),
                                                       ascii_in(affix), size));
  }
  return PyUnicode_Tailmatch(text, affix, start, PY_SSIZE_T_MAX, static_cast<int>(side));
}

// Of a tuple. Negative if an item that it comes to is no exact string.
Word text_has_any_affix(PyObject* text, PyObject* affixes, Word start, Word side) noexcept {
  for (PyObject* const affix : cpython::elements_of(affixes)) {
    if (const Word found =
            PyUnicode_CheckExact(affix) ? text_has_affix(text, affix, start, side) : -1) {
      return found;
    }
  }
  return 0;
}

// In a string: the first place or the last, for a way of 1 or -1, or else the count. In bytes: the
// first place. -1 if there is none, and -2 if there is no memory.
Word text_search(PyObject* text, PyObject* part, Word start, Word stop, Word way) noexcept {
  if (PyUnicode_CheckExact(text)) {
    const Word found = way != 0 ? PyUnicode_Find(text, part, start, stop, static_cast<int>(way))
                                : PyUnicode_Count(text, part, start, stop);
    if (found < (way != 0 ? -1 : 0)) [[unlikely]] {
      PyErr_Clear();
      return -2;
    }
    return found;
  }
  const Word size = Py_SIZE(text);
  const Word first = std::max<Word>(start < 0 ? start + size : start, 0);
  const Word end = std::clamp<Word>(stop < 0 ? stop + size : stop, 0, size);
  const char* const bytes = PyBytes_AS_STRING(text);
  const void* const found =
      first <= end ? memmem(bytes + first, end - first, PyBytes_AS_STRING(part), Py_SIZE(part))
                   : nullptr;
  return found != nullptr ? static_cast<const char*>(found) - bytes : -1;
}

// These two give null unless all is ASCII, on which the usual codecs agree.
PyObject* text_decode(PyObject* bytes) noexcept {
  const std::string_view view(PyBytes_AS_STRING(bytes), Py_SIZE(bytes));
  unsigned all = 0;
  for (const char each : view) {
    all |= static_cast<unsigned char>(each);
  }
  return all <= INT8_MAX ? text_of(view) : nullptr;
}

PyObject* text_encode(PyObject* text) noexcept {
  return is_ascii(text) ? bytes_of(view_of(text)) : nullptr;
}

// In the order of library/characters.py.
Word character_is(Word code, Word test) noexcept {
  enum Test : std::uint8_t { kAlnum, kAlpha, kDecimal, kDigit, kLower, kNumeric, kSpace };
  const auto character = static_cast<Py_UCS4>(code);
  switch (test) {
    case kAlnum:
      return Py_UNICODE_ISALNUM(character);
    case kAlpha:
      return Py_UNICODE_ISALPHA(character);
    case kDecimal:
      return Py_UNICODE_ISDECIMAL(character);
    case kDigit:
      return Py_UNICODE_ISDIGIT(character);
    case kLower:
      return Py_UNICODE_ISLOWER(character);
    case kNumeric:
      return Py_UNICODE_ISNUMERIC(character);
    case kSpace:
      return Py_UNICODE_ISSPACE(character);
    default:
      return Py_UNICODE_ISUPPER(character);
  }
}

PyObject* text_of_int(Word number) noexcept {
  std::array<char, sizeof "-9223372036854775808"> digits{};
  return text_of({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
}

PyObject* text_join(PyObject** parts, Word count) noexcept {
  const Parts all(parts, count);
  PyObject* const text = joined(nullptr, all);
  return text != nullptr ? text : or_clear(cpython::join_strings(all));  // Some may be subclasses.
}

// Of a list or a tuple.
PyObject* text_join_items(PyObject* separator, PyObject* items) noexcept {
  const Parts all = cpython::elements_of(items);
  PyObject* const text = joined(separator, all);
  return text != nullptr ? text : or_clear(cpython::join_strings(all, separator));
}

PyObject* text_concatenate(PyObject* left, PyObject* right) noexcept {
  const bool has_both = PyUnicode_GET_LENGTH(left) != 0 && PyUnicode_GET_LENGTH(right) != 0;
  return has_both && is_ascii(left) && is_ascii(right) ? joined(nullptr, std::array{left, right})
                                                       : or_clear(PyUnicode_Concat(left, right));
}

// Takes the reference to the text, unless it fails. If that is the only one, the text grows.
PyObject* text_append(Run* run, PyObject* text, PyObject* more) noexcept {
  const Word size = PyUnicode_GET_LENGTH(text);
  const Word extra = PyUnicode_GET_LENGTH(more);
  if (size + extra < std::ssize(cpython::dead_texts) || size == 0 || extra == 0 ||
      Py_REFCNT(text) != 1 || PyUnicode_MAX_CHAR_VALUE(more) > PyUnicode_MAX_CHAR_VALUE(text)) {
    PyObject* const longer = text_concatenate(text, more);
    if (longer != nullptr) {
      run->drop(text);
    }
    return longer;
  }
  if (succeeded(PyUnicode_Resize(&text, size + extra)) == 0) {
    return nullptr;
  }
  if (is_ascii(text) && is_ascii(more)) {
    copy_to(ascii_in(text) + size, view_of(more));
  } else {
    PyUnicode_CopyCharacters(text, size, more, 0, extra);
  }
  return text;
}

// Of a string, bytes or a bytearray.
PyObject* text_slice(PyObject* text, Word start, Word stop) noexcept {
  const Word size = Py_SIZE(text);  // A string's length is in the same place.
  const auto clamp = [size](Word bound) {
    return std::clamp<Word>(bound < 0 ? bound + size : bound, 0, size);
  };
  const Word first = clamp(start);
  const Word count = std::max<Word>(clamp(stop) - first, 0);
  if (PyByteArray_CheckExact(text)) {
    return or_clear(PyByteArray_FromStringAndSize(PyByteArray_AS_STRING(text) + first, count));
  }
  if (count == size && (PyUnicode_CheckExact(text) || PyBytes_CheckExact(text))) {
    return Ref::borrow(text).release();
  }
  if (PyUnicode_CheckExact(text) && is_ascii(text)) {
    return text_of({ascii_in(text) + first, static_cast<std::size_t>(count)});
  }
  return PyBytes_CheckExact(text) ? bytes_of(bytes_in(text).substr(first, count))
                                  : or_clear(PyUnicode_Substring(text, first, first + count));
}

PyObject* bytes_concatenate(PyObject* left, PyObject* right) noexcept {
  return Py_SIZE(left) == 0 || Py_SIZE(right) == 0
             ? Ref::borrow(Py_SIZE(left) == 0 ? right : left).release()
             : bytes_of(bytes_in(left), bytes_in(right));
}

Word bytes_equal(PyObject* left, PyObject* right) noexcept {
  const auto size = static_cast<std::size_t>(Py_SIZE(left));
  return static_cast<Word>(
      Py_SIZE(left) == Py_SIZE(right) &&
      (size == 0 || are_same(PyBytes_AS_STRING(left), PyBytes_AS_STRING(right), size)));
}

// Of ASCII digits, with or without a minus. The lowest value stands for anything else.
Word int_of_text(PyObject* text, Word base) noexcept {
  constexpr std::size_t kMostDigits = 64;
  const std::string_view digits = PyBytes_CheckExact(text)
                                      ? std::string_view(PyBytes_AS_STRING(text), Py_SIZE(text))
                                  : is_ascii(text) ? view_of(text)
                                                   : "";
  Word value = 0;
  const auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), value, static_cast<int>(base));
  const bool is_whole = error == std::errc() && end == digits.end() && digits.size() <= kMostDigits;
  return is_whole ? value : std::numeric_limits<Word>::min();
}

Word bytearray_append(PyObject* object, Word byte) noexcept {
  auto* const array = reinterpret_cast<PyByteArrayObject*>(object);
  const Word size = Py_SIZE(object);
  if (static_cast<std::uint64_t>(byte) > UINT8_MAX || array->ob_exports != 0) {
    return 0;
  }
  if (array->ob_start - array->ob_bytes + size + 2 <= array->ob_alloc) {
    Py_SET_SIZE(array, size + 1);
    array->ob_start[size + 1] = 0;
  } else if (succeeded(PyByteArray_Resize(object, size + 1)) == 0) {
    return 0;
  }
  array->ob_start[size] = static_cast<char>(byte);
  return 1;
}

// Negative unless it is a plain view, which can be written if that is asked.
Word size_of_view(PyObject* object, Word is_written) noexcept {
  const Py_buffer* const view = cpython::plain_view(object);
  return view != nullptr && (is_written == 0 || view->readonly == 0) ? view->len : -1;
}

// The start of `io.BufferedReader`.
struct Reader {
  PyObject head;
  PyObject* raw;
  int is_ready;
  int is_detached;
  int is_readable;
  int is_writable;
  char is_finalizing;
  int is_over_plain_file;
  off_t raw_position;
  char* buffer;
  off_t position;
  off_t raw_end;
  off_t end;  // or -1
};

// How many bytes it can give without a call of its file. -1 if each read would make one.
Word buffered_bytes(Reader* reader) noexcept {
  if (reader->is_ready <= 0 || reader->is_over_plain_file == 0 || reader->buffer == nullptr) {
    return -1;
  }
  return reader->is_readable != 0 ? std::max<Word>(reader->end - reader->position, 0) : -1;
}

const Routines kRoutines{
    symbol("text_character", text_character),
    symbol("text_compare", text_compare),
    symbol("text_equal", text_equal),
    symbol("text_contains", text_contains),
    symbol("text_has_part", text_has_part),
    symbol("text_has_affix", text_has_affix),
    symbol("text_has_any_affix", text_has_any_affix),
    symbol("text_search", text_search),
    symbol("text_decode", text_decode),
    symbol("text_encode", text_encode),
    symbol("character_is", character_is),
    symbol("int_of_text", int_of_text),
    symbol("text_of_int", text_of_int),
    symbol("text_join", text_join),
    symbol("text_join_items", text_join_items),
    symbol("text_concatenate", text_concatenate),
    symbol("text_append", text_append),
    symbol("text_slice", text_slice),
    symbol("bytes_concatenate", bytes_concatenate),
    symbol("bytes_equal", bytes_equal),
    symbol("bytearray_append", bytearray_append),
    symbol("size_of_view", size_of_view),
    symbol("buffered_bytes", buffered_bytes),
};

}  // namespace
}  // namespace pyhook::native
