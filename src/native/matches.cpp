// Routines that read the match of a regular expression.
#include "cpython/sre.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

using cpython::Match;

// From a group's number or name. It is negative if there is no such group.
Word group_index(Match* match, PyObject* key) noexcept {
  PyObject* const names = match->pattern->index_by_name;
  if (PyUnicode_CheckExact(key)) {
    key = names != nullptr ? cpython::value_for_object(names, key, nullptr) : nullptr;
  }
  Word index = 0;
  return key != nullptr && cpython::read_small(key, index) && index < match->groups ? index : -1;
}

// The side is 0 for the start and 1 for the end. A failure gives less than -1.
Word match_mark(Match* match, PyObject* key, Word side) noexcept {
  const Word index = group_index(match, key);
  return index >= 0 ? match->marks()[2 * index + side] : -2;
}

PyObject* match_group(Match* match, PyObject* key) noexcept {
  const Word index = group_index(match, key);
  if (index < 0 || !cpython::is_text(match->subject)) {
    return nullptr;
  }
  const std::span ends = match->marks().subspan(2 * index, 2);
  return ends[0] < 0 ? Ref::borrow(Py_None).release()
                     : or_clear(cpython::part_of_text(match->subject, ends[0], ends[1]));
}

// Borrowed.
PyObject* last_group_name(Match* match) noexcept {
  PyObject* const names = match->pattern->name_by_index;
  const bool has_one =
      names != nullptr && match->last_group >= 0 && match->last_group < Py_SIZE(names);
  return has_one ? PyTuple_GET_ITEM(names, match->last_group) : Py_None;
}

Word last_group_index(Match* match) noexcept { return match->last_group; }

const Routines kRoutines{
    symbol("match_mark", match_mark),
    symbol("match_group", match_group),
    symbol("last_group_name", last_group_name),
    symbol("last_group_index", last_group_index),
};

}  // namespace
}  // namespace pyhook::native
