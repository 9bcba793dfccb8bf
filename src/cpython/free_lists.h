// Numbers, short strings, tuples and lists that have died in typed code are used again. That spares
// the allocator, and the chain of calls that leads to it.
#pragma once

#include <array>
#include <cmath>
#include <span>
#include <string_view>
#include <tuple>

#include "cpython/allocation.h"
#include "cpython/elements.h"

namespace pyhook::cpython {

// Dead objects of one type and size. The GIL protects it.
class FreeList {
 public:
  // False if there is no room.
  bool push(PyObject* dead) noexcept {
    if (count_ == objects_.size()) {
      return false;
    }
    objects_[count_++] = dead;
    return true;
  }
  // It still has the one reference with which it died. Null if there is none.
  PyObject* pop() noexcept { return count_ != 0 ? objects_[--count_] : nullptr; }

 private:
  std::size_t count_ = 0;
  std::array<PyObject*, 255> objects_{};
};

inline FreeList dead_floats;
inline std::array<FreeList, 20> dead_ints;    // with one digit, with two, and so on
inline std::array<FreeList, 17> dead_tuples;  // by their length
inline std::array<FreeList, 17> dead_lists;   // by the room that they have
inline std::array<FreeList, 24> dead_texts;   // of ASCII, by their length

// CPython keeps one static object for each of these.
template <auto kMake, int kFirst, int kLast>
auto static_objects() noexcept {
  std::array<PyObject*, kLast - kFirst + 1> all{};
  std::ranges::generate(all, [next = kFirst]() mutable { return kMake(next++); });
  return all;
}
inline constexpr int kLeastSharedInt = -5;
inline const auto kSharedInts = static_objects<PyLong_FromLong, kLeastSharedInt, 256>();
inline const auto kBytes = std::span(kSharedInts).subspan<-kLeastSharedInt, 256>();
inline const auto kCharacters = static_objects<PyUnicode_FromOrdinal, 0, 255>();

inline bool is_shared_int(std::int64_t value) noexcept {
  return static_cast<std::uint64_t>(value) - kLeastSharedInt < kSharedInts.size();
}
// They lie in one array, so a chain of counts need not wait for a load from this table.
inline PyObject* shared_int(std::int64_t value) noexcept {
  return as_object(reinterpret_cast<PyLongObject*>(kSharedInts[-kLeastSharedInt]) + value);
}

// No program sees it, so it has no hash and is not interned.
inline PyObject* const kFreshText = PyUnicode_FromString("--");

inline std::size_t digit_count(PyObject* number) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return std::abs(Py_SIZE(number));
#else
  return reinterpret_cast<PyLongObject*>(number)->long_value.lv_tag >> 3U;
#endif
}

inline digit* digits_of(PyObject* number) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return +reinterpret_cast<PyLongObject*>(number)->ob_digit;
#else
  return +reinterpret_cast<PyLongObject*>(number)->long_value.ob_digit;
#endif
}

inline bool is_negative(PyObject* number) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  return Py_SIZE(number) < 0;
#else
  return (reinterpret_cast<PyLongObject*>(number)->long_value.lv_tag & 3U) == 2;
#endif
}

// The count is not zero.
inline void set_digit_count(PyObject* number, std::size_t count, bool is_below_zero) noexcept {
#if PY_VERSION_HEX < 0x030C0000
  reinterpret_cast<PyVarObject*>(number)->ob_size =
      static_cast<Py_ssize_t>(is_below_zero ? -count : count);
#else
  reinterpret_cast<PyLongObject*>(number)->long_value.lv_tag =
      count << 3U | (is_below_zero ? 2U : 0U);
#endif
}

