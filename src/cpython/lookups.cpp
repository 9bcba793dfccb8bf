#include "cpython/internals.h"
// internals.h goes first.
#include <structmember.h>

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "cpython/dict_keys.h"
#include "cpython/free_lists.h"
#include "cpython/inline_values.h"
#include "cpython/instances.h"
#include "cpython/live_frame.h"
#include "cpython/lookups.h"
#include "cpython/name_probes.h"
#include "cpython/tables.h"

#if PY_VERSION_HEX >= 0x030D0000
#include <internal/pycore_unicodeobject.h>
#endif

namespace pyhook::cpython {
namespace {

// Dicts that were filled alike have a name at the same index.
[[gnu::always_inline]] inline Found in_own_dict(NameCache& cache, PyObject* object) noexcept {
  auto* const dict = reinterpret_cast<PyDictObject*>(object);
  PyDictKeysObject* const keys = dict->ma_keys;
  if (!PyDict_CheckExact(object) || !DK_IS_UNICODE(keys)) [[unlikely]] {
    return {.is_certain = false};
  }
  const PyDictUnicodeEntry* const entries = DK_UNICODE_ENTRIES(keys);
  Py_ssize_t index = cache.dict_index;
  if (index >= keys->dk_nentries || entries[index].me_key != cache.name) [[unlikely]] {
    index = probe(keys, cache.name);
    if (index < 0) {
      return {.is_certain = index == kAbsent};
    }
    cache.dict_index = index;
  }
  return {dict->ma_values != nullptr ? (+dict->ma_values->values)[index] : entries[index].me_value};
}

[[gnu::always_inline]] inline PyObject* in_class(NameCache& cache, PyTypeObject* type) noexcept {
  if (type->tp_version_tag != cache.version || cache.version == 0) [[unlikely]] {
    cache.in_class = class_lookup(type, cache.name);
    cache.version = type->tp_version_tag;
    cache.shared_count = cache.shared_index = -1;
    cache.plain_version = 0;
  }
  return cache.in_class;
}

// Shared names are only ever added, so their count shows whether the index is up to date.
PyObject** inline_slot(NameCache& cache, PyObject* object, PyDictValues* values) noexcept {
  PyDictKeysObject* const keys =
      reinterpret_cast<PyHeapTypeObject*>(Py_TYPE(object))->ht_cached_keys;
  if (keys->dk_nentries != cache.shared_count) [[unlikely]] {
    cache.shared_count = keys->dk_nentries;
    cache.shared_index = static_cast<std::int32_t>(probe(keys, cache.name));
  }
  return cache.shared_index >= 0 ? +values->values + cache.shared_index : nullptr;
}

[[gnu::always_inline]] inline Found in_instance(NameCache& cache, PyObject* object) noexcept {
  if (PyDictValues* const values = inline_values(object)) {
    PyObject** const slot = inline_slot(cache, object, values);
    return {slot != nullptr ? *slot : nullptr};
  }
  PyObject* const dict = own_dict(object);
  return dict != nullptr ? in_own_dict(cache, dict) : Found{};
}

// Under another name it is no slot, since compiled code takes two names for two places.
PyMemberDef* object_member(PyObject* descriptor, PyTypeObject* type, PyObject* name) noexcept {
  if (!Py_IS_TYPE(descriptor, &PyMemberDescr_Type) || PyDescr_NAME(descriptor) != name ||
      (type != PyDescr_TYPE(descriptor) && PyType_IsSubtype(type, PyDescr_TYPE(descriptor)) == 0)) {
    return nullptr;
  }
  PyMemberDef* const member = reinterpret_cast<PyMemberDescrObject*>(descriptor)->d_member;
  return member->type == T_OBJECT_EX && member->flags == 0 ? member : nullptr;
}

PyObject** member_slot(PyObject* object, const PyMemberDef& member) noexcept {
  return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + member.offset);
}

bool is_data_descriptor(PyObject* found) noexcept {
  return found != nullptr && Py_TYPE(found)->tp_descr_set != nullptr;
}

// A class with `__getattr__` finds what is there in the usual way.
[[gnu::noinline]] bool inherits_lookup(PyTypeObject* type) noexcept {
  static PyObject* const name = intern("__getattribute__");
  PyObject* const found = has_flag(type, Py_TPFLAGS_HEAPTYPE) ? class_lookup(type, name) : nullptr;
  return found != nullptr && Py_IS_TYPE(found, &PyWrapperDescr_Type) &&
         reinterpret_cast<PyWrapperDescrObject*>(found)->d_wrapped ==
             reinterpret_cast<void*>(PyObject_GenericGetAttr) &&
         (PyDescr_TYPE(found) == &PyBaseObject_Type ||
          PyType_IsSubtype(type, PyDescr_TYPE(found)) != 0);
}

[[gnu::always_inline]] inline bool looks_up_plainly(PyTypeObject* type) noexcept {
  return type->tp_getattro == PyObject_GenericGetAttr ||
         type->tp_getattro == PyModule_Type.tp_getattro || inherits_lookup(type);
}

// An enumeration's metaclass only adds `__getattr__`, which is for names that are missing.
bool looks_up_as_class(PyTypeObject* metaclass) noexcept {
  static PyObject* const name = intern("__getattribute__");
  return metaclass->tp_getattro == PyType_Type.tp_getattro ||
         class_lookup(metaclass, name) == class_lookup(&PyType_Type, name);
}

// For those of `type`'s own descriptors that give a stored object.
PyObject* field_of_class(PyObject* descriptor, PyTypeObject* type) noexcept {
  static PyObject* const order = class_lookup(&PyType_Type, intern("__mro__"));
  static PyObject* const name = class_lookup(&PyType_Type, intern("__name__"));
  if (descriptor == name && has_flag(type, Py_TPFLAGS_HEAPTYPE)) {
    return reinterpret_cast<PyHeapTypeObject*>(type)->ht_name;
  }
  return descriptor == order ? type->tp_mro : nullptr;
}

constexpr std::int64_t kClassOffset = offsetof(PyObject, ob_type);

// Zero unless the descriptor only reads a word of the object.
std::int64_t slot_offset_of(PyObject* descriptor, PyTypeObject* type, PyObject* name) noexcept {
  static PyObject* const plain = class_lookup(&PyBaseObject_Type, intern("__class__"));
  const PyMemberDef* const member =
      descriptor != nullptr ? object_member(descriptor, type, name) : nullptr;
  return member != nullptr ? member->offset : descriptor == plain ? kClassOffset : 0;
}

PyObject* of_class(NameCache& cache, PyObject* cls) noexcept {
  PyTypeObject* const metaclass = Py_TYPE(cls);
  if (!looks_up_as_class(metaclass)) {
    return nullptr;
  }
  if (PyObject* const shared = in_class(cache, metaclass); is_data_descriptor(shared)) {
    return field_of_class(shared, as_type(cls));
  }
  if (as_type(cls)->tp_version_tag != cache.own_version || cache.own_version == 0) {
    cache.own = class_lookup(as_type(cls), cache.name);
    cache.own_version = as_type(cls)->tp_version_tag;
  }
  PyObject* const found = cache.own;
  // Asked for no instance, these give themselves.
  const bool is_plain =
      found != nullptr &&
      (Py_TYPE(found)->tp_descr_get == nullptr || PyFunction_Check(found) ||
       Py_IS_TYPE(found, &PyWrapperDescr_Type) || Py_IS_TYPE(found, &PyMethodDescr_Type));
  return is_plain ? found : nullptr;
}

// What sites have found out, for those that see many classes. Each entry owns its name.
NameCache& shared_entry(const PyObject* name, std::uint64_t plain_version) noexcept {
  static constinit std::array<NameCache, 1024> entries{};
  return entries[(plain_version + (std::bit_cast<std::uintptr_t>(name) >> 4U) * 37) %
                 entries.size()];
}

void share(const NameCache& cache) noexcept {
  if (cache.plain_version != 0) {
    NameCache& entry = shared_entry(cache.name, cache.plain_version);
    const Ref old = Ref::steal(entry.name);
    entry = cache;
    entry.name = Ref::borrow(cache.name).release();
  }
}

// The class must look names up plainly.
void note_if_plain(NameCache& cache, PyTypeObject* type) noexcept {
  PyObject* const held = cache.in_class;
  cache.slot_offset = slot_offset_of(held, type, cache.name);
  // The class of a descriptor that is written in Python may yet gain a `__set__`.
  const bool is_plain =
      held == nullptr || cache.slot_offset != 0 ||
      (!is_data_descriptor(held) && !has_flag(Py_TYPE(held), Py_TPFLAGS_HEAPTYPE));
  cache.plain_version = is_plain && cache.version != 0 ? cache.version + 1ULL : 0;
}

// The site's cache or a shared one, if either knows that the object's class is plain.
[[gnu::always_inline]] inline const NameCache* known_plain(const NameCache& cache,
                                                           PyObject* object) noexcept {
  const std::uint64_t version = Py_TYPE(object)->tp_version_tag + 1ULL;
  if (version == cache.plain_version) [[likely]] {
    return &cache;
  }
  const NameCache& entry = shared_entry(cache.name, version);
  const bool is_found = entry.plain_version == version && entry.name == cache.name;
  return is_found && cache.plain_version != 0 ? &entry : nullptr;  // An empty one is to be filled.
}

// The word in which the object has the attribute, if it is where the last one had it.
[[gnu::always_inline]] inline PyObject** usual_slot(const NameCache& cache, PyObject* object,
                                                    PyObject*& dict) noexcept {
  if (cache.slot_offset != 0) {
    return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + cache.slot_offset);
  }
  if (PyDictValues* const values = inline_values(object)) {
    return cache.shared_index >= 0 ? +values->values + cache.shared_index : nullptr;
  }
  dict = own_dict(object);
  if (dict == nullptr || !PyDict_CheckExact(dict)) {
    return nullptr;
  }
  const auto* const own = reinterpret_cast<PyDictObject*>(dict);
  PyDictKeysObject* const keys = own->ma_keys;
  if (!DK_IS_UNICODE(keys) || cache.dict_index >= keys->dk_nentries) {
    return nullptr;
  }
  PyDictUnicodeEntry& entry = DK_UNICODE_ENTRIES(keys)[cache.dict_index];
  return entry.me_key != cache.name  ? nullptr
         : own->ma_values != nullptr ? +own->ma_values->values + cache.dict_index
                                     : &entry.me_value;
}

