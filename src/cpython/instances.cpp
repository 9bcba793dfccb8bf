#include "cpython/internals.h"
// internals.h goes first.
#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "cpython/free_lists.h"
#include "cpython/inline_values.h"
#include "cpython/instances.h"
#include "cpython/tables.h"

namespace pyhook::cpython {
namespace {

// Dead instances of one class, which they do not keep alive. No two classes have the same version.
struct Pool {
  unsigned version = 0;
  bool is_plain = false;
  bool has_values = false;
  bool has_preheader = false;  // two more words before those of the collector
  FreeList dead;
};
std::array<Pool, 32> pools;

Pool& pool_for(const PyTypeObject* type) noexcept {
  return pools[type->tp_version_tag % pools.size()];
}

bool has_version(PyTypeObject* type) noexcept {
  return type->tp_version_tag != 0 &&
         (PY_VERSION_HEX >= 0x030D0000 || has_flag(type, Py_TPFLAGS_VALID_VERSION_TAG));
}

// The class may be gone, so nothing here may look at it.
void release_memory(PyObject* dead, const Pool& pool) noexcept {
  auto** const words = reinterpret_cast<std::uint8_t**>(dead);
#if PY_VERSION_HEX < 0x030D0000
  if (pool.has_values) {
    std::uint8_t* const values =
        PY_VERSION_HEX < 0x030C0000 ? words[kManagedDictOffset - 1] : words[kManagedDictOffset] + 1;
    PyMem_Free(values - values[-1]);
  }
#endif
  PyObject_Free(static_cast<void*>(words - (pool.has_preheader ? 4 : 2)));
}

[[gnu::noinline]] void give_to(Pool& pool, PyTypeObject* type, destructor usual) noexcept {
  while (PyObject* const dead = pool.dead.pop()) {
    release_memory(dead, pool);
  }
  pool.version = type->tp_version_tag;
  pool.has_values = has_flag(type, Py_TPFLAGS_MANAGED_DICT);
#if PY_VERSION_HEX < 0x030C0000
  pool.has_preheader = pool.has_values;
#else
  pool.has_preheader = has_flag(type, Py_TPFLAGS_PREHEADER);
#endif
  // A class written in C may have the usual destructor too, but then has words that are no slots.
  const PyTypeObject* base = type;
  Py_ssize_t words = type->tp_weaklistoffset > 0 ? 1 : 0;
  for (; base->tp_dealloc == usual; base = base->tp_base) {
    PyObject* const slots = reinterpret_cast<const PyHeapTypeObject*>(base)->ht_slots;
    words += slots != nullptr ? Py_SIZE(slots) : 0;
  }
  const bool has_only_slots =
      std::cmp_equal(type->tp_basicsize, sizeof(PyObject) + words * sizeof(PyObject*));
  pool.is_plain = base == &PyBaseObject_Type && has_only_slots && type->tp_itemsize == 0 &&
                  PyType_IS_GC(type) && type->tp_free == PyObject_GC_Del &&
                  type->tp_finalize == nullptr && type->tp_del == nullptr;
}

Ref reuse_instance(PyTypeObject* type) noexcept {
  Pool& pool = pool_for(type);
  PyObject* const object = pool.version == type->tp_version_tag ? pool.dead.pop() : nullptr;
  if (object != nullptr) {
    Py_SET_TYPE(object, as_type(Ref::borrow(as_object(type)).release()));
    track(object);
  }
  return Ref::steal(object);
}

PyDictValues* shared_values(PyObject* object, PyObject* dict) noexcept {
  const bool is_shared = dict != nullptr && as_dict(dict)->ma_keys == shared_keys(Py_TYPE(object));
  return is_shared ? as_dict(dict)->ma_values : nullptr;
}

// The places that are in use, in the order of their first stores.
auto places_in_order(PyDictValues* values) noexcept {
#if PY_VERSION_HEX < 0x030D0000
  const std::uint8_t* const count = reinterpret_cast<std::uint8_t*>(values) - 2;
  return std::span(count - *count, count) | std::views::reverse;
#else
  return std::span(get_insertion_order_array(values), values->size);
#endif
}

// An instance may hide one of its class's special methods from `copy`.
bool is_ordinary_name(PyObject* name) noexcept {
  return PyUnicode_CheckExact(name) && !(is_ascii(name) && view_of(name).starts_with("__"));
}

bool set_inline(PyDictValues* values, std::int64_t place, Ref value) noexcept {
  if (value) {
    _PyDictValues_AddToInsertionOrder(values, place);
  }
  return ((+values->values)[place] = value.release()) != nullptr;
}

// The copy's values are inline if the class shares all the names.
bool copy_dict(PyObject* dict, PyObject* target, const CopyValue& copy) noexcept {
  PyTypeObject* const type = Py_TYPE(target);
  PyDictValues* values = inline_values(target);
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &name, &value) != 0;) {
    if (!is_ordinary_name(name)) {
      return false;
    }
    const std::int64_t place = values != nullptr ? attribute_place(type, name) : kElsewhere;
    values = place >= 0 && place < kElsewhere ? values : nullptr;
  }
  const Ref made = Ref::steal(values == nullptr ? PyDict_New() : nullptr);
  const auto add = [&](Ref copied) {
    return values != nullptr
               ? set_inline(values, attribute_place(type, name), std::move(copied))
               : made && copied && PyDict_SetItem(made.get(), name, copied.get()) == 0;
  };
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &name, &value) != 0;) {
    if (!add(copy(value))) {
      return false;
    }
  }
  // On 3.13, `PyObject_GenericSetDict` would leave the inline values in force.
  static PyObject* const own = intern("__dict__");
  return values != nullptr || (made && PyObject_GenericSetAttr(target, own, made.get()) == 0);
}

}  // namespace

