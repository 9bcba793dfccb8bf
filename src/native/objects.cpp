// Routines on classes, attributes and globals.
#include <bit>
#include <tuple>

#include "cpython/instances.h"
#include "cpython/namespaces.h"
#include "cpython/ranges.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

Word range_field(PyObject* iterator, Word field) noexcept {
  return std::bit_cast<std::array<Word, 3>>(cpython::range_state(iterator))[field];
}

// What compiled code assumes of a class, and the state of the class when that was last true.
// codegen/objects.py reads it too.
struct ClassRecord {
  PyTypeObject* type;
  PyObject* facts;  // a list, which specialise/classes.py writes
  Word version;
  Word names;
  const Py_ssize_t* count_of_names;  // of any word, until the version has been set
};

// What `super(after, instance).name` finds.
PyObject* lookup_after(PyTypeObject* type, PyObject* after, PyObject* name) noexcept {
  const std::span order(PySequence_Fast_ITEMS(type->tp_mro), Py_SIZE(type->tp_mro));
  const auto own = std::ranges::find(order, after);
  for (PyObject* const base : std::span(own + (own != order.end() ? 1 : 0), order.end())) {
#if PY_VERSION_HEX < 0x030C0000
    const Ref dict = Ref::borrow(cpython::as_type(base)->tp_dict);
#else
    const Ref dict = Ref::steal(PyType_GetDict(cpython::as_type(base)));
#endif
    cpython::NameCache key{.name = name};
    if (PyObject* const found = find_item(&key, dict.get())) {
      return found;
    }
  }
  return nullptr;
}

// A fact is a name, what the class holds for it, its place or None, and a class to look after or
// None. NotImplemented stands for nothing, and Ellipsis for anything whose own class cannot change.
bool is_true(const ClassRecord& record, PyObject* fact) noexcept {
  PyObject* const* const parts = PySequence_Fast_ITEMS(fact);
  PyObject* const found = parts[3] != Py_None ? lookup_after(record.type, parts[3], parts[0])
                                              : cpython::class_lookup(record.type, parts[0]);
  const bool is_found = parts[1] == Py_NotImplemented ? found == nullptr
                        : parts[1] == Py_Ellipsis
                            ? found == nullptr ||
                                  !cpython::has_flag(Py_TYPE(found), Py_TPFLAGS_HEAPTYPE) ||
                                  cpython::has_flag(Py_TYPE(found), Py_TPFLAGS_IMMUTABLETYPE)
                            : found == parts[1];
  return is_found && (parts[2] == Py_None ||
                      cpython::attribute_place(record.type, parts[0]) == PyLong_AsLong(parts[2]));
}

// Compiled code has found that the class is not as the record has it.
bool check_class_again(ClassRecord* record) noexcept {
  const auto holds = [record](PyObject* fact) { return is_true(*record, fact); };
  if (!std::ranges::all_of(items_of(record->facts), holds)) {
    return false;
  }
  const Word version = record->type->tp_version_tag;
  record->version = version != 0 ? version : -1;
  record->count_of_names = cpython::count_of_shared_names(record->type);
  record->names = *record->count_of_names;
  return true;
}

// Of a function or a bound one. Null for anything else.
PyObject* code_behind(PyObject* callable) noexcept {
  PyObject* const function = PyMethod_Check(callable) ? PyMethod_GET_FUNCTION(callable) : callable;
  return PyFunction_Check(function) ? cpython::as_function(function)->func_code : nullptr;
}

Word is_iterator(PyObject* object) noexcept { return PyIter_Check(object); }

// After `find_attribute` has found nothing.
bool lacks_attribute(PyObject* object, PyObject* name) noexcept {
  if (Py_TYPE(object)->tp_getattro == PyType_Type.tp_getattro && PyType_Check(object)) {
    return cpython::class_lookup(Py_TYPE(object), name) == nullptr &&
           cpython::class_lookup(cpython::as_type(object), name) == nullptr;
  }
  if (Py_TYPE(object)->tp_getattro != PyObject_GenericGetAttr ||
      cpython::class_lookup(Py_TYPE(object), name) != nullptr) {
    return false;
  }
  if (!cpython::has_own_dict(object)) {
    return true;
  }
  const Ref dict = Ref::steal(or_clear(PyObject_GenericGetDict(object, nullptr)));
  return dict && cpython::find_in_dict(dict.get(), {name, 0}).is_found == kNo;
}

// Through a descriptor that runs no Python.
PyObject* read_field(Run* run, PyObject* descriptor, PyObject* object) noexcept {
  const Allocating allocating(run);
  return or_clear(
      Py_TYPE(descriptor)->tp_descr_get(descriptor, object, as_object(Py_TYPE(object))));
}

// As `cpython::lacks_attribute`, for a name that is any object.
Word lacks_named(PyObject* object, PyObject* name) noexcept {
  if (!PyUnicode_CheckExact(name) || cpython::plain_hash(name) == -1) {
    return 0;
  }
  cpython::NameCache cache = cpython::single_use_cache(cpython::usual_name(name));
  return cpython::lacks_attribute(&cache, object);
}