// Whether the cache or a probe shows that the object has no attribute of its own by this name.
[[gnu::always_inline]] inline bool surely_lacks(const NameCache& cache, PyObject* object) noexcept {
  if (inline_values(object) != nullptr) {
    const auto* const type = reinterpret_cast<PyHeapTypeObject*>(Py_TYPE(object));
    return cache.shared_index == kAbsent && type->ht_cached_keys->dk_nentries == cache.shared_count;
  }
  PyObject* const dict = own_dict(object);
  return dict == nullptr ||
         (PyDict_CheckExact(dict) && probe(as_dict(dict)->ma_keys, cache.name) == kAbsent);
}

[[gnu::noinline]] PyObject* search_attribute(NameCache& cache, PyObject* object) noexcept {
  if (!looks_up_plainly(Py_TYPE(object))) {
    return PyType_Check(object) ? of_class(cache, object) : nullptr;
  }
  PyObject* const shared = in_class(cache, Py_TYPE(object));
  note_if_plain(cache, Py_TYPE(object));
  if (is_data_descriptor(shared) && Py_TYPE(shared)->tp_descr_get != nullptr) {
    PyObject* unused = nullptr;
    share(cache);
    return cache.slot_offset != 0 ? *usual_slot(cache, object, unused) : nullptr;
  }
  const Found own = in_instance(cache, object);
  share(cache);
  if (own.value != nullptr || !own.is_certain) {
    return own.value;
  }
  return shared != nullptr && Py_TYPE(shared)->tp_descr_get == nullptr ? shared : nullptr;
}

