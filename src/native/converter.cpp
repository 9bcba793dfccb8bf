#include "native/converter.h"

#include <algorithm>
#include <cstring>

#include "native/numpy_api.h"
#include "tensors/numpy.h"

namespace pyhook::native {
namespace {

using Form = ValueLayout::Form;

bool same_type_and_equal(PyObject* value, PyObject* expected) noexcept {
  if (value == expected) {
    return true;
  }
  const int equal =
      Py_TYPE(value) == Py_TYPE(expected) ? PyObject_RichCompareBool(value, expected, Py_EQ) : 0;
  if (equal < 0) {
    PyErr_Clear();
  }
  return equal > 0;
}

bool same_layout(const ValueLayout& left, const ValueLayout& right) noexcept {
  return left.form == right.form && left.rank == right.rank && left.written == right.written &&
         left.dense_rows == right.dense_rows && left.writable == right.writable &&
         same_type_and_equal(left.object.get(), right.object.get()) &&
         std::ranges::equal(left.children, right.children, same_layout);
}

}  // namespace

bool Converter::unbox(const ValueLayout& layout, PyObject* value, Word* words) {
  PyObject* const object = layout.object.get();
  switch (layout.form) {
    case Form::constant:
      return same_type_and_equal(value, object);
    case Form::boolean:
      words[0] = static_cast<Word>(value == PyTuple_GET_ITEM(object, 1));
      return value == PyTuple_GET_ITEM(object, words[0]);
    case Form::integer: {
      int overflow = 1;
      words[0] = PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : 0;
      return overflow == 0;
    }
    case Form::real:
      if (!PyFloat_CheckExact(value)) {
        return false;
      }
      words[0] = std::bit_cast<Word>(PyFloat_AS_DOUBLE(value));
      return true;
    case Form::complex:
      if (!PyComplex_CheckExact(value)) {
        return false;
      }
      words[0] = std::bit_cast<Word>(PyComplex_RealAsDouble(value));
      words[1] = std::bit_cast<Word>(PyComplex_ImagAsDouble(value));
      return true;
    case Form::scalar:
      if (as_object(Py_TYPE(value)) != object) {
        return false;
      }
      std::memcpy(words, scalar_bytes(value), static_cast<std::size_t>(layout.item_size));
      return true;
    case Form::array:
      return unbox_array(layout, value, words);
    case Form::buffer:
      return unbox_buffer(layout, value, words);
    case Form::tuple:
      return unbox_tuple(layout, value, words);
    case Form::choice:
      return unbox_choice(layout, value, words);
    case Form::list:
      return unbox_list(layout, value, words);
    case Form::boxed:
      if (object != Py_None && as_object(Py_TYPE(value)) != object) {
        return false;
      }
      words[0] = as_word(Ref::borrow(value).release());
      return true;
    case Form::call:
      break;
  }
  return false;
}

bool Converter::unbox_array(const ValueLayout& layout, PyObject* value, Word* words) {
  if (Py_TYPE(value) != numpy_api.array_type()) {
    return false;
  }
  const numpy::Array& array = numpy::as_array(value);
  const unsigned needed = numpy::Array::kAligned | (layout.writable ? numpy::Array::kWriteable : 0);
  const int rank = layout.rank;
  if (array.rank != rank || (array.flags & needed) != needed ||
      !same_type_and_equal(array.dtype, layout.object.get())) {
    return false;
  }
  Word* const sizes = words + ArrayWords::kSizes;
  Word* const strides = sizes + rank;
  for (int axis = 0; axis < rank; ++axis) {
    sizes[axis] = array.sizes[axis];
    strides[axis] = array.steps[axis];
  }
  // NumPy leaves the stride arbitrary where there is at most one element to step over.
  if (layout.dense_rows && strides[rank - 1] != layout.item_size && sizes[rank - 1] > 1 &&
      (array.flags & numpy::Array::kContiguous) == 0) {
    return false;
  }
  words[ArrayWords::kOwner] = as_word(Ref::borrow(value).release());
  words[ArrayWords::kFlags] = ArrayWords::kOutside;
  words[ArrayWords::kData] = as_word(array.data);
  if (isolation_ != nullptr) {
    const bool written = layout.written && (array.flags & numpy::Array::kWriteable) != 0;
    isolation_->use(value, written);
    if (written) {
      isolation_->undo().cover(array.data, layout.item_size, rank, sizes, strides);
    }
  }
  return true;
}

bool Converter::unbox_buffer(const ValueLayout& layout, PyObject* value, Word* words) {
  if (as_object(Py_TYPE(value)) != PyTuple_GET_ITEM(layout.object.get(), 0)) {
    return false;
  }
  Py_buffer buffer{};
  if (PyObject_GetBuffer(value, &buffer, PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return false;
  }
  PyObject* const format = PyTuple_GET_ITEM(layout.object.get(), 1);
  const bool fits = PyUnicode_CompareWithASCIIString(format, buffer.format) == 0;
  words[BufferWords::kOwner] = as_word(value);
  words[BufferWords::kData] = as_word(buffer.buf);
  words[BufferWords::kLength] = buffer.len / buffer.itemsize;
  if (fits && isolation_ != nullptr) {
    const bool written = layout.written && buffer.readonly == 0;
    isolation_->use(value, written);
    if (written) {
      isolation_->undo().cover(static_cast<char*>(buffer.buf), buffer.len, 0, nullptr, nullptr);
    }
  }
  // Keeping the export would make other code's `append` raise BufferError.
  PyBuffer_Release(&buffer);
  return fits;
}

bool Converter::unbox_tuple(const ValueLayout& layout, PyObject* value, Word* words) {
  if (!PyTuple_CheckExact(value) || PyTuple_GET_SIZE(value) != std::ssize(layout.children)) {
    return false;
  }
  Py_ssize_t index = 0;
  for (const ValueLayout& child : layout.children) {
    if (!unbox(child, PyTuple_GET_ITEM(value, index++), words)) {
      return false;
    }
    words += child.width;
  }
  return true;
}

bool Converter::unbox_choice(const ValueLayout& layout, PyObject* value, Word* words) {
  for (const ValueLayout& child : layout.children) {
    if (unbox(child, value, words + 1)) {
      return true;
    }
    child.release(words + 1);
    std::fill_n(words + 1, child.width, 0);
    ++words[0];
  }
  words[0] = 0;
  return false;
}

bool Converter::unbox_list(const ValueLayout& layout, PyObject* value, Word* words) {
  if (!PyList_CheckExact(value)) {
    return false;
  }
  if (layout.written && isolation_ != nullptr) {
    isolation_->use_written_list();
  }
  if (const ListPair* const found = find_pair(value)) {
    if (same_layout(found->layout->children.front(), layout.children.front())) {
      if (layout.written) {
        if (found->copied) {
          return false;
        }
        seen_->lists[seen_->index.at(value)].layout = &layout;
      }
      words[0] = as_word(found->unboxed.get());
      layout.retain(words);
      return true;
    }
    if (layout.written || found->layout->written) {
      return false;  // a write to one of its two copies would not reach the other
    }
    seen_->lists[seen_->index.at(value)].copied = true;
  }
  List* const list = new_list(layout.children.data(), PyList_GET_SIZE(value));
  if (list == nullptr) {
    PyErr_Clear();
    return false;
  }
  words[0] = as_word(list);
  for (Word index = 0; index < list->size; ++index) {
    if (!unbox(*list->item, PyList_GET_ITEM(value, index), list->at(index))) {
      return false;
    }
  }
  pair(value, list, layout);
  return true;
}

Converter::Seen& Converter::seen() {
  if (!seen_) {
    seen_ = std::make_unique<Seen>();
  }
  return *seen_;
}

const Converter::ListPair* Converter::find_pair(const void* either) {
  if (!seen_) {
    return nullptr;
  }
  const auto found = seen_->index.find(either);
  return found != seen_->index.end() ? &seen_->lists[found->second] : nullptr;
}

void Converter::pair(PyObject* boxed, List* unboxed, const ValueLayout& layout) {
  Seen& known = seen();
  ++unboxed->references;
  known.lists.push_back({.boxed = Ref::borrow(boxed),
                         .unboxed = OwnedList(unboxed),
                         .layout = &layout,
                         .copied = false});
  known.index.emplace(boxed, known.lists.size() - 1);
  known.index.emplace(unboxed, known.lists.size() - 1);
}

}  // namespace pyhook::native