// `getattr`, as a new reference. The cache and `otherwise` may be null.
template <bool kBinds>
PyObject* get_attribute(Run* run, cpython::NameCache* cache, PyObject* object, PyObject* name,
                        PyObject* otherwise) noexcept {
  name = cache == nullptr && PyUnicode_CheckExact(name) ? cpython::usual_name(name) : name;
  if (!PyUnicode_CheckExact(name) || cpython::plain_hash(name) == -1) {
    return nullptr;
  }
  if (PyTuple_Check(object) && Py_TYPE(object)->tp_getattro == PyObject_GenericGetAttr) {
    PyObject* const held = cpython::class_lookup(Py_TYPE(object), name);
    if (held != nullptr && library_of(held) == Library::tuple_field) {
      return read_field(run, held, object);
    }
  }
  cpython::NameCache own = cpython::single_use_cache(name);
  cache = cache != nullptr ? cache : &own;
  if (PyObject* const found = find_attribute(cache, object)) {
    return Ref::borrow(found).release();
  }
  const Allocating allocating(run);
  PyObject* const method = find_descriptor(cache, object);
  if (kBinds && method != nullptr && PyFunction_Check(method) && object != Py_None) [[likely]] {
    return or_clear(PyMethod_New(method, object));
  }
  if (is_empty_slot(cache, object)) {
    return Ref::borrow(otherwise).release();
  }
  if (method != nullptr) {
    const bool is_plain =
        PyFunction_Check(method) ||
        ((Py_IS_TYPE(method, &PyMethodDescr_Type) || Py_IS_TYPE(method, &PyWrapperDescr_Type)) &&
         PyObject_TypeCheck(object, PyDescr_TYPE(method)) != 0);
    // To a descriptor, None would stand for no instance.
    return !is_plain           ? nullptr
           : !kBinds           ? Ref::borrow(method).release()
           : object == Py_None ? or_clear(PyObject_GenericGetAttr(object, name))
                               : read_field(run, method, object);
  }
  return lacks_attribute(object, name) ? Ref::borrow(otherwise).release() : nullptr;
}

// -1 where Python code would have to say.
Word truth_of(PyObject* object) noexcept {
  const PyTypeObject* type = Py_TYPE(object);
  if (object == Py_None || type == &PyBool_Type) {
    return static_cast<Word>(object == Py_True);
  }
  // The lengths of strings and dicts are in the same place.
  if (type == &PyList_Type || type == &PyTuple_Type || type == &PyUnicode_Type ||
      type == &PyDict_Type || type == &PyBytes_Type) {
    return static_cast<Word>(reinterpret_cast<PyVarObject*>(object)->ob_size != 0);
  }
  if (type == &PyLong_Type) {
    return static_cast<Word>(cpython::digit_count(object) != 0);
  }
  const auto slots = [](const PyTypeObject* each) {
    return std::tuple(each->tp_as_number != nullptr ? each->tp_as_number->nb_bool : nullptr,
                      each->tp_as_mapping != nullptr ? each->tp_as_mapping->mp_length : nullptr,
                      each->tp_as_sequence != nullptr ? each->tp_as_sequence->sq_length : nullptr);
  };
  const auto own = slots(type);
  if (own == decltype(own){}) {
    return 1;
  }
  static const std::array kPlain{&PyList_Type,      &PyUnicode_Type, &PyDict_Type,  &PyLong_Type,
                                 &PyTuple_Type,     &PySet_Type,     &PyFloat_Type, &PyBytes_Type,
                                 &PyByteArray_Type, &PyRange_Type};
  const auto is_same = [&](const PyTypeObject* each) { return slots(each) == own; };
  return std::ranges::any_of(kPlain, is_same) ? PyObject_IsTrue(object) : -1;
}

// Gives an empty slot None to be stored over. The index is the place of an inline value.
void fill_slot(PyObject** slot, PyObject* object, Word index) noexcept {
  *slot = Ref::borrow(Py_None).release();
  if (index >= 0) {
    cpython::add_attribute(object, index);
  }
}

// These three borrow the value, and may free the old one.
Word store_item(Run* run, cpython::NameCache* cache, PyObject* dict, PyObject* value) noexcept {
  Ref swapped = Ref::borrow(value);
  if (dict == nullptr || !swap_item(cache, dict, swapped)) {
    return 0;
  }
  if (swapped) {
    run->drop(swapped.release());
  }
  return 1;
}

Word store_global(Run* run, cpython::NameCache* cache, PyObject* function,
                  PyObject* value) noexcept {
  return store_item(run, cache, cpython::as_function(function)->func_globals, value);
}

