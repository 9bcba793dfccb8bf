#include "cpython/elements.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string_view>

#include "cpython/dates.h"
#include "cpython/sre.h"
#include "cpython/tables.h"

namespace pyhook::cpython {
namespace {

// CPython counts nested comparisons against the recursion limit.
constexpr int kDeepest = 8;

// Objects of two different kinds are never equal, unless one is `other`.
enum class Kind : std::uint8_t { number, text, bytes, tuple, list, set, identity, other };

Kind kind_of(PyObject* object) noexcept {
  static PyObject* const equals = intern("__eq__");
  PyTypeObject* const type = Py_TYPE(object);
  const richcmpfunc compare = type->tp_richcompare;
  const auto is = [object, compare](PyTypeObject& base) {
    return compare == base.tp_richcompare && PyObject_TypeCheck(object, &base) != 0;
  };
  if (is(PyTuple_Type)) {
    return Kind::tuple;
  }
  if (is(PyUnicode_Type)) {
    return Kind::text;
  }
  if (is(PyLong_Type) || is(PyFloat_Type) || PyComplex_CheckExact(object)) {
    return Kind::number;
  }
  if (compare == PyBaseObject_Type.tp_richcompare || object == Py_None) {
    return Kind::identity;
  }
  if (is(PyList_Type)) {
    return Kind::list;
  }
  if (PyAnySet_CheckExact(object) || PyBytes_CheckExact(object)) {
    return PyBytes_CheckExact(object) ? Kind::bytes : Kind::set;
  }
  const bool has_only_order =
      class_lookup(type, equals) == class_lookup(&PyBaseObject_Type, equals);
  return has_only_order ? Kind::identity : Kind::other;
}

// These take a tuple for an array, so they are compared with numbers only.
bool is_numpy_number(PyObject* object) noexcept {
  return library_of(object) == Library::numpy_int64 || library_of(object) == Library::numpy_float64;
}

bool are_numpy_numbers(PyObject* one, PyObject* other) noexcept {
  const auto is_tame = [](PyObject* object) {
    std::int64_t value = 0;
    return read_small(object, value) || PyFloat_CheckExact(object) || is_numpy_number(object);
  };
  return is_tame(one) && is_tame(other);
}

bool are_dates(PyObject* one, PyObject* other) noexcept {
  return Py_TYPE(one) == Py_TYPE(other) && is_plain_date(one) && is_plain_date(other);
}

// The object of a live weak reference. Anything else stands for itself.
PyObject* referent(PyObject* object) noexcept {
  PyObject* const found = PyWeakref_CheckRefExact(object)
                              ? reinterpret_cast<PyWeakReference*>(object)->wr_object
                              : Py_None;
  return found != Py_None && Py_REFCNT(found) > 0 ? found : object;
}

// Where one is an exact dict. CPython looks up the keys of the left one in the right one.
Answer equal_dicts(PyObject* one, PyObject* other, int depth) noexcept {
  if (PyObject* const odd = PyDict_CheckExact(one) ? other : one; !PyDict_CheckExact(odd)) {
    return kind_of(odd) != Kind::other && !PyDict_Check(odd) ? kNo : kUnknown;
  }
  if (PyDict_GET_SIZE(one) != PyDict_GET_SIZE(other)) {
    return kNo;
  }
  for (Py_ssize_t position = 0; depth < kDeepest;) {
    const auto [key, value] = next_in_dict(one, position);
    if (value == nullptr) {
      return kYes;
    }
    const auto found = is_plain(key, Use::key) ? find_in_dict(other, {key, 0}) : DictEntry{};
    const Answer same =
        found.is_found == kYes ? plain_equal(value, found.value, depth + 1) : found.is_found;
    if (same != kYes) {
      return same;
    }
  }
  return kUnknown;
}

Answer ask(PyObject* one, PyObject* other, int relation) noexcept {
  const int found = PyObject_RichCompareBool(one, other, relation);
  if (found < 0) {
    PyErr_Clear();
  }
  return static_cast<Answer>(found);
}

// -1 if there is none, or if one of its checks fails.
std::int64_t ask(Comparer comparer, PyObject* one, PyObject* other) noexcept {
  if (comparer == nullptr || comparers.depth_left <= 0) {
    return -1;
  }
  --comparers.depth_left;
  const Compared result = comparer(comparers.run, comparers.table, 1, nullptr, one, other);
  ++comparers.depth_left;
  return (result.has_returned & 1U) != 0 ? result.value : -1;
}

template <class T>
Answer relate(T left, T right, int relation) noexcept {
  return answer(relation == Py_LT   ? left < right
                : relation == Py_LE ? left <= right
                : relation == Py_GT ? left > right
                                    : left >= right);
}

// Where two sequences first differ, or -1 if that is unknown.
Py_ssize_t mismatch(PyObject* one, PyObject* other, int depth) noexcept {
  const std::span left = elements_of(one);
  const std::span right = elements_of(other);
  const Py_ssize_t common = std::min(std::ssize(left), std::ssize(right));
  for (Py_ssize_t index = 0; depth < kDeepest && index < common; ++index) {
    if (const Answer same = plain_equal(left[index], right[index], depth + 1); same != kYes) {
      return same == kNo ? index : -1;
    }
  }
  return depth < kDeepest ? common : -1;
}

bool has_plain_keys(PyObject* set, int depth) noexcept {
  return all_in_set(
      set, [depth](PyObject* key, Py_hash_t) { return is_plain(key, Use::key, depth + 1); });
}

// As under `python -b`.
bool warns_of_bytes() noexcept {
  static const bool warns = [] {
    PyObject* const flags = PySys_GetObject("flags");
    const Ref level =
        Ref::steal(flags != nullptr ? PyObject_GetAttrString(flags, "bytes_warning") : nullptr);
    PyErr_Clear();
    return !level || PyObject_IsTrue(level.get()) != 0;
  }();
  return warns;
}

Py_hash_t hash_in_c(PyObject* object) noexcept {
  const Py_hash_t hash = Py_TYPE(object)->tp_hash(object);
  if (hash == -1) {
    PyErr_Clear();
  }
  return hash;
}

// A whole one has the hash of its int, which takes no loop.
Py_hash_t hash_of_real_parts(PyObject* number) noexcept {
  constexpr double kLargest = 1e9;
  constexpr Py_hash_t kImaginaryFactor = 1000003;
  const auto [real, imaginary] = PyFloat_CheckExact(number)
                                     ? Py_complex{PyFloat_AS_DOUBLE(number), 0}
                                     : reinterpret_cast<PyComplexObject*>(number)->cval;
  const auto is_whole = [](double part) {
    return std::isless(std::abs(part), kLargest) &&
           static_cast<double>(static_cast<std::int64_t>(part)) == part;
  };
  if (!is_whole(real) || !is_whole(imaginary)) {
    return hash_in_c(number);
  }
  return hash_of_int(hash_of_int(static_cast<std::int64_t>(real)) +
                     kImaginaryFactor * hash_of_int(static_cast<std::int64_t>(imaginary)));
}

bool has_builtin_hash(PyTypeObject* type) noexcept {
  const std::array bases{&PyBaseObject_Type, &PyUnicode_Type,   &PyLong_Type,    &PyFloat_Type,
                         &PyBytes_Type,      &PyFrozenSet_Type, &PyComplex_Type, Py_TYPE(Py_None)};
  return std::ranges::any_of(bases, [type](auto* base) { return type->tp_hash == base->tp_hash; });
}

}  // namespace

Py_hash_t hash_slowly(PyObject* object, int depth) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (type == &PyFloat_Type || type == &PyComplex_Type) {
    return hash_of_real_parts(object);
  }
  if (PyWeakref_CheckRefExact(object)) {
    return has_builtin_hash(Py_TYPE(referent(object))) ? hash_in_c(object) : -1;
  }
  if (type->tp_hash == PyTuple_Type.tp_hash && depth < kDeepest) {
    const std::span items = elements_of(object);
    return hash_of_tuple(items.size(),
                         [=](std::size_t at) { return plain_hash(items[at], depth + 1); });
  }
  const auto is_plain_pattern = [=] {
    PyObject* const source = library_type(type) == Library::pattern
                                 ? reinterpret_cast<Pattern*>(object)->source
                                 : Py_None;
    return PyUnicode_CheckExact(source) || PyBytes_CheckExact(source);
  };
  return has_builtin_hash(type) || is_numpy_number(object) || is_plain_pattern() ||
                 is_plain_date(object)
             ? hash_in_c(object)
             : ask(comparers.hash, object, nullptr);
}

