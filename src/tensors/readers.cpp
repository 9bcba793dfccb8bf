#include "tensors/readers.h"

#include <array>

#include "cpython/compat.h"

namespace pyhook {

extern const TensorLibrary kNumPy, kTorch, kPaddle, kJax;

namespace {

// A value is offered to the libraries in this order.
constexpr std::array kLibraries{&kNumPy, &kTorch, &kPaddle, &kJax};

bool append_extents(PyObject* tuple, std::vector<std::int64_t>& extents) {
  for (Py_ssize_t index = 0; index < PyTuple_Size(tuple); ++index) {
    extents.push_back(PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, index)));
  }
  return PyErr_Occurred() == nullptr;
}

}  // namespace

std::span<const TensorLibrary* const> tensor_libraries() noexcept { return kLibraries; }

Ref call_python(const char* module, const char* function) noexcept {
  const Ref owner = Ref::steal(PyImport_ImportModule(module));
  return Ref::steal(owner ? PyObject_CallMethod(owner.get(), function, nullptr) : nullptr);
}

TensorReader* reader_for(PyObject* value) noexcept {
  for (const TensorLibrary* const library : kLibraries) {
    if (TensorReader& reader = library->reader(); reader.handles(Py_TYPE(value))) {
      return &reader;
    }
  }
  return nullptr;
}

Verdict read_tensor(PyObject* value, TensorView& view) noexcept {
  TensorReader* const reader = reader_for(value);
  if (reader == nullptr) {
    return Verdict::fail;
  }
  return reader->read(value, view) ? Verdict::pass : Verdict::error;
}

PyTypeObject* LibraryType::find() noexcept {
  PyObject* const found = cpython::loaded_global(module_, name_);
  if (found != nullptr && PyType_Check(found)) {
    type_ = cpython::as_type(Ref::borrow(found).release());
  }
  return type_;
}

Verdict same_dtype(PyObject* left, PyObject* right) noexcept {
  if (left == right || left == nullptr || right == nullptr) {
    return verdict_of(left == right);
  }
  // Each NumPy dtype has a class of its own, under one metaclass. Its == would convert others.
  const bool same_library = Py_TYPE(as_object(Py_TYPE(left))) == Py_TYPE(as_object(Py_TYPE(right)));
  return same_library ? verdict_of_status(PyObject_RichCompareBool(left, right, Py_EQ))
                      : Verdict::fail;
}

bool read_through_python(const char* module, const char* function, PyObject* tensor,
                         TensorView& view) noexcept {
  Ref describe = Ref::borrow(cpython::loaded_global(module, function));
  if (!describe) {
    const Ref owner = Ref::steal(PyImport_ImportModule(module));
    describe = Ref::steal(owner ? PyObject_GetAttrString(owner.get(), function) : nullptr);
  }
  const Ref described =
      Ref::steal(describe ? PyObject_CallOneArg(describe.get(), tensor) : nullptr);
  if (!described) {
    return false;
  }
  static const std::array names{
      PyUnicode_InternFromString("kind"),   PyUnicode_InternFromString("allocated"),
      PyUnicode_InternFromString("flags"),  PyUnicode_InternFromString("device"),
      PyUnicode_InternFromString("layout"), PyUnicode_InternFromString("dtype"),
      PyUnicode_InternFromString("shape"),  PyUnicode_InternFromString("strides")};
  std::array<Ref, names.size()> fields;
  for (std::size_t index = 0; index < names.size(); ++index) {
    fields[index] = Ref::steal(PyObject_GetAttr(described.get(), names[index]));
    if (!fields[index]) {
      return false;
    }
  }
  const auto& [kind, allocated, flags, device, layout, dtype, shape, strides] = fields;
  view.kind = static_cast<TensorView::Kind>(PyLong_AsLong(kind.get()));
  view.allocated = PyObject_IsTrue(allocated.get()) > 0;
  view.flags = static_cast<std::uint32_t>(PyLong_AsUnsignedLong(flags.get()));
  view.device = PyLong_AsUnsignedLongLongMask(device.get());
  view.layout = PyLong_AsUnsignedLongLongMask(layout.get());
  view.dtype = dtype.get() != Py_None ? dtype : Ref();
  view.has_shape = shape.get() != Py_None;
  if (view.has_shape && !append_extents(shape.get(), view.storage)) {
    return false;
  }
  const std::size_t rank = view.storage.size();
  if (!append_extents(strides.get(), view.storage)) {
    return false;
  }
  view.shape = Extents(view.storage).first(rank);
  view.strides = Extents(view.storage).subspan(rank);
  return true;
}

}  // namespace pyhook
