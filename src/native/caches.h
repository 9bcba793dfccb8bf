// The objects that `functools.lru_cache` and `operator.itemgetter` make.
#pragma once

#include "native/objects.h"

namespace pyhook::native {

struct CachedFunction {
  PyObject head;
  std::array<void*, 5> root_link;
  void* call;
  int is_typed;
  PyObject* cache;
  Py_ssize_t hits;
  PyObject* function;
  Py_ssize_t most;  // or -1
  Py_ssize_t misses;
  PyObject* keyword_mark;
  PyTypeObject* link_type;
};

struct ItemGetter {
  PyObject head;
  Py_ssize_t count;
  PyObject* index;
};

// Takes such a function, and whether the call is a hit.
PyObject* count_cached_call(PyObject* module, PyObject* arguments) noexcept;

// The two halves of a call of a bounded cache. Each takes it and a key. The first counts the call,
// and gives its third argument for a miss. The second takes the result then.
PyObject* recall_result(PyObject* module, PyObject* arguments) noexcept;
PyObject* keep_result(PyObject* module, PyObject* arguments) noexcept;

}  // namespace pyhook::native