[[gnu::noinline]] PyObject* search_descriptor(NameCache& cache, PyObject* object) noexcept {
  if (!looks_up_plainly(Py_TYPE(object))) {
    return nullptr;
  }
  PyObject* const shared = in_class(cache, Py_TYPE(object));
  if (shared == nullptr || Py_TYPE(shared)->tp_descr_get == nullptr) {
    return nullptr;
  }
  note_if_plain(cache, Py_TYPE(object));
  const Found own = is_data_descriptor(shared) ? Found{} : in_instance(cache, object);
  share(cache);
  return own.value == nullptr && own.is_certain ? shared : nullptr;
}

}  // namespace

PyObject* usual_name(PyObject* text) noexcept {
  constexpr std::size_t kLongest = 64;
  static constinit std::array<PyObject*, 512> names{};
  const auto view = [](PyObject* each) {
    return std::string_view(static_cast<char*>(PyUnicode_DATA(each)), PyUnicode_GET_LENGTH(each));
  };
  if (PyUnicode_CHECK_INTERNED(text) != 0 || !is_ascii(text) || view(text).size() > kLongest) {
    return text;
  }
  // Names that are made at run time mostly share a prefix, so their ends tell them apart.
  constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;
  std::uint64_t end = view(text).size();
  for (const char each : view(text).substr(std::max<std::size_t>(end, 8) - 8)) {
    end = std::rotl(end, 8) ^ static_cast<std::uint8_t>(each);
  }
  PyObject*& kept = names[(end * kMixer >> 48U) % names.size()];
  if (kept == nullptr || view(kept) != view(text)) {
    const Ref old = Ref::steal(std::exchange(kept, Ref::borrow(text).release()));
  }
  return kept;
}

