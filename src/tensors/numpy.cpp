#include "tensors/numpy.h"

#include "tensors/readers.h"

namespace pyhook {
namespace {

class NumPyReader final : public TensorReader {
 public:
  bool handles(PyTypeObject* type) noexcept override { return numpy::array_type.is_base_of(type); }

  bool read(PyObject* tensor, TensorView& view) noexcept override {
    const numpy::Array& array = numpy::as_array(tensor);
    view.flags = array.view_flags();
    view.dtype = Ref::borrow(array.dtype);
    view.shape = array.shape();
    view.strides = array.strides();
    return true;
  }
};

}  // namespace

TensorReader& numpy_reader() noexcept {
  static NumPyReader reader;
  return reader;
}

extern const TensorLibrary kNumPy{.name = "numpy", .reader = numpy_reader};

}  // namespace pyhook
