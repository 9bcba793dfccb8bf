// One reader for each library. Add a new one here and to the list in readers.cpp.
#pragma once

#include <pyhook/tensor_view.h>

namespace pyhook {

TensorReader& numpy_reader() noexcept;
TensorReader& torch_reader() noexcept;
TensorReader& paddle_reader() noexcept;
TensorReader& jax_reader() noexcept;

// Whether two dtype objects, of any libraries, name the same type. Either may be null.
Verdict same_dtype(PyObject* left, PyObject* right) noexcept;

}  // namespace pyhook
