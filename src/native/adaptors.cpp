#include "native/adaptors.h"

#include <string_view>

#include "cpython/gil.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

constexpr int kDeepest = 4;

// Each letter of `fields` is a word after the object's head: `s` for the source, `c` for a function
// or another iterator, `o` for any object, and `n` for a number or an address. frontend/adaptors.py
// says what they mean.
struct Layout {
  std::string_view fields;
  bool has_other_form;  // Over a builtin container, it needs no stand-in.
};

// In the order of `Library`, from `chain` on.
constexpr std::array kLayouts{
    Layout{"sc", true},       // chain
    Layout{"snnnn", true},    // islice
    Layout{"cs", true},       // filterfalse
    Layout{"cs", true},       // starmap
    Layout{"csn", false},     // takewhile
    Layout{"csn", false},     // dropwhile
    Layout{"osco", false},    // accumulate
    Layout{"scooon", false},  // groupby
    Layout{"so", false},      // its groups
};

const Layout* layout_of(PyObject* object) noexcept {
  const auto place =
      static_cast<std::size_t>(library_of(object)) - static_cast<std::size_t>(Library::chain);
  return place < kLayouts.size() ? &kLayouts[place] : nullptr;
}

// The iterators from which a `map`, `filter`, `enumerate` or `zip` takes its items.
std::span<PyObject*> sources_of(PyObject* object) noexcept {
  if (Py_IS_TYPE(object, &PyEnum_Type) || Py_IS_TYPE(object, &PyFilter_Type)) {
    return {&field(object, 1), 1};
  }
  return Py_IS_TYPE(object, &PyMap_Type)   ? elements_of(field(object, 0))
         : Py_IS_TYPE(object, &PyZip_Type) ? elements_of(field(object, 1))
                                           : std::span<PyObject*>();
}

// NOLINTBEGIN(misc-no-recursion)
bool is_adaptor_at(PyObject* object, int depth) noexcept;

bool runs_python(PyObject* iterator, int depth) noexcept {
  if (iterator == nullptr || depth > kDeepest) {
    return false;
  }
  return PyGen_CheckExact(iterator) || Py_TYPE(iterator)->tp_dealloc == shared.free_instance ||
         Py_IS_TYPE(iterator, &PyMap_Type) || Py_IS_TYPE(iterator, &PyFilter_Type) ||
         is_adaptor_at(iterator, depth) ||
         std::ranges::any_of(sources_of(iterator),
                             [depth](PyObject* each) { return runs_python(each, depth + 1); });
}

// Whether a chain is about to come to more than builtin containers.
bool has_other_iterables(PyObject* source) noexcept {
  constexpr std::size_t kLookedAt = 4;
  if (!Py_IS_TYPE(source, &PyTupleIter_Type) && !Py_IS_TYPE(source, &PyListIter_Type)) {
    return true;
  }
  const auto* const rest = reinterpret_cast<SequenceIterator*>(source);
  if (rest->sequence == nullptr || rest->index < 0 || rest->index > Py_SIZE(rest->sequence)) {
    return false;
  }
  const std::span left = elements_of(rest->sequence).subspan(rest->index);
  return std::ranges::any_of(left.first(std::min(left.size(), kLookedAt)), [](PyObject* each) {
    return !is_container(each) || PyRange_Check(each);
  });
}

bool is_adaptor_at(PyObject* object, int depth) noexcept {
  const Layout* const layout = layout_of(object);
  if (layout == nullptr || !layout->has_other_form) {
    return layout != nullptr;
  }
  PyObject* const source = field(object, layout->fields.find('s'));
  if (library_of(object) == Library::chain && source != nullptr) {
    return has_other_iterables(source) || runs_python(field(object, 1), depth + 1);
  }
  return runs_python(source, depth + 1);
}

// Whether its turns come to a frame, where CPython too would let other threads in.
bool has_frames(PyObject* object, int depth) noexcept {
  if (object == nullptr || depth > kDeepest) {
    return false;
  }
  const auto inner = [depth](PyObject* each) { return has_frames(each, depth + 1); };
  if (const Layout* const layout = layout_of(object)) {
    const std::size_t other = layout->fields.find('c');
    return inner(field(object, layout->fields.find('s'))) ||
           (other != std::string_view::npos && inner(field(object, other)));
  }
  return PyGen_CheckExact(object) || PyFunction_Check(object) ||
         std::ranges::any_of(sources_of(object), inner);
}
// NOLINTEND(misc-no-recursion)

// Threads may share an adaptor whose turns are atomic, and those of a stand-in are not.
Word may_stand_in(Run* run, PyObject* adaptor) noexcept {
  return static_cast<Word>(cpython::is_only_thread(run->thread) || has_frames(adaptor, 0));
}

