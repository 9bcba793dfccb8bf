#include "guards/tensor_guards.h"

#include <algorithm>
#include <array>

#include "cpython/weak.h"
#include "guards/extents.h"
#include "guards/factories.h"
#include "tensors/numpy.h"
#include "tensors/readers.h"

namespace pyhook {
namespace {

Verdict read(PyObject* value, bool numpy_only, TensorView& view) noexcept {
  return numpy_only && !numpy::array_type.is_base_of(Py_TYPE(value)) ? Verdict::fail
                                                                     : read_tensor(value, view);
}

class DtypeGuard final : public Guard {
 public:
  DtypeGuard(PyObject* dtype, bool numpy_only) noexcept
      : dtype_(Ref::borrow(dtype)), numpy_only_(numpy_only) {}

  Verdict check(PyObject* value) const noexcept override {
    if (numpy::scalar_type.is_base_of(Py_TYPE(value))) {
      const Ref dtype = Ref::steal(PyObject_GetAttrString(value, "dtype"));
      return dtype ? same_dtype(dtype.get(), dtype_.get()) : Verdict::error;
    }
    TensorView view;
    const Verdict verdict = read(value, numpy_only_, view);
    return verdict == Verdict::pass ? same_dtype(view.dtype.get(), dtype_.get()) : verdict;
  }
  [[nodiscard]] bool same_as(const Guard& other) const noexcept override {
    const auto* const peer = cast_like(*this, other);
    return peer != nullptr && peer->dtype_.get() == dtype_.get() &&
           peer->numpy_only_ == numpy_only_;
  }
  [[nodiscard]] std::uint64_t fingerprint() const noexcept override {
    return address_of(dtype_.get());
  }
  void traverse(Visitor& visit) const noexcept override { visit(dtype_); }

 private:
  Ref dtype_;
  bool numpy_only_;
};

class ShapeGuard final : public Guard {
 public:
  ShapeGuard(Dims dims, bool numpy_only) noexcept
      : shape_(std::move(dims)), numpy_only_(numpy_only) {}

  Verdict check(PyObject* value) const noexcept override {
    TensorView view;
    const Verdict verdict = read(value, numpy_only_, view);
    return verdict == Verdict::pass ? verdict_of(view.has_shape && shape_.matches(view.shape))
                                    : verdict;
  }
  [[nodiscard]] bool same_as(const Guard& other) const noexcept override {
    const auto* const peer = cast_like(*this, other);
    return peer != nullptr && peer->shape_ == shape_ && peer->numpy_only_ == numpy_only_;
  }
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override {
    return key_in(Family::shape, shape_.hash(shape_.sizes()), shape_.varying_axes());
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    TensorView view;
    return read_tensor(value, view) == Verdict::error ? std::nullopt
                                                      : std::optional(shape_.hash(view.shape));
  }

 private:
  ShapePattern shape_;
  bool numpy_only_;
};

class NoAllocationGuard final : public Guard {
 public:
  Verdict check(PyObject* value) const noexcept override {
    TensorView view;
    const Verdict verdict = read_tensor(value, view);
    return verdict == Verdict::pass ? verdict_of(lacks_allocation(view)) : verdict;
  }
  [[nodiscard]] bool same_as(const Guard& other) const noexcept override {
    return cast_like(*this, other) != nullptr;
  }
  [[nodiscard]] std::uint64_t fingerprint() const noexcept override { return 0; }
};

// The fields of a view that must be equal.
struct Traits {
  explicit Traits(const TensorView& view) noexcept
      : kind(view.kind),
        allocated(view.allocated),
        has_shape(view.has_shape),
        flags(view.flags),
        device(view.device),
        layout(view.layout) {}
  bool operator==(const Traits&) const = default;

  TensorView::Kind kind;
  bool allocated;
  bool has_shape;
  std::uint32_t flags;
  std::uint64_t device;
  std::uint64_t layout;
};

class TensorGuard : public Guard {
 public:
  TensorGuard(PyObject* example, TensorReader& reader, const TensorView& view, ShapePattern shape)
      : reader_(&reader),
        traits_(view),
        dtype_(view.dtype),
        shape_(std::move(shape)),
        strides_(view.shape, view.strides, shape_.varying_axes() != 0),
        type_(as_object(Py_TYPE(example))) {}