bool asks_class_first(PyTypeObject* type) noexcept {
  return looks_up_plainly(type) || type == &PyMethod_Type ||
         (has_flag(type, Py_TPFLAGS_TYPE_SUBCLASS) && looks_up_as_class(type));
}

PyObject* find_item(NameCache* cache, PyObject* dict) noexcept {
  return in_dict(dict, cache->name).value;
}

PyObject* held_by_class(NameCache* cache, PyTypeObject* type) noexcept {
  return in_class(*cache, type);
}

PyObject* find_in_class(NameCache* cache, PyTypeObject* type) noexcept {
  PyObject* const found = in_class(*cache, type);
  return found != nullptr && Py_TYPE(found)->tp_descr_get == nullptr ? found : nullptr;
}

// The usual case of these two calls nothing, and so saves no registers.
PyObject* find_attribute(NameCache* cache, PyObject* object) noexcept {
  const NameCache* const known = known_plain(*cache, object);
  PyObject* dict = nullptr;
  PyObject* const* const slot = known != nullptr ? usual_slot(*known, object, dict) : nullptr;
  if (slot != nullptr && *slot != nullptr) [[likely]] {
    return *slot;
  }
  PyObject* const shared = known != nullptr ? known->in_class : nullptr;
  if (shared == nullptr || !surely_lacks(*known, object)) {
    return search_attribute(*cache, object);
  }
  return Py_TYPE(shared)->tp_descr_get == nullptr ? shared : nullptr;
}

PyObject* find_descriptor(NameCache* cache, PyObject* object) noexcept {
  const NameCache* const known = known_plain(*cache, object);
  PyObject* const shared = known != nullptr ? known->in_class : nullptr;
  const bool is_found =
      shared != nullptr && Py_TYPE(shared)->tp_descr_get != nullptr && surely_lacks(*known, object);
  return is_found ? shared : search_descriptor(*cache, object);
}

std::int64_t is_missing(NameCache* cache, PyObject* object) noexcept {
  if (!looks_up_plainly(Py_TYPE(object)) || in_class(*cache, Py_TYPE(object)) != nullptr) {
    return 0;
  }
  const Found own = in_instance(*cache, object);
  return static_cast<std::int64_t>(own.is_certain && own.value == nullptr);
}

bool is_empty_slot(NameCache* cache, PyObject* object) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  PyObject* const held =
      type->tp_getattro == PyObject_GenericGetAttr ? in_class(*cache, type) : nullptr;
  const PyMemberDef* const member =
      held != nullptr ? object_member(held, type, cache->name) : nullptr;
  return member != nullptr && *member_slot(object, *member) == nullptr;
}

std::int64_t lacks_attribute(NameCache* cache, PyObject* object) noexcept {
  constexpr std::size_t kLongestName = 50;  // Releases cut a longer one at different lengths.
  const PyTypeObject* const type = Py_TYPE(object);
  return static_cast<std::int64_t>(type->tp_getattro == PyObject_GenericGetAttr &&
                                   is_missing(cache, object) != 0 &&
                                   std::strlen(type->tp_name) <= kLongestName);
}

