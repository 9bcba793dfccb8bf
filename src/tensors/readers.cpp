#include "tensors/readers.h"

#include <array>

#include "cpython/compat.h"

namespace pyhook {
namespace {

constexpr std::array kReaders{
    numpy_reader,
    torch_reader,
    paddle_reader,
    jax_reader,
};

bool append_extents(PyObject* tuple, std::vector<std::int64_t>& extents) {
  for (Py_ssize_t index = 0; index < PyTuple_Size(tuple); ++index) {
    extents.push_back(PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, index)));
  }
  return PyErr_Occurred() == nullptr;
}

}  // namespace

TensorReader* reader_for(PyObject* value) noexcept {
  for (const auto reader : kReaders) {
    if (reader().handles(Py_TYPE(value))) {
      return &reader();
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
  const Ref facts = Ref::steal(describe ? PyObject_CallOneArg(describe.get(), tensor) : nullptr);
  unsigned char kind = 0;
  int allocated = 0;
  PyObject* dtype = nullptr;
  PyObject* shape = nullptr;
  PyObject* strides = nullptr;
  if (!facts || PyArg_ParseTuple(facts.get(), "bpIkkOOO", &kind, &allocated, &view.flags,
                                 &view.device, &view.layout, &dtype, &shape, &strides) == 0) {
    return false;
  }
  view.kind = static_cast<TensorView::Kind>(kind);
  view.allocated = allocated != 0;
  view.dtype = Ref::borrow(dtype != Py_None ? dtype : nullptr);
  view.has_shape = shape != Py_None;
  if (view.has_shape && !append_extents(shape, view.storage)) {
    return false;
  }
  const std::size_t rank = view.storage.size();
  if (!append_extents(strides, view.storage)) {
    return false;
  }
  view.shape = Extents(view.storage).first(rank);
  view.strides = Extents(view.storage).subspan(rank);
  return true;
}

}  // namespace pyhook
