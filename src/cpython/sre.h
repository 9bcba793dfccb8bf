// The objects of the module `re`, which no header declares.
#pragma once

#include <cstdint>
#include <span>

#include "cpython/compat.h"

namespace pyhook::cpython {

struct Pattern {
  PyVarObject head;
  Py_ssize_t groups;
  PyObject* index_by_name;
  PyObject* name_by_index;  // a tuple, or null
  PyObject* source;
  int flags;
  PyObject* weak_references;
  int is_bytes;
  Py_ssize_t words;

  // It is empty on a debug build of CPython that has more fields.
  [[nodiscard]] std::span<const char> code() const noexcept {
    return {reinterpret_cast<const char*>(this + 1),
            words == head.ob_size ? words * sizeof(std::uint32_t) : 0};
  }
};

struct Match {
  PyVarObject head;
  PyObject* subject;
  PyObject* spans;  // made when it is first asked for
  Pattern* pattern;
  Py_ssize_t from;
  Py_ssize_t to;
  Py_ssize_t last_group;
  Py_ssize_t groups;  // with the whole match

  // Where each group starts and ends, or -1.
  [[nodiscard]] std::span<Py_ssize_t> marks() noexcept {
    return {reinterpret_cast<Py_ssize_t*>(this + 1), static_cast<std::size_t>(2 * groups)};
  }
};

// Of an exact string or bytes. All of it is the object itself.
inline PyObject* part_of_text(PyObject* text, Py_ssize_t start, Py_ssize_t end) noexcept {
  if (PyUnicode_CheckExact(text)) {
    return PyUnicode_Substring(text, start, end);
  }
  return end - start == Py_SIZE(text)
             ? Ref::borrow(text).release()
             : PyBytes_FromStringAndSize(PyBytes_AS_STRING(text) + start, end - start);
}

}  // namespace pyhook::cpython
