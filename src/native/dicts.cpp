// Routines on dicts. Each takes a key as the two words of a `Key`.
#include "cpython/namespaces.h"
#include "cpython/small_dicts.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

using cpython::DictEntry;

Word insert(Run* run, PyObject* dict, Key key, Py_hash_t hash, PyObject* value) noexcept {
  const Ref boxed = box_key(run, key);
  // Compiled code takes it that only a string is ever added to a namespace.
  const bool is_expected = boxed && (PyUnicode_Check(boxed.get()) || PyDict_GET_SIZE(dict) == 0 ||
                                     cpython::version_of_keys(dict, false) == 0);
  if (is_expected && PyDict_GET_SIZE(dict) == 0) {
    cpython::reuse_first_table(dict, boxed.get());
  }
  if (!is_expected || cpython::append_to_dict(dict, boxed.get(), hash, value)) {
    return static_cast<Word>(is_expected);
  }
  return succeeded(cpython::store_in_dict(dict, boxed.get(), hash, value));
}

Word store_at(Run* run, PyObject* dict, Key key, const DictEntry& entry, PyObject* value) noexcept {
  if (entry.is_found != kYes) {
    return entry.is_found == kNo ? insert(run, dict, key, entry.hash, value) : 0;
  }
  // Otherwise the collector may have to start tracking the dict.
  const bool is_tracked_enough = !PyType_IS_GC(Py_TYPE(value)) || cpython::is_tracked(dict);
  if (is_tracked_enough && cpython::note_change(dict)) {
    run->drop(std::exchange(*entry.slot, Ref::borrow(value).release()));
    return 1;
  }
  Ref old = Ref::borrow(entry.value);
  const Word status = succeeded(cpython::store_in_dict(dict, entry.key, entry.hash, value));
  run->drop(old.release());
  return status;
}

Word dict_store(Run* run, PyObject* dict, void* pointer, Word word, PyObject* value) noexcept {
  const Key key{pointer, word};
  return store_at(run, dict, key, cpython::find_to_change(dict, key), value);
}

// A float that only the dict refers to is changed in place.
Word dict_store_float(Run* run, PyObject* dict, void* pointer, Word word, double value) noexcept {
  const Key key{pointer, word};
  const DictEntry entry = cpython::find_to_change(dict, key);
  if (entry.is_found == kYes && PyFloat_CheckExact(entry.value) && Py_REFCNT(entry.value) == 1 &&
      cpython::note_change(dict)) {
    reinterpret_cast<PyFloatObject*>(entry.value)->ob_fval = value;
    return 1;
  }
  const Ref boxed = Ref::steal(or_clear(cpython::new_float(value)));
  return boxed ? store_at(run, dict, key, entry, boxed.get()) : 0;
}

// The same for an int.
Word dict_store_int(Run* run, PyObject* dict, void* pointer, Word word, Word value) noexcept {
  const Key key{pointer, word};
  const DictEntry entry = cpython::find_to_change(dict, key);
  if (entry.is_found == kYes && PyLong_CheckExact(entry.value) && Py_REFCNT(entry.value) == 1 &&
      cpython::note_change(dict) && cpython::overwrite_int(entry.value, value)) {
    return 1;
  }
  const Ref boxed = Ref::steal(or_clear(cpython::new_int(value)));
  return boxed ? store_at(run, dict, key, entry, boxed.get()) : 0;
}

// Gives a borrowed value.
PyObject* dict_set_default(Run* run, PyObject* dict, void* pointer, Word word,
                           PyObject* value) noexcept {
  const DictEntry entry = cpython::find_to_change(dict, {pointer, word});
  if (entry.is_found != kNo) {
    return entry.is_found == kYes ? entry.value : nullptr;
  }
  return insert(run, dict, {pointer, word}, entry.hash, value) != 0 ? value : nullptr;
}

