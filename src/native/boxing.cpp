// The half of Converter that turns words into Python values.
#include <cstring>

#include "cpython/compat.h"
#include "native/converter.h"
#include "native/numpy_api.h"
#include "tensors/numpy.h"

namespace pyhook::native {
namespace {

using Form = ValueLayout::Form;

Ref box_scalar(const ValueLayout& layout, const Word* words) noexcept {
  PyTypeObject* const type = cpython::as_type(layout.object.get());
  Ref scalar = Ref::steal(type->tp_alloc(type, 0));
  if (scalar) {
    std::memcpy(scalar_bytes(scalar.get()), words, static_cast<std::size_t>(layout.item_size));
  }
  return scalar;
}

Ref box_array(const ValueLayout& layout, const Word* words) noexcept {
  auto* const owner = as_pointer<PyObject>(words[ArrayWords::kOwner]);
  if ((static_cast<std::uint64_t>(words[ArrayWords::kFlags]) & ArrayWords::kView) == 0) {
    return Ref::borrow(owner);
  }
  return numpy_api.view(layout, words, numpy::as_array(owner).flags & numpy::Array::kWriteable);
}

}  // namespace

Ref Converter::box(const ValueLayout& layout, const Word* words) {
  switch (layout.form) {
    case Form::constant:
      return layout.object;
    case Form::boolean:
      return Ref::borrow(PyTuple_GET_ITEM(layout.object.get(), words[0]));
    case Form::integer:
      return Ref::steal(PyLong_FromLong(words[0]));
    case Form::real:
      return Ref::steal(PyFloat_FromDouble(std::bit_cast<double>(words[0])));
    case Form::complex:
      return Ref::steal(
          PyComplex_FromDoubles(std::bit_cast<double>(words[0]), std::bit_cast<double>(words[1])));
    case Form::scalar:
      return box_scalar(layout, words);
    case Form::array:
      return box_array(layout, words);
    case Form::buffer:
    case Form::boxed:
      return Ref::borrow(as_pointer<PyObject>(words[0]));
    case Form::tuple:
      return box_tuple(layout, words);
    case Form::call: {
      const Ref arguments = box_tuple(layout, words);
      return arguments ? Ref::steal(PyObject_Call(layout.object.get(), arguments.get(), nullptr))
                       : Ref();
    }
    case Form::choice:
      return box(layout.children[static_cast<std::size_t>(words[0])], words + 1);
    case Form::list:
      break;
  }
  return box_list(layout, as_pointer<List>(words[0]));
}

Ref Converter::box_tuple(const ValueLayout& layout, const Word* words) {
  Ref tuple = Ref::steal(PyTuple_New(std::ssize(layout.children)));
  Py_ssize_t index = 0;
  for (const ValueLayout& child : layout.children) {
    Ref item = tuple ? box(child, words) : Ref();
    if (!item) {
      return {};
    }
    PyTuple_SET_ITEM(tuple.get(), index++, item.release());
    words += child.width;
  }
  return tuple;
}

Ref Converter::box_list(const ValueLayout& layout, List* list) {
  if (const ListPair* const found = find_pair(list)) {
    return found->boxed;
  }
  Ref boxed = box_items(*list);
  if (boxed && list->references > 1) {
    pair(boxed.get(), list, layout);
  }
  return boxed;
}

Ref Converter::box_items(const List& list) {
  Ref boxed = Ref::steal(PyList_New(list.size));
  for (Word index = 0; boxed && index < list.size; ++index) {
    Ref item = box(*list.item, list.at(index));
    if (!item) {
      return {};
    }
    PyList_SET_ITEM(boxed.get(), index, item.release());
  }
  return boxed;
}

bool Converter::write_lists() {
  const cpython::NoCollection no_finalisers;  // what they wrote to the lists would be lost
  // Boxing pairs more lists as it goes, and those are up to date.
  const std::size_t count = seen_->lists.size();
  for (std::size_t index = 0; index < count; ++index) {
    if (seen_->lists[index].layout->written) {
      const Ref items = box_items(*seen_->lists[index].unboxed);
      if (!items ||
          PyList_SetSlice(seen_->lists[index].boxed.get(), 0, PY_SSIZE_T_MAX, items.get()) != 0) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace pyhook::native
