// `copy.copy` and `copy.deepcopy`, of objects for which they would run none of the program's code.
#include <memory_resource>

#include "native/containers.h"

namespace pyhook::native {
namespace {

using cpython::class_lookup;
using cpython::CopyValue;

// The module's tables and its own functions in them, as library/copies.py passes them.
struct Tables {
  PyObject* special;  // a tuple of the dicts and sets whose classes are copied in other ways
  PyObject* copiers;
  PyObject* atoms;  // a set of classes
  PyObject* of_atom;
  PyObject* of_list;
  PyObject* of_tuple;
  PyObject* of_dict;
};

Answer is_in(PyObject* table, PyTypeObject* type) noexcept {
  const Key key{type, 0};
  return PyDict_Check(table) ? cpython::find_in_dict(table, key).is_found
                             : cpython::find_in_set(table, key).is_found;
}

bool is_unlisted(const Tables& tables, PyTypeObject* type) noexcept {
  return std::ranges::all_of(elements_of(tables.special),
                             [type](PyObject* table) { return is_in(table, type) == kNo; });
}

// Whether it and its bases are written in Python, and leave all of copying to `object`.
bool has_no_say(PyTypeObject* type) noexcept {
  static const auto kNames = [] {
    return std::apply(
        [](auto... name) { return std::array{cpython::intern(name)...}; },
        std::array{"__copy__", "__deepcopy__", "__reduce_ex__", "__reduce__", "__getstate__",
                   "__setstate__", "__getnewargs__", "__getnewargs_ex__", "__new__"});
  }();
  static PyObject* const dict = cpython::intern("__dict__");
  static constinit std::array<unsigned, 64> versions{};  // of those that have been found so
  PyTypeObject* const metaclass = Py_TYPE(type);
  if (metaclass != &PyType_Type && (metaclass->tp_getattro != PyType_Type.tp_getattro ||
                                    class_lookup(metaclass, kNames.front()) != nullptr)) {
    return false;
  }
  if (type->tp_version_tag != 0 &&
      versions[type->tp_version_tag % versions.size()] == type->tp_version_tag) [[likely]] {
    return true;
  }
  const PyTypeObject* base = type;
  while (base->tp_dealloc == shared.free_instance) {
    base = base->tp_base;
  }
  const auto is_inherited = [type](PyObject* name) {
    return class_lookup(type, name) == class_lookup(&PyBaseObject_Type, name);
  };
  PyObject* const getter = class_lookup(type, dict);
  const bool is_plain =
      base == &PyBaseObject_Type && type != base && type->tp_new == base->tp_new &&
      type->tp_finalize == nullptr && type->tp_getattro == PyObject_GenericGetAttr &&
      (getter == nullptr ||
       (Py_IS_TYPE(getter, &PyGetSetDescr_Type) && PyDescr_NAME(getter) == dict)) &&
      std::ranges::all_of(kNames, is_inherited);
  if (is_plain) {
    versions[type->tp_version_tag % versions.size()] = type->tp_version_tag;
  }
  return is_plain;
}

// `copyreg` leaves their names in the class when it first copies an instance.
bool copy_slots(PyObject* source, PyObject* target, const CopyValue& copy) noexcept {
  static cpython::NameCache key{.name = cpython::intern("__slotnames__")};
  PyTypeObject* const type = Py_TYPE(source);
  PyObject* const names = find_item(&key, type->tp_dict);
  if (names == nullptr || !PyList_CheckExact(names)) {
    return false;
  }
  const Word words = Py_SIZE(names) + (type->tp_weaklistoffset > 0 ? 1 : 0);
  const auto copy_one = [&](PyObject* name) {
    const Word place = PyUnicode_CheckExact(name) ? cpython::attribute_place(type, name) : 0;
    if (place >= 0 || type->tp_setattro != PyObject_GenericSetAttr) {
      return false;
    }
    const auto slot = [place](PyObject* object) -> PyObject*& {
      return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) - place);
    };
    return slot(source) == nullptr || slot(target) != nullptr ||
           (slot(target) = copy(slot(source)).release()) != nullptr;
  };
  return std::cmp_equal(type->tp_basicsize, sizeof(PyObject) + words * sizeof(PyObject*)) &&
         std::ranges::all_of(items_of(names), copy_one);
}

// Null if the class has a say.
Ref blank_like(const Tables& tables, PyObject* source) noexcept {
  static PyObject* const no_places = PyBytes_FromString("");
  PyTypeObject* const type = Py_TYPE(source);
  return has_no_say(type) && is_unlisted(tables, type)
             ? cpython::make_instance(type, no_places, nullptr)
             : Ref();
}

bool fill(PyObject* source, PyObject* target, const CopyValue& copy) noexcept {
  return cpython::copy_attributes(source, target, copy) && copy_slots(source, target, copy);
}

// Each method gives null for an object that is left to the module.
// NOLINTBEGIN(misc-no-recursion)
class DeepCopy {
 public:
  DeepCopy(const Tables& tables, Word depth) noexcept : tables_(tables), depth_left_(depth) {}

  Ref of_root(PyObject* object) noexcept {
    const bool is_usual = is_atom(&PyUnicode_Type) && has_copier(&PyList_Type, tables_.of_list) &&
                          has_copier(&PyTuple_Type, tables_.of_tuple) &&
                          has_copier(&PyDict_Type, tables_.of_dict);
    return is_usual ? of(object, true) : Ref();
  }

 private:
  [[nodiscard]] bool has_copier(PyTypeObject* type, const PyObject* copier) const noexcept {
    const cpython::DictEntry entry = cpython::find_in_dict(tables_.copiers, {type, 0});
    return entry.is_found == kYes && entry.value == copier && is_in(tables_.atoms, type) == kNo;
  }

