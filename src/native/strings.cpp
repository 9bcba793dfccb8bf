// Routines on strings.
#include "native/objects.h"

namespace pyhook::native {
namespace {

Word text_character(PyObject* text, Word index) noexcept {
  return PyUnicode_READ_CHAR(text, index);
}

Word text_compare(PyObject* left, PyObject* right) noexcept {
  return left == right ? 0 : PyUnicode_Compare(left, right);
}

Word text_contains(PyObject* text, Word character) noexcept {
  return static_cast<Word>(
      PyUnicode_FindChar(text, static_cast<Py_UCS4>(character), 0, PY_SSIZE_T_MAX, 1) >= 0);
}

const Routines kRoutines{
    symbol("text_character", text_character),
    symbol("text_compare", text_compare),
    symbol("text_contains", text_contains),
};

}  // namespace
}  // namespace pyhook::native
