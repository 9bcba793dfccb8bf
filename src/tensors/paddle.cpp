// Reads a dense tensor with data straight from phi::DenseTensor, at offsets that
// pyhook._libraries.paddle.offsets has checked. Python describes each new dtype and place once, and
// all other tensors every time.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "tensors/readers.h"

namespace pyhook {
namespace {

template <class T>
const T& field(const void* base, std::size_t offset) noexcept {
  return *reinterpret_cast<const T*>(static_cast<const char*>(base) + offset);
}

struct Offsets {
  std::size_t dense_vtable;
  std::size_t impl_at;
  std::size_t autograd_at;
  std::size_t shape_at;
  std::size_t dtype_at;
  std::size_t strides_at;
  std::size_t holder_at;
  std::size_t data_at;
  std::size_t place_at;
  std::size_t stop_gradient_at;
};

// common::DDim. A rank of -1 says that the sizes are not set.
struct Sizes {
  static constexpr std::size_t kMaxRank = 9;

  [[nodiscard]] bool is_set() const noexcept { return rank <= kMaxRank; }
  [[nodiscard]] Extents extents() const noexcept { return {values.data(), rank}; }

  std::array<std::int64_t, kMaxRank> values;
  std::uint32_t rank;
};

struct Place {
  bool operator==(const Place&) const = default;

  std::uint16_t index_and_type;
  std::size_t custom_type;
};

// What all dense tensors of one dtype, data layout and place have in common.
struct SharedFields {
  std::uint64_t dtype_and_layout;
  Place place;
  std::uint64_t device;
  PyObject* dtype;  // kept for good
};

class PaddleReader final : public TensorReader {
 public:
  bool handles(PyTypeObject* type) noexcept override {
    // Most callers have no Paddle, and each unloaded class costs a search.
    return tensor_.get() != nullptr && (tensor_.is_base_of(type) || strings_.is_base_of(type) ||
                                        array_.is_base_of(type) || rows_.is_base_of(type));
  }

  bool read(PyObject* tensor, TensorView& view) noexcept override {
    if (const void* const impl = dense_with_data(tensor)) [[likely]] {
      if (const SharedFields* const shared = find(impl)) [[likely]] {
        view.dtype = Ref::borrow(shared->dtype);
        view.flags = needs_gradient(tensor) ? unsigned{TensorView::requires_grad} : 0U;
        view.device = shared->device;
        view.shape = shape_of(impl).extents();
        view.strides = strides_of(impl).extents();
        return true;
      }
    }
    return read_and_learn(tensor, view);
  }

 private:
  // Null for a sparse, distributed, undefined or unallocated tensor, or one of another class.
  const void* dense_with_data(PyObject* tensor) noexcept {
    PyTypeObject* const type = Py_TYPE(tensor);
    if (offsets_.dense_vtable == 0 ||
        (type->tp_base != tensor_.get() && !tensor_.is_base_of(type))) {
      return nullptr;
    }
    const auto* const impl = field<const void*>(tensor, offsets_.impl_at);
    if (impl == nullptr || field<std::size_t>(impl, 0) != offsets_.dense_vtable) {
      return nullptr;
    }
    const void* const holder = holder_of(impl);
    const bool has_data = holder != nullptr && field<void*>(holder, offsets_.data_at) != nullptr;
    return has_data && shape_of(impl).is_set() && strides_of(impl).is_set() ? impl : nullptr;
  }

  const void* holder_of(const void* impl) const noexcept {
    return field<const void*>(impl, offsets_.holder_at);
  }
  const Sizes& shape_of(const void* impl) const noexcept {
    return field<Sizes>(impl, offsets_.shape_at);
  }
  const Sizes& strides_of(const void* impl) const noexcept {
    return field<Sizes>(impl, offsets_.strides_at);
  }
  bool needs_gradient(PyObject* tensor) const noexcept {
    const auto* const autograd = field<const void*>(tensor, offsets_.autograd_at);
    return autograd != nullptr && field<int>(autograd, offsets_.stop_gradient_at) == 0;
  }

  const SharedFields* find(const void* impl) const noexcept {
    const auto dtype_and_layout = field<std::uint64_t>(impl, offsets_.dtype_at);
    const auto& place = field<Place>(holder_of(impl), offsets_.place_at);
    for (const SharedFields& shared : shared_) {
      if (shared.dtype_and_layout == dtype_and_layout && shared.place == place) {
        return &shared;
      }
    }
    return nullptr;
  }

  [[gnu::cold]] bool read_and_learn(PyObject* tensor, TensorView& view) noexcept {
    if ((!std::exchange(searched_, true) && !find_offsets()) ||
        !read_through_python("pyhook._libraries.paddle.view", "describe", tensor, view)) {
      return false;
    }
    const void* const impl = dense_with_data(tensor);
    if (impl != nullptr && view.allocated && find(impl) == nullptr &&
        std::ranges::equal(view.shape, shape_of(impl).extents())) {
      shared_.push_back({.dtype_and_layout = field<std::uint64_t>(impl, offsets_.dtype_at),
                         .place = field<Place>(holder_of(impl), offsets_.place_at),
                         .device = view.device,
                         .dtype = Ref(view.dtype).release()});
    }
    return true;
  }

  // False if an exception is set. Without offsets, Python describes every tensor.
  bool find_offsets() noexcept {
    const Ref found = call_python("pyhook._libraries.paddle.offsets", "find");
    if (!found || found.get() == Py_None) {
      searched_ = static_cast<bool>(found);
      return searched_;
    }
    const auto take = [&](const char* name, std::size_t& field) {
      return read_address(found.get(), name, field);
    };
    // The vtable comes last, because it turns the direct reads on.
    return take("impl_at", offsets_.impl_at) && take("autograd_at", offsets_.autograd_at) &&
           take("shape_at", offsets_.shape_at) && take("dtype_at", offsets_.dtype_at) &&
           take("strides_at", offsets_.strides_at) && take("holder_at", offsets_.holder_at) &&
           take("data_at", offsets_.data_at) && take("place_at", offsets_.place_at) &&
           take("stop_gradient_at", offsets_.stop_gradient_at) &&
           take("dense_vtable", offsets_.dense_vtable);
  }

  Offsets offsets_{};
  std::vector<SharedFields> shared_;
  bool searched_ = false;
  LibraryType tensor_{"paddle", "Tensor"};
  LibraryType strings_{"paddle.base.libpaddle.eager", "StringTensor"};
  LibraryType array_{"paddle.base.libpaddle", "DenseTensorArray"};
  LibraryType rows_{"paddle.base.libpaddle", "SelectedRows"};
};

TensorReader& paddle_reader() noexcept {
  static PaddleReader reader;
  return reader;
}

constexpr std::array kConstants{NamedConstant{"max_rank", Sizes::kMaxRank}};

}  // namespace

extern const TensorLibrary kPaddle{
    .name = "paddle", .reader = paddle_reader, .constants = kConstants};

}  // namespace pyhook
