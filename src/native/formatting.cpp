// Numbers as text, in the commonest layouts. Each routine gives null for what it does not cover.
#include <charconv>
#include <cmath>

#include "native/texts.h"

namespace pyhook::native {
namespace {

using Room = std::array<char, 160>;
constexpr double kLarge = 1e15;  // From about here on, CPython writes fewer digits than there are.

// In the order of library/formatting.py.
enum Style : std::uint8_t { kZeros = 1, kCapitals = 2, kPrefix = 4 };

// The width is at most 64, and the text lies at least as far into its room.
PyObject* padded(char* first, char* last, Word width, Word style) noexcept {
  const Word missing = std::max<Word>(width - (last - first), 0);
  const bool has_zeros = (static_cast<unsigned>(style) & kZeros) != 0;
  std::fill_n(first - missing, missing, has_zeros ? '0' : ' ');
  if (has_zeros && *first == '-') {
    std::swap(*first, first[-missing]);
  }
  return text_of({first - missing, last});
}

PyObject* text_of_digits(Word number, Word base, Word width, Word style) noexcept {
  Room room;  // NOLINT(*-member-init)
  char* const first = room.data() + room.size() / 2;
  char* next = first;
  if (number < 0) {
    *next++ = '-';
  }
  if ((static_cast<unsigned>(style) & kPrefix) != 0) {
    *next++ = '0';
    *next++ = base == 2 ? 'b' : base == 8 ? 'o' : 'x';
  }
  const auto size = static_cast<std::uint64_t>(number);
  char* const last =
      std::to_chars(next, room.end(), number < 0 ? -size : size, static_cast<int>(base)).ptr;
  if ((static_cast<unsigned>(style) & kCapitals) != 0) {
    std::transform(next, last, next, [](char each) { return Py_TOUPPER(each); });
  }
  return padded(first, last, width, style);
}

// There are at most 20 places.
PyObject* text_of_fixed(double number, Word places, Word width, Word style) noexcept {
  if (!(std::abs(number) < kLarge)) {
    return nullptr;
  }
  Room room;  // NOLINT(*-member-init)
  char* const first = room.data() + room.size() / 2;
  const auto [last, error] =
      std::to_chars(first, room.end(), number, std::chars_format::fixed, static_cast<int>(places));
  return padded(first, last, width, style);
}

// As `repr`.
PyObject* text_of_float(double number) noexcept {
  constexpr double kSmall = 1e-4;
  if (number != 0 && !(std::abs(number) >= kSmall && std::abs(number) < kLarge)) {
    const Ref boxed = Ref::steal(cpython::new_float(number));
    return or_clear(boxed ? PyFloat_Type.tp_repr(boxed.get()) : nullptr);
  }
  Room room;  // NOLINT(*-member-init)
  char* last = std::to_chars(room.data(), room.end(), number, std::chars_format::fixed).ptr;
  if (number == std::trunc(number)) {
    *last++ = '.';
    *last++ = '0';
  }
  return text_of({room.data(), last});
}

// As `round`, with up to 15 places. NaN for what it does not cover.
double round_to_places(double number, Word places) noexcept {
  static constexpr std::array kScales{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  constexpr double kPrecise = 0x1p40;  // Below it, the product is off by far less than the margin.
  constexpr double kClearOfTie = 0.499;
  if (static_cast<std::uint64_t>(places) >= kScales.size() || !(std::abs(number) < kLarge)) {
    return NAN;
  }
  const double scaled = number * kScales[places];
  if (const double whole = std::nearbyint(scaled);
      std::abs(scaled) < kPrecise && std::abs(scaled - whole) < kClearOfTie) {
    return whole / kScales[places];
  }
  Room room;  // NOLINT(*-member-init)
  const char* const last = std::to_chars(room.data(), room.end(), number, std::chars_format::fixed,
                                         static_cast<int>(places))
                               .ptr;
  std::from_chars(room.data(), last, number);
  return number;
}

const Routines kRoutines{
    symbol("text_of_digits", text_of_digits),
    symbol("text_of_fixed", text_of_fixed),
    symbol("text_of_float", text_of_float),
    symbol("round_to_places", round_to_places),
};

}  // namespace
}  // namespace pyhook::native
