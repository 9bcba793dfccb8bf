// Reads a plain tensor straight from c10::TensorImpl, at offsets that
// pyhook._libraries.torch.offsets has found and checked. Python describes each new kind of plain
// tensor once, and all others.
#include "tensors/torch.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>
#include <vector>

#include "tensors/readers.h"

namespace pyhook {
namespace {

template <class T>
T load(const void* base, std::size_t offset) noexcept {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(base) + offset, sizeof(T));
  return value;
}

struct Offsets {
  const void* plain_vtable;
  bool (*requires_grad)(const void* impl);
  std::size_t impl_at;
  std::size_t rank_at;
  std::size_t autograd_at;
  std::size_t leaf_flag_at;  // within autograd's own structure
};

// The fields of c10::TensorImpl from its rank on.
struct Geometry {
  static constexpr std::size_t kInlineRank = TorchMemo::kMostExtents;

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
struct SharedFields {
  std::uint64_t dispatch_keys;
  std::uint64_t dtype_and_device;
  std::uint64_t device;
  std::uint32_t flags;
  PyObject* dtype;  // kept for good
};

constexpr std::size_t kFirstField = 16;  // after a vtable and a reference count

bool has_data(const void* impl) noexcept {
  const auto* const storage = load<const void*>(impl, kFirstField);
  return storage != nullptr && load<const void*>(storage, kFirstField) != nullptr;
}

std::uint64_t bits_apart(std::int64_t one, std::int64_t other) noexcept {
  return static_cast<std::uint64_t>(one) ^ static_cast<std::uint64_t>(other);
}

class TorchReader final : public TensorReader {
 public:
  bool handles(PyTypeObject* type) noexcept override { return tensor_.is_base_of(type); }

  bool read(PyObject* tensor, TensorView& view) noexcept override {
    if (const void* const impl = plain_impl(tensor)) [[likely]] {
      const Geometry& geometry = geometry_of(impl);
      if (const SharedFields* const shared = find(geometry)) [[likely]] {
        view.dtype = Ref::borrow(shared->dtype);
        view.flags =
            shared->flags | (requires_grad(impl) ? unsigned{TensorView::requires_grad} : 0U);
        view.device = shared->device;
        view.shape = geometry.shape();
        view.strides = geometry.strides();
        return true;
      }
    }
    return read_and_learn(tensor, view);
  }

  std::optional<TorchMemo> take_memo(PyObject* tensor) const noexcept {
    const void* const impl = plain_impl(tensor);
    if (impl == nullptr) {
      return {};
    }
    const Geometry& geometry = geometry_of(impl);
    if (geometry.rank > Geometry::kInlineRank || find(geometry) == nullptr) {
      return {};
    }
    TorchMemo memo{.rank = geometry.rank,
                   .sizes = {},
                   .strides = {},
                   .dtype_and_device = geometry.dtype_and_device(),
                   .dispatch_keys = geometry.dispatch_keys,
                   .type = Py_TYPE(tensor),
                   .requires_grad = requires_grad(impl)};
    std::ranges::copy(geometry.shape(), memo.sizes.begin());
    std::ranges::copy(geometry.strides(), memo.strides.begin());
    return memo;
  }

  [[nodiscard]] bool matches(PyObject* tensor, const TorchMemo& memo) const noexcept {
    const void* const impl = Py_IS_TYPE(tensor, memo.type) ? dense_impl(tensor) : nullptr;
    if (impl == nullptr) [[unlikely]] {
      return false;
    }
    const Geometry& geometry = geometry_of(impl);
    std::uint64_t differences = (geometry.rank ^ memo.rank) |
                                (geometry.dispatch_keys ^ memo.dispatch_keys) |
                                (geometry.dtype_and_device() ^ memo.dtype_and_device);
    for (std::size_t dim = 0; dim < memo.rank; ++dim) {
      differences |= bits_apart(geometry.extents[dim], memo.sizes[dim]) |
                     bits_apart(geometry.extents[Geometry::kInlineRank + dim], memo.strides[dim]);
    }
    return differences == 0 && requires_grad(impl) == memo.requires_grad;
  }