Word store_attribute(Run* run, cpython::NameCache* cache, PyObject* object,
                     PyObject* value) noexcept {
  PyObject** slot = find_usual_slot(cache, object, value);
  slot = slot != nullptr ? slot : find_attribute_slot(cache, object);
  if (slot != nullptr) {
    run->drop(std::exchange(*slot, Ref::borrow(value).release()));
    return 1;
  }
  if (PyObject* const dict = find_attribute_dict(cache, object)) {
    return store_item(run, cache, dict, value);
  }
  const Allocating allocating(run);
  return static_cast<Word>(add_first_value(cache, object, value));
}

// Only an atom over another that the class itself holds.
Word store_in_class(PyObject* cls, PyObject* name, PyObject* value) noexcept {
  if (!PyType_Check(cls) || Py_TYPE(cls)->tp_setattro != PyType_Type.tp_setattro ||
      !cpython::has_flag(cpython::as_type(cls), Py_TPFLAGS_HEAPTYPE) ||
      cpython::class_lookup(Py_TYPE(cls), name) != nullptr) {
    return 0;
  }
  cpython::NameCache key{.name = name};
  PyObject* const old = find_item(&key, cpython::as_type(cls)->tp_dict);
  return old != nullptr && is_atom(old) && is_atom(value)
             ? succeeded(PyType_Type.tp_setattro(cls, name, value))
             : 0;
}

// Only where the object has no dict of its own.
Word delete_attribute(Run* run, cpython::NameCache* cache, PyObject* object) noexcept {
  PyObject* const* const slot = find_attribute_slot(cache, object);
  Ref old = Ref::borrow(slot != nullptr ? *slot : nullptr);
  if (!old || succeeded(PyObject_GenericSetAttr(object, cache->name, nullptr)) == 0) {
    return 0;
  }
  run->drop(old.release());
  return 1;
}

PyObject* dict_of(Run* run, PyObject* object, Word may_make) noexcept {
  const Allocating allocating(run);
  return may_make != 0 || cpython::has_own_dict(object)
             ? or_clear(PyObject_GenericGetDict(object, nullptr))
             : nullptr;
}

// Null while the call keeps objects that the interpreter may have freed.
PyObject* referent_of(Run* run, PyWeakReference* reference) noexcept {
  if (!run->temporaries.empty() || !run->spares.empty()) {
    return nullptr;
  }
  return Ref::borrow(Py_REFCNT(reference->wr_object) > 0 ? reference->wr_object : Py_None)
      .release();
}

// For a name that is known only now.
Word set_attribute(Run* run, PyObject* object, PyObject* name, PyObject* value) noexcept {
  if (!PyUnicode_CheckExact(name)) {
    return 0;
  }
  name = Ref::borrow(name).release();
  PyUnicode_InternInPlace(&name);  // as `setattr` does
  const Ref interned = Ref::steal(name);
  if (PyUnicode_CHECK_INTERNED(name) == 0) {
    return 0;
  }
  cpython::NameCache cache{.name = name};
  // Compiled code may be relying on a method that this would hide.
  PyObject* const shared = held_by_class(&cache, Py_TYPE(object));
  const bool may_hide = shared != nullptr && Py_TYPE(shared)->tp_descr_get != nullptr &&
                        Py_TYPE(shared)->tp_descr_set == nullptr;
  return may_hide ? 0 : store_attribute(run, &cache, object, value);
}

// An empty instance of a subclass of `list`, `dict` or `set`.
PyObject* new_container(Run* run, PyTypeObject* type) noexcept {
  static PyObject* const no_arguments = PyTuple_New(0);
  const Allocating allocating(run);
  return or_clear(type->tp_new(type, no_arguments, nullptr));
}

const Routines kRoutines{
    symbol("check_class_again", check_class_again),
    symbol("truth_of", truth_of),
    symbol("values_in_dict", cpython::values_in_dict),
    symbol("read_field", read_field),
    symbol("lookup_after", lookup_after),
    symbol("code_behind", code_behind),
    symbol("is_iterator", is_iterator),
    symbol("get_attribute", get_attribute<true>),
    symbol("get_attribute_unbound", get_attribute<false>),
    symbol("lacks_named", lacks_named),
    symbol("delete_attribute", delete_attribute),
    symbol("referent_of", referent_of),
    symbol("dict_of", dict_of),
    symbol("fill_slot", fill_slot),
    symbol("store_global", store_global),
    symbol("store_attribute", store_attribute),
    symbol("store_in_class", store_in_class),
    symbol("set_attribute", set_attribute),
    symbol("new_container", new_container),

    symbol("find_item", cpython::find_item),
    symbol("find_global", cpython::find_global),
    symbol("held_by_class", cpython::held_by_class),
    symbol("find_in_class", cpython::find_in_class),
    symbol("find_attribute", cpython::find_attribute),
    symbol("is_missing", cpython::is_missing),
    symbol("lacks_attribute", cpython::lacks_attribute),
    symbol("find_descriptor", cpython::find_descriptor),
    symbol("range_field", range_field),
    symbol("take_from_range", cpython::take_from_range),
};

}  // namespace
}  // namespace pyhook::native
