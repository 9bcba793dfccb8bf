// Routines on arrays.
#include <bit>
#include <numeric>

#include "native/contention.h"
#include "native/float_errors.h"
#include "native/objects.h"
#include "native/small_arrays.h"
#include "native/tiles.h"

namespace pyhook::native {
namespace {

// A spare array of this kind, if there is one. Otherwise they are freed, to make room.
PyObject* take_spare(Run& run, PyObject* dtype, std::span<const Word> sizes) noexcept {
  constexpr Word kFew = 4096;  // elements
  const auto found = std::ranges::find_if(run.spares, [=](const Ref& each) {
    const auto* const array = reinterpret_cast<NumPyArray*>(each.get());
    return array->dtype == dtype && std::ranges::equal(std::span(array->sizes, array->rank), sizes);
  });
  if (found != run.spares.end()) {
    PyObject* const spare = found->release();
    run.spares.erase(found);
    return spare;
  }
  if (std::ranges::any_of(sizes, [count = Word{1}](Word size) mutable {
        return size > kFew || (count *= std::max<Word>(size, 1)) > kFew;
      })) {
    run.spares.clear();
  }
  return nullptr;
}

PyObject* new_array(Run* run, PyObject* dtype, Word rank, const Word* sizes, Word zeroed) noexcept {
  using Make = PyObject* (*)(int, const Word*, PyObject*, int);
  // NumPy lets go of the GIL around `calloc`, and other threads must not run here.
  PyObject* spare = reuse_small_array(dtype, std::span(sizes, rank));
  if (spare == nullptr && !run->spares.empty()) {
    spare = take_spare(*run, dtype, std::span(sizes, rank));
  }
  PyObject* const made =
      run->keep(spare != nullptr ? spare
                                 : numpy_entry<Make>(kEmpty)(static_cast<int>(rank), sizes,
                                                             Ref::borrow(dtype).release(), 0));
  const auto* const array = reinterpret_cast<NumPyArray*>(made);
  if (made != nullptr && zeroed != 0 && std::find(sizes, sizes + rank, 0) == sizes + rank) {
    std::memset(array->data, 0, sizes[0] * array->strides[0]);
  }
  return made;
}

Word is_array_of(PyObject* object, PyTypeObject* scalar, Word rank) noexcept {
  const auto* const array = reinterpret_cast<NumPyArray*>(object);
  return static_cast<Word>(is_array(object) && array->rank == rank &&
                           scalar_class(array->dtype) == scalar);
}

// The order in memory that NumPy gives a result: zero for C's, else each axis in four bits, the
// innermost lowest. It is negative where the operands disagree, since NumPy's answer then depends
// on its temporaries. The words are the sizes, and then the strides of each operand.
Word memory_order(Word rank, Word operands, const Word* words) noexcept {
  const auto reach = [=](Word operand, Word axis) {
    return words[axis] > 1 ? std::abs(words[(operand + 1) * rank + axis]) : 0;
  };
  bool is_c_order = true;
  for (Word operand = 0; operand < operands; ++operand) {
    Word least = std::numeric_limits<Word>::max();
    for (Word axis = 0; axis < rank; ++axis) {
      const Word step = reach(operand, axis);
      is_c_order = is_c_order && step <= least;
      least = step != 0 ? step : least;
    }
  }
  if (is_c_order) {
    return 0;
  }
  std::array<Word, kMostAxes> room{};
  const std::span axes(room.data(), rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::partial_sort(axes, axes.end(), {},
                            [&](Word axis) { return std::pair(-reach(0, axis), axis); });
  for (Word operand = 0; operand < operands; ++operand) {
    Word least = std::numeric_limits<Word>::max();
    for (const Word axis : axes) {
      const Word step = reach(operand, axis);
      if (words[axis] > 1 && (step == 0 || step >= std::exchange(least, step))) {
        return -1;
      }
    }
  }
  return std::accumulate(axes.begin(), axes.end(), Word{0},
                         [](Word order, Word axis) { return 16 * order + axis; });
}

// Lays out a new array in that order. It has the axes whose bits are set in `kept`.
PyObject* arrange(PyObject* made, Word order, Word rank, Word kept) noexcept {
  constexpr int kContiguousFlags = 3;
  if (order == 0) {
    return made;
  }
  const auto* const array = reinterpret_cast<NumPyArray*>(made);
  Word stride = array->strides[array->rank - 1];
  for (; rank > 0; --rank, order /= 16) {
    const unsigned bit = 1U << static_cast<unsigned>(order % 16);
    if ((static_cast<unsigned>(kept) & bit) != 0) {
      const int place = std::popcount(static_cast<unsigned>(kept) & (bit - 1));
      array->strides[place] = stride;
      stride *= array->sizes[place];
    }
  }
  numpy_entry<void (*)(PyObject*, int)>(kUpdateFlags)(made, kContiguousFlags);
  return made;
}

// Runs a loop of a generalised ufunc, such as `numpy.matmul`. The words are the operands'
// addresses, then the sizes, then the strides. Zero after an error that NumPy would report, or
// after any error if its settings are null, and negative if it has to make way for other threads.
Word call_array_loop(Run* run, GilUse use, PyObject* ufunc, Word index, PyObject* errstate,
                     Word* words, Word operands, Word sizes) noexcept {
  struct Head {
    PyObject head;
    std::array<int, 4> counts;
    void (**loops)(Word*, const Word*, const Word*, void*);
    void** data;
  };
  const auto* const head = reinterpret_cast<Head*>(ufunc);
  constexpr Word kLong = 200'000;  // multiplications
  const bool is_long = std::accumulate(words + operands, words + operands + sizes, Word{1},
                                       std::multiplies()) >= kLong;
  int raised = 0;
  if (!run_operation(*run, use, is_long, [&] {
        clear_raised_errors();
        head->loops[index](words, words + operands, words + operands + sizes,
                           head->data != nullptr ? head->data[index] : nullptr);
        raised = raised_errors();
      })) {
    return -1;
  }
  const bool has_failed = PyErr_Occurred() != nullptr;
  PyErr_Clear();
  return static_cast<Word>(!has_failed &&
                           (errstate != nullptr ? reported_errors(errstate, raised) : raised) == 0);
}

// A lookup by hash could run the `__eq__` of a field's title, which may be any object.
PyObject* find_field(PyObject* fields, PyObject* name) noexcept {
  PyObject* key = nullptr;
  PyObject* entry = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(fields, &position, &key, &entry) != 0;) {
    if (key == name || (PyUnicode_CheckExact(key) && PyUnicode_Compare(key, name) == 0)) {
      return entry;
    }
  }
  return nullptr;
}

template <class T>
void sort(T* items, Word count) noexcept {
  std::sort(items, items + count);
}

// Leaves the item of that rank in its place, and the next lower one before it.
template <class T>
void select(T* items, Word count, Word rank) noexcept {
  std::nth_element(items, items + rank, items + count);
  if (rank > 0) {
    std::iter_swap(std::max_element(items, items + rank), items + rank - 1);
  }
}

// How many items come before the key. Releases of NumPy probe in one of these two orders, so it is
// negative where they disagree, as they may over items that are not sorted.
template <class Item, class Key>
Word search_sorted(const char* data, Word stride, Word count, Key key, Word is_right,
                   Word is_sorted) noexcept {
  const auto is_before = [=](Word index) {
    Item item{};
    std::memcpy(&item, data + index * stride, sizeof item);
    return is_right != 0 ? static_cast<Key>(item) <= key : static_cast<Key>(item) < key;
  };
  Word base = 0;
  for (Word left = count; left > 1; left -= left / 2) {
    base += left / 2 * static_cast<Word>(is_before(base + left / 2));
  }
  const Word found = base + static_cast<Word>(count != 0 && is_before(base));
  bool agrees = true;
  for (Word low = 0, high = is_sorted != 0 ? 0 : count; low < high;) {
    const Word middle = low + (high - low) / 2;
    agrees &= is_before(middle) == (middle < found);
    low = middle < found ? middle + 1 : low;
    high = middle < found ? high : middle;
  }
  return agrees ? found : -1;
}

// In the order in which NumPy adds.
template <class T>
T pairwise_sum(const T* items, Word count) noexcept {
  constexpr Word kLanes = 8;
  constexpr Word kBlock = 128;
  if (count > kBlock) {
    const Word half = count / 2 - count / 2 % kLanes;
    return pairwise_sum(items, half) + pairwise_sum(items + half, count - half);
  }
  std::array<T, kLanes> lanes{};
  Word index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    std::transform(lanes.begin(), lanes.end(), items + index, lanes.begin(), std::plus());
  }
  T total = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
            ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
  for (; index < count; ++index) {
    total += items[index];
  }
  return total;
}

const Routines kRoutines{
    symbol("new_array", new_array),
    symbol("is_array_of", is_array_of),
    symbol("find_field", find_field),
    symbol("sort_double", sort<double>),
    symbol("sort_i64", sort<Word>),
    symbol("select_double", select<double>),
    symbol("search_double_double", search_sorted<double, double>),
    symbol("search_i64_double", search_sorted<Word, double>),
    symbol("search_i64_i64", search_sorted<Word, Word>),
    symbol("sum_double", pairwise_sum<double>),
    symbol("sum_float", pairwise_sum<float>),
    symbol("memory_order", memory_order),
    symbol("arrange", arrange),
    symbol("call_array_loop", call_array_loop),
};

}  // namespace

