#include "native/layout.h"

#include <algorithm>

#include "native/list.h"

namespace pyhook::native {
namespace {

bool is_reference(ValueLayout::Form form) noexcept {
  return form == ValueLayout::Form::array || form == ValueLayout::Form::list ||
         form == ValueLayout::Form::boxed;
}

// Calls `change` on each word that is a counted reference.
template <class Change>
void each_reference(const ValueLayout& layout, const Word* words, Change change) noexcept {
  if (!layout.counted) {
    return;
  }
  if (is_reference(layout.form)) {
    if (words[0] != 0) {
      change(layout.form, words[0]);
    }
  } else if (layout.form == ValueLayout::Form::choice) {
    each_reference(layout.children[static_cast<std::size_t>(words[0])], words + 1, change);
  } else {
    for (const ValueLayout& child : layout.children) {
      each_reference(child, words, change);
      words += child.width;
    }
  }
}

}  // namespace

std::optional<ValueLayout> ValueLayout::parse(PyObject* description) {
  ValueLayout layout;
  int form = 0;
  int dense_rows = 0;
  int writable = 0;
  int written = 0;
  PyObject* object = nullptr;
  PyObject* children = nullptr;
  if (PyArg_ParseTuple(description, "inOnipppO!", &form, &layout.width, &object, &layout.item_size,
                       &layout.rank, &dense_rows, &writable, &written, &PyTuple_Type,
                       &children) == 0) {
    return std::nullopt;
  }
  layout.form = static_cast<Form>(form);
  layout.object = Ref::borrow(object);
  layout.dense_rows = dense_rows != 0;
  layout.writable = writable != 0;
  layout.written = written != 0;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(children); ++index) {
    std::optional<ValueLayout> child = parse(PyTuple_GET_ITEM(children, index));
    if (!child) {
      return std::nullopt;
    }
    layout.children.push_back(std::move(*child));
  }
  layout.counted =
      is_reference(layout.form) || std::ranges::any_of(layout.children, &ValueLayout::counted);
  return layout;
}

void ValueLayout::retain(const Word* words) const noexcept {
  each_reference(*this, words, [](Form holder, Word reference) {
    if (holder == Form::list) {
      ++as_pointer<List>(reference)->references;
    } else {
      static_cast<void>(Ref::borrow(as_pointer<PyObject>(reference)).release());
    }
  });
}

void ValueLayout::release(const Word* words) const noexcept {
  each_reference(*this, words, [](Form holder, Word reference) {
    if (holder == Form::list) {
      release_list(as_pointer<List>(reference));
    } else {
      const Ref dropped = Ref::steal(as_pointer<PyObject>(reference));
    }
  });
}

void ValueLayout::traverse(Visitor& visit) const noexcept {
  visit(object);
  for (const ValueLayout& child : children) {
    child.traverse(visit);
  }
}

}  // namespace pyhook::native