bool is_plain_factory(PyObject* factory) noexcept {
  const std::array types{&PyLong_Type,  &PyList_Type,    &PySet_Type,   &PyDict_Type,
                         &PyFloat_Type, &PyUnicode_Type, &PyTuple_Type, &PyBool_Type};
  return factory != nullptr && PyType_Check(factory) &&
         (std::ranges::count(types, cpython::as_type(factory)) != 0 ||
          cpython::library_type(cpython::as_type(factory)) == cpython::Library::deque);
}

// `dict[key]` of a `defaultdict`, borrowed.
PyObject* dict_get_or_make(Run* run, PyObject* dict, void* pointer, Word word) noexcept {
  const DictEntry entry = cpython::find_to_change(dict, {pointer, word});
  if (entry.is_found != kNo) {
    return entry.is_found == kYes ? entry.value : nullptr;
  }
  PyObject* const factory =
      *reinterpret_cast<PyObject**>(reinterpret_cast<PyDictObject*>(dict) + 1);
  const Allocating allocating(run);
  const Ref made =
      Ref::steal(is_plain_factory(factory) ? or_clear(PyObject_CallNoArgs(factory)) : nullptr);
  return made && insert(run, dict, {pointer, word}, entry.hash, made.get()) != 0 ? made.get()
                                                                                 : nullptr;
}

// Gives a new reference. `otherwise` may be null.
PyObject* dict_pop(Run* run, PyObject* dict, void* pointer, Word word,
                   PyObject* otherwise) noexcept {
  const DictEntry entry = cpython::find_to_change(dict, {pointer, word});
  if (entry.is_found != kYes) {
    return Ref::borrow(entry.is_found == kNo ? otherwise : nullptr).release();
  }
  Ref key = Ref::borrow(entry.key);
  Ref value = Ref::borrow(entry.value);
  const Word status = succeeded(cpython::remove_from_dict(dict, entry));
  run->drop(key.release());
  return status != 0 ? value.release() : nullptr;
}

// From keys and values in turn. It fails where a key comes twice, so that nothing is freed.
PyObject* new_dict(Run* run, PyObject* const* parts, Word count) noexcept {
  const Allocating allocating(run);
  Ref dict = Ref::steal(or_clear(cpython::new_dict(count != 0 ? parts[0] : nullptr)));
  for (Word at = 0; dict && at < count; at += 2) {
    const DictEntry entry = cpython::find_in_dict(dict.get(), {parts[at], 0});
    if (entry.is_found != kNo ||
        insert(run, dict.get(), {parts[at], 0}, entry.hash, parts[at + 1]) == 0) {
      return nullptr;
    }
  }
  return dict.release();
}

// Visits the keys and values that `dict.update` would take from the source.
template <class Visit>
bool all_pairs_in(PyObject* source, Visit visit) noexcept {
  if (Py_IS_TYPE(source, &PyDictItems_Type)) {
    return all_in_dict(viewed(source), visit);
  }
  if (PyDict_Check(source)) {
    return (PyDict_CheckExact(source) ||
            cpython::library_of(source) == cpython::Library::defaultdict) &&
           all_in_dict(source, visit);
  }
  return (PyList_CheckExact(source) || PyTuple_CheckExact(source)) &&
         all_in(source, [&](PyObject* pair) {
           return (PyTuple_CheckExact(pair) || PyList_CheckExact(pair)) && Py_SIZE(pair) == 2 &&
                  visit(elements_of(pair)[0], elements_of(pair)[1]);
         });
}

// Adds strings to strings, where the result has the smallest table however it is built.
bool update_small(Run* run, PyObject* dict, PyObject* source) noexcept {
  const auto has_strings = [](PyObject* each) {
    return cpython::is_small(each) && cpython::own_entries(each).stride == 2;
  };
  if (!PyDict_CheckExact(source) ||
      PyDict_GET_SIZE(dict) + PyDict_GET_SIZE(source) > cpython::kSmallRoom ||
      !has_strings(source) || (PyDict_GET_SIZE(dict) != 0 && !has_strings(dict))) {
    return false;
  }
  return all_in_dict(source, [&](PyObject* key, PyObject* value) {
    return dict_store(run, dict, key, 0, value) != 0;
  });
}