Answer equal_slowly(PyObject* one, PyObject* other, int depth) noexcept {
  if (PyUnicode_CheckExact(one) && PyUnicode_CheckExact(other) && PyUnicode_IS_COMPACT(one) != 0 &&
      PyUnicode_IS_COMPACT(other) != 0) {
    const auto size = static_cast<std::size_t>(PyUnicode_GET_LENGTH(one)) * PyUnicode_KIND(one);
    return answer(PyUnicode_GET_LENGTH(one) == PyUnicode_GET_LENGTH(other) &&
                  PyUnicode_KIND(one) == PyUnicode_KIND(other) &&
                  std::memcmp(PyUnicode_DATA(one), PyUnicode_DATA(other), size) == 0);
  }
  if (PyFloat_CheckExact(one) && PyFloat_CheckExact(other)) {
    return answer(PyFloat_AS_DOUBLE(one) == PyFloat_AS_DOUBLE(other));
  }
  if (PyComplex_CheckExact(one) && PyComplex_CheckExact(other)) {
    const Py_complex left = reinterpret_cast<PyComplexObject*>(one)->cval;
    const Py_complex right = reinterpret_cast<PyComplexObject*>(other)->cval;
    return answer(left.real == right.real && left.imag == right.imag);
  }
  if (PyBytes_CheckExact(one) && PyBytes_CheckExact(other)) {
    return answer(std::string_view(PyBytes_AS_STRING(one), Py_SIZE(one)) ==
                  std::string_view(PyBytes_AS_STRING(other), Py_SIZE(other)));
  }
  if (PyDict_CheckExact(one) || PyDict_CheckExact(other)) {
    return equal_dicts(one, other, depth);
  }
  if (referent(one) != one && referent(one) == referent(other) && PyWeakref_CheckRefExact(other) &&
      kind_of(referent(one)) == Kind::identity) {
    return kYes;
  }
  const Kind kind = kind_of(one);
  const Kind second = Py_TYPE(one) == Py_TYPE(other) ? kind : kind_of(other);
  if (kind == Kind::other || second == Kind::other) {
    return are_numpy_numbers(one, other) || are_dates(one, other)
               ? ask(one, other, Py_EQ)
               : static_cast<Answer>(ask(comparers.equal, one, other));
  }
  if (kind != second) {
    return (kind == Kind::bytes || second == Kind::bytes) && warns_of_bytes() ? kUnknown : kNo;
  }
  switch (kind) {
    case Kind::identity:
      return kNo;
    case Kind::text:
      return answer(PyUnicode_GET_LENGTH(one) == PyUnicode_GET_LENGTH(other) &&
                    PyUnicode_Compare(one, other) == 0);
    case Kind::list:
    case Kind::tuple: {
      const bool is_as_long = Py_SIZE(one) == Py_SIZE(other);
      if (kind == Kind::list && !is_as_long) {
        return kNo;
      }
      const Py_ssize_t index = mismatch(one, other, depth);
      return index < 0 ? kUnknown : answer(is_as_long && index == Py_SIZE(one));
    }
    case Kind::set:
      if (PySet_GET_SIZE(one) != PySet_GET_SIZE(other)) {
        return kNo;
      }
      return depth < kDeepest ? set_is_within(one, other, depth + 1) : kUnknown;
    default:
      return ask(one, other, Py_EQ);
  }
}