  const void* dense_impl(PyObject* tensor) const noexcept {
    const auto* const impl = load<const void*>(tensor, offsets_.impl_at);
    return load<const void*>(impl, 0) == offsets_.plain_vtable && has_data(impl) ? impl : nullptr;
  }

 private:
  // Null for a subclass or wrapper, which may stand for something else than its own memory.
  const void* plain_impl(PyObject* tensor) const noexcept {
    const bool is_plain = Py_IS_TYPE(tensor, parameter_type_) || Py_IS_TYPE(tensor, tensor_type_);
    return is_plain ? dense_impl(tensor) : nullptr;
  }

  // Only a tensor that is known to autograd, and is no leaf that needs a gradient, takes a call.
  bool requires_grad(const void* impl) const noexcept {
    const auto* const autograd = load<const void*>(impl, offsets_.autograd_at);
    return autograd != nullptr &&
           (load<bool>(autograd, offsets_.leaf_flag_at) || offsets_.requires_grad(impl));
  }

  const Geometry& geometry_of(const void* impl) const noexcept {
    return *reinterpret_cast<const Geometry*>(static_cast<const char*>(impl) + offsets_.rank_at);
  }

  [[nodiscard]] const SharedFields* find(const Geometry& geometry) const noexcept {
    for (const SharedFields& shared : shared_) {
      if (shared.dtype_and_device == geometry.dtype_and_device() &&
          shared.dispatch_keys == geometry.dispatch_keys) {
        return &shared;
      }
    }
    return nullptr;
  }

  [[gnu::cold]] bool read_and_learn(PyObject* tensor, TensorView& view) noexcept {
    if ((!std::exchange(searched_, true) && !find_offsets()) ||
        !read_through_python("pyhook._libraries.torch.view", "describe", tensor, view)) {
      return false;
    }
    const void* const impl = plain_impl(tensor);
    if (impl != nullptr && view.kind == TensorView::Kind::dense && view.allocated &&
        view.has_shape && view.layout == 0) {
      const Geometry& geometry = geometry_of(impl);
      shared_.push_back({.dispatch_keys = geometry.dispatch_keys,
                         .dtype_and_device = geometry.dtype_and_device(),
                         .device = view.device,
                         .flags = view.flags & ~unsigned{TensorView::requires_grad},
                         .dtype = Ref(view.dtype).release()});
    }
    return true;
  }

  // False if an exception is set. Without offsets the two types stay null, so nothing is plain.
  bool find_offsets() noexcept {
    const Ref found = call_python("pyhook._libraries.torch.offsets", "find");
    if (!found || found.get() == Py_None) {
      searched_ = static_cast<bool>(found);
      return searched_;
    }
    if (!read_address(found.get(), "plain_vtable", offsets_.plain_vtable) ||
        !read_address(found.get(), "requires_grad", offsets_.requires_grad) ||
        !read_address(found.get(), "impl_at", offsets_.impl_at) ||
        !read_address(found.get(), "rank_at", offsets_.rank_at) ||
        !read_address(found.get(), "autograd_at", offsets_.autograd_at) ||
        !read_address(found.get(), "leaf_flag_at", offsets_.leaf_flag_at)) {
      return false;
    }
    tensor_type_ = tensor_.get();
    parameter_type_ = parameter_.get();
    return true;
  }

