// Hashes and comparisons as a container makes them of its elements, where that runs no Python.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "cpython/compat.h"
#include "cpython/library_types.h"

namespace pyhook::cpython {

// Compiled code reads these as words.
enum Answer : std::int64_t { kUnknown = -1, kNo, kYes };  // NOLINT(performance-enum-size)

inline Answer answer(bool is_true) noexcept { return is_true ? kYes : kNo; }

// Of a list or a tuple.
inline std::span<PyObject*> elements_of(PyObject* sequence) noexcept {
  return {PySequence_Fast_ITEMS(sequence), static_cast<std::size_t>(Py_SIZE(sequence))};
}

// Whether it is an exact int of at most one digit.
inline bool read_small(PyObject* object, std::int64_t& value) noexcept {
  auto* const number = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX < 0x030C0000
  const bool is_small = PyLong_CheckExact(object) && std::abs(Py_SIZE(object)) <= 1;
  value = is_small ? Py_SIZE(object) * number->ob_digit[0] : 0;
#else
  const bool is_small = PyLong_CheckExact(object) && PyUnstable_Long_IsCompact(number) != 0;
  value = is_small ? PyUnstable_Long_CompactValue(number) : 0;
#endif
  return is_small;
}

// NaN for another object than a float or a small int.
inline double tame_number(PyObject* object) noexcept {
  std::int64_t whole = 0;
  return read_small(object, whole)    ? static_cast<double>(whole)
         : PyFloat_CheckExact(object) ? PyFloat_AS_DOUBLE(object)
                                      : NAN;
}

// Whether the int has just two digits.
inline bool read_two_digits(PyObject* object, std::int64_t& value) noexcept {
  const auto* const number = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX < 0x030C0000
  const Py_ssize_t size = Py_SIZE(object);
  const digit* const digits = +number->ob_digit;
#else
  const std::uintptr_t tag = number->long_value.lv_tag;
  const auto size = static_cast<Py_ssize_t>((tag >> 3U) * (1 - (tag & 3U)));
  const digit* const digits = +number->long_value.ob_digit;
#endif
  const bool has_two = std::abs(size) == 2;
  value = has_two ? size / 2 * (digits[0] + std::int64_t{digits[1]} * PyLong_BASE) : 0;
  return has_two;
}

inline Py_hash_t hash_of_int(std::int64_t value) noexcept {
  constexpr std::int64_t kModulus = (1ULL << 61U) - 1;
  const std::int64_t rest = value > -kModulus && value < kModulus ? value : value % kModulus;
  return rest == -1 ? -2 : rest;
}

// An object is aligned, so this is never -1.
inline Py_hash_t hash_of_address(const PyObject* object) noexcept {
  return static_cast<Py_hash_t>(std::rotr(std::bit_cast<std::uintptr_t>(object), 4));
}

// A tuple's hash, from those of its items. It is -1 if one of them is.
template <class HashAt>
Py_hash_t hash_of_tuple(std::size_t count, HashAt hash_at) noexcept {
  constexpr std::uint64_t kPrime1 = 11400714785074694791U;
  constexpr std::uint64_t kPrime2 = 14029467366897019727U;
  constexpr std::uint64_t kPrime5 = 2870177450012600261U;
  std::uint64_t state = kPrime5;
  for (std::size_t index = 0; index < count; ++index) {
    const Py_hash_t lane = hash_at(index);
    if (lane == -1) {
      return -1;
    }
    state += static_cast<std::uint64_t>(lane) * kPrime2;
    state = (state << 31U | state >> 33U) * kPrime1;
  }
  state += count ^ (kPrime5 ^ 3527539U);
  return state == UINT64_MAX ? 1546275796 : static_cast<Py_hash_t>(state);
}

// A special method that has been compiled, and has no effect. It takes the run, the table, the
// calls that it may nest, a function that it does not use, and its one or two operands.
struct Compared {
  std::uint8_t has_returned;  // in its lowest bit
  std::int64_t value;
};
using Comparer = Compared (*)(void*, void*, std::int64_t, PyObject*, PyObject*, PyObject*);
// These are set for the time of one routine, where compiled code expects such objects.
struct Comparers {
  void* run = nullptr;
  void* table = nullptr;
  Comparer hash = nullptr;
  Comparer equal = nullptr;
  Comparer less = nullptr;
  std::int64_t depth_left = 0;  // Their own routines may call them again, as for a tree.
};
inline Comparers comparers;
inline bool has_comparers() noexcept { return comparers.run != nullptr; }

// Whether both are exact ASCII strings of 1 to 16 characters, and equal. It calls nothing.
inline bool are_same_word(PyObject* one, PyObject* other) noexcept {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::int64_t kBytes = sizeof(std::uint64_t);
  const auto is_fit = [](PyObject* text) {
    return PyUnicode_CheckExact(text) && PyUnicode_IS_COMPACT_ASCII(text) != 0;
  };
  if (!is_fit(one) || !is_fit(other)) {
    return false;
  }
  const auto differences = [=](std::int64_t from) {
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), reinterpret_cast<char*>(one) + sizeof(PyASCIIObject) + from, kBytes);
    std::memcpy(&words[1], reinterpret_cast<char*>(other) + sizeof(PyASCIIObject) + from, kBytes);
    return words[0] ^ words[1];
  };
  const std::int64_t size = PyUnicode_GET_LENGTH(one);
  if (size != PyUnicode_GET_LENGTH(other) || size < 1 || size > 2 * kBytes) {
    return false;
  }
  // No read passes the end. A short string's starts in its header, which is shifted out.
  const std::int64_t missing = std::max<std::int64_t>(kBytes - size, 0);
  const std::uint64_t found = differences(-missing) | differences(size - kBytes);
  return found >> static_cast<unsigned>(8 * missing) == 0;
}

