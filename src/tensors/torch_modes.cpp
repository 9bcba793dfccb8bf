#include "tensors/torch_modes.h"

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace pyhook {
namespace {

// Of c10::DeviceType.
constexpr std::int8_t kCpu = 0;
constexpr std::int8_t kCuda = 1;
constexpr std::int8_t kXpu = 12;
constexpr std::int8_t kMps = 13;

// Functions that torch's libraries export.
struct Getters {
  bool (*grad)();
  bool (*inference)();
  std::int8_t (*default_dtype)();
  std::int64_t (*dispatch_modes)();
  std::int64_t (*function_modes)();
  int (*threads)();
  std::int8_t (*autocast_dtype)(std::int8_t device);
  void* (*context)();
  bool (*deterministic)(void* context);
};

struct Settings {
  bool operator==(const Settings&) const = default;

  std::uint64_t included_keys;  // these two cover autocast, torch.func and torch.jit's tracer
  std::uint64_t excluded_keys;
  int threads;
  std::array<std::int8_t, 4> autocast_dtypes;
  std::int8_t default_dtype;
  bool grad;
  bool inference;
  bool deterministic;
  bool has_dispatch_mode;
  bool has_function_mode;
};

Ref call_python(const char* function) noexcept {
  const Ref module = Ref::steal(PyImport_ImportModule("pyhook._tensors.torch_modes"));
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
    if (description) {
      described_.emplace_back(settings, Ref(description).release());
    }
    return description;
  }

 private:
  [[nodiscard]] Settings current(const std::uint64_t* keys) const noexcept {
    return {.included_keys = keys[0],
            .excluded_keys = keys[1],
            .threads = getters_.threads(),
            .autocast_dtypes = {getters_.autocast_dtype(kCpu), getters_.autocast_dtype(kCuda),
                                getters_.autocast_dtype(kXpu), getters_.autocast_dtype(kMps)},
            .default_dtype = getters_.default_dtype(),
            .grad = getters_.grad(),
            .inference = getters_.inference(),
            .deterministic = getters_.deterministic(getters_.context()),
            .has_dispatch_mode = getters_.dispatch_modes() != 0,
            .has_function_mode = getters_.function_modes() != 0};
  }

  // False if an exception is set. Leaves `thread_keys` null if torch lacks a getter.
  bool prepare(const std::uint64_t*& thread_keys) noexcept {
    if (!has_getters_) {
      const Ref found = call_python("getters");
      if (!found) {
        return false;
      }
      if (found.get() != Py_None) {
        take_getters(found.get());
      }
      has_getters_ = found.get() != Py_None;
    }
    if (!*has_getters_) {
      return true;
    }
    const Ref address = call_python("thread_keys");
    if (address) {
      thread_keys = static_cast<const std::uint64_t*>(PyLong_AsVoidPtr(address.get()));
    }
    return static_cast<bool>(address);
  }

  void take_getters(PyObject* addresses) noexcept {
    Py_ssize_t index = 0;
    const auto take = [&]<class Function>(Function& getter) {
      getter = reinterpret_cast<Function>(PyLong_AsVoidPtr(PyTuple_GET_ITEM(addresses, index++)));
    };
    take(getters_.grad);
    take(getters_.inference);
    take(getters_.default_dtype);
    take(getters_.dispatch_modes);
    take(getters_.function_modes);
    take(getters_.threads);
    take(getters_.autocast_dtype);
    take(getters_.context);
    take(getters_.deterministic);
  }

  Getters getters_{};
  std::optional<bool> has_getters_;                        // empty until they are looked for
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
