// Keeps what a stretch borrows alive and in place while other threads run.
#include "cpython/gil.h"
#include "native/objects.h"
#include "native/stretches.h"
#include "native/tiles.h"

namespace pyhook::native {
namespace {

// NumPy's stable ABI for how an array's data are allocated.
struct Allocator {
  std::array<char, 128> name_and_version;
  void* context;
  void* allocate;
  void* allocate_zeroed;
  void* (*reallocate)(void* context, void* data, std::size_t size);
  void (*free)(void* context, void* data, std::size_t size);
};

constexpr unsigned kOwnsData = 0x4;
constexpr const char* kCapsuleName = "mem_handler";

// `resize` and `__setstate__` move the data of an array that is alive. With this allocator, they
// first wait for the stretches that use it.
PyObject* careful_allocator() noexcept {
  static Allocator usual;
  static Allocator careful;
  static PyObject* const capsule = [] {
    careful = usual =
        *static_cast<Allocator*>(PyCapsule_GetPointer(default_allocator(), kCapsuleName));
    careful.reallocate = [](void* context, void* data, std::size_t size) {
      stop_users_of(data);
      return usual.reallocate(context, data, size);
    };
    careful.free = [](void* context, void* data, std::size_t size) {
      stop_users_of(data);
      usual.free(context, data, size);
    };
    PyObject* const made = PyCapsule_New(&careful, kCapsuleName, nullptr);
    PyErr_Clear();
    return made;
  }();
  return capsule;
}

NumPyArray* as_array(PyObject* object) noexcept {
  const bool is_one = object != nullptr && shared.numpy != nullptr &&
                      PyObject_TypeCheck(object, numpy_entry<PyTypeObject*>(kArrayType)) != 0;
  return is_one ? reinterpret_cast<NumPyArray*>(object) : nullptr;
}

bool owns_data(const NumPyArray& array) noexcept {
  return (static_cast<unsigned>(array.flags) & kOwnsData) != 0;
}

bool fix_data(NumPyArray& array) noexcept {
  PyObject*& allocator = array.allocator;
  if (allocator == default_allocator() && careful_allocator() != nullptr) {
    const Ref old =
        Ref::steal(std::exchange(allocator, Ref::borrow(careful_allocator()).release()));
  }
  return allocator != nullptr && allocator == careful_allocator();
}

// Whether nothing but this call can reach its data.
bool is_private(const Run& run, NumPyArray& array) noexcept {
  PyObject* const object = &array.head;
  Word references = std::ranges::count(run.temporaries, object, &Ref::get);
  for (const Activation* each = run.top; each != nullptr; each = each->caller) {
    const std::span slots(each->frame.slots(), each->stack() + each->script->stack_size);
    references += std::ranges::count(slots, object, cpython::from_slot);
  }
  return owns_data(array) && array.weak_references == nullptr && Py_REFCNT(object) == references;
}

// The interpreter switches no thread within `a[i] += 1`, and programs rely on that.
bool may_lose_stores(const Run& run, const Borrowed& borrowed) noexcept {
  const auto among = [](PyObject* object, std::span<char* const> addresses) {
    NumPyArray* const array = as_array(object);
    return array != nullptr && std::ranges::count(addresses, array->data) != 0 ? array : nullptr;
  };
  for (PyObject* const object : borrowed.objects) {
    NumPyArray* const written = among(object, borrowed.written);
    if (written == nullptr || is_private(run, *written)) {
      continue;
    }
    for (PyObject* const other : borrowed.objects) {
      const NumPyArray* const read = among(other, borrowed.read);
      if (read != nullptr && Extent(*read).overlaps(Extent(*written))) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

bool is_exclusive(const Run& run, NumPyArray& array) noexcept {
  const NumPyArray* root = &array;
  while (as_array(root->base) != nullptr) {
    root = as_array(root->base);
  }
  return cpython::is_only_thread(run.thread) ? owns_data(*root) : is_private(run, array);
}

bool pin(Run& run, const Borrowed& borrowed) noexcept {
  if (may_lose_stores(run, borrowed)) {
    return false;
  }
  for (PyObject* const object : borrowed.objects) {
    for (NumPyArray* array = as_array(object); array != nullptr; array = as_array(array->base)) {
      if (owns_data(*array) && !fix_data(*array)) {
        return false;
      }
    }
  }
  for (PyObject* object : borrowed.objects) {
    while (object != nullptr) {
      run.temporaries.push_back(Ref::borrow(object));
      object = as_array(object) != nullptr ? as_array(object)->base : nullptr;
    }
  }
  return true;
}

}  // namespace pyhook::native
