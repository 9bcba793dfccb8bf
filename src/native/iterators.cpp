// Routines on real iterators: those of builtin containers, and builtin ones over such iterators.
#include <boost/container/small_vector.hpp>

#include "cpython/ordered_dicts.h"
#include "cpython/ranges.h"
#include "native/combinations.h"
#include "native/containers.h"
#include "native/regex.h"

namespace pyhook::native {
namespace {

using cpython::TableIterator;

// `itertools.islice`.
struct Slice {
  PyObject head;
  PyObject* iterator;
  Word next;
  Word stop;  // or -1
  Word step;
  Word passed;
};

struct DequeIterator {
  PyObject head;
  Deque::Block* block;
  Py_ssize_t index;
  PyObject* deque;
  std::size_t changes;
  Py_ssize_t left;
};

constexpr std::size_t kFewSources = 8;
constexpr Word kAll = 1ULL << 48U;  // turns

Word times(Word turns, Word factor) noexcept {
  return turns < kAll / std::max<Word>(factor, 1) ? turns * factor : kAll;
}

// A tuple that is filled again lets go of what it held.
bool pin_items(PyObject* tuple, Pins& pins) noexcept {
  return tuple == nullptr || all_in(tuple, [&](PyObject* item) { return pins.add(item); });
}

// One over a dict also raises if it finds more entries than it has left to give.
bool is_in_step(TableIterator* iterator, Word turns) noexcept {
  PyObject* const table = iterator->table;
  if (table == nullptr || !PyDict_Check(table)) {
    return table == nullptr || PySet_GET_SIZE(table) == iterator->size;
  }
  Py_ssize_t position = iterator->position;
  Py_ssize_t left = iterator->left();
  while (left >= 0 && iterator->left() < turns &&
         cpython::next_in_dict(table, position).value != nullptr) {
    --left;
  }
  return PyDict_GET_SIZE(table) == iterator->size && left >= 0;
}

bool is_in_step_with_deque(PyObject* iterator) noexcept {
  const auto* const over = reinterpret_cast<DequeIterator*>(iterator);
  return as_deque(over->deque)->changes == over->changes;
}

bool may_advance(PyObject* iterator, Pins& pins, Word turns, int depth = 0) noexcept;

// It takes its iterables from a list or a tuple, and passes over those that are empty.
bool may_advance_chain(PyObject* chain, Pins& pins, Word turns, int depth) noexcept {
  PyObject* const source = field(chain, 0);
  PyObject* const active = field(chain, 1);
  if (source == nullptr) {
    return true;
  }
  if ((!Py_IS_TYPE(source, &PyTupleIter_Type) && !Py_IS_TYPE(source, &PyListIter_Type)) ||
      (active != nullptr && !(may_advance(active, pins, turns, depth) && pins.add(active)))) {
    return false;
  }
  const auto* const rest = reinterpret_cast<SequenceIterator*>(source);
  for (Word at = rest->index; rest->sequence != nullptr && at < Py_SIZE(rest->sequence); ++at) {
    PyObject* const next = elements_of(rest->sequence)[at];
    if (at < 0 || !is_container(next) || PyRange_Check(next)) {
      return false;
    }
    turns -= PyObject_Size(next);
    if (turns <= 0) {
      break;
    }
  }
  return pins.add(rest->sequence);
}

// Whether so many turns can neither raise nor run Python. This pins all that it may let go of.
bool may_advance(PyObject* iterator, Pins& pins, Word turns, int depth) noexcept {
  constexpr int kDeepest = 6;
  PyTypeObject* const type = Py_TYPE(iterator);
  const auto inner = [&](PyObject* each, Word taken) {
    return each == nullptr ||
           (depth < kDeepest && may_advance(each, pins, std::min(taken, kAll), depth + 1));
  };
  if (type == &PyListIter_Type || type == &PyTupleIter_Type || type == &PyListRevIter_Type) {
    return pins.add(reinterpret_cast<SequenceIterator*>(iterator)->sequence);
  }
  if (type == &PyDictIterKey_Type || type == &PyDictIterValue_Type ||
      type == &PyDictIterItem_Type || type == &PySetIter_Type) {
    auto* const over = reinterpret_cast<TableIterator*>(iterator);
    return is_in_step(over, turns) && pin_items(over->pair(), pins) && pins.add(over->table);
  }
  if (type == &PyDictRevIterKey_Type || type == &PyDictRevIterValue_Type ||
      type == &PyDictRevIterItem_Type) {
    auto* const over = reinterpret_cast<TableIterator*>(iterator);
    return (over->table == nullptr || PyDict_GET_SIZE(over->table) == over->size) &&
           pin_items(over->pair(), pins) && pins.add(over->table);
  }
  if (type == &PyRangeIter_Type || type == &PyLongRangeIter_Type || combining_kind(type) >= 0) {
    return true;
  }
  if (type == &PyEnum_Type) {
    return inner(field(iterator, 1), turns) && pin_items(field(iterator, 2), pins);
  }
  if (type == &PyZip_Type) {
    const auto* const zip = reinterpret_cast<Zip*>(iterator);
    // Two of its iterators may be the same one.
    return zip->is_strict == 0 &&
           all_in(zip->iterators,
                  [&](PyObject* each) { return inner(each, times(turns, zip->count)); }) &&
           pin_items(zip->result, pins);
  }
  if (type == &PyReversed_Type) {
    PyObject* const sequence = reinterpret_cast<SequenceIterator*>(iterator)->sequence;
    return sequence == nullptr ||
           ((PyTuple_CheckExact(sequence) || PyUnicode_CheckExact(sequence) ||
             PyBytes_CheckExact(sequence)) &&
            pins.add(sequence));
  }
  const Library kind = cpython::library_type(type);
  if (type == &PyUnicodeIter_Type || type == &PyBytesIter_Type || kind == Library::ascii_iterator) {
    return pins.add(reinterpret_cast<SequenceIterator*>(iterator)->sequence);
  }
  if (kind == Library::deque_iterator || kind == Library::deque_reverse_iterator) {
    return is_in_step_with_deque(iterator);
  }
  if (kind == Library::islice) {
    const auto* const slice = reinterpret_cast<Slice*>(iterator);
    const Word most = std::min(slice->next - slice->passed, kAll) + times(turns, slice->step);
    const Word taken =
        slice->stop < 0 ? most : std::min(most, std::max(slice->stop, slice->next) - slice->passed);
    return inner(slice->iterator, taken) && pins.add(slice->iterator);
  }
  if (kind == Library::chain) {
    return depth < kDeepest && may_advance_chain(iterator, pins, turns, depth + 1);
  }
  // One that never ends must not be run through, since nothing could interrupt that.
  if (kind == Library::count) {
    return turns < kAll && field(iterator, 1) == nullptr;  // It still counts in a word.
  }
  if (kind == Library::repeat) {
    return turns < kAll || reinterpret_cast<Word>(field(iterator, 1)) >= 0;
  }
  const auto is_dropped_safely = [&](PyObject* each, Word taken) {
    return inner(each, taken) && pins.add(each);
  };
  if (kind == Library::cycle) {
    return turns < kAll && is_dropped_safely(field(iterator, 0), turns);
  }
  if (kind == Library::pairwise) {
    const bool reuses_pair =
        std::cmp_greater(type->tp_basicsize, sizeof(PyObject) + 2 * sizeof(Word));
    return is_dropped_safely(field(iterator, 0), turns + 1) && pins.add(field(iterator, 1)) &&
           pin_items(reuses_pair ? field(iterator, 2) : nullptr, pins);
  }
  if (kind == Library::zip_longest) {
    PyObject* const sources = field(iterator, 2);
    const Word taken = times(turns, Py_SIZE(sources));
    return all_in(sources, [&](PyObject* each) { return is_dropped_safely(each, taken); }) &&
           pin_items(field(iterator, 3), pins);
  }
  return false;
}

// The next item of one over a list or a tuple, borrowed. Null for another, or at its end.
PyObject* take_item(PyObject* iterator) noexcept {
  auto* const over = reinterpret_cast<SequenceIterator*>(iterator);
  const bool has_more =
      (Py_IS_TYPE(iterator, &PyListIter_Type) || Py_IS_TYPE(iterator, &PyTupleIter_Type)) &&
      over->sequence != nullptr && over->index >= 0 && over->index < Py_SIZE(over->sequence);
  return has_more ? elements_of(over->sequence)[over->index++] : nullptr;
}

// The same for one that goes backwards over a list.
PyObject* take_reversed(PyObject* iterator) noexcept {
  auto* const over = reinterpret_cast<SequenceIterator*>(iterator);
  const bool has_more = Py_IS_TYPE(iterator, &PyListRevIter_Type) && over->sequence != nullptr &&
                        over->index >= 0 && over->index < Py_SIZE(over->sequence);
  return has_more ? items_of(over->sequence)[over->index--] : nullptr;
}

// Whether so many turns give items and let go of none.
bool is_ready(PyObject* iterator, Word turns = 1) noexcept {
  const auto has_more = [=] {  // A string's length lies where a list's does.
    const auto* const over = reinterpret_cast<SequenceIterator*>(iterator);
    return over->sequence != nullptr && over->index >= 0 &&
           over->index <= Py_SIZE(over->sequence) - turns;
  };
  const auto word = [iterator](std::size_t at) {
    return reinterpret_cast<Word>(field(iterator, at));
  };
  if (Py_IS_TYPE(iterator, &PyListIter_Type) || Py_IS_TYPE(iterator, &PyTupleIter_Type) ||
      Py_IS_TYPE(iterator, &PyBytesIter_Type)) {
    return has_more();
  }
  switch (library_of(iterator)) {
    case Library::ascii_iterator:
      return has_more();
    case Library::deque_iterator:
      return is_in_step_with_deque(iterator) &&
             reinterpret_cast<DequeIterator*>(iterator)->left >= turns;
    case Library::count:
      return field(iterator, 1) == nullptr && word(0) < kAll;
    case Library::repeat:
      return word(1) < 0 || word(1) >= turns;
    case Library::cycle:
      return field(iterator, 0) == nullptr && Py_SIZE(field(iterator, 1)) != 0;
    default:
      return Py_IS_TYPE(iterator, &PyRangeIter_Type) &&
             cpython::range_state(iterator).length >= turns;
  }
}

// For one that is ready. It gives a new reference.
PyObject* take_ready(PyObject* iterator) noexcept {
  PyObject* const item = take_item(iterator);
  return item != nullptr ? Ref::borrow(item).release()
                         : or_abort(Py_TYPE(iterator)->tp_iternext(iterator));
}

// A new tuple, if each of these iterators has an item ready. Otherwise none of them moves.
PyObject* take_zipped(Run* run, PyObject* iterators) noexcept {
  const std::span sources = elements_of(iterators);
  const auto is_fit = [sources](PyObject* each) {
    if (each == nullptr || Py_REFCNT(each) == 1) {
      return each != nullptr && is_ready(each);
    }
    // It may stand there several times, as in `zip(*[items] * 3)`.
    const bool are_few = sources.size() <= kFewSources;
    return is_ready(each, are_few ? std::ranges::count(sources, each) : std::ssize(sources));
  };
  if (sources.empty() || !std::ranges::all_of(sources, is_fit)) {
    return nullptr;
  }
  boost::container::small_vector<PyObject*, kFewSources> items;
  std::ranges::transform(sources, std::back_inserter(items), take_ready);
  run->note_allocation();
  return or_abort(cpython::new_tuple(std::span(items.data(), items.size())));
}

// The same for `itertools.pairwise`, once it has an earlier item.
PyObject* take_neighbours(Run* run, PyObject* iterator) noexcept {
  PyObject* const source = field(iterator, 0);
  if (source == nullptr || field(iterator, 1) == nullptr || !is_ready(source)) {
    return nullptr;
  }
  PyObject* const item = take_ready(source);
  run->note_allocation();
  PyObject* const earlier = std::exchange(field(iterator, 1), Ref::borrow(item).release());
  return or_abort(cpython::new_tuple(std::array{earlier, item}));
}

// The turn of a builtin iterator over others, where that only passes on items. Otherwise null.
PyObject* take_through(Run* run, PyObject* iterator) noexcept {
  if (Py_IS_TYPE(iterator, &PyZip_Type)) {
    return take_zipped(run, reinterpret_cast<Zip*>(iterator)->iterators);
  }
  switch (library_of(iterator)) {
    case Library::zip_longest:
      // The first of these is the count of its live iterators, which an error sets to zero.
      return field(iterator, 1) != nullptr ? take_zipped(run, field(iterator, 2)) : nullptr;
    case Library::pairwise:
      return take_neighbours(run, iterator);
    case Library::chain: {
      PyObject* const active = field(iterator, 0) != nullptr ? field(iterator, 1) : nullptr;
      return active != nullptr && is_ready(active) ? take_ready(active) : nullptr;
    }
    case Library::islice: {
      auto* const slice = reinterpret_cast<Slice*>(iterator);
      if (slice->iterator == nullptr || slice->step != 1 || slice->passed != slice->next ||
          slice->passed >= (slice->stop < 0 ? kAll : slice->stop) || !is_ready(slice->iterator)) {
        return nullptr;
      }
      slice->next = ++slice->passed;
      return take_ready(slice->iterator);
    }
    default:
      return is_ready(iterator) ? take_ready(iterator) : nullptr;
  }
}

// Whether it is one over an exact string or bytes, whose freeing runs no Python.
bool is_in_text(PyObject* iterator) noexcept {
  if (library_of(iterator) != Library::ascii_iterator && !Py_IS_TYPE(iterator, &PyBytesIter_Type)) {
    return false;
  }
  PyObject* const text = reinterpret_cast<SequenceIterator*>(iterator)->sequence;
  return text == nullptr || PyUnicode_CheckExact(text) || PyBytes_CheckExact(text);
}

PyObject* next_of_ordered(Run* run, PyObject* iterator, PyObject* end) noexcept {
  const auto [key, value, has_ended, dropped] = cpython::next_in_order(iterator);
  if (dropped != nullptr) {
    run->drop(dropped);
  }
  if (key == nullptr || value == nullptr) {
    return has_ended ? end : Ref::borrow(key != nullptr ? key : value).release();
  }
  run->note_allocation();
  return or_abort(cpython::copy_to_tuple(std::array{key, value}));
}

[[gnu::noinline]] PyObject* next_of_other(Run* run, PyObject* iterator, PyObject* end) noexcept {
  if (auto* const over = reinterpret_cast<SequenceIterator*>(iterator);
      (Py_IS_TYPE(iterator, &PyListIter_Type) || Py_IS_TYPE(iterator, &PyTupleIter_Type)) &&
      PY_VERSION_HEX < 0x030E0000) {  // It has come to its end.
    over->index = -1;                 // That is all that a list's iterator looks at in 3.13.
    if (PyObject* const sequence = std::exchange(over->sequence, nullptr)) {
      run->drop(sequence);
    }
    return end;
  }
  if (PyObject* const item = take_reversed(iterator)) {
    return Ref::borrow(item).release();
  }
  if (Py_IS_TYPE(iterator, &PyRangeIter_Type)) {
    PyObject* const item = PyRangeIter_Type.tp_iternext(iterator);
    return item != nullptr || PyErr_Occurred() != nullptr ? or_clear(item) : end;
  }
  if (Py_IS_TYPE(iterator, &PyODictIter_Type)) {
    return next_of_ordered(run, iterator, end);
  }
  if (PyObject* const item = take_through(run, iterator)) {
    return item;
  }
  if (Py_IS_TYPE(iterator, &PyDictIterKey_Type) || Py_IS_TYPE(iterator, &PyDictIterValue_Type) ||
      Py_IS_TYPE(iterator, &PySetIter_Type)) {
    auto* const over = reinterpret_cast<TableIterator*>(iterator);
    if (over->table != nullptr && Py_REFCNT(over->table) > 1 && is_in_step(over, 1)) {
      PyObject* const item = Py_TYPE(iterator)->tp_iternext(iterator);
      return item != nullptr ? item : end;
    }
  }
  if (Py_IS_TYPE(iterator, &PyDictRevIterKey_Type) ||
      Py_IS_TYPE(iterator, &PyDictRevIterValue_Type)) {
    const auto* const over = reinterpret_cast<TableIterator*>(iterator);
    if (over->table != nullptr && Py_REFCNT(over->table) > 1 &&
        PyDict_GET_SIZE(over->table) == over->size) {
      PyObject* const item = Py_TYPE(iterator)->tp_iternext(iterator);
      return item != nullptr ? item : end;
    }
  }
  if (Py_IS_TYPE(iterator, &PyCallIter_Type)) {
    Ref match = Ref::steal(regex::next_match(*run, iterator));
    return match.get() != Py_None ? match.release() : end;
  }
  const bool is_over_deque = library_of(iterator) == Library::deque_iterator;
  if (is_over_deque ? is_in_step_with_deque(iterator) : is_in_text(iterator)) {
    return ask_for_item(run, iterator, end);
  }
  if (auto* const numbered = reinterpret_cast<Enumerate*>(iterator);
      Py_IS_TYPE(iterator, &PyEnum_Type) && numbered->index < kAll) {
    PyObject* const forwards = take_item(numbered->iterator);
    if (PyObject* const item = forwards != nullptr ? forwards : take_reversed(numbered->iterator)) {
      run->note_allocation();
      return or_abort(cpython::new_tuple(
          std::array{or_abort(cpython::new_int(numbered->index++)), Ref::borrow(item).release()}));
    }
  }
  if (const Word kind = combining_kind(Py_TYPE(iterator)); kind >= 0) {
    return next_combination(run, iterator, end, kind, 1);
  }
  Pins pins(run);
  return may_advance(iterator, pins, 1) ? ask_for_item(run, iterator, end) : nullptr;
}

// The next item, or `end` with no reference of its own.
PyObject* iterator_next(Run* run, PyObject* iterator, PyObject* end) noexcept {
  PyObject* const item = take_item(iterator);
  return item != nullptr ? Ref::borrow(item).release() : next_of_other(run, iterator, end);
}

// A new reference in either case. `otherwise` may be null.
PyObject* iterator_next_or(Run* run, PyObject* iterator, PyObject* otherwise) noexcept {
  static PyObject end;
  // To find the end of a zip takes items, so the interpreter could not do it again.
  if (otherwise == nullptr &&
      (Py_IS_TYPE(iterator, &PyZip_Type) || Py_IS_TYPE(iterator, &PyEnum_Type))) {
    return nullptr;
  }
  PyObject* const item = iterator_next(run, iterator, &end);
  return item != &end ? item : Ref::borrow(otherwise).release();
}

// For the tuple that an iterator fills again and again, once typed code has taken that over.
// Otherwise its last items would live until the loop ends.
void empty_result(PyObject* tuple) noexcept {
  for (PyObject*& item : Py_REFCNT(tuple) == 1 ? elements_of(tuple) : std::span<PyObject*>()) {
    if (Py_REFCNT(item) > 1) {
      const Ref dropped = Ref::steal(std::exchange(item, Ref::borrow(Py_None).release()));
    }
  }
}

// `maker(*sources)`, for one of the builtin iterators that take any number of containers.
PyObject* iterate_over_all(Run* run, PyObject* maker, PyObject* sources) noexcept {
  const Allocating allocating(run);
  const std::span all = elements_of(sources);
  return std::ranges::all_of(all, is_container)
             ? or_clear(PyObject_Vectorcall(maker, all.data(), all.size(), nullptr))
             : nullptr;
}

// These two take the reference to the table.
PyObject* box_view(Run* run, PyTypeObject* type, PyObject* dict) noexcept {
  run->note_allocation();
  PyObject* const view = or_abort(cpython::allocate_container(type, type->tp_basicsize));
  field(view, 0) = dict;
  cpython::track(view);
  return view;
}

// The type is that of a view, or else `set`. A subclass's own `__iter__` has no say any more.
PyObject* box_scanning(Run* run, PyTypeObject* type, PyObject* table, Word size, Word position,
                       Word left) noexcept {
  const Allocating allocating(run);
  const Ref source = Ref::steal(type == &PySet_Type ? table : box_view(run, type, table));
  auto* const iterator = reinterpret_cast<TableIterator*>(or_abort(type->tp_iter(source.get())));
  iterator->size = size;
  iterator->position = position;
  iterator->left() = left;
  return &iterator->head;
}

const Routines kRoutines{symbol("box_view", box_view),
                         symbol("box_scanning", box_scanning),
                         symbol("behind_next", behind_next),
                         symbol("empty_result", empty_result),
                         symbol("iterate_over_all", iterate_over_all),
                         symbol("iterator_next", iterator_next),
                         symbol("iterator_next_or", iterator_next_or)};

}  // namespace

PyObject* behind_next(PyObject* wrapper) noexcept {
  const auto* const descriptor = reinterpret_cast<PyWrapperDescrObject*>(field(wrapper, 0));
  PyObject* const iterator = field(wrapper, 1);
  // The generators' slot is replaced once one of them is marked, and their descriptor is not.
  const bool is_next =
      PyGen_CheckExact(iterator)
          ? descriptor->d_base->offset == offsetof(PyTypeObject, tp_iternext)
          : descriptor->d_wrapped == reinterpret_cast<void*>(Py_TYPE(iterator)->tp_iternext);
  return is_next ? iterator : nullptr;
}

bool may_run_through(PyObject* source, Pins& pins) noexcept {
  return is_container(source) || may_advance(source, pins, kAll);
}

PyObject* resume_iterator(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* view = nullptr;
  PyObject* table = nullptr;
  Py_ssize_t size = 0;
  Py_ssize_t position = 0;
  Py_ssize_t left = 0;
  if (PyArg_ParseTuple(arguments, "OOnnn", &view, &table, &size, &position, &left) == 0) {
    return nullptr;
  }
  const Ref source =
      view == Py_None ? Ref::borrow(table) : Ref::steal(PyObject_CallOneArg(view, table));
  // A subclass's own `__iter__` may have changed since the loop began.
  const getiterfunc iterate = view == Py_None ? PySet_Type.tp_iter : PyObject_GetIter;
  PyObject* const made = source ? iterate(source.get()) : nullptr;
  if (auto* const iterator = reinterpret_cast<TableIterator*>(made)) {
    iterator->size = size;
    iterator->position = position;
    iterator->left() = left;
  }
  return made;
}

}  // namespace pyhook::native