// The source keeps each value that it gives alive, so only the dict's own need pins.
Word dict_update(Run* run, PyObject* dict, PyObject* source) noexcept {
  if (update_small(run, dict, source)) {
    return 1;
  }
  Pins pins(run);
  const bool is_empty = PyDict_GET_SIZE(dict) == 0;
  const auto is_safe = [&](PyObject* key, PyObject* /*value*/) {
    if (is_empty || !cpython::is_plain(key, Use::key)) {
      return cpython::is_plain(key, Use::key);
    }
    const DictEntry entry = cpython::find_in_dict(dict, {key, 0});
    return entry.is_found != kUnknown && cpython::has_plain_rivals(dict, entry.hash) &&
           pins.add(entry.value);
  };
  if (!all_pairs_in(source, is_safe)) {
    return 0;
  }
  const Allocating allocating(run);
  return succeeded(PyDict_Check(source) ? PyDict_Update(dict, source)
                                        : PyDict_MergeFromSeq2(dict, source, 1));
}

bool has_only_names(PyObject* dict) noexcept {
  return all_in_dict(dict,
                     [](PyObject* key, PyObject* /*value*/) { return PyUnicode_CheckExact(key); });
}

// Whether all its keys are strings, and none is in the tuple.
Word has_other_names(PyObject* dict, PyObject* names) noexcept {
  const auto lacks = [dict](PyObject* name) {
    return cpython::find_in_dict(dict, {name, 0}).is_found == kNo;
  };
  return static_cast<Word>(
      PyDict_GET_SIZE(dict) == 0 ||
      (has_only_names(dict) && std::ranges::all_of(elements_of(names), lacks)));
}

// Whether all the source's keys are strings that the dict lacks.
Word adds_only_names(PyObject* dict, PyObject* source) noexcept {
  return static_cast<Word>(all_in_dict(source, [dict](PyObject* key, PyObject* /*value*/) {
    return PyUnicode_CheckExact(key) &&
           (PyDict_GET_SIZE(dict) == 0 || cpython::find_in_dict(dict, {key, 0}).is_found == kNo);
  }));
}

Word dict_clear(Run* run, PyObject* dict) noexcept {
  if (reinterpret_cast<PyDictObject*>(dict)->ma_values != nullptr) {
    return 0;
  }
  Pins pins(run);
  all_in_dict(dict,
              [&](PyObject* key, PyObject* value) { return pins.add(key) && pins.add(value); });
  PyDict_Clear(dict);
  return 1;
}

const Routines kRoutines{
    symbol("value_for_key", cpython::value_for_key),
    symbol("hash_of", cpython::hash_of_key),
    symbol("value_for_int", cpython::value_for_int),
    symbol("value_for_hashed", cpython::value_for_hashed),
    symbol("value_for_object", cpython::value_for_object),
    symbol("value_for_character", cpython::value_for_character),
    symbol("value_for_name", cpython::value_for_name),
    symbol("dict_store_float", dict_store_float),
    symbol("dict_store_int", dict_store_int),
    symbol("dict_store", dict_store),
    symbol("dict_set_default", dict_set_default),
    symbol("dict_get_or_make", dict_get_or_make),
    symbol("dict_pop", dict_pop),
    symbol("new_dict", new_dict),
    symbol("dict_update", dict_update),
    symbol("has_other_names", has_other_names),
    symbol("adds_only_names", adds_only_names),
    symbol("dict_clear", dict_clear),
    symbol("dict_advance", cpython::dict_advance),
    symbol("dict_key_before", cpython::dict_key_before),
    symbol("dict_value_before", cpython::dict_value_before),
};

}  // namespace
}  // namespace pyhook::native