// The int must have room for the one or two digits of this value, which is not zero.
inline void write_int(PyObject* object, std::int64_t value) noexcept {
  const auto size = static_cast<std::uint64_t>(std::abs(value));
  const std::size_t count = size >> unsigned{PyLong_SHIFT} == 0 ? 1 : 2;
  set_digit_count(object, count, value < 0);
  digits_of(object)[count - 1] = static_cast<digit>(size >> unsigned{PyLong_SHIFT});
  digits_of(object)[0] = static_cast<digit>(size & PyLong_MASK);
}

// How many digits an int of its own needs for this: zero if CPython shares one, or if it is over
// two.
inline std::size_t digits_for(std::int64_t value) noexcept {
  constexpr std::int64_t kDigit = 1U << unsigned{PyLong_SHIFT};
  if (value > -kDigit && value < kDigit) {
    return is_shared_int(value) ? 0 : 1;
  }
  return value > -kDigit * kDigit && value < kDigit * kDigit ? 2 : 0;
}

// Gives an int another value, if that fits its digits.
inline bool overwrite_int(PyObject* object, std::int64_t value) noexcept {
  const std::size_t needed = digits_for(value);
  const bool fits = needed != 0 && needed <= digit_count(object);
  if (fits) {
    write_int(object, value);
  }
  return fits;
}

// Its digits and their count are still to be written. Null with an error set.
inline PyObject* new_digits(std::size_t count) noexcept {
  PyObject* const dead = count <= dead_ints.size() ? dead_ints[count - 1].pop() : nullptr;
  return dead != nullptr ? dead
                         : allocate(&PyLong_Type, sizeof(PyVarObject) + count * sizeof(digit));
}

// These three give a new reference, or null with an error set.
inline PyObject* new_character(std::int64_t code) noexcept {
  return static_cast<std::uint64_t>(code) < kCharacters.size()
             ? Ref::borrow(kCharacters[code]).release()
             : PyUnicode_FromOrdinal(static_cast<int>(code));
}

inline PyObject* new_int(std::int64_t value) noexcept {
  if (is_shared_int(value)) {
    return Ref::borrow(shared_int(value)).release();
  }
  const std::size_t needed = digits_for(value);
  if (needed == 0) {
    return PyLong_FromLongLong(value);
  }
  PyObject* const object = new_digits(needed);
  if (object != nullptr) {
    write_int(object, value);
  }
  return object;
}

// The infinities that compiled code has last found under a name, the negative one second. Programs
// use them as marks, and tell them by identity after a `min` or a `max`.
inline std::array<PyObject*, 2> named_infinities{};

inline PyObject* new_float(double value) noexcept {
  if (std::isinf(value)) [[unlikely]] {
    if (PyObject* const named = named_infinities[static_cast<std::size_t>(value < 0)]) {
      return Ref::borrow(named).release();
    }
  }
  PyObject* const object = dead_floats.pop();
  if (object == nullptr) {
    return PyFloat_FromDouble(value);
  }
  reinterpret_cast<PyFloatObject*>(object)->ob_fval = value;
  return object;
}

inline bool is_ascii(PyObject* text) noexcept { return PyUnicode_IS_COMPACT_ASCII(text) != 0; }

inline char* ascii_in(PyObject* text) noexcept {
  return reinterpret_cast<char*>(reinterpret_cast<PyASCIIObject*>(text) + 1);
}

inline std::string_view view_of(PyObject* ascii) noexcept {
  return {ascii_in(ascii), static_cast<std::size_t>(PyUnicode_GET_LENGTH(ascii))};
}

// Its characters are still to be written. CPython shares the strings that have fewer than two.
inline PyObject* new_ascii(std::size_t size) noexcept {
  if (PyObject* const dead = size < dead_texts.size() ? dead_texts[size].pop() : nullptr) {
    return dead;
  }
  PyObject* const text =
      size == 0 ? PyUnicode_New(0, 0) : allocate(&PyUnicode_Type, sizeof(PyASCIIObject) + size + 1);
  if (text != nullptr && size != 0) {
    std::memcpy(text + 1, kFreshText + 1, sizeof(PyASCIIObject) - sizeof(PyObject));
    reinterpret_cast<PyASCIIObject*>(text)->length = static_cast<Py_ssize_t>(size);
    ascii_in(text)[size] = 0;
  }
  return text;
}

