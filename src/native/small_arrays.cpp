#include "native/small_arrays.h"

#include <bit>

namespace pyhook::native {
namespace {

constexpr std::size_t kMostAxes = 4;
constexpr Word kMostElements = 128;

// The dead arrays of one dtype and shape. The GIL protects it.
struct Pool {
  const PyObject* dtype = nullptr;  // one of NumPy's own, which are never freed
  std::uint64_t shape = 0;
  std::size_t count = 0;
  std::array<PyObject*, 13> dead{};
};
constinit std::array<Pool, 64> pools;

// A byte for each axis. It is zero for an empty or a large array.
std::uint64_t small_shape(std::span<const Word> sizes) noexcept {
  std::uint64_t shape = 0;
  Word count = 1;
  for (const Word size : sizes.size() <= kMostAxes ? sizes : std::span<const Word>()) {
    if (size <= 0 || size > kMostElements) {
      return 0;
    }
    count *= size;
    shape = shape << 8U | static_cast<std::uint64_t>(size);
  }
  return count <= kMostElements ? shape : 0;
}

Pool& pool_for(const PyObject* dtype, std::uint64_t shape) noexcept {
  constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15U;
  const std::uint64_t key = std::bit_cast<std::uintptr_t>(dtype) + shape;
  return pools[key * kMixer >> (64U - std::countr_zero(pools.size()))];
}

// As `numpy.empty` would give it. Python code may have changed any of this.
bool is_as_new(const NumPyArray& array) noexcept {
  constexpr unsigned kFlags = 0x1U | 0x4U | 0x100U | 0x400U;  // C's order, own, aligned, writable
  constexpr unsigned kFortranOrder = 0x2U;
  Word stride = item_size(array.dtype);
  for (int axis = array.rank - 1; axis >= 0; stride *= array.sizes[axis--]) {
    if (array.strides[axis] != stride) {
      return false;
    }
  }
  return (static_cast<unsigned>(array.flags) & ~kFortranOrder) == kFlags && array.base == nullptr &&
         array.weak_references == nullptr && array.allocator == default_allocator();
}

bool has_default_allocator() noexcept {
  const Ref current = Ref::steal(or_clear(numpy_entry<PyObject* (*)()>(kGetAllocator)()));
  return current.get() == default_allocator();
}

}  // namespace

PyObject* reuse_small_array(PyObject* dtype, std::span<const Word> sizes) noexcept {
  const std::uint64_t shape = small_shape(sizes);
  if (shape == 0) {
    return nullptr;
  }
  Pool& pool = pool_for(dtype, shape);
  if (pool.dtype == dtype && pool.shape == shape) [[likely]] {
    return pool.count != 0 && has_default_allocator() ? pool.dead[--pool.count] : nullptr;
  }
  for (PyObject* const evicted : std::span(pool.dead).first(std::exchange(pool.count, 0))) {
    const Ref dropped = Ref::steal(evicted);
  }
  pool.dtype = dtype;
  pool.shape = shape;
  return nullptr;
}

bool keep_small_array(PyObject* object) noexcept {
  if (!is_array(object) || Py_REFCNT(object) != 1) {
    return false;
  }
  const NumPyArray& array = *reinterpret_cast<NumPyArray*>(object);
  const std::uint64_t shape = small_shape(std::span(array.sizes, array.rank));
  Pool& pool = pool_for(array.dtype, shape);
  const bool is_kept = pool.dtype == array.dtype && pool.shape == shape &&
                       pool.count < pool.dead.size() && is_as_new(array);
  if (is_kept) {
    pool.dead[pool.count++] = object;
  }
  return is_kept;
}

}  // namespace pyhook::native