  bool is_atom(PyTypeObject* type) noexcept {
    PyTypeObject*& known = atoms_[(std::bit_cast<std::uintptr_t>(type) >> 5U) % atoms_.size()];
    if (known != type &&
        (is_in(tables_.atoms, type) == kYes || has_copier(type, tables_.of_atom))) {
      known = type;
    }
    return known == type;
  }

  // A part with one reference comes up only once, unless a cycle leads into its tuple or its set.
  Ref of_part(PyObject* object) noexcept { return of(object, Py_REFCNT(object) != 1); }

  Ref of(PyObject* object, bool may_recur) noexcept {
    PyTypeObject* const type = Py_TYPE(object);
    if (type != &PyList_Type && type != &PyTuple_Type && type != &PyDict_Type && is_atom(type)) {
      return Ref::borrow(object);
    }
    if (const auto found = may_recur ? memo_.find(object) : memo_.end(); found != memo_.end()) {
      return found->second;
    }
    if (depth_left_ <= 0) {
      return {};
    }
    --depth_left_;
    PyObject* const key = may_recur ? object : nullptr;
    Ref made = type == &PyList_Type    ? of_list(object, key)
               : type == &PyDict_Type  ? of_dict(object, key)
               : type == &PyTuple_Type ? of_tuple(object)
               : type == &PySet_Type   ? of_set(object)
                                       : of_instance(object, key);
    ++depth_left_;
    return made;
  }

  Ref noted(PyObject* key, Ref made) noexcept {
    if (key != nullptr && made) {
      memo_.insert_or_assign(key, made);
    }
    return made;
  }

  Ref of_list(PyObject* list, PyObject* key) noexcept {
    Ref made = noted(key, Ref::steal(PyList_New(Py_SIZE(list))));
    for (Word index = 0; made && index < Py_SIZE(list); ++index) {
      Ref item = of_part(items_of(list)[index]);
      if (!item) {
        Py_SET_SIZE(made.get(), index);  // A cycle may keep it until the next collection.
        return {};
      }
      items_of(made.get())[index] = item.release();
    }
    return made;
  }

  Ref of_dict(PyObject* dict, PyObject* key) noexcept {
    const Ref made = noted(key, Ref::steal(PyDict_New()));
    const auto add = [&](PyObject* name, PyObject* value) {
      const Ref copied = of_part(value);
      const Ref own = copied ? of_part(name) : Ref();
      return own && cpython::is_plain(own.get(), Use::key) &&
             PyDict_SetItem(made.get(), own.get(), copied.get()) == 0;
    };
    return made && all_in_dict(dict, add) ? made : Ref();
  }

  // A list of their copies.
  Ref of_items(PyObject* source) noexcept {
    const Ref made = Ref::steal(PyList_New(0));
    const auto add = [&](PyObject* item) {
      const Ref copied = of(item, true);
      return copied && PyList_Append(made.get(), copied.get()) == 0;
    };
    return made && all_in(source, add) ? made : Ref();
  }

  Ref of_tuple(PyObject* tuple) noexcept {
    const auto is_kept = [this](PyObject* item) { return is_atom(Py_TYPE(item)); };
    if (std::ranges::all_of(elements_of(tuple), is_kept)) {
      return Ref::borrow(tuple);
    }
    const Ref items = of_items(tuple);
    if (!items) {
      return {};
    }
    if (const auto found = memo_.find(tuple); found != memo_.end()) {
      return found->second;
    }
    return std::ranges::equal(items_of(items.get()), elements_of(tuple))
               ? Ref::borrow(tuple)
               : noted(tuple, Ref::steal(PyList_AsTuple(items.get())));
  }

  Ref of_set(PyObject* set) noexcept {
    const auto is_key = [](PyObject* item) { return cpython::is_plain(item, Use::key); };
    const Ref items = is_unlisted(tables_, &PySet_Type) ? of_items(set) : Ref();
    return items && std::ranges::all_of(items_of(items.get()), is_key)
               ? noted(set, Ref::steal(PySet_New(items.get())))
               : Ref();
  }

  Ref of_instance(PyObject* object, PyObject* key) noexcept {
    const Ref made = noted(key, blank_like(tables_, object));
    const auto copy = [this](PyObject* value) { return of_part(value); };
    return made && fill(object, made.get(), copy) ? made : Ref();
  }

  const Tables& tables_;
  Word depth_left_;
  std::array<PyTypeObject*, 16> atoms_{};
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<PyObject*, Ref> memo_{&memory_};
};
// NOLINTEND(misc-no-recursion)

const Tables& tables_in(PyObject* tuple) noexcept {
  return *reinterpret_cast<const Tables*>(elements_of(tuple).data());
}

PyObject* copy_instance(Run* run, PyObject* tables, PyObject* source) noexcept {
  const Allocating allocating(run);
  Ref made = blank_like(tables_in(tables), source);
  const bool is_filled = made && fill(source, made.get(), Ref::borrow);
  return or_clear(is_filled ? made.release() : nullptr);
}

PyObject* copy_deeply(Run* run, PyObject* tables, PyObject* source, Word calls_left) noexcept {
  const Allocating allocating(run);
  const Word depth = levels_within(calls_left);
  return or_clear(DeepCopy(tables_in(tables), depth).of_root(source).release());
}

const Routines kRoutines{symbol("copy_instance", copy_instance),
                         symbol("copy_deeply", copy_deeply)};

}  // namespace
}  // namespace pyhook::native
