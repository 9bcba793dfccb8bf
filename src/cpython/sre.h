// The objects of the module `re`, which no header declares.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "cpython/elements.h"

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

// What `finditer` keeps between matches. More fields follow.
struct Scanner {
  PyObject head;
  Pattern* pattern;
  const char* reached;
  const char* text;
  const char* next;  // null once there are no more matches
  const char* end;
  PyObject* subject;
  Py_buffer buffer;
  Py_ssize_t from;
  Py_ssize_t to;
  int is_bytes;
  int width;  // of a character
  int is_whole;
  int must_advance;

  // A signal handler may be called in the middle of a search. This is the last field.
  [[nodiscard]] bool is_running() const noexcept {
    const char* const after = reinterpret_cast<const char*>(this) + head.ob_type->tp_basicsize;
    return *reinterpret_cast<const int*>(after - sizeof(void*)) != 0;
  }
};

// Null for any other object, and for one whose text could have a finaliser or change.
inline Scanner* as_scanner(PyObject* object) noexcept {
  auto* const scanner = reinterpret_cast<Scanner*>(object);
  return library_of(object) == Library::scanner &&
                 (PyUnicode_CheckExact(scanner->subject) || PyBytes_CheckExact(scanner->subject))
             ? scanner
             : nullptr;
}

// The one whose `search` this iterator calls until that gives None, or null.
inline Scanner* scanner_behind(PyObject* iterator) noexcept {
  const std::span fields(reinterpret_cast<PyObject**>(iterator + 1), 2);
  if (!Py_IS_TYPE(iterator, &PyCallIter_Type) || fields[1] != Py_None || fields[0] == nullptr ||
      !Py_IS_TYPE(fields[0], &PyCMethod_Type)) {
    return nullptr;
  }
  const auto* const method = reinterpret_cast<PyCFunctionObject*>(fields[0]);
  static constinit const PyMethodDef* search = nullptr;
  if (method->m_ml != search && std::strcmp(method->m_ml->ml_name, "search") == 0) {
    search = method->m_ml;
  }
  const bool searches =
      method->m_ml == search && method->m_self != nullptr && method->m_weakreflist == nullptr;
  return searches ? as_scanner(method->m_self) : nullptr;
}

// Whether `re` reads it in place, and cuts plain strings or bytes from it.
inline bool is_text(PyObject* object) noexcept {
  return PyUnicode_Check(object) ? PyUnicode_KIND(object) != 0 : PyBytes_CheckExact(object) != 0;
}

// All of an exact string or bytes is the object itself.
inline PyObject* part_of_text(PyObject* text, Py_ssize_t start, Py_ssize_t end) noexcept {
  if (PyUnicode_Check(text)) {
    return PyUnicode_Substring(text, start, end);
  }
  return end - start == Py_SIZE(text)
             ? Ref::borrow(text).release()
             : PyBytes_FromStringAndSize(PyBytes_AS_STRING(text) + start, end - start);
}

}  // namespace pyhook::cpython