// The same for bytes, of which there are at least two.
inline PyObject* new_bytes(std::size_t size) noexcept {
  PyObject* const bytes = allocate(&PyBytes_Type, offsetof(PyBytesObject, ob_sval) + size + 1);
  if (bytes != nullptr) {
    reinterpret_cast<PyVarObject*>(bytes)->ob_size = static_cast<Py_ssize_t>(size);
    *reinterpret_cast<Py_hash_t*>(reinterpret_cast<PyVarObject*>(bytes) + 1) = -1;
    PyBytes_AS_STRING(bytes)[size] = 0;
  }
  return bytes;
}

inline bool keep_text(PyObject* text) noexcept {
  auto* const head = reinterpret_cast<PyASCIIObject*>(text);
#if PY_VERSION_HEX < 0x030C0000
  const bool is_bare = head->state.interned == 0 && head->wstr == nullptr;
#else
  const bool is_bare = head->state.interned == 0;
#endif
  const bool is_kept = is_ascii(text) && is_bare && head->length > 1 &&
                       head->length < std::ssize(dead_texts) && dead_texts[head->length].push(text);
  head->hash = is_kept ? -1 : head->hash;
  return is_kept;
}

inline bool may_be_in_cycle(PyObject* object) noexcept {
  return PyTuple_CheckExact(object) ? is_tracked(object) : PyType_IS_GC(Py_TYPE(object));
}

inline void forget_hash([[maybe_unused]] PyObject* tuple) noexcept {
#if PY_VERSION_HEX >= 0x030E0000
  reinterpret_cast<PyTupleObject*>(tuple)->ob_hash = -1;
#endif
}

// Takes the references to the items, unless it fails. The collector would let go of a tuple that
// can be in no cycle, so it never gets one.
inline PyObject* new_tuple(std::span<PyObject* const> items) noexcept {
  PyObject* tuple = items.size() < dead_tuples.size() ? dead_tuples[items.size()].pop() : nullptr;
  if (tuple == nullptr) {
    tuple = items.empty() ? PyTuple_New(0)
                          : allocate_container(&PyTuple_Type, offsetof(PyTupleObject, ob_item) +
                                                                  items.size_bytes());
    if (tuple == nullptr || items.empty()) {
      return tuple;
    }
    reinterpret_cast<PyVarObject*>(tuple)->ob_size = std::ssize(items);
    forget_hash(tuple);
  }
  bool is_for_collector = false;
  PyObject** next = +reinterpret_cast<PyTupleObject*>(tuple)->ob_item;
  for (PyObject* const item : items) {
    is_for_collector |= may_be_in_cycle(item);
    *next++ = item;
  }
  if (is_for_collector) {
    track(tuple);
  }
  return tuple;
}

// The same for borrowed items.
inline PyObject* copy_to_tuple(std::span<PyObject* const> items) noexcept {
  PyObject* const tuple = new_tuple(items);
  if (tuple != nullptr) {
    for (PyObject* const item : items) {
      std::ignore = Ref::borrow(item).release();
    }
  }
  return tuple;
}

// Takes the last reference to an object that refers to no other.
inline void free_leaf(PyObject* object) noexcept {
  if (PyLong_CheckExact(object)) {
    const std::size_t place = digit_count(object) - 1;
    if (place >= dead_ints.size() || !dead_ints[place].push(object)) {
      PyObject_Free(object);
    }
    return;
  }
  const bool is_kept = PyFloat_CheckExact(object)
                           ? dead_floats.push(object)
                           : PyUnicode_CheckExact(object) && keep_text(object);
  const Ref dropped = Ref::steal(is_kept ? nullptr : object);
}

