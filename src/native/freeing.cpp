// Frees objects from typed code, which has no frames for a finaliser to run in.
//
// A container is taken apart, so that whatever in it has a finaliser can wait for the exit.
#include <boost/container/small_vector.hpp>
#include <ranges>
#include <string_view>

#include "cpython/dates.h"
#include "cpython/generators.h"
#include "cpython/memory_views.h"
#include "cpython/small_dicts.h"
#include "cpython/sre.h"
#include "native/adaptors.h"
#include "native/containers.h"
#include "native/generators.h"
#include "native/regex.h"
#include "native/small_arrays.h"

namespace pyhook::native {
namespace {

// Whether it is an array of numbers, whose memory is its own or that of another such array.
bool is_plain_array(PyObject* object) noexcept {
  constexpr int kLastNumericType = 16;
  constexpr std::size_t kTypeNumberOffset = 28;
  while (is_array(object)) {
    const auto* const array = reinterpret_cast<NumPyArray*>(object);
    int type_number = 0;
    std::memcpy(&type_number, reinterpret_cast<char*>(array->dtype) + kTypeNumberOffset,
                sizeof type_number);
    if (array->weak_references != nullptr || type_number > kLastNumericType) {
      return false;
    }
    if (array->base == nullptr) {
      return true;
    }
    object = array->base;
  }
  return false;
}

constexpr auto is_common_leaf = [](PyObject* object) noexcept {
  const PyTypeObject* const type = Py_TYPE(object);
  return type == &PyFloat_Type || type == &PyLong_Type || type == &PyUnicode_Type ||
         type == &PyBool_Type || object == Py_None || type == &PyBytes_Type ||
         type == &PyComplex_Type;
};

bool is_value(PyObject* object) noexcept {
  return cpython::is_decimal(object) || cpython::is_plain_date(object) ||
         (cpython::plain_view(object) != nullptr && !has_weak_references(object));
}

bool is_always_quiet(const PyTypeObject* type) noexcept {
  static const std::array kTypes{
      &PyBaseObject_Type,   &PyTuple_Type,         &PyList_Type,        &PyDict_Type,
      &PySet_Type,          &PyFrozenSet_Type,     &PyCell_Type,        &PyFunction_Type,
      &PyMethod_Type,       &PyCFunction_Type,     &PyListIter_Type,    &PyTupleIter_Type,
      &PyRange_Type,        &PyRangeIter_Type,     &PySetIter_Type,     &PyDictIterKey_Type,
      &PyDictIterItem_Type, &PyDictIterValue_Type, &PyDictKeys_Type,    &PyDictItems_Type,
      &PyDictValues_Type,   &PyEnum_Type,          &PyZip_Type,         &PyMap_Type,
      &PyFilter_Type,       &PyReversed_Type,      &PyListRevIter_Type, &PySeqIter_Type,
      &PyUnicodeIter_Type,  &PySlice_Type,         &PyByteArray_Type,   &PyLong_Type,
      &PyFloat_Type,        &PyUnicode_Type,       &PySuper_Type,       &PyODict_Type,
      &PyCallIter_Type,     &PyCMethod_Type,       &PyODictIter_Type,   &PyODictKeys_Type,
      &PyODictValues_Type,  &PyODictItems_Type,
  };
  const std::string_view name = type->tp_name;
  return std::ranges::find(kTypes, type) != kTypes.end() || name.starts_with("collections.") ||
         name.starts_with("_collections.") || name.starts_with("itertools.") ||
         name.starts_with("operator.") || type == &_PyWeakref_RefType || name == "array.array" ||
         name.starts_with("dict_reverse") || name == "functools.partial" || name == "re.Match" ||
         name == "types.SimpleNamespace" || name == "str_ascii_iterator" ||
         name == "method-wrapper" || type == &PyBytesIter_Type || type == &PyByteArrayIter_Type;
}

// The built-in errors that compiled code makes have one of these destructors.
bool is_plain_error(const PyTypeObject* type) noexcept {
  return std::ranges::any_of(
      std::array{PyExc_BaseException, PyExc_StopIteration, PyExc_AttributeError},
      [type](PyObject* each) {
        return type->tp_dealloc == reinterpret_cast<PyTypeObject*>(each)->tp_dealloc;
      });
}

// Whether freeing it does no more than let go of what the collector can see in it.
bool is_quiet(PyObject* object) noexcept {
  if (PyGen_CheckExact(object)) {
    const cpython::Generator generator(object);
    return generator.has_ended() && generator.is_bare() && !has_weak_references(object);
  }
  const PyTypeObject* type = Py_TYPE(object);
  if (type->tp_finalize != nullptr || type->tp_del != nullptr || has_weak_references(object)) {
    return false;
  }
  while (type->tp_dealloc == shared.free_instance) {
    type = type->tp_base;
  }
  // Another class may come to have the same address, but then has another destructor.
  static constinit std::array<std::pair<const PyTypeObject*, destructor>, 61> known{};
  auto& entry = known[std::bit_cast<std::uintptr_t>(type) % known.size()];
  if (entry == std::pair(type, type->tp_dealloc)) {
    return true;
  }
  if (is_atom(object) || is_plain_array(object) || is_value(object) ||
      cpython::as_scanner(object) != nullptr) {
    return true;
  }
  const bool is_found = is_always_quiet(type) || is_plain_error(type);
  entry = is_found ? std::pair(type, type->tp_dealloc) : entry;
  return is_found;
}

// The references that are still to be let go of, the next one last. No Python runs while it is
// used.
std::vector<PyObject*>& pending() noexcept {
  static auto* const all = new std::vector<PyObject*>;
  return *all;
}

int hold(PyObject* part, void* /*unused*/) noexcept {
  if (!is_common_leaf(part)) {
    pending().push_back(Ref::borrow(part).release());
  }
  return 0;
}

// For any object, however deep its parts nest.
[[gnu::noinline]] void take_apart(Run& run, PyObject* object) noexcept {
  std::vector<PyObject*>& rest = pending();
  for (rest.push_back(object); !rest.empty();) {
    Ref next = Ref::steal(rest.back());
    rest.pop_back();
    const bool is_last = Py_REFCNT(next.get()) == 1;
    // After one finaliser, all else waits too, so that the order stays.
    if (run.has_finalisers != 0 || (is_last && !is_quiet(next.get()))) {
      run.has_finalisers = 1;
      run.temporaries.push_back(std::move(next));
    } else if (is_last && PyType_IS_GC(Py_TYPE(next.get()))) {
      const auto first = std::ssize(rest);
      Py_TYPE(next.get())->tp_traverse(next.get(), hold, nullptr);
      std::reverse(rest.begin() + first, rest.end());
    }
  }
}

// The commonest cases. As in CPython, a sequence's last item goes first.
// NOLINTBEGIN(misc-no-recursion)
void free_object(Run& run, PyObject* object, int depth) noexcept;

[[gnu::always_inline]] inline void empty(Run& run, PyObject*& slot, int depth) noexcept {
  PyObject* const item = std::exchange(slot, nullptr);
  if (Py_REFCNT(item) != 1 && run.has_finalisers == 0) {
    const Ref dropped = Ref::steal(item);
  } else {
    free_object(run, item, depth + 1);
  }
}

// These are all its parts whose freeing could run Python, in the order in which it lets go of them.
template <class... Parts>
void free_with_parts(Run& run, PyObject* object, int depth, Parts... given) noexcept {
  std::array parts{Ref::borrow(given).release()...};
  Ref::steal(object) = {};
  for (PyObject*& part : parts) {
    if (part != nullptr) {
      empty(run, part, depth);
    }
  }
}

// Whether it has only a closure and defaults of its own, as one that compiled code has made.
bool is_bare(const PyFunctionObject& function) noexcept {
  const auto is_shared = [](PyObject* part) { return part == nullptr || Py_REFCNT(part) > 2; };
  return function.func_dict == nullptr && function.func_kwdefaults == nullptr &&
         function.func_annotations == nullptr && function.func_weakreflist == nullptr &&
#if PY_VERSION_HEX >= 0x030C0000
         function.func_typeparams == nullptr &&
#endif
#if PY_VERSION_HEX >= 0x030E0000
         function.func_annotate == nullptr &&
#endif
         is_shared(function.func_globals) && is_shared(function.func_builtins) &&
         Py_REFCNT(function.func_code) > 1 && PyUnicode_CheckExact(function.func_name) &&
         PyUnicode_CheckExact(function.func_qualname) &&
         (function.func_doc == nullptr || is_common_leaf(function.func_doc)) &&
         (function.func_module == nullptr || is_common_leaf(function.func_module));
}

// False for another than these, which hold only a few references.
bool free_holder(Run& run, PyObject* object, int depth) noexcept {
  const PyTypeObject* const type = Py_TYPE(object);
  if (type == &PyRangeIter_Type || type == &PyByteArray_Type || is_value(object)) {
    const Ref dropped = Ref::steal(object);
  } else if (type == &PyMethod_Type && !has_weak_references(object)) {
    free_with_parts(run, object, depth, PyMethod_GET_FUNCTION(object), PyMethod_GET_SELF(object));
  } else if (type == &PyCell_Type) {
    free_with_parts(run, object, depth, reinterpret_cast<PyCellObject*>(object)->ob_ref);
  } else if (type == &PyListIter_Type || type == &PyTupleIter_Type || type == &PyUnicodeIter_Type ||
             library_of(object) == Library::ascii_iterator) {
    free_with_parts(run, object, depth, reinterpret_cast<SequenceIterator*>(object)->sequence);
  } else if (type == &PyDictIterKey_Type || type == &PyDictIterValue_Type ||
             type == &PyDictIterItem_Type || type == &PySetIter_Type ||
             type == &PyDictRevIterKey_Type || type == &PyDictRevIterValue_Type) {
    auto* const iterator = reinterpret_cast<cpython::TableIterator*>(object);
    free_with_parts(run, object, depth, iterator->table, iterator->pair());
  } else if (type == &PyDictKeys_Type || type == &PyDictValues_Type || type == &PyDictItems_Type) {
    free_with_parts(run, object, depth, viewed(object));
  } else if (type == &PyMap_Type || type == &PyFilter_Type) {
    const auto* const parts =
        reinterpret_cast<Map*>(object);  // A filter's are the other way round.
    free_with_parts(run, object, depth, parts->iterators, parts->function);
  } else if (type == &PyZip_Type || type == &PyEnum_Type) {
    const auto* const parts = reinterpret_cast<Enumerate*>(object);  // A zip is laid out alike.
    free_with_parts(run, object, depth, parts->iterator, parts->result);
  } else if (type == regex::match_type) {
    const auto* const match = reinterpret_cast<cpython::Match*>(object);
    free_with_parts(run, object, depth, match->subject, as_object(match->pattern));
  } else if (const cpython::Scanner* const scanner = cpython::scanner_behind(object)) {
    free_with_parts(run, object, depth, as_object(scanner->pattern));
  } else if (const auto* const function = cpython::as_function(object);
             type == &PyFunction_Type && is_bare(*function)) {
    free_with_parts(run, object, depth, function->func_defaults, function->func_closure);
  } else if (Referents parts = referents_of(object); !parts.empty()) {
    parts.resize(Referents::static_capacity);
    free_with_parts(run, object, depth, parts[0], parts[1], parts[2], parts[3], parts[4]);
  } else {
    return false;
  }
  return true;
}

// These give false if it has to be taken apart in the general way.
bool free_dict(Run& run, PyObject* dict, int depth) noexcept {
  const auto [words, stride] = cpython::own_entries(dict);
  if (stride == 0) {
    return cpython::free_dict_without_table(dict);
  }
  for (std::size_t end = stride; end <= words.size(); end += stride) {
    if (words[end - 1] != nullptr) {
      empty(run, words[end - 2], depth);
      empty(run, words[end - 1], depth);
    }
  }
  cpython::free_empty_dict(dict);
  return true;
}

bool free_set(Run& run, PyObject* set, int depth) noexcept {
  if (has_weak_references(set)) {
    return false;
  }
  cpython::all_in_set(set, [&](PyObject* key, Py_hash_t /*hash*/) {
    empty(run, key, depth);
    return true;
  });
  cpython::free_empty_set(set);
  return true;
}

bool free_instance(Run& run, PyObject* object, int depth) noexcept {
  cpython::Fields fields;
  if (!cpython::find_fields(object, shared.free_instance, fields) || has_weak_references(object)) {
    return false;
  }
  for (const std::span part : fields) {
    for (PyObject*& slot : part) {
      if (slot != nullptr) {
        empty(run, slot, depth);
      }
    }
  }
  cpython::free_empty_instance(object);
  return true;
}

bool free_generator(Run& run, PyObject* object, int depth) noexcept {
  const cpython::Generator generator(object);
  if (has_weak_references(object) || !generator.is_bare()) {
    return false;
  }
  if (!generator.has_ended()) {
    if (!closes_quietly(run, object)) {
      return false;
    }
    boost::container::small_vector<PyObject*, 16> parts(generator.slots().size());
    generator.move_out(parts.data());
    // As an exception does, this clears the stack before the variables.
    const auto stack = parts.begin() + generator.code()->co_nlocalsplus;
    std::reverse(stack, parts.end());
    std::rotate(parts.begin(), stack, parts.end());
    parts.push_back(Ref::borrow(generator.function()).release());
    generator.finish();
    for (PyObject*& part : parts) {
      if (part != nullptr) {
        empty(run, part, depth);
      }
    }
  }
  generator.free_ended();
  return true;
}

[[gnu::noinline]] void free_other(Run& run, PyObject* object, int depth) noexcept {
  const bool is_freed = Py_TYPE(object)->tp_dealloc == shared.free_instance
                            ? free_instance(run, object, depth)
                        : PyDict_CheckExact(object)   ? free_dict(run, object, depth)
                        : PyAnySet_CheckExact(object) ? free_set(run, object, depth)
                        : PyGen_CheckExact(object)    ? free_generator(run, object, depth)
                        : is_array(object)            ? keep_small_array(object)
                                                      : free_holder(run, object, depth);
  if (!is_freed) {
    take_apart(run, object);
  }
}

// Each change of one count would wait for the last, as in `[None] * size`.
[[gnu::noinline]] void empty_runs(Run& run, std::span<PyObject*> items, int depth) noexcept {
  for (auto slot = items.rbegin(); slot != items.rend(); ++slot) {
    PyObject* const item = *slot;
    const auto first = slot;
    for (; slot + 1 != items.rend() && slot[1] == item; ++slot) {
      *slot = nullptr;
    }
    Py_SET_REFCNT(item, Py_REFCNT(item) - (slot - first));
    empty(run, *slot, depth);
  }
}

[[gnu::noinline]] void free_sequence(Run& run, PyObject* object, int depth) noexcept {
  if (const std::span items = elements_of(object); has_runs(items)) [[unlikely]] {
    empty_runs(run, items, depth);
  } else {
    for (PyObject*& slot : items | std::views::reverse) {
      empty(run, slot, depth);
    }
  }
  PyTuple_CheckExact(object) ? cpython::free_empty_tuple(object) : cpython::free_empty_list(object);
}

// It only chooses, so that it saves no registers.
void free_object(Run& run, PyObject* object, int depth) noexcept {
  constexpr int kDeepest = 32;
  if (is_common_leaf(object) && Py_REFCNT(object) == 1) {
    cpython::free_leaf(object);
  } else if (run.has_finalisers != 0 || depth >= kDeepest) {
    take_apart(run, object);
  } else if (is_sequence(object)) {
    free_sequence(run, object, depth);
  } else {
    free_other(run, object, depth);
  }
}
// NOLINTEND(misc-no-recursion)

// False if a finaliser waits.
bool destroy(Run* run, PyObject* object) noexcept {
  run->destroy(object);
  return run->has_finalisers == 0;
}

const Routines kRoutines{symbol("destroy", destroy)};

}  // namespace

void Run::destroy(PyObject* object) noexcept { free_object(*this, object, 0); }

}  // namespace pyhook::native