  PyTypeObject* tensor_type_ = nullptr;
  PyTypeObject* parameter_type_ = nullptr;
  Offsets offsets_{};
  std::vector<SharedFields> shared_;
  bool searched_ = false;
  LibraryType tensor_{"torch", "Tensor"};
  LibraryType parameter_{"torch.nn.parameter", "Parameter"};
};

TorchReader& the_reader() noexcept {
  static TorchReader reader;
  return reader;
}

TensorReader& torch_reader() noexcept { return the_reader(); }

// The values of c10::DeviceType that have autocast.
constexpr std::array<std::int8_t, 10> kAutocastDevices{0, 1, 8, 9, 12, 13, 15, 18, 19, 20};
constexpr std::size_t kFlagBytes = 128;
constexpr std::size_t kPrecisionCount = 9;

// Functions and fields of torch's, as pyhook._libraries.torch.settings.addresses() names them.
struct Addresses {
  bool (*grad)();
  bool (*inference)();
  std::int8_t (*default_dtype)();
  std::uint16_t (*default_backend)();
  std::int64_t (*dispatch_modes)();
  std::int64_t (*function_modes)();
  int (*function_state)();
  int (*threads)();
  std::int8_t (*autocast_dtype)(std::int8_t device);
  bool (*autocast_cache)();
  const bool* anomaly;
  const std::byte* flags;  // of at::Context
  std::array<const int*, kPrecisionCount> precisions;
};

struct Settings {
  bool operator==(const Settings& other) const noexcept {
    return std::memcmp(this, &other, sizeof(Settings)) == 0;
  }

  std::uint64_t included_keys;  // these two cover autocast, torch.func and torch.jit's tracer
  std::uint64_t excluded_keys;
  int threads;
  std::uint16_t default_backend;
  std::int8_t default_dtype;
  std::int8_t function_state;
  std::array<std::int8_t, kAutocastDevices.size()> autocast_dtypes;
  bool grad;
  bool inference;
  bool anomaly;
  bool autocast_cache;
  bool has_dispatch_mode;
  bool has_function_mode;
  std::array<int, kPrecisionCount + 1> precisions;  // the spare one takes the place of padding
  std::array<std::byte, kFlagBytes> flags;
};
static_assert(std::has_unique_object_representations_v<Settings>);

constexpr const char* kSettingsModule = "pyhook._libraries.torch.settings";

// Reads all of torch's settings at once, and asks Python to describe each new combination.
class SettingsReader {
 public:
  Ref read() noexcept {
    thread_local const std::uint64_t* thread_keys = nullptr;
    if (thread_keys == nullptr) [[unlikely]] {
      if (!prepare(thread_keys)) {
        return {};
      }
      if (thread_keys == nullptr) {
        return call_python(kSettingsModule, "describe");
      }
    }
    const Settings settings = current(thread_keys);
    for (const auto& [known, description] : described_) {
      if (known == settings) {
        return Ref::borrow(description);
      }
    }
    Ref description = call_python(kSettingsModule, "describe");
    // Another thread may have changed a setting while Python ran.
    if (description && current(thread_keys) == settings) {
      described_.emplace_back(settings, Ref(description).release());
    }
    return description;
  }

 private:
  [[nodiscard]] Settings current(const std::uint64_t* keys) const noexcept {
    Settings settings{.included_keys = keys[0],
                      .excluded_keys = keys[1],
                      .threads = torch_.threads(),
                      .default_backend = torch_.default_backend(),
                      .default_dtype = torch_.default_dtype(),
                      .function_state = static_cast<std::int8_t>(torch_.function_state()),
                      .autocast_dtypes = {},
                      .grad = torch_.grad(),
                      .inference = torch_.inference(),
                      .anomaly = *torch_.anomaly,
                      .autocast_cache = torch_.autocast_cache(),
                      .has_dispatch_mode = torch_.dispatch_modes() != 0,
                      .has_function_mode = torch_.function_modes() != 0,
                      .precisions = {},
                      .flags = {}};
    std::ranges::transform(kAutocastDevices, settings.autocast_dtypes.begin(),
                           torch_.autocast_dtype);
    std::ranges::transform(torch_.precisions, settings.precisions.begin(),
                           [](const int* value) { return *value; });
    std::memcpy(settings.flags.data(), torch_.flags, kFlagBytes);
    return settings;
  }