[[gnu::noinline]] PyObject* name_failed_lookup(PyObject* object, PyObject* name) noexcept {
  if (PyErr_ExceptionMatches(PyExc_AttributeError) != 0) {
    Ref raised = catch_exception();
    auto* const error = reinterpret_cast<PyAttributeErrorObject*>(raised.get());
    if (error->name == nullptr && error->obj == nullptr) {
      error->name = Ref::borrow(name).release();
      error->obj = Ref::borrow(object).release();
    }
    restore_exception(std::move(raised));
  }
  return nullptr;
}

void set_missing_attribute(PyObject* object, PyObject* name) noexcept {
  PyErr_Format(PyExc_AttributeError, "'%s' object has no attribute '%U'", Py_TYPE(object)->tp_name,
               name);
  name_failed_lookup(object, name);
}

PyObject* compute_attribute(NameCache* cache, PyObject* object, bool is_for_call) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (type->tp_getattro == PyObject_GenericGetAttr) {
    // CPython's lookup for a call does not give a descriptor's error the name and the object.
    if (is_for_call) {
      return PyObject_GenericGetAttr(object, cache->name);
    }
    PyObject* const shared = in_class(*cache, type);
    if (is_data_descriptor(shared) && Py_TYPE(shared)->tp_descr_get != nullptr &&
        !has_flag(Py_TYPE(shared), Py_TPFLAGS_HEAPTYPE)) {
      const Ref held = Ref::borrow(shared);
      PyObject* const value = Py_TYPE(shared)->tp_descr_get(shared, object, as_object(type));
      return value != nullptr ? value : name_failed_lookup(object, cache->name);
    }
  }
  return PyObject_GetAttr(object, cache->name);
}

PyObject** find_attribute_slot(NameCache* cache, PyObject* object) noexcept {
  if (Py_TYPE(object)->tp_setattro != PyObject_GenericSetAttr) {
    return nullptr;
  }
  PyObject* const shared = in_class(*cache, Py_TYPE(object));
  if (Py_TYPE(object)->tp_getattro == PyObject_GenericGetAttr) {
    note_if_plain(*cache, Py_TYPE(object));
  }
  PyObject** slot = nullptr;
  if (is_data_descriptor(shared)) {
    const PyMemberDef* const member = object_member(shared, Py_TYPE(object), cache->name);
    slot = member != nullptr ? member_slot(object, *member) : nullptr;
  } else if (PyDictValues* const values = inline_values(object)) {
    // A dict over the same values would have its watchers to tell.
    const bool has_dict = PY_VERSION_HEX >= 0x030D0000 &&
                          reinterpret_cast<PyObject**>(object)[kManagedDictOffset] != nullptr;
    slot = has_dict ? nullptr : inline_slot(*cache, object, values);
  }
  if (slot != nullptr && *slot != nullptr) {
    share(*cache);
  }
  return slot != nullptr && *slot != nullptr ? slot : nullptr;
}

PyObject** find_usual_slot(NameCache* cache, PyObject* object, PyObject* value) noexcept {
  const NameCache* const known = known_plain(*cache, object);
  if (known == nullptr || known->slot_offset == kClassOffset ||
      Py_TYPE(object)->tp_setattro != PyObject_GenericSetAttr) {
    return nullptr;
  }
  PyObject* dict = nullptr;
  PyObject** const slot = usual_slot(*known, object, dict);
  if (slot == nullptr || *slot == nullptr) {
    return nullptr;
  }
  if (dict == nullptr) {  // A dict over the same values would have its watchers to tell.
    return own_dict(object) == nullptr ? slot : nullptr;
  }
  // Otherwise the collector may have to start tracking the dict.
  const bool is_tracked_enough = !PyType_IS_GC(Py_TYPE(value)) || is_tracked(dict);
  return is_tracked_enough && note_change(dict) ? slot : nullptr;
}

bool stores_plainly(NameCache* cache, PyTypeObject* type) noexcept {
  PyObject* const shared = in_class(*cache, type);
  return type->tp_setattro == PyObject_GenericSetAttr &&
         (!is_data_descriptor(shared) || object_member(shared, type, cache->name) != nullptr);
}

