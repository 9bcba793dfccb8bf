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

void unlink(const Link* link) noexcept {
  link->previous->next = link->next;
  link->next->previous = link->previous;
}

void link_before(Link* link, Link* next) noexcept {
  link->previous = std::exchange(next->previous, link);
  link->previous->next = link;
  link->next = next;
}

// Counts a hit, makes the link the newest, and gives its result.
PyObject* use_link(CachedFunction* cached, Link* link) noexcept {
  unlink(link);
  link_before(link, root_of(cached));
  ++cached->hits;
  return Ref::borrow(link->result).release();
}

PyObject* recall(CachedFunction* cached, PyObject* link, PyObject* otherwise) noexcept {
  if (link != nullptr) {
    return use_link(cached, reinterpret_cast<Link*>(link));
  }
  ++cached->misses;
  return Ref::borrow(otherwise).release();
}

// Null unless a new result would push one out.
Link* next_to_go(CachedFunction* cached) noexcept {
  Link* const oldest = root_of(cached)->next;
  const bool is_full = PyDict_GET_SIZE(cached->cache) >= cached->most;
  return is_full && oldest != root_of(cached) ? oldest : nullptr;
}

// The ring has one reference to each link, and the dict another. False with an error set.
bool keep(CachedFunction* cached, PyObject* key, PyObject* result) noexcept {
  const Py_hash_t hash = PyObject_Hash(key);
  const int is_there = hash != -1 ? PyDict_Contains(cached->cache, key) : -1;
  if (is_there != 0) {  // The call itself has put it there.
    return is_there > 0;
  }
  Ref evicted;
  if (Link* const oldest = next_to_go(cached)) {
    unlink(oldest);
    evicted = Ref::steal(as_object(oldest));
    if (cpython::remove_from_dict(cached->cache, {.hash = oldest->hash, .key = oldest->key}) != 0) {
      if (PyErr_ExceptionMatches(PyExc_KeyError) != 0) {  // A comparison has cleared the cache.
        PyErr_Clear();
        return true;
      }
      link_before(reinterpret_cast<Link*>(evicted.release()), root_of(cached)->next);
      return false;
    }
  }
  Ref made = Ref::steal(_PyObject_New(cached->link_type));
  if (!made) {
    return false;
  }
  auto* const link = reinterpret_cast<Link*>(made.get());
  link->hash = hash;
  link->key = Ref::borrow(key).release();
  link->result = Ref::borrow(result).release();
  if (cpython::store_in_dict(cached->cache, key, hash, made.get()) != 0) {
    return false;
  }
  link_before(reinterpret_cast<Link*>(made.release()), root_of(cached));
  return true;
}

// These two fail where Python would run.
PyObject* recall_plainly(CachedFunction* cached, void* pointer, Word word,
                         PyObject* otherwise) noexcept {
  const cpython::DictEntry entry = cpython::find_in_dict(cached->cache, {pointer, word});
  return entry.is_found != kUnknown ? recall(cached, entry.value, otherwise) : nullptr;
}

Word keep_plainly(Run* run, CachedFunction* cached, PyObject* key, PyObject* result) noexcept {
  const auto is_plain = [cached](PyObject* each) {
    const cpython::DictEntry entry = cpython::find_in_dict(cached->cache, {each, 0});
    return entry.is_found != kUnknown;
  };
  Pins pins(run);
  const Link* const oldest = next_to_go(cached);
  if (!is_plain(key) || (oldest != nullptr && !(is_plain(oldest->key) && pins.add(oldest->key) &&
                                                pins.add(oldest->result)))) {
    return 0;
  }
  return succeeded(keep(cached, key, result) ? 0 : -1);
}

// Null with an error set.
CachedFunction* parse_bounded(PyObject* arguments, PyObject*& key, PyObject*& last) noexcept {
  PyObject* cached = nullptr;
  if (PyArg_ParseTuple(arguments, "OOO", &cached, &key, &last) == 0) {
    return nullptr;
  }
  auto* const found = reinterpret_cast<CachedFunction*>(cached);
  if (cpython::library_of(cached) != cpython::Library::cached_function || found->most <= 0) {
    PyErr_Format(PyExc_TypeError, "expected a function with a bounded cache");
    return nullptr;
  }
  return found;
}

const Routines kRoutines{
    symbol("unbounded_cache", unbounded_cache),
    symbol("bounded_cache", bounded_cache),
    symbol("use_link", use_link),
    symbol("count_call", count_call),
    symbol("recall_plainly", recall_plainly),
    symbol("keep_plainly", keep_plainly),
};

}  // namespace

PyObject* count_cached_call(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* cached = nullptr;
  int is_hit = 0;
  if (PyArg_ParseTuple(arguments, "Op", &cached, &is_hit) == 0) {
    return nullptr;
  }
  if (cpython::library_of(cached) != cpython::Library::cached_function) {
    return PyErr_Format(PyExc_TypeError, "expected a cached function");
  }
  count_call(reinterpret_cast<CachedFunction*>(cached), is_hit);
  return Ref::borrow(Py_None).release();
}

PyObject* recall_result(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* key = nullptr;
  PyObject* otherwise = nullptr;
  CachedFunction* const cached = parse_bounded(arguments, key, otherwise);
  PyObject* const link = cached != nullptr ? PyDict_GetItemWithError(cached->cache, key) : nullptr;
  return cached != nullptr && PyErr_Occurred() == nullptr ? recall(cached, link, otherwise)
                                                          : nullptr;
}

PyObject* keep_result(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* key = nullptr;
  PyObject* result = nullptr;
  CachedFunction* const cached = parse_bounded(arguments, key, result);
  return cached != nullptr && keep(cached, key, result) ? Ref::borrow(Py_None).release() : nullptr;
}

}  // namespace pyhook::native
