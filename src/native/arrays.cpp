// Routines on arrays.
#include "native/objects.h"

namespace pyhook::native {
namespace {

PyObject* new_array(Run* run, PyObject* dtype, Word rank, const Word* sizes, Word zeroed) noexcept {
  using Make = PyObject* (*)(int, const Word*, PyObject*, int);
  // NumPy lets go of the GIL around `calloc`, and other threads must not run here.
  PyObject* const made = run->keep(
      numpy_entry<Make>(kEmpty)(static_cast<int>(rank), sizes, Ref::borrow(dtype).release(), 0));
  const auto* const array = reinterpret_cast<NumPyArray*>(made);
  if (made != nullptr && zeroed != 0 && std::find(sizes, sizes + rank, 0) == sizes + rank) {
    std::memset(array->data, 0, sizes[0] * array->strides[0]);
  }
  return made;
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
    symbol("new_array", new_array),           symbol("find_field", find_field),
    symbol("sort_double", sort<double>),      symbol("sort_i64", sort<Word>),
    symbol("select_double", select<double>),  symbol("sum_double", pairwise_sum<double>),
    symbol("sum_float", pairwise_sum<float>),
};

}  // namespace
}  // namespace pyhook::native