  // False if an exception is set. Leaves `thread_keys` null if torch lacks an address.
  bool prepare(const std::uint64_t*& thread_keys) noexcept {
    if (!has_addresses_) {
      const Ref found = call_python(kSettingsModule, "addresses");
      if (!found || (found.get() != Py_None && !take_addresses(found.get()))) {
        return false;
      }
      has_addresses_ = found.get() != Py_None;
    }
    if (!*has_addresses_) {
      return true;
    }
    const Ref address = call_python(kSettingsModule, "thread_keys");
    if (address) {
      thread_keys = static_cast<const std::uint64_t*>(PyLong_AsVoidPtr(address.get()));
    }
    return static_cast<bool>(address);
  }

  // False if an exception is set.
  bool take_addresses(PyObject* addresses) noexcept {
    const auto take = [&](const char* name, auto& pointer) {
      return read_address(addresses, name, pointer);
    };
    const Ref precisions = Ref::steal(PyObject_GetAttrString(addresses, "precisions"));
    for (Py_ssize_t index = 0; const int*& pointer : torch_.precisions) {
      PyObject* const address = precisions ? PyTuple_GetItem(precisions.get(), index++) : nullptr;
      if (address == nullptr) {
        return false;
      }
      pointer = static_cast<const int*>(PyLong_AsVoidPtr(address));
    }
    return take("grad", torch_.grad) && take("inference", torch_.inference) &&
           take("default_dtype", torch_.default_dtype) &&
           take("default_backend", torch_.default_backend) &&
           take("dispatch_modes", torch_.dispatch_modes) &&
           take("function_modes", torch_.function_modes) &&
           take("function_state", torch_.function_state) && take("threads", torch_.threads) &&
           take("autocast_dtype", torch_.autocast_dtype) &&
           take("autocast_cache", torch_.autocast_cache) && take("anomaly", torch_.anomaly) &&
           take("flags", torch_.flags);
  }

  Addresses torch_{};
  std::optional<bool> has_addresses_;                      // empty until they are looked for
  std::vector<std::pair<Settings, PyObject*>> described_;  // kept for good
};

PyObject* read_settings(PyObject* /*self*/, PyObject* /*unused*/) noexcept {
  static SettingsReader reader;
  return reader.read().release();
}

PyMethodDef settings_reader{"torch_settings", read_settings, METH_NOARGS, nullptr};

constexpr std::array kConstants{
    NamedConstant{"inline_rank", Geometry::kInlineRank},
    NamedConstant{"offset_at", offsetof(Geometry, offset)},
    NamedConstant{"dtype_and_device_at", offsetof(Geometry, dtype_device_and_flags)},
    NamedConstant{"dispatch_keys_at", offsetof(Geometry, dispatch_keys)},
    NamedConstant{"first_field_at", kFirstField},
    NamedConstant{"flag_bytes", kFlagBytes},
    NamedConstant{"precision_count", kPrecisionCount},
};

}  // namespace

std::optional<TorchMemo> take_torch_memo(PyObject* value) noexcept {
  return the_reader().take_memo(value);
}

void TorchMemos::add(PyObject* tensor, const TorchMemo& memo) {
  const void* const impl = the_reader().dense_impl(tensor);
  tensors_.insert(std::ranges::upper_bound(tensors_, impl, {}, &Watched::impl),
                  {.impl = impl, .tensor = tensor, .memo = &*memos_.insert(memo).first});
}

bool TorchMemos::all_unchanged() const noexcept {
  const TorchReader& reader = the_reader();
  return std::ranges::all_of(tensors_, [&](const Watched& watched) {
    return reader.matches(watched.tensor, *watched.memo);
  });
}

extern const TensorLibrary kTorch{.name = "torch",
                                  .reader = torch_reader,
                                  .settings_reader = &settings_reader,
                                  .constants = kConstants};

}  // namespace pyhook
