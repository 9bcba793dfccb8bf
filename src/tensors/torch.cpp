// Reads a plain tensor straight from c10::TensorImpl, at places that pyhook._libraries.torch.layout
// has found and checked. Python describes each new kind of plain tensor once, and all others.
#include <array>
#include <cstring>

#include "tensors/readers.h"

namespace pyhook {
namespace {

template <class T>
T load(const void* base, std::size_t offset) noexcept {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(base) + offset, sizeof(T));
  return value;
}

struct Layout {
  const void* plain_vtable;
  bool (*requires_grad)(const void* impl);
  std::size_t impl_at;
  std::size_t rank_at;
};

// The fields of c10::TensorImpl from its rank on.
struct Geometry {
  static constexpr std::size_t kInlineRank = 5;

  [[nodiscard]] Extents shape() const noexcept { return {sizes(), rank}; }
  [[nodiscard]] Extents strides() const noexcept {
    return {sizes() + (rank <= kInlineRank ? kInlineRank : rank), rank};
  }
  [[nodiscard]] const std::int64_t* sizes() const noexcept {
    return rank <= kInlineRank ? extents.data() : load<const std::int64_t*>(extents.data(), 0);
  }
  [[nodiscard]] std::uint64_t dtype_and_device() const noexcept {
    constexpr std::uint64_t kFiveBytes = (1ULL << 40U) - 1;
    return dtype_device_and_flags & kFiveBytes;
  }

  std::size_t rank;
  std::array<std::int64_t, 2 * kInlineRank> extents;
  std::int64_t offset;
  std::int64_t elements;
  std::uint64_t dtype_device_and_flags;
  std::uint64_t dispatch_keys;
};

// What all plain tensors with these dispatch keys, dtype and device have in common.
struct KnownKind {
  std::uint64_t dispatch_keys;
  std::uint64_t dtype_and_device;
  std::uint64_t device;
  std::uint32_t flags;
  PyObject* dtype;  // kept for good
};

bool has_data(const void* impl) noexcept {
  constexpr std::size_t kFirstField = 16;  // after a vtable and a reference count
  const auto* const storage = load<const void*>(impl, kFirstField);
  return storage != nullptr && load<const void*>(storage, kFirstField) != nullptr;
}

class TorchReader final : public TensorReader {
 public:
  bool handles(PyTypeObject* type) noexcept override { return tensor_.is_base_of(type); }

  bool read(PyObject* tensor, TensorView& view) noexcept override {
    if (const void* const impl = plain_impl(tensor)) [[likely]] {
      const Geometry& geometry = geometry_of(impl);
      if (const KnownKind* const kind = find(geometry)) [[likely]] {
        view.dtype = Ref::borrow(kind->dtype);
        view.flags =
            kind->flags | (layout_.requires_grad(impl) ? unsigned{TensorView::requires_grad} : 0U);
        view.device = kind->device;
        view.shape = geometry.shape();
        view.strides = geometry.strides();
        return true;
      }
    }
    return read_and_learn(tensor, view);
  }

 private:
  // Null for a subclass or wrapper, which may stand for something else than its own memory.
  const void* plain_impl(PyObject* tensor) const noexcept {
    if (!Py_IS_TYPE(tensor, parameter_type_) && !Py_IS_TYPE(tensor, tensor_type_)) {
      return nullptr;
    }
    const auto* const impl = load<const void*>(tensor, layout_.impl_at);
    return load<const void*>(impl, 0) == layout_.plain_vtable && has_data(impl) ? impl : nullptr;
  }

  const Geometry& geometry_of(const void* impl) const noexcept {
    return *reinterpret_cast<const Geometry*>(static_cast<const char*>(impl) + layout_.rank_at);
  }

  [[nodiscard]] const KnownKind* find(const Geometry& geometry) const noexcept {
    for (const KnownKind& kind : kinds_) {
      if (kind.dtype_and_device == geometry.dtype_and_device() &&
          kind.dispatch_keys == geometry.dispatch_keys) {
        return &kind;
      }
    }
    return nullptr;
  }

  [[gnu::cold]] bool read_and_learn(PyObject* tensor, TensorView& view) noexcept {
    if ((!std::exchange(searched_, true) && !find_layout()) ||
        !read_through_python("pyhook._libraries.torch.view", "describe", tensor, view)) {
      return false;
    }
    const void* const impl = plain_impl(tensor);
    if (impl != nullptr && view.kind == TensorView::Kind::dense && view.allocated &&
        view.has_shape && view.layout == 0) {
      const Geometry& geometry = geometry_of(impl);
      kinds_.push_back({.dispatch_keys = geometry.dispatch_keys,
                        .dtype_and_device = geometry.dtype_and_device(),
                        .device = view.device,
                        .flags = view.flags & ~unsigned{TensorView::requires_grad},
                        .dtype = Ref(view.dtype).release()});
    }
    return true;
  }

  // False if an exception is set. Without a layout the two types stay null, so nothing is plain.
  bool find_layout() noexcept {
    const Ref module = Ref::steal(PyImport_ImportModule("pyhook._libraries.torch.layout"));
    const Ref found =
        Ref::steal(module ? PyObject_CallMethod(module.get(), "find", nullptr) : nullptr);
    if (!found || found.get() == Py_None) {
      searched_ = static_cast<bool>(found);
      return searched_;
    }
    const auto address = [&](Py_ssize_t index) {
      return PyLong_AsVoidPtr(PyTuple_GET_ITEM(found.get(), index));
    };
    layout_ = {.plain_vtable = address(0),
               .requires_grad = reinterpret_cast<bool (*)(const void*)>(address(1)),
               .impl_at = address_of(address(2)),
               .rank_at = address_of(address(3))};
    tensor_type_ = tensor_.get();
    parameter_type_ = parameter_.get();
    return true;
  }

  PyTypeObject* tensor_type_ = nullptr;
  PyTypeObject* parameter_type_ = nullptr;
  Layout layout_{};
  std::vector<KnownKind> kinds_;
  bool searched_ = false;
  LibraryType tensor_{"torch", "Tensor"};
  LibraryType parameter_{"torch.nn.parameter", "Parameter"};
};

}  // namespace

TensorReader& torch_reader() noexcept {
  static TorchReader reader;
  return reader;
}

}  // namespace pyhook