bool add_first_value(NameCache* cache, PyObject* object, PyObject* value) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (!stores_plainly(cache, type)) {
    return false;
  }
  PyObject* const shared = in_class(*cache, type);
  PyObject** slot = nullptr;
  if (is_data_descriptor(shared)) {
    slot = member_slot(object, *object_member(shared, type, cache->name));
  } else if (own_dict(object) != nullptr ||
             (shared != nullptr && Py_TYPE(shared)->tp_descr_get != nullptr)) {
    return false;  // Compiled code may be relying on a method that this would hide.
  } else if (PyDictValues* const values = inline_values(object)) {
    slot = inline_slot(*cache, object, values);
    if (slot != nullptr && *slot == nullptr) {
      add_attribute(object, cache->shared_index);
    }
  } else if (type->tp_dictoffset != 0 || has_flag(type, Py_TPFLAGS_MANAGED_DICT)) {
    const bool is_stored = PyObject_GenericSetAttr(object, cache->name, value) == 0;
    PyErr_Clear();
    return is_stored;
  }
  if (slot == nullptr || *slot != nullptr) {
    return false;
  }
  *slot = Ref::borrow(value).release();
  return true;
}

PyObject* find_attribute_dict(NameCache* cache, PyObject* object) noexcept {
  const bool is_plain = Py_TYPE(object)->tp_setattro == PyObject_GenericSetAttr &&
                        !is_data_descriptor(in_class(*cache, Py_TYPE(object)));
  return is_plain ? own_dict(object) : nullptr;
}

bool swap_item(NameCache* cache, PyObject* dict, Ref& value) noexcept {
  const Found found = in_own_dict(*cache, dict);
  // Otherwise the collector may have to start tracking the dict.
  const bool is_tracked_enough = !PyType_IS_GC(Py_TYPE(value.get())) || is_tracked(dict);
  if (found.value != nullptr && is_tracked_enough && note_change(dict)) {
    const auto* const own = reinterpret_cast<PyDictObject*>(dict);
    PyObject*& slot = own->ma_values != nullptr
                          ? (+own->ma_values->values)[cache->dict_index]
                          : DK_UNICODE_ENTRIES(own->ma_keys)[cache->dict_index].me_value;
    value = Ref::steal(std::exchange(slot, value.release()));
    return true;
  }
  Ref old = Ref::borrow(found.value);
  if (!found.is_certain || PyDict_SetItem(dict, cache->name, value.get()) != 0) {
    PyErr_Clear();
    return false;
  }
  value = std::move(old);
  return true;
}

std::int64_t attribute_place(PyTypeObject* type, PyObject* name) noexcept {
  if (!looks_up_plainly(type)) {
    return kElsewhere;
  }
  PyObject* const shared = class_lookup(type, name);
  if (is_data_descriptor(shared)) {
    const PyMemberDef* const member = object_member(shared, type, name);
    return member != nullptr && member->offset <= INT16_MAX ? -member->offset : kElsewhere;
  }
  PyDictKeysObject* const keys = shared_keys(type);
  if (keys == nullptr) {
    const bool has_dict = type->tp_dictoffset != 0 || has_flag(type, Py_TPFLAGS_MANAGED_DICT);
    return has_dict ? kElsewhere : kNoPlace;
  }
  const Py_ssize_t index = PyObject_Hash(name) != -1 ? probe(keys, name) : kUncertain;
  return index >= 0 ? index : index == kAbsent ? kNoPlace : kElsewhere;
}

void reserve_place(PyTypeObject* type, PyObject* name) noexcept {
  PyDictKeysObject* const keys = shared_keys(type);
  if (room_for_names(type) > 1 && probe(keys, name) == kAbsent) {
    DK_UNICODE_ENTRIES(keys)[add_entry(keys, hash_of(name))].me_key = Ref::borrow(name).release();
  }
}

PyObject* join_strings(std::span<PyObject* const> parts, PyObject* separator) noexcept {
  static PyObject* const empty = intern("");
  return _PyUnicode_JoinArray(separator != nullptr ? separator : empty, parts.data(),
                              std::ssize(parts));
}

Ref bind_special(PyObject* object, PyObject* name) noexcept {
  Ref found = Ref::borrow(class_lookup(Py_TYPE(object), name));
  const descrgetfunc bind = found ? Py_TYPE(found.get())->tp_descr_get : nullptr;
  return bind != nullptr ? Ref::steal(bind(found.get(), object, as_object(Py_TYPE(object))))
                         : found;
}

}  // namespace pyhook::cpython
