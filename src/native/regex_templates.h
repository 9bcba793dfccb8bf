// The replacements that `sub` takes.
#pragma once

#include <cstring>
#include <string_view>

#include "native/script.h"

namespace pyhook::native::regex {

// Whether this string or these bytes have no backslash.
inline bool is_literal(PyObject* replacement) noexcept {
  return PyUnicode_CheckExact(replacement)
             ? PyUnicode_FindChar(replacement, '\\', 0, PY_SSIZE_T_MAX, 1) == -1
             : std::memchr(PyBytes_AS_STRING(replacement), '\\', Py_SIZE(replacement)) == nullptr;
}

struct TemplatePart {
  std::string_view text;
  Word group = -1;  // in place of the text, unless it is negative
};

// Takes one part off the start. Gives one with neither text nor group for a rarer escape.
inline TemplatePart take_part(std::string_view& rest) noexcept {
  constexpr std::string_view kLetters = "\\ntr";
  constexpr std::string_view kMeanings = "\\\n\t\r";
  const std::string_view text = rest;
  const auto is_digit = [text](std::size_t at) {
    return at < text.size() && text[at] >= '0' && text[at] <= '9';
  };
  if (text[0] != '\\') {
    rest.remove_prefix(std::min(text.find('\\'), text.size()));
    return {text.substr(0, text.size() - rest.size())};
  }
  if (is_digit(1) && text[1] != '0' && !is_digit(2)) {
    rest.remove_prefix(2);
    return {{}, text[1] - '0'};
  }
  if (text.starts_with("\\g<") && is_digit(3) && text.substr(4).starts_with('>')) {
    rest.remove_prefix(5);
    return {{}, text[3] - '0'};
  }
  const std::size_t letter = text.size() > 1 ? kLetters.find(text[1]) : std::string_view::npos;
  if (letter == std::string_view::npos) {
    return {};
  }
  rest.remove_prefix(2);
  return {kMeanings.substr(letter, 1)};
}

// Whether it is ASCII text with only the commonest escapes, and `visit` gives true for each part.
template <class Visit>
bool all_parts_of_template(PyObject* replacement, Visit visit) noexcept {
  if (!PyUnicode_CheckExact(replacement) || !PyUnicode_IS_COMPACT_ASCII(replacement)) {
    return false;
  }
  std::string_view rest(static_cast<char*>(PyUnicode_DATA(replacement)),
                        PyUnicode_GET_LENGTH(replacement));
  while (!rest.empty()) {
    const TemplatePart part = take_part(rest);
    if ((part.text.empty() && part.group < 0) || !visit(part)) {
      return false;
    }
  }
  return true;
}

}  // namespace pyhook::native::regex