struct Access {
  PyObject** word = nullptr;  // null after an error
  PyObject* value = nullptr;
};

Access parse(PyObject* arguments, std::string_view kinds) noexcept {
  PyObject* adaptor = nullptr;
  Py_ssize_t index = 0;
  PyObject* value = nullptr;
  if (PyArg_ParseTuple(arguments, "On|O", &adaptor, &index, &value) == 0) {
    return {};
  }
  const Layout* const layout = layout_of(adaptor);
  if (layout == nullptr || index < 0 || index >= std::ssize(layout->fields) ||
      kinds.find(layout->fields[index]) == std::string_view::npos) {
    PyErr_Format(PyExc_TypeError, "adaptor %R has no such field as %zd", adaptor, index);
    return {};
  }
  return {&field(adaptor, index), value};
}

const Routines kRoutines{symbol("read_parts", read_parts), symbol("may_stand_in", may_stand_in)};

}  // namespace

bool is_adaptor(PyObject* object) noexcept { return is_adaptor_at(object, 0); }

// NOLINTNEXTLINE(misc-no-recursion)
bool has_adaptor(PyObject* object, int depth) noexcept {
  for (PyObject* const source : depth < kDeepest ? sources_of(object) : std::span<PyObject*>()) {
    if (has_adaptor(source, depth + 1)) {
      return true;
    }
  }
  return is_adaptor(object);
}

Referents referents_of(PyObject* object) noexcept {
  const Layout* const layout = layout_of(object);
  Referents found;
  for (std::size_t index = 0; layout != nullptr && index < layout->fields.size(); ++index) {
    if (layout->fields[index] != 'n' && field(object, index) != nullptr) {
      found.push_back(field(object, index));
    }
  }
  return found;
}

// The stand-in of an adaptor takes just that. The others take their sources first.
Word read_parts(Run* run, PyObject* object, PyObject** room) noexcept {
  const std::span sources = sources_of(object);
  if (sources.empty()) {
    *room = object;
    return layout_of(object) != nullptr ? may_stand_in(run, object) : 0;
  }
  *room = sources.front();
  if (Py_IS_TYPE(object, &PyEnum_Type)) {
    room[1] = object;
    return static_cast<Word>(reinterpret_cast<Enumerate*>(object)->index < PY_SSIZE_T_MAX / 2);
  }
  if (Py_IS_TYPE(object, &PyFilter_Type)) {
    room[1] = field(object, 0);
    room[2] = room[1] != Py_None ? Py_True : Py_False;
    return 1;
  }
  if (Py_IS_TYPE(object, &PyMap_Type)) {
    room[1] = reinterpret_cast<Map*>(object)->function;
    return static_cast<Word>(sources.size() == 1);
  }
  room[1] = sources.back();
  return static_cast<Word>(sources.size() == 2 && reinterpret_cast<Zip*>(object)->is_strict == 0);
}

PyObject* needs_stand_in(PyObject* /*module*/, PyObject* object) noexcept {
  return PyBool_FromLong(static_cast<long>(is_adaptor(object)));
}

PyObject* get_field(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject** const word = parse(arguments, "sco").word;
  if (word == nullptr || *word != nullptr) {
    return word != nullptr ? Ref::borrow(*word).release() : nullptr;
  }
  const Ref nothing = Ref::steal(PyTuple_New(0));
  return PyObject_GetIter(nothing.get());
}

PyObject* field_is(PyObject* /*module*/, PyObject* arguments) noexcept {
  const auto [word, value] = parse(arguments, "scon");
  return word != nullptr ? PyBool_FromLong(static_cast<long>(*word == value)) : nullptr;
}

PyObject* set_field(PyObject* /*module*/, PyObject* arguments) noexcept {
  const auto [word, value] = parse(arguments, "sco");
  if (word == nullptr) {
    return nullptr;
  }
  const Ref dropped = Ref::steal(std::exchange(*word, Ref::borrow(value).release()));
  Py_RETURN_NONE;
}

PyObject* get_count(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject** const word = parse(arguments, "n").word;
  return word != nullptr ? PyLong_FromSsize_t(reinterpret_cast<Word>(*word)) : nullptr;
}

PyObject* set_count(PyObject* /*module*/, PyObject* arguments) noexcept {
  const auto [word, value] = parse(arguments, "n");
  const Word count = word != nullptr ? PyLong_AsSsize_t(value != nullptr ? value : Py_None) : -1;
  if (PyErr_Occurred() != nullptr) {
    return nullptr;
  }
  std::memcpy(static_cast<void*>(word), &count, sizeof count);
  Py_RETURN_NONE;
}

}  // namespace pyhook::native
