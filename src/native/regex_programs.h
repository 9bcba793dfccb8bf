// The programs of the regular expressions that kernels have met.
#pragma once

#include <vector>

#include "native/regex_matcher.h"
#include "native/run.h"

namespace pyhook::native::regex {

struct Program {
  Ref pattern;
  Ref tables;
  std::vector<Node> nodes;
  const Node* entry = nullptr;          // null if the pattern is left to `re`
  const std::uint8_t* first = nullptr;  // the characters at which a search tries it
  bool is_for_bytes = false;
  bool is_ascii = false;  // It names no other character.
};

// Null if it has not been translated.
const Program* find_program(PyObject* pattern) noexcept;
// Has a pattern that keeps coming translated. That runs Python, and is false if that raises.
bool note_pattern(Run& run, PyObject* pattern) noexcept;

// The words that `re` has compiled a pattern to, as bytes.
PyObject* pattern_code(PyObject* module, PyObject* pattern) noexcept;

}  // namespace pyhook::native::regex