const Py_ssize_t* count_of_shared_names(PyTypeObject* type) noexcept {
  static constexpr Py_ssize_t kNone = 0;
  const PyDictKeysObject* const keys = shared_keys(type);
  return keys != nullptr ? &keys->dk_nentries : &kNone;
}

bool has_own_dict(PyObject* object) noexcept {
  return has_flag(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)
             ? inline_values(object) == nullptr || own_dict(object) != nullptr
             : Py_TYPE(object)->tp_dictoffset != 0;
}

Storage storage_of(PyObject* object) noexcept {
  return !has_own_dict(object)                                ? kInline
         : shared_values(object, own_dict(object)) != nullptr ? kSharedDict
                                                              : kOwnDict;
}

Py_ssize_t room_for_names(PyTypeObject* type) noexcept {
  const PyDictKeysObject* const keys = shared_keys(type);
  return keys != nullptr ? keys->dk_usable : 0;
}

void* values_in_dict(PyObject* object, std::int64_t is_for_store) noexcept {
  PyObject* const dict = own_dict(object);
  PyDictValues* const values = shared_values(object, dict);
  if (values == nullptr || (is_for_store != 0 && !note_change(dict))) {
    return nullptr;
  }
  if (is_for_store != 0 && !is_tracked(dict)) {
    track(dict);
  }
  return static_cast<void*>(+values->values);
}

bool copy_attributes(PyObject* source, PyObject* target, const CopyValue& copy) noexcept {
  PyObject* const dict = own_dict(source);
  if (dict != nullptr && (!PyDict_CheckExact(dict) || Py_REFCNT(dict) != 1)) {
    return false;
  }
  PyDictValues* const from = dict != nullptr ? shared_values(source, dict) : inline_values(source);
  PyDictValues* const into = inline_values(target);
  if (from == nullptr || into == nullptr) {
    return dict != nullptr ? copy_dict(dict, target, copy) : from == nullptr;
  }
  auto* const keys = reinterpret_cast<PyHeapTypeObject*>(Py_TYPE(source))->ht_cached_keys;
  return std::ranges::all_of(places_in_order(from), [&](std::uint8_t place) {
    return is_ordinary_name(DK_UNICODE_ENTRIES(keys)[place].me_key) &&
           set_inline(into, place, copy((+from->values)[place]));
  });
}

bool find_fields(PyObject* object, destructor usual, Fields& fields) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (type->tp_dealloc != usual || !has_version(type) || Py_REFCNT(as_object(type)) == 1) {
    return false;
  }
  Pool& pool = pool_for(type);
  if (pool.version != type->tp_version_tag) [[unlikely]] {
    give_to(pool, type, usual);
  }
  if (!pool.is_plain || (pool.has_values && has_own_dict(object))) {
    return false;
  }
  const auto slots =
      (static_cast<std::size_t>(type->tp_basicsize) - sizeof(PyObject)) / sizeof(PyObject*);
  fields = {std::span(reinterpret_cast<PyObject**>(object + 1), slots), std::span<PyObject*>()};
  if (pool.has_values) {
    const auto* const keys = reinterpret_cast<PyHeapTypeObject*>(type)->ht_cached_keys;
    fields[1] = {+inline_values(object)->values, static_cast<std::size_t>(keys->dk_nentries)};
  }
  return true;
}

void free_empty_instance(PyObject* object) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  if (PyDictValues* const values = inline_values(object)) {
#if PY_VERSION_HEX < 0x030D0000
    reinterpret_cast<std::uint8_t*>(values)[-2] = 0;  // how many are in order
#else
    values->size = 0;
#endif
  }
  // Freeing its fields may have given the pool to another class.
  Pool& pool = pool_for(type);
  if (pool.version != type->tp_version_tag ||
      (links_of(object)->previous & Links::kFinalised) != 0 || !pool.dead.push(object)) {
    const Ref dropped = Ref::steal(object);
    return;
  }
  untrack(object);
  const Ref dropped = Ref::steal(as_object(type));
}

Ref new_instance(PyTypeObject* type) noexcept {
  static PyObject* const no_arguments = PyTuple_New(0);
  Ref made = reuse_instance(type);
  if (!made) {
    made = Ref::steal(PyBaseObject_Type.tp_new(type, no_arguments, nullptr));
  }
  return made;
}

Ref make_instance(PyTypeObject* type, PyObject* places, PyObject* const* parts) noexcept {
  Ref made = new_instance(type);
  PyDictValues* const values = made ? inline_values(made.get()) : nullptr;
  const std::span all(reinterpret_cast<const std::int16_t*>(PyBytes_AS_STRING(places)),
                      PyBytes_GET_SIZE(places) / sizeof(std::int16_t));
  for (const std::int16_t place : made ? all : all.first(0)) {
    if (place < 0) {
      *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(made.get()) - place) = *parts++;
    } else if (values != nullptr) {
      (+values->values)[place] = *parts++;
      _PyDictValues_AddToInsertionOrder(values, place);
    }
  }
  return made;
}

void add_attribute(PyObject* object, std::int64_t index) noexcept {
  _PyDictValues_AddToInsertionOrder(inline_values(object), index);
}

}  // namespace pyhook::cpython
