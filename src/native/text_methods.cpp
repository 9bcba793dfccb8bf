// Methods of exact strings. Each routine is given its method too, for a text that is not ASCII.
#include <boost/container/small_vector.hpp>

#include "cpython/tables.h"
#include "native/texts.h"

namespace pyhook::native {
namespace {

using cpython::ascii_in;
using cpython::is_ascii;
using cpython::view_of;

// The argument may be null.
[[gnu::noinline]] PyObject* ask_method(PyObject* method, PyObject* text,
                                       PyObject* argument) noexcept {
  const cpython::NoCollection no_collection;
  const std::array operands{text, argument};
  return or_clear(
      PyObject_Vectorcall(method, operands.data(), argument != nullptr ? 2 : 1, nullptr));
}

bool is_space(char code) noexcept {
  return _Py_ascii_whitespace[static_cast<unsigned char>(code)] != 0;
}

// The 26 letters from the first on get the other case.
PyObject* text_change_case(PyObject* method, PyObject* text, Word first) noexcept {
  if (!is_ascii(text)) {
    return ask_method(method, text, nullptr);
  }
  const auto change = [first](char code) {
    constexpr unsigned kLetters = 26;
    constexpr unsigned kCase = 32;
    const auto own = static_cast<unsigned char>(code);
    return static_cast<char>(own ^ (static_cast<unsigned>(own - first) < kLetters ? kCase : 0));
  };
  const std::string_view view = view_of(text);
  if (view.size() == 1) {
    return cpython::new_character(change(view.front()));
  }
  PyObject* const made = or_clear(cpython::new_ascii(view.size()));
  if (made != nullptr) {
    std::ranges::transform(view, ascii_in(made), change);
  }
  return made;
}

// The sides are two bits, the lower for the start. With no characters, it strips white space.
PyObject* text_strip(PyObject* method, PyObject* text, PyObject* characters, Word sides) noexcept {
  if (!is_ascii(text) || (characters != nullptr && !is_ascii(characters))) {
    return ask_method(method, text, characters);
  }
  const auto goes = [characters](char code) {
    return characters != nullptr ? std::ranges::count(view_of(characters), code) != 0
                                 : is_space(code);
  };
  std::string_view rest = view_of(text);
  while (sides % 2 != 0 && !rest.empty() && goes(rest.front())) {
    rest.remove_prefix(1);
  }
  while (sides / 2 != 0 && !rest.empty() && goes(rest.back())) {
    rest.remove_suffix(1);
  }
  return rest.size() == view_of(text).size() ? Ref::borrow(text).release() : text_of(rest);
}

// With no separator, it splits at white space.
PyObject* text_split(Run* run, PyObject* method, PyObject* text, PyObject* separator) noexcept {
  constexpr Py_ssize_t kShort = 200;  // In a longer text, CPython's search is the faster.
  run->note_allocation();
  if (!is_ascii(text) || PyUnicode_GET_LENGTH(text) > kShort ||
      (separator != nullptr && (!is_ascii(separator) || PyUnicode_GET_LENGTH(separator) != 1))) {
    return ask_method(method, text, separator);
  }
  const std::string_view view = view_of(text);
  std::array<PyObject*, kShort + 1> parts;  // NOLINT(*-member-init)
  std::size_t count = 0;
  for (std::size_t start = 0, at = 0; at <= view.size(); ++at) {
    if (at == view.size() ||
        (separator != nullptr ? view[at] == *ascii_in(separator) : is_space(view[at]))) {
      if (separator != nullptr || at != start) {
        parts[count++] = at - start == view.size()
                             ? Ref::borrow(text).release()
                             : or_abort(text_of(view.substr(start, at - start)));
      }
      start = at + 1;
    }
  }
  PyObject* const list = or_abort(cpython::new_list(count));
  std::copy_n(parts.data(), count, items_of(list).data());
  return list;
}

// Whether it has characters, and all are in the set, which is given as the bits of two words.
Word text_is_within(PyObject* method, PyObject* text, std::uint64_t low,
                    std::uint64_t high) noexcept {
  if (!is_ascii(text)) {
    return static_cast<Word>(Ref::steal(ask_method(method, text, nullptr)).get() == Py_True);
  }
  const auto is_member = [=](unsigned char code) {
    return ((code < 64 ? low : high) >> code % 64U & 1U) != 0;
  };
  return static_cast<Word>(!view_of(text).empty() && std::ranges::all_of(view_of(text), is_member));
}

// By an exact dict. Null unless it turns each character into one of ASCII, or into none.
PyObject* text_translate(PyObject* text, PyObject* table) noexcept {
  constexpr signed char kUnknown = -1;
  constexpr signed char kDeleted = -2;
  static PyObject absent;
  if (!is_ascii(text)) {
    return nullptr;
  }
  std::array<signed char, 128> known{};
  known.fill(kUnknown);
  const auto look_up = [table](Word code) -> signed char {
    PyObject* const found = cpython::value_for_int(table, code, &absent);
    if (found == &absent || found == nullptr || found == Py_None) {
      return static_cast<signed char>(found == &absent   ? code
                                      : found == nullptr ? kUnknown
                                                         : kDeleted);
    }
    if (PyUnicode_CheckExact(found)) {
      return is_ascii(found) && PyUnicode_GET_LENGTH(found) == 1 ? *ascii_in(found) : kUnknown;
    }
    return static_cast<signed char>(
        cpython::read_small(found, code) && code >= 0 && code <= INT8_MAX ? code : kUnknown);
  };
  boost::container::small_vector<char, 256> result(view_of(text).size(),
                                                   boost::container::default_init);
  char* next = result.data();
  for (const unsigned char code : view_of(text)) {
    if (known[code] == kUnknown) {
      known[code] = look_up(code);
      if (known[code] == kUnknown) {
        return nullptr;
      }
    }
    *next = known[code];
    next += static_cast<int>(known[code] != kDeleted);
  }
  return text_of({result.data(), next});
}

PyObject* text_reversed(PyObject* text) noexcept {
  if (!is_ascii(text) || PyUnicode_GET_LENGTH(text) < 2) {
    static PyObject* const backwards = PySlice_New(nullptr, nullptr, PyLong_FromLong(-1));
    return or_clear(PyObject_GetItem(text, backwards));
  }
  PyObject* const made = or_clear(cpython::new_ascii(view_of(text).size()));
  if (made != nullptr) {
    std::ranges::reverse_copy(view_of(text), ascii_in(made));
  }
  return made;
}

const Routines kRoutines{
    symbol("text_change_case", text_change_case),
    symbol("text_strip", text_strip),
    symbol("text_split", text_split),
    symbol("text_is_within", text_is_within),
    symbol("text_reversed", text_reversed),
    symbol("text_translate", text_translate),
};

}  // namespace
}  // namespace pyhook::native
