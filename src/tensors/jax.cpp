// JAX keeps all that guards ask about an array in two immutable objects that many arrays share, its
// `aval` and its sharding. Python describes each pair once; after that a read is a table lookup.
#include <algorithm>
#include <array>
#include <span>

#include "tensors/readers.h"

namespace pyhook {
namespace {

// The objects that decide a view, apart from whether the array has been deleted.
struct Identity {
  bool operator==(const Identity&) const = default;

  PyObject* aval = nullptr;
  PyObject* sharding = nullptr;   // null for a tracer
  PyObject* generator = nullptr;  // of an array of random keys
};

struct Known {
  Identity identity;
  std::array<Ref, 3> held;  // so that no other object gets one of those addresses
  TensorView::Kind kind = TensorView::Kind::dense;
  std::uint32_t flags = 0;
  std::uint64_t device = 0;
  std::uint64_t layout = 0;
  Ref dtype;
  std::vector<std::int64_t> shape;
};

Ref attribute(PyObject* owner, PyObject* name) noexcept {
  return Ref::steal(PyObject_GetAttr(owner, name));
}

// An attribute that jaxlib stores inside each array. Its getter is asked once, to find where.
class Field {
 public:
  void locate(PyObject* array, const char* name) noexcept {
    const Ref value = Ref::steal(PyObject_GetAttrString(array, name));
    const std::span words(reinterpret_cast<PyObject* const*>(array),
                          Py_TYPE(array)->tp_basicsize / sizeof(PyObject*));
    if (value && std::ranges::count(words, value.get()) == 1) {
      index_ = std::ranges::find(words, value.get()) - words.begin();
    }
  }
  [[nodiscard]] bool is_located() const noexcept { return index_ != 0; }
  [[nodiscard]] PyObject* of(PyObject* array) const noexcept {
    return reinterpret_cast<PyObject* const*>(array)[index_];
  }

 private:
  std::ptrdiff_t index_ = 0;
};

class JaxReader final : public TensorReader {
 public:
  bool handles(PyTypeObject* type) noexcept override {
    return any_array_.is_base_of(type) || tracer_.is_base_of(type);
  }

  bool read(PyObject* tensor, TensorView& view) noexcept override {
    if (Py_IS_TYPE(tensor, located_type_)) [[likely]] {
      return read_array(tensor, tensor, nullptr, view);
    }
    if (tracer_.is_base_of(Py_TYPE(tensor))) {
      static PyObject* const name = PyUnicode_InternFromString("aval");
      const Ref aval = attribute(tensor, name);
      return aval && fill({.aval = aval.get()}, tensor, view);
    }
    if (Py_IS_TYPE(tensor, keys_.get())) {
      return read_keys(tensor, view);
    }
    locate_fields(tensor);
    return describe(tensor, view);
  }

 private:
  static constexpr std::size_t kWays = 4;
  static constexpr unsigned kSetBits = 8;

  static bool describe(PyObject* tensor, TensorView& view) noexcept {
    return read_through_python("pyhook._libraries.jax.view", "describe", tensor, view);
  }

  // `array` holds the data of `tensor`.
  bool read_array(PyObject* tensor, PyObject* array, PyObject* generator,
                  TensorView& view) noexcept {
    // Only the runtime knows: a buffer may have been donated, or deleted through another array.
    const Ref deleted = Ref::steal(PyObject_Vectorcall(is_deleted_, &array, 1, nullptr));
    if (!deleted || !fill({aval_.of(array), sharding_.of(array), generator}, tensor, view)) {
      return false;
    }
    view.allocated = deleted.get() == Py_False;
    return true;
  }

  bool read_keys(PyObject* keys, TensorView& view) noexcept {
    static PyObject* const data_name = PyUnicode_InternFromString("_base_array");
    static PyObject* const generator_name = PyUnicode_InternFromString("_impl");
    const Ref data = attribute(keys, data_name);
    const Ref generator = data ? attribute(keys, generator_name) : Ref();
    if (generator && Py_IS_TYPE(data.get(), located_type_)) {
      return read_array(keys, data.get(), generator.get(), view);
    }
    PyErr_Clear();
    if (data) {
      locate_fields(data.get());
    }
    return describe(keys, view);
  }

  std::span<Known, kWays> set_of(const Identity& identity) noexcept {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const std::uint64_t hash =
        ((address_of(identity.aval) * kGoldenRatio) + address_of(identity.sharding)) * kGoldenRatio;
    return known_[hash >> (64U - kSetBits)];
  }

  bool fill(const Identity& identity, PyObject* tensor, TensorView& view) noexcept {
    for (const Known& known : set_of(identity)) {
      if (known.identity == identity && known.dtype) {
        view.kind = known.kind;
        view.flags = known.flags;
        view.device = known.device;
        view.layout = known.layout;
        view.dtype = known.dtype;
        view.shape = known.shape;
        return true;
      }
    }
    return learn(identity, tensor, view);
  }