Py_hash_t hash_slowly(PyObject* object, int depth) noexcept;
Answer equal_slowly(PyObject* one, PyObject* other, int depth) noexcept;
Answer order_slowly(PyObject* one, PyObject* other, int relation, int depth) noexcept;

// -1 if that would run Python or raise.
inline Py_hash_t plain_hash(PyObject* object, int depth = 0) noexcept {
  if (PyUnicode_CheckExact(object) && reinterpret_cast<PyASCIIObject*>(object)->hash != -1) {
    return reinterpret_cast<PyASCIIObject*>(object)->hash;
  }
  if (Py_TYPE(object)->tp_hash == PyBaseObject_Type.tp_hash) {
    return hash_of_address(object);
  }
  std::int64_t value = 0;
  return read_small(object, value) ? hash_of_int(value) : hash_slowly(object, depth);
}

// An object is equal to itself here, even a NaN.
inline Answer plain_equal(PyObject* one, PyObject* other, int depth = 0) noexcept {
  if (one == other) {
    return kYes;
  }
  std::int64_t left = 0;
  std::int64_t right = 0;
  return read_small(one, left) && read_small(other, right) ? answer(left == right)
                                                           : equal_slowly(one, other, depth);
}

inline Answer plain_less(PyObject* one, PyObject* other) noexcept {
  if (PyFloat_CheckExact(one) && PyFloat_CheckExact(other)) {
    return answer(PyFloat_AS_DOUBLE(one) < PyFloat_AS_DOUBLE(other));
  }
  std::int64_t left = 0;
  std::int64_t right = 0;
  return read_small(one, left) && read_small(other, right) ? answer(left < right)
                                                           : order_slowly(one, other, Py_LT, 0);
}

// As `==`, for which an object need not be equal to itself.
Answer operator_equal(PyObject* one, PyObject* other) noexcept;

enum class Use : std::uint8_t { key, order, sum };

// Whether CPython runs no Python when it uses this with others of which the same holds. A key may
// also be freed, as long as an equal one lives on.
bool is_plain_slowly(PyObject* object, Use use, int depth) noexcept;
inline bool is_plain(PyObject* object, Use use, int depth = 0) noexcept {
  return PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyUnicode_CheckExact(object) ||
         is_plain_slowly(object, use, depth);
}

// Stops at the first key for which `visit` gives false. It also gets the hash. A short stretch
// suits a search that is likely to stop soon.
template <Py_ssize_t kStretch = 32, class Visit>
bool all_in_set(PyObject* object, Visit visit) noexcept {
  const auto* const set = reinterpret_cast<PySetObject*>(object);
  const Py_ssize_t count = kStretch == PySet_MINSIZE ? kStretch : std::min(set->mask + 1, kStretch);
  Py_ssize_t left = set->used;
  for (const setentry* first = set->table; left > 0; first += count) {
    // A branch for each entry would be mispredicted all the time.
    std::uint32_t taken = 0;
    for (Py_ssize_t index = count - 1; index >= 0; --index) {
      taken = 2 * taken + (static_cast<std::uint32_t>(first[index].key != nullptr) &
                           static_cast<std::uint32_t>(first[index].hash != -1));
    }
    for (; taken != 0; taken &= taken - 1, --left) {
      const setentry& entry = first[std::countr_zero(taken)];
      if (!visit(entry.key, entry.hash)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace pyhook::cpython
