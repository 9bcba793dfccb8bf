// The part of DLPack's C exchange API, major version 1, that describes a tensor.
#pragma once

#include <pyhook/ref.h>

#include <cstdint>

namespace pyhook::dlpack {

struct Tensor {
  void* data;
  std::uint64_t device;  // type, then index
  std::int32_t rank;
  std::uint32_t dtype;  // code, bits, lanes
  std::int64_t* shape;
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

using Describe = int (*)(void* object, Tensor* out);

struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  void* previous;
  void* allocate;
  void* export_managed;
  void* import_managed;
  Describe describe;
};

// Null if the class offers no API that we know. Sets no error.
inline Describe describer_of(PyTypeObject* type) noexcept {
  const Ref capsule =
      Ref::steal(PyObject_GetAttrString(as_object(type), "__dlpack_c_exchange_api__"));
  const auto* const api = static_cast<ExchangeApi*>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api") : nullptr);
  PyErr_Clear();
  return api != nullptr && api->major == 1 ? api->describe : nullptr;
}

}  // namespace pyhook::dlpack
