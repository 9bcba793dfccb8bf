#include "tensors/torch_modes.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>
#include <vector>

namespace pyhook {
namespace {

// The values of c10::DeviceType that have autocast.
constexpr std::array<std::int8_t, 10> kAutocastDevices{0, 1, 8, 9, 12, 13, 15, 18, 19, 20};
constexpr std::size_t kFlagBytes = 128;
constexpr std::size_t kPrecisionCount = 9;

// Functions and fields of torch's, as pyhook._libraries.torch.settings.addresses() lists them.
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

Ref call_python(const char* function) noexcept {
  const Ref module = Ref::steal(PyImport_ImportModule("pyhook._libraries.torch.settings"));
  return Ref::steal(module ? PyObject_CallMethod(module.get(), function, nullptr) : nullptr);
}

class ModeReader {
 public:
  Ref read() noexcept {
    thread_local const std::uint64_t* thread_keys = nullptr;
    if (thread_keys == nullptr) [[unlikely]] {
      if (!prepare(thread_keys)) {
        return {};
      }
      if (thread_keys == nullptr) {
        return call_python("describe");
      }
    }
    const Settings settings = current(thread_keys);
    for (const auto& [known, description] : described_) {
      if (known == settings) {
        return Ref::borrow(description);
      }
    }
    Ref description = call_python("describe");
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
      const Ref found = call_python("addresses");
      if (!found) {
        return false;
      }
      if (found.get() != Py_None) {
        take_addresses(found.get());
      }
      has_addresses_ = found.get() != Py_None;
    }
    if (!*has_addresses_) {
      return true;
    }
    const Ref address = call_python("thread_keys");
    if (address) {
      thread_keys = static_cast<const std::uint64_t*>(PyLong_AsVoidPtr(address.get()));
    }
    return static_cast<bool>(address);
  }

  void take_addresses(PyObject* addresses) noexcept {
    Py_ssize_t index = 0;
    const auto take = [&]<class Pointer>(Pointer& pointer) {
      pointer = reinterpret_cast<Pointer>(PyLong_AsVoidPtr(PyTuple_GET_ITEM(addresses, index++)));
    };
    take(torch_.grad);
    take(torch_.inference);
    take(torch_.default_dtype);
    take(torch_.default_backend);
    take(torch_.dispatch_modes);
    take(torch_.function_modes);
    take(torch_.function_state);
    take(torch_.threads);
    take(torch_.autocast_dtype);
    take(torch_.autocast_cache);
    take(torch_.anomaly);
    take(torch_.flags);
    std::ranges::for_each(torch_.precisions, take);
  }

  Addresses torch_{};
  std::optional<bool> has_addresses_;                      // empty until they are looked for
  std::vector<std::pair<Settings, PyObject*>> described_;  // kept for good
};

PyObject* torch_mode(PyObject* /*self*/, PyObject* /*unused*/) noexcept {
  static ModeReader reader;
  return reader.read().release();
}

}  // namespace

Ref torch_mode_function() noexcept {
  static PyMethodDef definition{"torch_mode", torch_mode, METH_NOARGS, nullptr};
  return Ref::steal(PyCFunction_New(&definition, nullptr));
}

}  // namespace pyhook