// Takes the last reference to an exact tuple, whose items are all null by now.
inline void free_empty_tuple(PyObject* tuple) noexcept {
  const auto size = static_cast<std::size_t>(Py_SIZE(tuple));
  untrack(tuple);
  forget_hash(tuple);
  if (size >= dead_tuples.size() || !dead_tuples[size].push(tuple)) {
    free_container(tuple);
  }
}

// Its items are still to be written, before any Python runs. Null with an error set.
inline PyObject* new_list(std::size_t size) noexcept {
  PyObject* list = size < dead_lists.size() ? dead_lists[size].pop() : nullptr;
  if (list == nullptr) {
    PyObject** const items = size != 0 ? PyMem_New(PyObject*, size) : nullptr;
    list = items != nullptr || size == 0 ? allocate_container(&PyList_Type, sizeof(PyListObject))
                                         : PyErr_NoMemory();
    if (list == nullptr) {
      PyMem_Free(static_cast<void*>(items));
      return nullptr;
    }
    reinterpret_cast<PyListObject*>(list)->ob_item = items;
    reinterpret_cast<PyListObject*>(list)->allocated = static_cast<Py_ssize_t>(size);
  }
  reinterpret_cast<PyVarObject*>(list)->ob_size = static_cast<Py_ssize_t>(size);
  track(list);
  return list;
}

// It is dead, and not tracked.
inline void keep_list(PyObject* object) noexcept {
  const auto* const list = reinterpret_cast<PyListObject*>(object);
  const auto room = static_cast<std::size_t>(list->allocated);
  if (room >= dead_lists.size() || !dead_lists[room].push(object)) {
    PyMem_Free(static_cast<void*>(list->ob_item));
    free_container(object);
  }
}

// Takes the last reference to an exact list, which has let go of its items.
inline void free_empty_list(PyObject* list) noexcept {
  untrack(list);
  keep_list(list);
}

// Gives a full list the room that `append` would. False if there is no memory.
inline bool grow_list(PyObject* object) noexcept {
  auto* const list = reinterpret_cast<PyListObject*>(object);
  const auto size = static_cast<std::size_t>(Py_SIZE(object)) + 1;
  const std::size_t room = (size + size / 8 + 6) & ~std::size_t{3};
  if (PyObject* const dead = room < dead_lists.size() ? dead_lists[room].pop() : nullptr) {
    auto* const other = reinterpret_cast<PyListObject*>(dead);
    for (std::size_t index = 0; index + 1 < size; ++index) {
      other->ob_item[index] = list->ob_item[index];
    }
    std::swap(list->ob_item, other->ob_item);
    std::swap(list->allocated, other->allocated);
    keep_list(dead);
    return true;
  }
  void* const items = PyMem_Realloc(static_cast<void*>(list->ob_item), room * sizeof(PyObject*));
  if (items != nullptr) {
    list->ob_item = static_cast<PyObject**>(items);
    list->allocated = static_cast<Py_ssize_t>(room);
  }
  return items != nullptr;
}

// An empty set or frozen set. Null with an error set.
inline PyObject* new_set(PyTypeObject* type) noexcept {
  PyObject* const object = allocate_container(type, sizeof(PySetObject));
  if (auto* const set = reinterpret_cast<PySetObject*>(object)) {
    std::memset(static_cast<void*>(object + 1), 0, sizeof(PySetObject) - sizeof(PyObject));
    set->mask = PySet_MINSIZE - 1;
    set->table = +set->smalltable;
    set->hash = -1;
    track(object);
  }
  return object;
}

// Takes the last reference to an exact set or frozen set, which has let go of its keys.
inline void free_empty_set(PyObject* object) noexcept {
  const auto* const set = reinterpret_cast<PySetObject*>(object);
  untrack(object);
  if (set->table != +set->smalltable) {
    PyMem_Free(set->table);
  }
  free_container(object);
}

}  // namespace pyhook::cpython
