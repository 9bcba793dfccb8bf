#include "native/ranked_sort.h"

#include <boost/container/small_vector.hpp>
#include <boost/move/algo/adaptive_sort.hpp>
#include <cmath>

#include "cpython/elements.h"

namespace pyhook::native {
namespace {

constexpr std::size_t kShort = 16;
constexpr int kDeepest = 3;  // tuples in one another

struct Ranked {
  double rank;
  PyObject* key;
  PyObject* item;
};
using Table = boost::container::small_vector<Ranked, kShort>;

// Its first characters as the digits of a number, up to one that is too large for a digit.
double rank_of_text(PyObject* text) noexcept {
  constexpr Py_ssize_t kDigits = 6;
  constexpr Py_UCS4 kLargest = 255;
  if (PyUnicode_IS_COMPACT(text) == 0) {  // Before 3.12, it may not have its characters yet.
    return NAN;
  }
  if (PyUnicode_GET_LENGTH(text) == 1 && PyUnicode_READ_CHAR(text, 0) < kLargest) {
    constexpr double kFirstPlace = 0x1p40;
    return PyUnicode_READ_CHAR(text, 0) * kFirstPlace;
  }
  std::uint64_t rank = 0;
  Py_UCS4 digit = 0;
  for (Py_ssize_t at = 0; at < kDigits; ++at) {
    if (digit != kLargest) {
      digit =
          at < PyUnicode_GET_LENGTH(text) ? std::min(PyUnicode_READ_CHAR(text, at), kLargest) : 0;
    }
    rank = rank * (kLargest + 1) + digit;
  }
  return static_cast<double>(rank);
}

// NOLINTBEGIN(misc-no-recursion)
double compare_tuples(PyObject* left, PyObject* right, int depth) noexcept;

// Negative, zero or positive. NaN where Python would have to say.
double compare_items(PyObject* left, PyObject* right, int depth = 0) noexcept {
  if (PyTuple_CheckExact(left) && PyTuple_CheckExact(right)) {
    return depth < kDeepest ? compare_tuples(left, right, depth + 1) : NAN;
  }
  if (PyUnicode_CheckExact(left) && PyUnicode_CheckExact(right)) {
    return left == right ? 0 : PyUnicode_Compare(left, right);
  }
  const double one = cpython::tame_number(left);
  const double other = cpython::tame_number(right);
  return one == other ? 0 : one < other ? -1 : one > other ? 1 : NAN;
}

double compare_tuples(PyObject* left, PyObject* right, int depth) noexcept {
  for (Py_ssize_t at = 0; at < std::min(Py_SIZE(left), Py_SIZE(right)); ++at) {
    PyObject* const one = PyTuple_GET_ITEM(left, at);
    PyObject* const other = PyTuple_GET_ITEM(right, at);
    if (const double order = one == other ? 0 : compare_items(one, other, depth); order != 0) {
      return order;
    }
  }
  return static_cast<double>(Py_SIZE(left) - Py_SIZE(right));
}
// NOLINTEND(misc-no-recursion)

template <class Less>
void sort_stably(Table& all, Less is_less) noexcept {
  if (all.size() > kShort) {
    std::vector<Ranked> room((all.size() + 1) / 2);
    boost::movelib::adaptive_sort(all.begin(), all.end(), is_less, room.data(), room.size());
    return;
  }
  for (auto next = all.begin(); next != all.end(); ++next) {
    const Ranked own = *next;
    auto at = next;
    for (; at != all.begin() && is_less(own, at[-1]); --at) {
      *at = at[-1];
    }
    *at = own;
  }
}

}  // namespace

bool sort_by_ranks(std::span<PyObject*> items, std::span<PyObject*> keys,
                   bool is_reversed) noexcept {
  Table all;
  std::size_t descents = 0;
  int nesting = 0;  // of each key's first number or string
  std::size_t texts = 0;
  for (PyObject* const key : keys) {
    PyObject* first = key;
    int depth = 0;
    for (; depth < kDeepest && PyTuple_CheckExact(first) && Py_SIZE(first) != 0; ++depth) {
      first = PyTuple_GET_ITEM(first, 0);
    }
    const double number =
        PyUnicode_CheckExact(first) ? rank_of_text(first) : cpython::tame_number(first);
    if (std::isnan(number) || (std::exchange(nesting, depth) != depth && !all.empty())) {
      return false;
    }
    const double rank = is_reversed ? -number : number;
    texts += static_cast<std::size_t>(PyUnicode_CheckExact(first));
    descents += static_cast<std::size_t>(!all.empty() && rank < all.back().rank);
    all.push_back({rank, key, items[all.size()]});
  }
  const std::size_t size = all.size();
  if ((texts != 0 && texts != size) ||
      (size > kShort && std::min(descents, size - descents) <= size / kShort)) {
    return false;
  }
  // Any sort compares each key with its neighbours in the result. So if no comparison is in doubt,
  // none of CPython's would be.
  bool is_in_doubt = false;
  if (nesting == 0 && texts == 0) {
    sort_stably(all, [](const Ranked& one, const Ranked& other) { return one.rank < other.rank; });
  } else {
    sort_stably(all, [&](const Ranked& one, const Ranked& other) {
      if (one.rank != other.rank) {
        return one.rank < other.rank;
      }
      const double order = compare_items(one.key, other.key);
      is_in_doubt = is_in_doubt || std::isnan(order);
      return is_reversed ? order > 0 : order < 0;
    });
  }
  if (!is_in_doubt) {
    std::ranges::transform(all, items.begin(), &Ranked::item);
  }
  return !is_in_doubt;
}

}  // namespace pyhook::native
