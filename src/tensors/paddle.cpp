// Reads a dense tensor with data straight from phi::DenseTensor, at places that
// pyhook._libraries.paddle.layout has checked. Python describes each new dtype and place once, and
// all other tensors every time.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "tensors/readers.h"

namespace pyhook {
namespace {

template <class T>
const T& field(const void* base, std::size_t offset) noexcept {
  return *reinterpret_cast<const T*>(static_cast<const char*>(base) + offset);
}

struct Layout {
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
struct KnownKind {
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
      if (const KnownKind* const kind = find(impl)) [[likely]] {
        view.dtype = Ref::borrow(kind->dtype);
        view.flags = needs_gradient(tensor) ? unsigned{TensorView::requires_grad} : 0U;
        view.device = kind->device;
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
    if (layout_.dense_vtable == 0 ||
        (type->tp_base != tensor_.get() && !tensor_.is_base_of(type))) {
      return nullptr;
    }
    const auto* const impl = field<const void*>(tensor, layout_.impl_at);
    if (impl == nullptr || field<std::size_t>(impl, 0) != layout_.dense_vtable) {
      return nullptr;
    }
    const void* const holder = holder_of(impl);
    const bool has_data = holder != nullptr && field<void*>(holder, layout_.data_at) != nullptr;
    return has_data && shape_of(impl).is_set() && strides_of(impl).is_set() ? impl : nullptr;
  }

  const void* holder_of(const void* impl) const noexcept {
    return field<const void*>(impl, layout_.holder_at);
  }
  const Sizes& shape_of(const void* impl) const noexcept {
    return field<Sizes>(impl, layout_.shape_at);
  }
  const Sizes& strides_of(const void* impl) const noexcept {
    return field<Sizes>(impl, layout_.strides_at);
  }
  bool needs_gradient(PyObject* tensor) const noexcept {
    const auto* const autograd = field<const void*>(tensor, layout_.autograd_at);
    return autograd != nullptr && field<int>(autograd, layout_.stop_gradient_at) == 0;
  }

  const KnownKind* find(const void* impl) const noexcept {
    const auto dtype_and_layout = field<std::uint64_t>(impl, layout_.dtype_at);
    const auto& place = field<Place>(holder_of(impl), layout_.place_at);
    for (const KnownKind& kind : kinds_) {
      if (kind.dtype_and_layout == dtype_and_layout && kind.place == place) {
        return &kind;
      }
    }
    return nullptr;
  }

  [[gnu::cold]] bool read_and_learn(PyObject* tensor, TensorView& view) noexcept {
    if ((!std::exchange(searched_, true) && !find_layout()) ||
        !read_through_python("pyhook._libraries.paddle.view", "describe", tensor, view)) {
      return false;
    }
    const void* const impl = dense_with_data(tensor);
    if (impl != nullptr && view.allocated && find(impl) == nullptr &&
        std::ranges::equal(view.shape, shape_of(impl).extents())) {
      kinds_.push_back({.dtype_and_layout = field<std::uint64_t>(impl, layout_.dtype_at),
                        .place = field<Place>(holder_of(impl), layout_.place_at),
                        .device = view.device,
                        .dtype = Ref(view.dtype).release()});
    }
    return true;
  }

  // False if an exception is set. Without a layout, Python describes every tensor.
  bool find_layout() noexcept {
    const Ref module = Ref::steal(PyImport_ImportModule("pyhook._libraries.paddle.layout"));
    const Ref found =
        Ref::steal(module ? PyObject_CallMethod(module.get(), "find", nullptr) : nullptr);
    if (!found || found.get() == Py_None) {
      searched_ = static_cast<bool>(found);
      return searched_;
    }
    std::array<std::size_t, sizeof(Layout) / sizeof(std::size_t)> words{};
    for (Py_ssize_t index = 0; std::size_t& word : words) {
      word = PyLong_AsSize_t(PyTuple_GET_ITEM(found.get(), index++));
    }
    layout_ = std::bit_cast<Layout>(words);
    return true;
  }

  Layout layout_{};
  std::vector<KnownKind> kinds_;
  bool searched_ = false;
  LibraryType tensor_{"paddle", "Tensor"};
  LibraryType strings_{"paddle.base.libpaddle.eager", "StringTensor"};
  LibraryType array_{"paddle.base.libpaddle", "DenseTensorArray"};
  LibraryType rows_{"paddle.base.libpaddle", "SelectedRows"};
};

}  // namespace

TensorReader& paddle_reader() noexcept {
  static PaddleReader reader;
  return reader;
}

}  // namespace pyhook
