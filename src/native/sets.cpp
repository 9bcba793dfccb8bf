// Routines on sets. CPython's own code adds the keys, so that their order is its order.
#include "native/comparers.h"

namespace pyhook::native {
namespace {

using cpython::set_is_within;
using cpython::SetEntry;

// No other key has its hash, so CPython compares nothing when it finds a place for a stand-in.
Word add_unequalled(PyObject* set, Ref key) noexcept {
  const Py_hash_t hash = cpython::plain_hash(key.get());
  const Ref stand_in = hash != -1 ? stand_in_for(key.get(), hash) : Ref();
  if (succeeded(stand_in ? PySet_Add(set, stand_in.get()) : -1) == 0) {
    return 0;
  }
  setentry* const place = cpython::find_in_set(set, stand_in.get(), hash).place;
  const Ref replaced = Ref::steal(std::exchange(place->key, key.release()));
  return 1;
}

Word set_add(Run* run, PyObject* set, void* pointer, Word word) noexcept {
  const SetEntry entry = cpython::find_in_set(set, {pointer, word});
  if (entry.is_found != kNo) {
    return static_cast<Word>(entry.is_found == kYes);
  }
  const Ref key = box_key(run, {pointer, word});
  return !key                                           ? 0
         : cpython::add_in_place(set, entry, key.get()) ? 1
         : cpython::has_comparers()                     ? add_unequalled(set, key)
                                                        : succeeded(PySet_Add(set, key.get()));
}

Word set_discard(Run* run, PyObject* set, void* pointer, Word word, Word may_lack) noexcept {
  const SetEntry entry = cpython::find_in_set(set, {pointer, word});
  if (entry.is_found != kYes) {
    return entry.is_found == kNo ? may_lack : 0;
  }
  run->drop(cpython::remove_from_set(set, entry.place).release());
  return 1;
}

PyObject* new_set(Run* run, PyObject* const* keys, Word count) noexcept {
  const Allocating allocating(run);
  Ref set = Ref::steal(or_clear(cpython::new_set(&PySet_Type)));
  const auto add = [&](PyObject* key) { return set_add(run, set.get(), key, 0) != 0; };
  return set && std::ranges::all_of(std::span(keys, count), add) ? set.release() : nullptr;
}

// Whether the source's items can be looked up in the set, added to it and taken out of it. This
// takes time in proportion to the source, however large the set is.
Word set_takes(PyObject* set, PyObject* source) noexcept {
  const auto is_plain = [](PyObject* key, Py_hash_t /*hash*/) {
    return cpython::is_plain(key, Use::key);
  };
  if (!has_plain_items(source, Use::key)) {
    return 0;
  }
  const auto has_no_odd_rival = [set](PyObject* key) {
    return cpython::has_plain_rivals(set, cpython::plain_hash(key));
  };
  const bool is_large =
      !PyRange_Check(source) && PySet_GET_SIZE(set) > 2 * PyObject_Size(source) + 8;
  return static_cast<Word>((is_large && all_in(source, has_no_odd_rival)) ||
                           cpython::all_in_set(set, is_plain));
}

// The same for two sets, of which CPython runs through the smaller.
Word sets_meet(PyObject* one, PyObject* other) noexcept {
  return PySet_GET_SIZE(one) < PySet_GET_SIZE(other) ? set_takes(other, one)
                                                     : set_takes(one, other);
}

// Those keys of the source for which the other set gives this answer.
PyObject* set_of_some(Run* run, PyTypeObject* type, PyObject* source, PyObject* other,
                      Answer wanted) noexcept {
  Ref made = Ref::steal(or_clear(cpython::new_set(type)));
  const auto add_if_wanted = [&](PyObject* key, Py_hash_t hash) {
    const Answer is_common = cpython::find_in_set(other, key, hash).is_found;
    if (is_common != wanted) {
      return is_common != kUnknown;
    }
    const SetEntry entry = cpython::find_in_set(made.get(), key, hash);
    return entry.is_found == kNo &&
           (cpython::add_in_place(made.get(), entry, key) ||
            (cpython::plain_hash(key) == hash && set_add(run, made.get(), key, 0) != 0));
  };
  return made && cpython::all_in_set(source, add_if_wanted) ? made.release() : nullptr;
}

// `one & other`, by the same steps as CPython's.
PyObject* set_intersection(Run* run, PyObject* one, PyObject* other) noexcept {
  const Allocating allocating(run);
  if (one == other) {
    return or_clear((PyFrozenSet_CheckExact(one) ? PyFrozenSet_New : PySet_New)(one));
  }
  const bool is_larger = PySet_GET_SIZE(other) > PySet_GET_SIZE(one);
  return set_of_some(run, Py_TYPE(one), is_larger ? one : other, is_larger ? other : one, kYes);
}

// `one - other`, by the same steps as CPython's. It is given the operator for its other way.
PyObject* set_difference(Run* run, PyObject* subtract, PyObject* one, PyObject* other) noexcept {
  const Allocating allocating(run);
  if (PySet_GET_SIZE(one) / 4 > PySet_GET_SIZE(other)) {
    const std::array operands{one, other};
    return set_takes(one, other) != 0
               ? or_clear(PyObject_Vectorcall(subtract, operands.data(), 2, nullptr))
               : nullptr;
  }
  return set_of_some(run, Py_TYPE(one), one, other, kNo);
}

// Of a container that is no set or dict, whose items CPython adds one by one.
PyObject* set_of_items(Run* run, PyTypeObject* type, PyObject* source) noexcept {
  const Allocating allocating(run);
  Ref items = is_sequence(source) ? Ref::borrow(source) : Ref::steal(list_of(source));
  if (!items) {
    items = Ref::steal(or_clear(PySequence_List(source)));
  }
  Ref set = Ref::steal(items ? or_clear(cpython::new_set(type)) : nullptr);
  const auto add = [&](PyObject* key) { return set_add(run, set.get(), key, 0) != 0; };
  const bool is_made = set && std::ranges::all_of(elements_of(items.get()), add);
  if (items) {
    run->drop(items.release());
  }
  return is_made ? set.release() : nullptr;
}

Answer set_compare(PyObject* left, PyObject* right, Word relation) noexcept {
  const Word more = PySet_GET_SIZE(right) - PySet_GET_SIZE(left);
  if (relation == Py_EQ || relation == Py_NE) {
    const Answer same = more == 0 ? set_is_within(left, right) : kNo;
    return relation == Py_EQ || same == kUnknown ? same : cpython::answer(same == kNo);
  }
  if (more == 0 && (relation == Py_LT || relation == Py_GT)) {
    return kNo;
  }
  return relation == Py_LT || relation == Py_LE ? set_is_within(left, right)
                                                : set_is_within(right, left);
}

// As `dict_advance` and `dict_key_before`.
Word set_advance(PyObject* object, Word position) noexcept {
  const auto* const set = reinterpret_cast<PySetObject*>(object);
  const auto is_taken = [set](Word at) {
    return static_cast<unsigned>(set->table[at].key != nullptr) &
           static_cast<unsigned>(set->table[at].hash != -1);
  };
  // A branch for each entry would be mispredicted all the time.
  constexpr Word kStretch = 4;
  for (Word first = position / kStretch * kStretch; first <= set->mask;
       position = first += kStretch) {
    const unsigned taken = is_taken(first) + 2 * is_taken(first + 1) + 4 * is_taken(first + 2) +
                           8 * is_taken(first + 3);
    if (const unsigned ahead = taken >> static_cast<unsigned>(position - first)) {
      return position + std::countr_zero(ahead) + 1;
    }
  }
  return 0;
}

PyObject* set_key_before(PyObject* set, Word after) noexcept {
  return reinterpret_cast<PySetObject*>(set)->table[after - 1].key;
}

const Routines kRoutines{
    symbol("set_contains", cpython::set_has),
    symbol("set_has_character", cpython::set_has_character),
    symbol("set_add", set_add),
    symbol("set_discard", set_discard),
    symbol("new_set", new_set),
    symbol("set_takes", set_takes),
    symbol("sets_meet", sets_meet),
    symbol("set_difference", set_difference),
    symbol("set_of_items", set_of_items),
    symbol("set_intersection", set_intersection),
    symbol("set_compare", set_compare),
    symbol("set_advance", set_advance),
    symbol("set_key_before", set_key_before),
};

}  // namespace
}  // namespace pyhook::native