Answer operator_equal(PyObject* one, PyObject* other) noexcept {
  // A class written in Python may have an `__ne__` of its own.
  const auto is_builtins = [](PyObject* object) {
    const PyTypeObject* const type = Py_TYPE(object);
    return type == &PyUnicode_Type || type == &PyLong_Type || object == Py_None ||
           type == &PyDict_Type || type->tp_richcompare == PyBaseObject_Type.tp_richcompare ||
           kind_of(object) < Kind::identity;
  };
  if (!is_builtins(one) || !is_builtins(other)) {
    return kUnknown;
  }
  if (one == other && PyComplex_CheckExact(one)) {
    return equal_slowly(one, other, 0);
  }
  return one == other && PyFloat_Check(one) ? answer(!std::isnan(PyFloat_AS_DOUBLE(one)))
                                            : plain_equal(one, other);
}

Answer order_slowly(PyObject* one, PyObject* other, int relation, int depth) noexcept {
  std::int64_t left = 0;
  std::int64_t right = 0;
  if (PyFloat_CheckExact(one) && PyFloat_CheckExact(other)) {
    return relate(PyFloat_AS_DOUBLE(one), PyFloat_AS_DOUBLE(other), relation);
  }
  if (read_small(one, left) && read_small(other, right)) {
    return relate(left, right, relation);
  }
  if ((PyTuple_CheckExact(one) || PyList_CheckExact(one)) && Py_TYPE(one) == Py_TYPE(other)) {
    // The leading numbers mostly decide, as in a heap's entries.
    for (Py_ssize_t at = 0; at < std::min(Py_SIZE(one), Py_SIZE(other)); ++at) {
      const double first = tame_number(elements_of(one)[at]);
      const double second = tame_number(elements_of(other)[at]);
      if (std::islessgreater(first, second)) {
        return relate(first, second, relation);
      }
      if (std::isunordered(first, second)) {
        break;
      }
    }
  }
  const Kind kind = kind_of(one);
  if (kind >= Kind::set || (Py_TYPE(one) != Py_TYPE(other) && kind != kind_of(other))) {
    return are_numpy_numbers(one, other) || are_dates(one, other) ? ask(one, other, relation)
           : relation == Py_LT ? static_cast<Answer>(ask(comparers.less, one, other))
                               : kUnknown;
  }
  if (kind != Kind::tuple && kind != Kind::list) {
    return ask(one, other, relation);
  }
  const Py_ssize_t index = mismatch(one, other, depth);
  if (index == Py_SIZE(one) || index == Py_SIZE(other)) {
    return relate(Py_SIZE(one), Py_SIZE(other), relation);
  }
  return index < 0 ? kUnknown
                   : order_slowly(elements_of(one)[index], elements_of(other)[index], relation,
                                  depth + 1);
}

