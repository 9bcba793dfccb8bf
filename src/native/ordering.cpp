// Routines that order items: extremes, sorting, heaps and bisection.
//
// Each makes all its comparisons before it moves an item, since any of them may be unknown.
#include "native/comparers.h"
#include "native/ranked_sort.h"

namespace pyhook::native {
namespace {

using cpython::plain_less;

// The item is borrowed.
PyObject* find_extreme(PyObject* source, Word is_greatest) noexcept {
  PyObject* best = nullptr;
  const auto is_known = [&](PyObject* item) {
    const Answer wins = best == nullptr    ? kYes
                        : is_greatest != 0 ? plain_less(best, item)
                                           : plain_less(item, best);
    best = wins == kYes ? item : best;
    return wins != kUnknown;
  };
  return all_in(source, is_known) ? best : nullptr;
}

PyObject* next_key(PyObject* keys, PyObject* /*item*/) noexcept {
  Ref key = Ref::steal(PyIter_Next(keys));
  return (cpython::has_comparers() ? stand_in_for(key.get(), -1) : key).release();
}

// There is one key for each item. After a failure, the list may be in any order.
bool sort_with(PyObject* list, PyObject* keys, Word is_reversed) noexcept {
  static PyMethodDef definition{"next_key", next_key, METH_O, nullptr};
  static PyObject* const names = Py_BuildValue("(ss)", "key", "reverse");
  static PyObject* const method = cpython::intern("sort");
  const bool is_safe = cpython::has_comparers() || has_plain_items(keys, Use::order);
  const Ref rest = Ref::steal(is_safe ? PyObject_GetIter(keys) : nullptr);
  const Ref key = Ref::steal(rest ? PyCFunction_New(&definition, rest.get()) : nullptr);
  const std::array arguments{list, key.get(), is_reversed != 0 ? Py_True : Py_False};
  return static_cast<bool>(Ref::steal(
      or_clear(key ? PyObject_VectorcallMethod(method, arguments.data(), 1, names) : nullptr)));
}

// For tuples whose first items all differ, as a dict's do. Their other items are never compared.
// After a failure, the list may be in any order.
bool sort_by_first_items(PyObject* list, Word is_reversed) noexcept {
  const auto first = [](PyObject* item) { return PyTuple_GET_ITEM(item, 0); };
  const auto is_fit = [first](PyObject* item) {
    return PyTuple_CheckExact(item) && Py_SIZE(item) != 0 &&
           (PyUnicode_CheckExact(first(item)) || PyLong_CheckExact(first(item)) ||
            PyFloat_CheckExact(first(item)));
  };
  const std::span items = items_of(list);
  const Ref keys = Ref::steal(
      std::ranges::all_of(items, is_fit) ? or_clear(PyList_New(Py_SIZE(list))) : nullptr);
  if (!keys) {
    return false;
  }
  std::ranges::transform(items, items_of(keys.get()).begin(),
                         [first](PyObject* item) { return Ref::borrow(first(item)).release(); });
  const auto is_tie = [&](PyObject* one, PyObject* next) {
    return (is_reversed != 0 ? plain_less(next, one) : plain_less(one, next)) != kYes;
  };
  return sort_with(list, keys.get(), is_reversed) &&
         std::ranges::adjacent_find(items_of(list), is_tie, first) == items_of(list).end();
}

// The list is the routine's own, since a failure may leave it in any order.
bool sort_slowly(PyObject* list, Word is_reversed) noexcept {
  if (cpython::has_comparers()) {
    const Ref keys = Ref::steal(or_clear(PySequence_List(list)));
    return keys && sort_with(list, keys.get(), is_reversed);
  }
  if (!has_plain_items(list, Use::order)) {
    return sort_by_first_items(list, is_reversed);
  }
  // Equal items keep their order either way.
  const auto turn = [&] { return is_reversed == 0 || PyList_Reverse(list) == 0; };
  return turn() && succeeded(PyList_Sort(list)) != 0 && turn();
}

PyObject* sorted_items(Run* run, PyObject* source, Word is_reversed) noexcept {
  const Allocating allocating(run);
  Ref list = Ref::steal(list_of(source));
  if (!list && is_container(source)) {
    list = Ref::steal(or_clear(PySequence_List(source)));
  }
  const bool is_sorted =
      list && (sort_by_ranks(items_of(list.get()), items_of(list.get()), is_reversed != 0) ||
               sort_slowly(list.get(), is_reversed));
  return is_sorted ? list.release() : nullptr;
}

// The list keeps its order unless `sort` succeeds on a copy.
template <class Sort>
Word sort_copy(Run* run, PyObject* list, Sort sort) noexcept {
  const Allocating allocating(run);
  const Ref copy = Ref::steal(or_clear(PySequence_List(list)));
  if (!copy || !sort(copy.get())) {
    return 0;
  }
  std::ranges::copy(items_of(copy.get()), items_of(list).begin());
  return 1;
}

Word list_sort(Run* run, PyObject* list, Word is_reversed) noexcept {
  const auto sort = [=](PyObject* copy) { return sort_slowly(copy, is_reversed); };
  return sort_by_ranks(items_of(list), items_of(list), is_reversed != 0)
             ? 1
             : sort_copy(run, list, sort);
}

Word sort_by_keys(Run* run, PyObject* list, PyObject* keys, Word is_reversed) noexcept {
  const auto sort = [=](PyObject* copy) { return sort_with(copy, keys, is_reversed); };
  const bool is_sorted = Py_SIZE(keys) == Py_SIZE(list) &&
                         sort_by_ranks(items_of(list), items_of(keys), is_reversed != 0);
  return is_sorted ? 1 : sort_copy(run, list, sort);
}

Word parent_of(Word place) noexcept { return (place - 1) / 2; }

Word heap_push(PyObject* list, PyObject* item) noexcept {
  const Word end = Py_SIZE(list);
  Word place = end;
  for (Answer rises = kYes; place > 0; place = parent_of(place)) {
    if (rises = plain_less(item, items_of(list)[parent_of(place)]); rises == kUnknown) {
      return 0;
    }
    if (rises == kNo) {
      break;
    }
  }
  if (succeeded(PyList_Append(list, item)) == 0) {
    return 0;
  }
  const std::span heap = items_of(list);
  for (Word at = end; at != place; at = parent_of(at)) {
    std::swap(heap[at], heap[parent_of(at)]);
  }
  return 1;
}

// Puts the item in place of the one at `top`, which it gives. No count of references changes. As
// in `heapq`, the item goes down to a leaf by way of the smaller children, and then rises.
PyObject* sink(std::span<PyObject*> heap, Word top, PyObject* item) noexcept {
  Word place = top;
  for (Word child = 2 * top + 1; child < std::ssize(heap); child = 2 * place + 1) {
    const Answer is_left =
        child + 1 < std::ssize(heap) ? plain_less(heap[child], heap[child + 1]) : kYes;
    if (is_left == kUnknown) {
      return nullptr;
    }
    place = is_left == kYes ? child : child + 1;
  }
  for (; place > top; place = parent_of(place)) {
    const Answer rises = plain_less(item, heap[place]);
    if (rises == kUnknown) {
      return nullptr;
    }
    if (rises == kNo) {
      break;
    }
  }
  for (; place > top; place = parent_of(place)) {
    std::swap(item, heap[place]);
  }
  return std::exchange(heap[top], item);
}

PyObject* heap_pop(PyObject* list) noexcept {
  const std::span heap = items_of(list);
  PyObject* const least = heap.size() > 1 ? sink(heap.first(heap.size() - 1), 0, heap.back())
                          : heap.empty()  ? nullptr
                                          : heap.front();
  if (least != nullptr) {
    Py_SET_SIZE(list, Py_SIZE(list) - 1);
  }
  return least;
}

PyObject* heap_replace(PyObject* list, PyObject* item) noexcept {
  Ref added = Ref::borrow(item);
  PyObject* const least = Py_SIZE(list) != 0 ? sink(items_of(list), 0, item) : nullptr;
  if (least != nullptr) {
    std::ignore = added.release();
  }
  return least;
}

PyObject* heap_push_pop(PyObject* list, PyObject* item) noexcept {
  const Answer stays = Py_SIZE(list) != 0 ? plain_less(items_of(list).front(), item) : kNo;
  return stays == kYes ? heap_replace(list, item)
                       : Ref::borrow(stays == kNo ? item : nullptr).release();
}

Word heap_arrange(PyObject* list) noexcept {
  std::vector heap(items_of(list).begin(), items_of(list).end());
  for (Word top = std::ssize(heap) / 2 - 1; top >= 0; --top) {
    if (sink(heap, top, heap[top]) == nullptr) {
      return 0;
    }
  }
  std::ranges::copy(heap, items_of(list).begin());
  return 1;
}

// In a list or a tuple. Negative if that is unknown.
Word bisect(PyObject* sequence, PyObject* item, Word low, Word high, Word is_right) noexcept {
  high = high == -1 ? Py_SIZE(sequence) : high;
  if (low < 0 || high > Py_SIZE(sequence)) {
    return -1;
  }
  while (low < high) {
    const Word middle = (low + high) / 2;
    PyObject* const other = elements_of(sequence)[middle];
    const Answer is_less = is_right != 0 ? plain_less(item, other) : plain_less(other, item);
    if (is_less == kUnknown) {
      return -1;
    }
    if ((is_less == kYes) == (is_right != 0)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

const Routines kRoutines{
    symbol("find_extreme", find_extreme),
    symbol("sorted_items", sorted_items),
    symbol("list_sort", list_sort),
    symbol("heap_push", heap_push),
    symbol("heap_pop", heap_pop),
    symbol("heap_replace", heap_replace),
    symbol("heap_push_pop", heap_push_pop),
    symbol("heap_arrange", heap_arrange),
    symbol("bisect", bisect),
    symbol("sort_by_keys", sort_by_keys),
};

}  // namespace
}  // namespace pyhook::native
