// Allocates and frees the commonest objects. CPython's own way is a chain of four or five calls.
#pragma once

#include <cstring>

#include "cpython/collector.h"

namespace pyhook::cpython {

inline Links* links_of(PyObject* object) noexcept { return reinterpret_cast<Links*>(object) - 1; }

// These three are for an object whose type has the collector's flag, and no `tp_is_gc`.
inline bool is_tracked(PyObject* object) noexcept { return links_of(object)->next != nullptr; }

#if PY_VERSION_HEX < 0x030E0000

inline void set_previous(Links* links, const Links* previous) noexcept {
  links->previous = (links->previous & Links::kFlags) | reinterpret_cast<std::uintptr_t>(previous);
}

inline void track(PyObject* object) noexcept {
  Links* const own = links_of(object);
  auto* const last = reinterpret_cast<Links*>(young->head.previous);
  last->next = own;
  set_previous(own, last);
  own->next = &young->head;
  young->head.previous = reinterpret_cast<std::uintptr_t>(own);
}

inline void untrack(PyObject* object) noexcept {
  Links* const own = links_of(object);
  if (Links* const next = std::exchange(own->next, nullptr)) {
    auto* const previous = reinterpret_cast<Links*>(own->previous & ~Links::kFlags);
    previous->next = next;
    set_previous(next, previous);
    own->previous &= Links::kFinalised;
  }
}

#else  // The releases of 3.14 differ in what the links' low bits mean.

inline void track(PyObject* object) noexcept { PyObject_GC_Track(object); }
inline void untrack(PyObject* object) noexcept { PyObject_GC_UnTrack(object); }

#endif

inline PyObject* with_head(void* memory, PyTypeObject* type) noexcept {
  const Py_ssize_t count = 1;  // The flags that later versions keep in this word are all clear.
  std::memcpy(memory, &count, sizeof count);
  static_cast<PyObject*>(memory)->ob_type = type;
  return static_cast<PyObject*>(memory);
}

// These two are for a static type, and fill in only the head. Null with an error set.
inline PyObject* allocate(PyTypeObject* type, std::size_t size) noexcept {
  void* const memory = PyObject_Malloc(size);
  return memory != nullptr ? with_head(memory, type) : PyErr_NoMemory();
}

// It is not yet tracked, and no collection starts.
inline PyObject* allocate_container(PyTypeObject* type, std::size_t size) noexcept {
  auto* const links = static_cast<Links*>(PyObject_Malloc(sizeof(Links) + size));
  if (links == nullptr) {
    return PyErr_NoMemory();
  }
  *links = {};
  ++young->count;
  return with_head(links + 1, type);
}

// Of a static type. It is not tracked, and refers to nothing any more.
inline void free_container(PyObject* object) noexcept {
  young->count -= static_cast<int>(young->count > 0);
  PyObject_Free(links_of(object));
}

}  // namespace pyhook::cpython