  Verdict check(PyObject* value) const noexcept override {
    if (!has_type(value)) {
      return Verdict::fail;
    }
    TensorView view;
    if (!reader_->read(value, view)) {
      return Verdict::error;
    }
    return Traits(view) == traits_ ? check_rest(view.shape, view.strides, view.dtype.get())
                                   : Verdict::fail;
  }
  [[nodiscard]] bool same_as(const Guard& other) const noexcept final {
    const auto* const peer = cast_like(*this, other);
    return peer != nullptr && peer->type_.same_as(type_) && peer->traits_ == traits_ &&
           peer->dtype_.get() == dtype_.get() && peer->shape_ == shape_ &&
           peer->strides_ == strides_;
  }
  // Each library has its own family, so that hashing can rely on its reader.
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept final {
    return key_in(Family::tensor, shape_.hash(shape_.sizes()),
                  mix(shape_.varying_axes(), address_of(reader_)));
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    TensorView view;
    if (reader_->handles(Py_TYPE(value)) && !reader_->read(value, view)) {
      return std::nullopt;
    }
    return hash_shape(view.shape);
  }
  void list_weak_dependencies(std::vector<PyObject*>& dependencies) const final {
    type_.add_if_weak(dependencies);
  }
  void traverse(Visitor& visit) const noexcept final {
    type_.traverse(visit);
    visit(dtype_);
  }

  [[nodiscard]] std::optional<TorchMemo> memo_if_passes(PyObject* value) const noexcept {
    const std::optional<TorchMemo> memo = has_type(value) ? take_torch_memo(value) : std::nullopt;
    TensorView view;
    // Comparing two different dtypes could run Python code.
    const bool passes = memo && reader_->read(value, view) && view.dtype.get() == dtype_.get() &&
                        check(value) == Verdict::pass;
    return passes ? memo : std::nullopt;
  }

 protected:
  bool has_type(PyObject* value) const noexcept { return type_.is(as_object(Py_TYPE(value))); }
  [[nodiscard]] std::uint32_t flags() const noexcept { return traits_.flags; }
  [[nodiscard]] std::uint64_t hash_shape(Extents shape) const noexcept {
    return shape_.hash(shape);
  }
  Verdict check_rest(Extents shape, Extents strides, PyObject* dtype) const noexcept {
    if (!shape_.matches(shape) || !strides_.matches(shape, strides)) {
      return Verdict::fail;
    }
    return dtype == dtype_.get() ? Verdict::pass : check_dtype(dtype);
  }
  [[gnu::noinline]] Verdict check_dtype(PyObject* dtype) const noexcept {
    return same_dtype(Ref::borrow(dtype).get(), dtype_.get());
  }

 private:
  TensorReader* reader_;
  Traits traits_;
  Ref dtype_;
  ShapePattern shape_;
  StridePattern strides_;
  Weak type_;
};

// A TensorGuard for NumPy, which reads the array's struct directly.
class ArrayGuard : public TensorGuard {
 public:
  using TensorGuard::TensorGuard;

  Verdict check(PyObject* value) const noexcept override {
    if (!has_type(value)) {
      return Verdict::fail;
    }
    const numpy::Array& array = numpy::as_array(value);
    return array.view_flags() == flags() ? check_rest(array.shape(), array.strides(), array.dtype)
                                         : Verdict::fail;
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    return numpy::array_type.is_base_of(Py_TYPE(value)) ? hash_shape(numpy::as_array(value).shape())
                                                        : 0;
  }
};

// An ArrayGuard for the commonest case: a plain ndarray of fixed shape, with no branch per axis.
template <int kRank>
class FixedArrayGuard final : public ArrayGuard {
 public:
  FixedArrayGuard(PyObject* example, TensorReader& reader, const TensorView& view,
                  ShapePattern shape)
      : ArrayGuard(example, reader, view, std::move(shape)),
        array_type_(Py_TYPE(example)),
        array_dtype_(view.dtype.get()),
        array_flags_(numpy::as_array(example).flags & kFlags) {
    std::ranges::copy(view.shape, sizes_.begin());
    std::ranges::copy(view.strides, steps_.begin());
  }