void Run::keep_spare(Ref& dead) noexcept {
  constexpr unsigned kFresh = 0x1U | 0x4U | 0x400U;  // in C's order, its own memory, and writable
  constexpr Word kLarge = 128 * Word{1024};  // bytes, from where the system may take memory back
  constexpr std::size_t kMost = 8;
  if (!is_array(dead.get())) {
    return;
  }
  if (keep_small_array(dead.get())) {
    std::ignore = dead.release();
    return;
  }
  const auto* const array = reinterpret_cast<NumPyArray*>(dead.get());
  if (Py_REFCNT(dead.get()) == 1 && array->base == nullptr && array->weak_references == nullptr &&
      (static_cast<unsigned>(array->flags) & kFresh) == kFresh && array->rank > 0 &&
      std::is_sorted(array->strides, array->strides + array->rank, std::greater()) &&
      array->sizes[0] * array->strides[0] >= kLarge && spares.size() < kMost) {
    spares.push_back(std::move(dead));
  }
}

void Run::drain() noexcept {
  has_finalisers = 0;
  lazy_arrays.clear();
  for (Ref& each : temporaries) {
    if (each && keep_small_array(each.get())) {
      std::ignore = each.release();
    }
  }
  temporaries.clear();
  spares.clear();
}

}  // namespace pyhook::native
