// What the routines on containers share. They borrow their operands.
#pragma once

#include <functional>

#include "cpython/tables.h"
#include "native/objects.h"

namespace pyhook::native {

using cpython::Answer;
using cpython::elements_of;
using cpython::Key;
using cpython::kNo;
using cpython::kUnknown;
using cpython::kYes;
using cpython::Library;
using cpython::library_of;
using cpython::Use;

struct Deque {
  static constexpr Word kBlockSize = 64;
  struct Block {
    Block* left;
    std::array<PyObject*, kBlockSize> items;
    Block* right;
  };

  PyVarObject head;
  Block* first_block;
  Block* last_block;
  Word first_index;
  Word last_index;
  std::size_t changes;
  Word longest;  // or -1
};

inline Deque* as_deque(PyObject* object) noexcept { return reinterpret_cast<Deque*>(object); }
inline bool is_deque(PyObject* object) noexcept {
  return cpython::library_of(object) == cpython::Library::deque;
}

// The dict of a view of its keys, values or items.
inline PyObject* viewed(PyObject* view) noexcept { return *reinterpret_cast<PyObject**>(view + 1); }

inline Ref box_key(Run* run, Key key) noexcept {
  if (key.is_tuple()) {
    run->note_allocation();
  }
  return key.box();
}

// Keeps objects alive while CPython lets go of them, and then drops them in the same order.
class Pins {
 public:
  explicit Pins(Run* run) noexcept : run_(run), first_(stack().size()) {}
  Pins(const Pins&) = delete;
  Pins& operator=(const Pins&) = delete;
  ~Pins() {
    for (PyObject* const object : std::span(stack()).subspan(first_)) {
      run_->drop(object);
    }
    stack().resize(first_);
  }

  // Gives true, so that it can stand in a condition.
  bool add(PyObject* object) noexcept {
    if (object != nullptr) {
      stack().push_back(Ref::borrow(object).release());
    }
    return true;
  }

 private:
  // No Python runs while it is in use, and so no other thread.
  static std::vector<PyObject*>& stack() noexcept {
    static auto* const all = new std::vector<PyObject*>;
    return *all;
  }

  Run* run_;
  std::size_t first_;
};

// A subclass passes for its base if it is iterated over and measured in the same way.
inline bool acts_as(PyObject* object, PyTypeObject& base) noexcept {
  static PyObject* const name = cpython::intern("__len__");
  PyTypeObject* const type = Py_TYPE(object);
  return type == &base || (type->tp_iter == base.tp_iter && PyType_IsSubtype(type, &base) != 0 &&
                           cpython::class_lookup(type, name) == cpython::class_lookup(&base, name));
}

// Whether `visit` gives true for each key and value.
template <class Visit>
bool all_in_dict(PyObject* dict, Visit visit) noexcept {
  for (Py_ssize_t position = 0;;) {
    const auto [key, value] = cpython::next_in_dict(dict, position);
    if (value == nullptr || !visit(key, value)) {
      return value == nullptr;
    }
  }
}

// The same for what iterating would give. False also for any other than a container that holds it.
template <class Visit>
bool all_in(PyObject* source, Visit visit) noexcept {
  if (PyAnySet_CheckExact(source)) {
    return cpython::all_in_set(source, [&](PyObject* key, Py_hash_t) { return visit(key); });
  }
  if (acts_as(source, PyList_Type) || acts_as(source, PyTuple_Type)) {
    return std::ranges::all_of(elements_of(source), std::ref(visit));
  }
  const bool is_values = Py_IS_TYPE(source, &PyDictValues_Type);
  const bool is_view = is_values || Py_IS_TYPE(source, &PyDictKeys_Type);
  if (is_view || acts_as(source, PyDict_Type)) {
    return all_in_dict(is_view ? viewed(source) : source, [&](PyObject* key, PyObject* value) {
      return visit(is_values ? value : key);
    });
  }
  if (!is_deque(source)) {
    return false;
  }
  const Deque::Block* block = as_deque(source)->first_block;
  for (Word left = Py_SIZE(source), index = as_deque(source)->first_index; left > 0;
       --left, ++index) {
    if (index == Deque::kBlockSize) {
      block = block->right;
      index = 0;
    }
    if (!visit(block->items[index])) {
      return false;
    }
  }
  return true;
}

// CPython's own turn, which must run no Python. It gives `end` with no reference of its own.
[[gnu::noinline]] inline PyObject* ask_for_item(Run* run, PyObject* iterator,
                                                PyObject* end) noexcept {
  const Allocating allocating(run);
  PyObject* const item = Py_TYPE(iterator)->tp_iternext(iterator);
  return item != nullptr || PyErr_Occurred() != nullptr ? or_clear(item) : end;
}

// Of the commonest containers. Null for another, with no error set.
PyObject* list_of(PyObject* source) noexcept;
// Whether it is a builtin container, which iterating over does not change.
bool is_container(PyObject* source) noexcept;
// Whether it is one, and all that it gives is plain.
bool has_plain_items(PyObject* source, Use use) noexcept;
// Whether running through it can neither raise nor run Python, given these pins.
bool may_run_through(PyObject* source, Pins& pins) noexcept;

// The iterator of a method wrapper that is its own type's `__next__`, borrowed.
PyObject* behind_next(PyObject* wrapper) noexcept;

// Takes `dict.keys` or its kin, or None for a set; the table; its size; the position; and the
// count of items left. Gives the real iterator.
PyObject* resume_iterator(PyObject* module, PyObject* arguments) noexcept;

// Whether it is long, and likely to hold one object many times in a row.
inline bool has_runs(std::span<PyObject* const> items) noexcept {
  constexpr std::size_t kLong = 32;
  const std::size_t third = items.size() / 3;
  return items.size() >= kLong && items[third] == items[third + 1] &&
         items[third] == items[third + 2] && items[2 * third] == items[2 * third + 1] &&
         items[2 * third] == items[2 * third + 2];
}

}  // namespace pyhook::native