bool is_plain_slowly(PyObject* object, Use use, int depth) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (use == Use::sum || depth >= kDeepest) {
    return PyBool_Check(object);
  }
  const Kind kind = kind_of(object);
  if (kind == Kind::identity) {
    return use == Use::key
               ? has_builtin_hash(type)
               : type->tp_richcompare == PyBaseObject_Type.tp_richcompare || object == Py_None;
  }
  if (kind == Kind::set) {
    const bool is_watched = reinterpret_cast<PySetObject*>(object)->weakreflist != nullptr;
    return !is_watched && (use != Use::key || PyFrozenSet_CheckExact(object)) &&
           has_plain_keys(object, depth);
  }
  const bool is_hashable =
      kind == Kind::tuple ? type->tp_hash == PyTuple_Type.tp_hash : has_builtin_hash(type);
  const bool is_bare = type->tp_finalize == nullptr && type->tp_dictoffset == 0 &&
                       type->tp_weaklistoffset == 0 && !has_flag(type, Py_TPFLAGS_MANAGED_DICT) &&
                       Py_SIZE(type) == 0;
  if (use == Use::key && !(is_hashable && is_bare)) {
    return false;
  }
  if (kind == Kind::tuple || kind == Kind::list) {
    return std::ranges::all_of(elements_of(object),
                               [=](PyObject* item) { return is_plain(item, use, depth + 1); });
  }
  return kind == Kind::bytes ? !warns_of_bytes() : kind != Kind::other;
}

}  // namespace pyhook::cpython