  [[gnu::cold]] bool learn(const Identity& identity, PyObject* tensor, TensorView& view) noexcept {
    Known known;
    known.identity = identity;
    known.held = {Ref::borrow(identity.aval), Ref::borrow(identity.sharding),
                  Ref::borrow(identity.generator)};
    if (!describe(tensor, view)) {
      return false;
    }
    // Another kind of tracer may stand for the user's objects, which must not be kept alive.
    if (view.kind != TensorView::Kind::other && view.has_shape) {
      known.kind = view.kind;
      known.flags = view.flags;
      known.device = view.device;
      known.layout = view.layout;
      known.dtype = view.dtype;
      known.shape.assign(view.shape.begin(), view.shape.end());
      // Swapped, so that the oldest is freed only once the table is in order.
      for (Known& older : set_of(identity)) {
        std::swap(older, known);
      }
    }
    return true;
  }

  // On a release that stores them elsewhere, every read takes the slow way.
  [[gnu::cold]] void locate_fields(PyObject* array) noexcept {
    if (!Py_IS_TYPE(array, array_.get()) || std::exchange(searched_, true)) {
      return;
    }
    aval_.locate(array, "aval");
    PyErr_Clear();
    sharding_.locate(array, "_sharding");
    PyErr_Clear();
    is_deleted_ = PyObject_GetAttrString(as_object(Py_TYPE(array)), "is_deleted");
    PyErr_Clear();
    if (aval_.is_located() && sharding_.is_located() && is_deleted_ != nullptr) {
      located_type_ = Py_TYPE(array);
    }
  }

  PyTypeObject* located_type_ = nullptr;
  PyObject* is_deleted_ = nullptr;  // kept for good
  Field aval_;
  Field sharding_;
  bool searched_ = false;
  LibraryType any_array_{"jax", "Array"};
  LibraryType array_{"jaxlib._jax", "ArrayImpl"};
  LibraryType tracer_{"jax._src.core", "Tracer"};
  LibraryType keys_{"jax._src.random.prng", "PRNGKeyArray"};
  std::array<std::array<Known, kWays>, 1U << kSetBits> known_;
};

TensorReader& jax_reader() noexcept {
  // Never destroyed: its references must not be dropped after the interpreter has gone.
  static auto* const reader = new JaxReader();
  return *reader;
}

// Kept for good. pyhook._libraries.jax.settings says what each is.
struct Sources {
  PyObject* trace_context = nullptr;
  PyObject* other_settings = nullptr;
  PyObject* describe = nullptr;
};

// The settings that were last described. They are held, so equal addresses mean equal settings.
struct Seen {
  Ref context;
  Ref others;
  Ref description;
};

constexpr std::size_t kMostOthers = 8;

std::span<PyObject* const> items(PyObject* tuple) noexcept {
  return {PySequence_Fast_ITEMS(tuple), static_cast<std::size_t>(PyTuple_GET_SIZE(tuple))};
}

// False if an exception is set.
bool find_sources(Sources& sources) noexcept {
  const Ref module = Ref::steal(PyImport_ImportModule("pyhook._libraries.jax.settings"));
  const auto take = [&](const char* name, PyObject*& source) {
    source = PyObject_GetAttrString(module.get(), name);
    return source != nullptr;
  };
  Sources read;
  if (!module || !take("trace_context", read.trace_context) ||
      !take("OTHER_SETTINGS", read.other_settings) || !take("describe", read.describe)) {
    return false;
  }
  if (!PyTuple_Check(read.other_settings) || items(read.other_settings).size() > kMostOthers) {
    PyErr_SetString(PyExc_SystemError, "JAX's OTHER_SETTINGS must be a short tuple");
    return false;
  }
  sources = read;
  return true;
}

PyObject* read_settings(PyObject* /*self*/, PyObject* /*unused*/) noexcept {
  static Sources sources;
  static auto* const last = new Seen();  // never destroyed: the interpreter has gone by then
  static PyObject* const value_name = PyUnicode_InternFromString("value");
  if (sources.describe == nullptr && !find_sources(sources)) {
    return nullptr;
  }
  Ref context = Ref::steal(PyObject_CallNoArgs(sources.trace_context));
  if (!context) {
    return nullptr;
  }
  const std::span settings = items(sources.other_settings);
  std::array<Ref, kMostOthers> values;
  for (std::size_t index = 0; index < settings.size(); ++index) {
    values[index] = Ref::steal(PyObject_GetAttr(settings[index], value_name));
    if (!values[index]) {
      return nullptr;
    }
  }
  const std::span others = std::span(values).first(settings.size());
  if (last->description && PyTuple_Check(context.get()) &&
      std::ranges::equal(items(context.get()), items(last->context.get())) &&
      std::ranges::equal(others, items(last->others.get()), {}, &Ref::get)) [[likely]] {
    return Ref(last->description).release();
  }

  Seen seen{.context = std::move(context),
            .others = Ref::steal(PyTuple_New(std::ssize(others))),
            .description = {}};
  if (!seen.others) {
    return nullptr;
  }
  for (Py_ssize_t index = 0; index < std::ssize(others); ++index) {
    PyTuple_SET_ITEM(seen.others.get(), index, others[index].release());
  }
  Ref description = Ref::steal(PyObject_CallFunctionObjArgs(sources.describe, seen.context.get(),
                                                            seen.others.get(), nullptr));
  if (description && PyTuple_Check(seen.context.get())) {
    seen.description = description;
    std::swap(*last, seen);
  }
  return description.release();
}

PyMethodDef settings_reader{"jax_settings", read_settings, METH_NOARGS, nullptr};

}  // namespace

extern const TensorLibrary kJax{
    .name = "jax", .reader = jax_reader, .settings_reader = &settings_reader};

}  // namespace pyhook
