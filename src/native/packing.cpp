// Integers as bytes: for `struct`, `int.from_bytes` and `int.to_bytes`.
#include <bit>

#include "native/texts.h"

namespace pyhook::native {
namespace {

using Unsigned = std::uint64_t;
constexpr Word kWordBytes = 8;

// The start of `struct.Struct`.
struct Struct {
  PyObject head;
  Py_ssize_t size;
  Py_ssize_t count;
  void* codes;
  PyObject* format;  // bytes
};

struct Field {
  Word size = 0;  // zero for one that is no integer
  bool is_signed = false;
  bool is_big = false;

  [[nodiscard]] Word read(const char* bytes) const noexcept {
    Unsigned value = 0;
    for (Word at = 0; at < size; ++at) {
      value = value << 8U | static_cast<unsigned char>(bytes[is_big ? at : size - 1 - at]);
    }
    const Unsigned sign = is_signed ? Unsigned{1} << static_cast<Unsigned>(8 * size - 1) : 0;
    return static_cast<Word>((value ^ sign) - sign);
  }

  // False if the value does not fit.
  bool write(char* bytes, Word value) const noexcept {
    auto rest = static_cast<Unsigned>(value);
    for (Word at = 0; at < size; ++at, rest >>= 8U) {
      bytes[is_big ? size - 1 - at : at] = static_cast<char>(rest);
    }
    const auto bits = static_cast<Unsigned>(8 * size);
    const Unsigned bias = is_signed ? Unsigned{1} << (bits - 1) : 0;
    return size == kWordBytes ? is_signed || value >= 0
                              : (static_cast<Unsigned>(value) + bias) >> bits == 0;
  }
};

Word size_of(char code) noexcept {
  switch (Py_TOLOWER(code)) {
    case 'b':
      return 1;
    case 'h':
      return 2;
    case 'i':
    case 'l':
      return 4;
    default:
      return Py_TOLOWER(code) == 'q' ? kWordBytes : 0;
  }
}

// Visits each field of a string's or a `Struct`'s format. False if it is not of just so many
// integers with no padding, or if `visit` gives false.
template <class Visit>
bool all_fields(PyObject* source, Word count, Visit visit) noexcept {
  const bool is_text = PyUnicode_CheckExact(source);
  PyObject* const held = is_text ? source : reinterpret_cast<Struct*>(source)->format;
  if (is_text ? !cpython::is_ascii(held) : held == nullptr || !PyBytes_CheckExact(held)) {
    return false;
  }
  std::string_view format = is_text ? cpython::view_of(held) : bytes_in(held);
  const char order = format.empty() ? '\0' : format.front();
  const bool is_native = order != '<' && order != '>' && order != '!' && order != '=';
  format.remove_prefix(is_native ? 0 : 1);
  static_assert(std::endian::native == std::endian::little);
  Word times = -1;
  Word offset = 0;
  for (const char code : format) {
    if (Py_ISDIGIT(code) != 0 && times <= count) {
      times = std::max<Word>(times, 0) * 10 + (code - '0');
      continue;
    }
    const Field field{size_of(code), Py_ISLOWER(code) != 0, order == '>' || order == '!'};
    if (field.size == 0 || (is_native && (Py_TOLOWER(code) == 'l' || offset % field.size != 0))) {
      return false;
    }
    for (times = std::abs(times); times > 0; --times, offset += field.size) {
      if (--count < 0 || !visit(field, offset)) {
        return false;
      }
    }
    times = -1;
  }
  return count == 0 && times < 0;
}

// There are at most 32 words.
PyObject* pack_words(PyObject* format, const Word* words, Word count) noexcept {
  std::array<char, 32 * kWordBytes> room;  // NOLINT(*-member-init)
  Word size = 0;
  const auto write = [&](Field field, Word offset) {
    size = offset + field.size;
    return field.write(room.data() + offset, *words++);
  };
  return all_fields(format, count, write) ? bytes_of({room.data(), room.data() + size}) : nullptr;
}

// From bytes or a bytearray. If it `is_whole`, the fields have to end with the data.
Word unpack_words(PyObject* format, PyObject* data, Word start, Word is_whole, Word* words,
                  Word count) noexcept {
  const std::string_view bytes = bytes_in(data);
  Word end = start;
  const auto read = [&](Field field, Word offset) {
    end = start + offset + field.size;
    return end <= std::ssize(bytes) &&
           ((*words++ = field.read(bytes.data() + start + offset)) >= 0 || field.is_signed);
  };
  return static_cast<Word>(start >= 0 && start <= std::ssize(bytes) &&
                           all_fields(format, count, read) &&
                           (is_whole == 0 || end == std::ssize(bytes)));
}

// Negative if it does not fit.
Word word_of_bytes(PyObject* data, Word is_big) noexcept {
  const std::span<const char> bytes = bytes_in(data);
  return std::ssize(bytes) <= kWordBytes
             ? Field{std::ssize(bytes), false, is_big != 0}.read(bytes.data())
             : -1;
}

PyObject* bytes_of_word(Word value, Word size, Word is_big) noexcept {
  std::array<char, kWordBytes> room{};
  const bool fits =
      size > 0 && size <= kWordBytes && Field{size, false, is_big != 0}.write(room.data(), value);
  return fits ? bytes_of({room.data(), room.data() + size}) : nullptr;
}

const Routines kRoutines{
    symbol("pack_words", pack_words),
    symbol("unpack_words", unpack_words),
    symbol("word_of_bytes", word_of_bytes),
    symbol("bytes_of_word", bytes_of_word),
};

}  // namespace
}  // namespace pyhook::native
