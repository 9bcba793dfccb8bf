#include <algorithm>
#include <utility>
#include <vector>

#include "cpython/compat.h"
#include "tensors/dlpack.h"
#include "tensors/readers.h"

namespace pyhook {
namespace {

// The C function behind a method of paddle.Tensor that takes no argument and answers yes or no.
// Calling it directly skips the lookup and the argument tuple.
class Question {
 public:
  bool bind(PyTypeObject* type, const char* name) noexcept {
    const Ref found = Ref::steal(PyObject_GetAttrString(as_object(type), name));
    if (found && Py_IS_TYPE(found.get(), &PyMethodDescr_Type)) {
      const PyMethodDef& method = *reinterpret_cast<PyMethodDescrObject*>(found.get())->d_method;
      if (method.ml_flags == (METH_VARARGS | METH_KEYWORDS)) {
        function_ = reinterpret_cast<PyCFunctionWithKeywords>(
            reinterpret_cast<void (*)()>(method.ml_meth));
        no_arguments_ = PyTuple_New(0);
      }
    }
    return no_arguments_ != nullptr;
  }

  [[nodiscard]] bool holds_for(PyObject* tensor) const noexcept {
    return Ref::steal(function_(tensor, no_arguments_, nullptr)).get() == Py_True;
  }

 private:
  PyCFunctionWithKeywords function_ = nullptr;
  PyObject* no_arguments_ = nullptr;  // kept for good
};

const PyGetSetDef* property_of(PyTypeObject* type, const char* name) noexcept {
  const Ref found = Ref::steal(PyObject_GetAttrString(as_object(type), name));
  return found && Py_IS_TYPE(found.get(), &PyGetSetDescr_Type)
             ? reinterpret_cast<PyGetSetDescrObject*>(found.get())->d_getset
             : nullptr;
}

class PaddleReader final : public TensorReader {
 public:
  bool handles(PyTypeObject* type) noexcept override {
    return tensor_.is_base_of(type) || strings_.is_base_of(type) || array_.is_base_of(type) ||
           rows_.is_base_of(type);
  }

  bool read(PyObject* tensor, TensorView& view) noexcept override {
    if (!std::exchange(prepared_, true)) {
      prepare();
    }
    if (describe_ != nullptr && tensor_.is_base_of(Py_TYPE(tensor)) && read_dense(tensor, view)) {
      return true;
    }
    PyErr_Clear();
    return read_through_python("pyhook._tensors.paddle", "describe", tensor, view);
  }

 private:
  // On a release that lacks any of these, every read takes the slow way.
  void prepare() noexcept {
    PyTypeObject* const type = tensor_.get();
    if (type != nullptr && is_dense_.bind(type, "is_dense") &&
        is_allocated_.bind(type, "_is_dense_tensor_hold_allocation")) {
      stop_gradient_ = property_of(type, "stop_gradient");
      dtype_ = property_of(type, "dtype");
      if (stop_gradient_ != nullptr && dtype_ != nullptr) {
        describe_ = dlpack::describer_of(type);
      }
    }
    PyErr_Clear();
  }

  bool read_dense(PyObject* tensor, TensorView& view) noexcept {
    // Paddle's describer casts whatever it gets to a dense tensor, unchecked.
    dlpack::Tensor described{};
    if (!is_dense_.holds_for(tensor) || !is_allocated_.holds_for(tensor) ||
        describe_(tensor, &described) != 0) {
      return false;
    }
    const auto known = std::ranges::find(dtypes_, described.dtype, &KnownDtype::code);
    if (known == dtypes_.end()) {
      // Making the object may run Python code, so the tensor has to be described anew.
      PyObject* const dtype = dtype_->get(tensor, dtype_->closure);
      if (dtype == nullptr) {
        return false;
      }
      dtypes_.push_back({.code = described.dtype, .object = dtype});
      return read_dense(tensor, view);
    }
    const Ref stopped = Ref::steal(stop_gradient_->get(tensor, stop_gradient_->closure));
    if (!stopped) {
      return false;
    }
    view.dtype = Ref::borrow(known->object);
    view.flags = stopped.get() == Py_True ? 0U : unsigned{TensorView::requires_grad};
    view.device = described.device;
    view.shape = Extents(described.shape, described.rank);
    view.strides = Extents(described.strides, described.rank);
    return true;
  }

  struct KnownDtype {
    std::uint32_t code;
    PyObject* object;  // kept for good
  };

  LibraryType tensor_{"paddle", "Tensor"};
  LibraryType strings_{"paddle.base.libpaddle.eager", "StringTensor"};
  LibraryType array_{"paddle.base.libpaddle", "DenseTensorArray"};
  LibraryType rows_{"paddle.base.libpaddle", "SelectedRows"};
  bool prepared_ = false;
  Question is_dense_;
  Question is_allocated_;
  const PyGetSetDef* stop_gradient_ = nullptr;
  const PyGetSetDef* dtype_ = nullptr;
  dlpack::Describe describe_ = nullptr;
  std::vector<KnownDtype> dtypes_;
};

}  // namespace

TensorReader& paddle_reader() noexcept {
  static PaddleReader reader;
  return reader;
}

}  // namespace pyhook
