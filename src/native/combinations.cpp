#include "native/combinations.h"

#include "native/containers.h"

namespace pyhook::native {
namespace {

// In the order of `Library`, and of library/scans.py.
enum Kind : std::uint8_t { kProduct, kPermutations, kCombinations, kWithReplacement };

struct Product {
  PyObject head;
  PyObject* pools;
  Word* indices;
  PyObject* result;
  int has_ended;
};

struct Permutations {
  PyObject head;
  PyObject* pool;
  Word* indices;
  Word* cycles;  // For each place, how many items it has still to show.
  PyObject* result;
  Word count;
  int has_ended;
};

struct Combinations {
  PyObject head;
  PyObject* pool;
  Word* indices;
  PyObject* result;
  Word count;
  int has_ended;
};

void put(PyObject*& place, PyObject* pool, Word index) noexcept {
  const Ref old =
      Ref::steal(std::exchange(place, Ref::borrow(PyTuple_GET_ITEM(pool, index)).release()));
}

// Each `step` moves the indices and the result on. It is false, with no change, at the last turn.
bool step(Product& state, std::span<PyObject*> result) noexcept {
  const auto pool = [&state](Word at) { return PyTuple_GET_ITEM(state.pools, at); };
  Word at = std::ssize(result) - 1;
  while (at >= 0 && state.indices[at] + 1 >= Py_SIZE(pool(at))) {
    --at;
  }
  if (at < 0) {
    return false;
  }
  for (Word index = state.indices[at] + 1; at < std::ssize(result); ++at, index = 0) {
    state.indices[at] = index;
    put(result[at], pool(at), index);
  }
  return true;
}

bool step(Permutations& state, std::span<PyObject*> result) noexcept {
  const std::span indices(state.indices, Py_SIZE(state.pool));
  Word at = state.count - 1;
  while (at >= 0 && state.cycles[at] == 1) {
    --at;
  }
  if (at < 0) {
    return false;
  }
  for (Word spent = state.count - 1; spent > at; --spent) {
    for (Word place = spent + 1; place < std::ssize(indices); ++place) {
      std::swap(indices[place - 1], indices[place]);
    }
    state.cycles[spent] = std::ssize(indices) - spent;
  }
  std::swap(indices[at], indices[std::ssize(indices) - --state.cycles[at]]);
  for (; at < state.count; ++at) {
    put(result[at], state.pool, indices[at]);
  }
  return true;
}

// Each index is at least `gap` more than the one before it.
bool step(Combinations& state, std::span<PyObject*> result, Word gap) noexcept {
  Word at = state.count - 1;
  for (Word most = Py_SIZE(state.pool) - 1; at >= 0 && state.indices[at] >= most; most -= gap) {
    --at;
  }
  if (at < 0) {
    return false;
  }
  for (Word index = state.indices[at] + 1; at < state.count; ++at, index += gap) {
    state.indices[at] = index;
    put(result[at], state.pool, index);
  }
  return true;
}

// A new reference to its own tuple. Null if CPython has to make this turn.
template <class State>
PyObject* advance(PyObject* iterator, auto... options) noexcept {
  State& state = *reinterpret_cast<State*>(iterator);
  PyObject* const result = state.result;
  if (state.has_ended != 0 || result == nullptr || Py_REFCNT(result) != 1 ||
      !step(state, elements_of(result), options...)) {
    return nullptr;
  }
  cpython::forget_hash(result);
  if (!cpython::is_tracked(result)) {  // The collector has found only atoms in it.
    cpython::track(result);
  }
  return Ref::borrow(result).release();
}

const Routines kRoutines{symbol("next_combination", next_combination)};

}  // namespace

PyObject* next_combination(Run* run, PyObject* iterator, PyObject* end, Word kind,
                           Word copies) noexcept {
  PyObject* item = kind == kProduct ? advance<Product>(iterator)
                   : kind == kPermutations
                       ? advance<Permutations>(iterator)
                       : advance<Combinations>(iterator, static_cast<Word>(kind == kCombinations));
  item = item != nullptr ? item : ask_for_item(run, iterator, end);
  if (copies == 0 || item == nullptr || item == end) {
    return item;
  }
  const Ref original = Ref::steal(item);
  run->note_allocation();
  return or_abort(cpython::copy_to_tuple(elements_of(item)));
}

}  // namespace pyhook::native
