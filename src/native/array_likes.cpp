// Fills a new array from lists and tuples, which may be nested and may hold rows of other arrays.
#include "native/objects.h"

namespace pyhook::native {
namespace {

// The size of an axis, going by the first item on each level. Negative if there is no such axis.
Word size_of_items(PyObject* object, Word axis) noexcept {
  for (; axis > 0 && is_sequence(object) && Py_SIZE(object) != 0; --axis) {
    object = cpython::elements_of(object).front();
  }
  if (is_array(object)) {
    const auto* const array = reinterpret_cast<NumPyArray*>(object);
    return axis < array->rank ? array->sizes[axis] : -1;
  }
  return axis == 0 && is_sequence(object) ? Py_SIZE(object) : -1;
}

class Filler {
 public:
  explicit Filler(const NumPyArray& target) noexcept
      : target_(target), next_(target.data), size_(item_size(target.dtype)) {}

  // Whether some item has had the target's own type, so that NumPy would have chosen that.
  [[nodiscard]] bool has_own_type() const noexcept { return has_own_type_; }

  // NOLINTBEGIN(misc-no-recursion)
  bool add(PyObject* object, int axis) noexcept {
    if (axis == target_.rank) {
      return add_number(object);
    }
    if (is_sequence(object)) {
      const auto add_inner = [this, axis](PyObject* item) { return add(item, axis + 1); };
      return Py_SIZE(object) == target_.sizes[axis] &&
             std::ranges::all_of(cpython::elements_of(object), add_inner);
    }
    const auto* const array = reinterpret_cast<NumPyArray*>(object);
    if (!is_array(object) || array->dtype != target_.dtype ||
        !std::ranges::equal(std::span(array->sizes, array->rank),
                            std::span(target_.sizes, target_.rank).subspan(axis))) {
      return false;
    }
    add_elements(*array, array->data, 0);
    return has_own_type_ = true;
  }

 private:
  void add_elements(const NumPyArray& array, const char* data, int axis) noexcept {
    if (axis + 1 == array.rank && array.strides[axis] == size_) {
      append(data, array.sizes[axis] * size_);
    } else if (axis == array.rank) {
      append(data, size_);
    } else {
      for (Word index = 0; index < array.sizes[axis]; ++index) {
        add_elements(array, data + index * array.strides[axis], axis + 1);
      }
    }
  }
  // NOLINTEND(misc-no-recursion)

  bool add_number(PyObject* number) noexcept {
    const PyTypeObject* const own = scalar_class(target_.dtype);
    const bool is_real = own == numpy_entry<PyTypeObject*>(kFloat64Type);
    const bool is_whole = own == numpy_entry<PyTypeObject*>(kInt64Type);
    if (is_real && (PyFloat_CheckExact(number) || Py_TYPE(number) == own)) {
      return add_value(PyFloat_AS_DOUBLE(number), true);
    }
    const bool is_complex =
        PyComplex_CheckExact(number) && own == numpy_entry<PyTypeObject*>(kComplex128Type);
    if (is_complex || Py_TYPE(number) == own) {  // The value comes right after the head.
      append(number + 1, size_);
      return has_own_type_ = true;
    }
    if (PyBool_Check(number) && own == numpy_entry<PyTypeObject*>(kBoolType)) {
      return add_value(number == Py_True, true);
    }
    Word value = 0;
    if (!(is_real || is_whole) || !read_whole(number, value)) {
      return false;
    }
    return is_real ? add_value(static_cast<double>(value), false)
                   : add_value(value, !PyBool_Check(number));
  }

  static bool read_whole(PyObject* number, Word& value) noexcept {
    if (Py_TYPE(number) == numpy_entry<PyTypeObject*>(kInt64Type)) {
      std::memcpy(&value, number + 1, sizeof value);
      return true;
    }
    int overflow = PyLong_CheckExact(number) || PyBool_Check(number) ? 0 : 1;
    if (overflow == 0 && !cpython::read_small(number, value)) {
      value = PyLong_AsLongLongAndOverflow(number, &overflow);
    }
    return overflow == 0;
  }

  bool add_value(auto value, bool is_own_type) noexcept {
    append(&value, sizeof value);
    has_own_type_ |= is_own_type;
    return true;
  }

  void append(const void* bytes, std::size_t count) noexcept {
    std::memcpy(next_, bytes, count);
    next_ += count;
  }

  const NumPyArray& target_;
  char* next_;
  Word size_;  // of an element
  bool has_own_type_ = false;
};

// Zero if the items have another shape, or if NumPy would give them another dtype.
Word fill_from_items(NumPyArray* target, PyObject* items, Word is_dtype_given) noexcept {
  Filler filler(*target);
  return static_cast<Word>(filler.add(items, 0) && (is_dtype_given != 0 || filler.has_own_type()));
}

const Routines kRoutines{symbol("size_of_items", size_of_items),
                         symbol("fill_from_items", fill_from_items)};

}  // namespace
}  // namespace pyhook::native
