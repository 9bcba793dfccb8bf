// The few functions of NumPy's C API that making arrays needs, from its table at run time.
#pragma once

#include "native/layout.h"

namespace pyhook::native {

class NumPyApi {
 public:
  // `table` is the content of NumPy's _ARRAY_API capsule, whose indices are a stable ABI.
  explicit NumPyApi(void** table = nullptr) noexcept : table_(table) {}

  [[nodiscard]] PyTypeObject* array_type() const noexcept {
    return entry<PyTypeObject*>(kArrayType);
  }

  [[nodiscard]] Ref allocate(const ValueLayout& layout, const Word* sizes,
                             bool zeroed) const noexcept {
    using Make = PyObject* (*)(int, const Word*, PyObject*, int);
    return Ref::steal(
        entry<Make>(zeroed ? kZeros : kEmpty)(layout.rank, sizes, Ref(layout.object).release(), 0));
  }

  [[nodiscard]] Ref view(const ValueLayout& layout, const Word* words,
                         unsigned flags) const noexcept {
    using Make = PyObject* (*)(PyTypeObject*, PyObject*, int, const Word*, const Word*, void*,
                               unsigned, PyObject*);
    using SetBase = int (*)(PyObject*, PyObject*);
    const Word* const sizes = words + ArrayWords::kSizes;
    Ref array = Ref::steal(entry<Make>(kNewFromDescr)(
        array_type(), Ref(layout.object).release(), layout.rank, sizes, sizes + layout.rank,
        as_pointer<void>(words[ArrayWords::kData]), flags, nullptr));
    Ref owner = Ref::borrow(as_pointer<PyObject>(words[ArrayWords::kOwner]));
    return array && entry<SetBase>(kSetBaseObject)(array.get(), owner.release()) == 0 ? array
                                                                                      : Ref();
  }

 private:
  static constexpr int kArrayType = 2;
  static constexpr int kNewFromDescr = 94;
  static constexpr int kZeros = 183;
  static constexpr int kEmpty = 184;
  static constexpr int kSetBaseObject = 282;

  template <class T>
  [[nodiscard]] T entry(int index) const noexcept {
    return reinterpret_cast<T>(table_[index]);
  }

  void** table_;
};

// A NumPy scalar keeps its bytes right after the object's head.
inline char* scalar_bytes(PyObject* scalar) noexcept { return reinterpret_cast<char*>(scalar + 1); }

// Set when the first kernel is made.
inline NumPyApi numpy_api;  // NOLINT(cert-err58-cpp): the constructor is noexcept

}  // namespace pyhook::native