  Verdict check(PyObject* value) const noexcept override {
    const numpy::Array& array = numpy::as_array(value);
    if (Py_TYPE(value) != array_type_ || array.rank != kRank) {
      return Verdict::fail;
    }
    std::uint64_t differences = (array.flags & kFlags) ^ array_flags_;
    for (int axis = 0; axis < kRank; ++axis) {
      differences |= (bits(array.sizes[axis]) ^ bits(sizes_[axis])) |
                     (bits(array.steps[axis]) ^ bits(steps_[axis]));
    }
    if (differences != 0) {
      return Verdict::fail;
    }
    return array.dtype == array_dtype_ ? Verdict::pass : check_dtype(array.dtype);
  }

 private:
  static std::uint64_t bits(std::int64_t extent) noexcept { return extent; }

  static constexpr unsigned kFlags = numpy::Array::kAligned | numpy::Array::kWriteable;

  PyTypeObject* array_type_;  // immortal
  PyObject* array_dtype_;     // the base class holds it
  unsigned array_flags_;
  std::array<std::int64_t, kRank> sizes_{};
  std::array<std::int64_t, kRank> steps_{};
};

template <int kRank = 4>
Gc<Guard> fixed_array_guard(PyObject* example, const TensorView& view, ShapePattern shape) {
  if constexpr (kRank == 0) {
    return make_gc<ArrayGuard>(example, numpy_reader(), view, std::move(shape));
  } else if (view.shape.size() == kRank) {
    return make_gc<FixedArrayGuard<kRank>>(example, numpy_reader(), view, std::move(shape));
  } else {
    return fixed_array_guard<kRank - 1>(example, view, std::move(shape));
  }
}

using Sizes = std::vector<std::int64_t>;

Gc<Guard> shape_guard(Sizes sizes, std::int64_t smallest, bool numpy_only) {
  return make_gc<ShapeGuard>(Dims{.sizes = std::move(sizes), .smallest = smallest}, numpy_only);
}

Gc<Guard> tensor_guard(PyObject* example, std::optional<Sizes> sizes) {
  TensorReader* const reader = reader_for(example);
  if (reader == nullptr) {
    PyErr_Format(PyExc_TypeError, "example: expected a tensor, got %s", Py_TYPE(example)->tp_name);
    return {};
  }
  TensorView view;
  if (!reader->read(example, view)) {
    return {};
  }
  ShapePattern shape(
      {.sizes = std::move(sizes).value_or(Sizes(view.shape.begin(), view.shape.end()))});
  if (shape.sizes().size() != view.shape.size()) {
    PyErr_Format(PyExc_ValueError, "dims: expected %zu sizes, as the example has, got %zu",
                 view.shape.size(), shape.sizes().size());
    return {};
  }
  if (Py_IS_TYPE(example, numpy::array_type.get()) &&
      std::ranges::equal(shape.sizes(), view.shape)) {
    return fixed_array_guard(example, view, std::move(shape));
  }
  if (reader == &numpy_reader()) {
    return make_gc<ArrayGuard>(example, *reader, view, std::move(shape));
  }
  return make_gc<TensorGuard>(example, *reader, view, std::move(shape));
}

const GuardFactory kDtype("dtype", construct<DtypeGuard, PyObject*, bool>);
const GuardFactory kShape("shape", shape_guard);
const GuardFactory kNoAllocation("no_allocation", construct<NoAllocationGuard>);
const GuardFactory kTensor("tensor", tensor_guard);

}  // namespace

std::optional<TorchMemo> memo_if_passes(const Guard& guard, PyObject* value) noexcept {
  const auto* const on_tensor = dynamic_cast<const TensorGuard*>(&guard);
  return on_tensor != nullptr ? on_tensor->memo_if_passes(value) : std::nullopt;
}

}  // namespace pyhook
