// Routines on the functions that `functools.lru_cache` makes.
#include "native/caches.h"

#include "native/containers.h"

namespace pyhook::native {
namespace {

// Its dict, if that maps plain arguments straight to results.
PyObject* unbounded_cache(CachedFunction* cached) noexcept {
  return cached->most < 0 && cached->is_typed == 0 ? cached->cache : nullptr;
}

Word count_call(CachedFunction* cached, Word is_hit) noexcept {
  ++(is_hit != 0 ? cached->hits : cached->misses);
  return 1;
}

// What a bounded cache's dict holds. Its links form a ring, with the oldest after the root.
struct Link {
  PyObject head;
  Link* previous;
  Link* next;
  Py_hash_t hash;
  PyObject* key;
  PyObject* result;
};

Link* root_of(CachedFunction* cached) noexcept { return reinterpret_cast<Link*>(cached); }

PyObject* bounded_cache(CachedFunction* cached) noexcept {
  return cached->most > 0 && cached->is_typed == 0 ? cached->cache : nullptr;
}

// Counts a hit, makes the link the newest, and gives its result.
PyObject* use_link(CachedFunction* cached, Link* link) noexcept {
  Link* const root = root_of(cached);
  link->previous->next = link->next;
  link->next->previous = link->previous;
  link->previous = std::exchange(root->previous, link);
  link->previous->next = link;
  link->next = root;
  ++cached->hits;
  return Ref::borrow(link->result).release();
}

const Routines kRoutines{symbol("unbounded_cache", unbounded_cache),
                         symbol("bounded_cache", bounded_cache), symbol("use_link", use_link),
                         symbol("count_call", count_call)};

}  // namespace

PyObject* count_cached_call(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* cached = nullptr;
  int is_hit = 0;
  if (PyArg_ParseTuple(arguments, "Op", &cached, &is_hit) == 0) {
    return nullptr;
  }
  if (!cpython::is_builtin(Py_TYPE(cached), "functools._lru_cache_wrapper")) {
    return PyErr_Format(PyExc_TypeError, "expected a cached function");
  }
  count_call(reinterpret_cast<CachedFunction*>(cached), is_hit);
  return Ref::borrow(Py_None).release();
}

}  // namespace pyhook::native
