#include "native/stand_ins.h"

#include <boost/container/small_vector.hpp>
#include <string_view>

namespace pyhook::native {
namespace {

// False where that is not obvious.
Word is_no_numeral(PyObject* text, Word is_float) noexcept {
  if (!cpython::is_ascii(text)) {
    return 0;
  }
  const std::string_view view = cpython::view_of(text);
  const auto is_digit = [](char each) { return each >= '0' && each <= '9'; };
  if (std::ranges::none_of(view, is_digit)) {
    const auto has = [view](std::string_view word) {
      const auto is_same = [](char one, char other) { return Py_TOLOWER(one) == other; };
      return !std::ranges::search(view, word, is_same).empty();
    };
    const auto letters = std::ranges::count_if(view, [](char each) { return Py_ISALPHA(each); });
    const bool may_be_one =
        letters == 3 ? has("inf") || has("nan") : letters == 8 && has("infinity");
    return static_cast<Word>(is_float == 0 || !may_be_one);
  }
  const std::string_view signs = is_float != 0 ? "+-_.eE" : "+-_";
  return static_cast<Word>(std::ranges::any_of(view, [&](char each) {
    return each > ' ' && !is_digit(each) && signs.find(each) == std::string_view::npos;
  }));
}

Word has_only_sequences(PyObject* rows) noexcept {
  return static_cast<Word>(std::ranges::all_of(cpython::elements_of(rows), is_sequence));
}

// A tuple with each row's item at the index. None if a row has no such item, or there are no rows.
PyObject* new_column(std::span<PyObject* const> rows, Word index) noexcept {
  boost::container::small_vector<PyObject*, 16> items;
  for (PyObject* const row : rows) {
    if (index >= Py_SIZE(row)) {
      Py_RETURN_NONE;
    }
    items.push_back(cpython::elements_of(row)[index]);
  }
  return rows.empty() ? Ref::borrow(Py_None).release()
                      : cpython::copy_to_tuple(std::span(items.data(), items.size()));
}

PyObject* take_column(Run* run, PyObject* rows, Word index) noexcept {
  run->note_allocation();
  return or_clear(new_column(cpython::elements_of(rows), index));
}

const Routines kRoutines{symbol("is_no_numeral", is_no_numeral), symbol("take_column", take_column),
                         symbol("has_only_sequences", has_only_sequences)};

}  // namespace

PyObject* column_of(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* rows = nullptr;
  Py_ssize_t index = 0;
  if (PyArg_ParseTuple(arguments, "O!n", &PyTuple_Type, &rows, &index) == 0) {
    return nullptr;
  }
  if (index < 0 || has_only_sequences(rows) == 0) {
    return PyErr_Format(PyExc_TypeError, "rows %R have no column %zd", rows, index);
  }
  return new_column(cpython::elements_of(rows), index);
}

PyObject* freeze(PyObject* /*module*/, PyObject* set) noexcept {
  if (!PyAnySet_CheckExact(set)) {
    return PyErr_Format(PyExc_TypeError, "expected a set, got %s", Py_TYPE(set)->tp_name);
  }
  Py_SET_TYPE(set, &PyFrozenSet_Type);
  return Ref::borrow(set).release();
}

PyObject* missing_attribute(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* owner = nullptr;
  PyObject* name = nullptr;
  if (PyArg_ParseTuple(arguments, "OU", &owner, &name) == 0) {
    return nullptr;
  }
  cpython::set_missing_attribute(owner, name);
  return cpython::catch_exception().release();
}

PyObject* take_number(PyObject* /*module*/, PyObject* numbering) noexcept {
  if (!Py_IS_TYPE(numbering, &PyEnum_Type) && !Py_IS_TYPE(numbering, &PySeqIter_Type)) {
    return PyErr_Format(PyExc_TypeError, "numbering must count its items, unlike %R", numbering);
  }
  static_assert(offsetof(Enumerate, index) == offsetof(SequenceIterator, index));
  return PyLong_FromSsize_t(reinterpret_cast<Enumerate*>(numbering)->index++);
}

PyObject* end_indexing(PyObject* /*module*/, PyObject* iterator) noexcept {
  if (!Py_IS_TYPE(iterator, &PySeqIter_Type)) {
    return PyErr_Format(PyExc_TypeError, "iterator must index a sequence, unlike %R", iterator);
  }
  const Ref dropped =
      Ref::steal(std::exchange(reinterpret_cast<SequenceIterator*>(iterator)->sequence, nullptr));
  Py_RETURN_NONE;
}

PyObject* refusal_of(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* function = nullptr;
  PyObject* argument = nullptr;
  if (PyArg_ParseTuple(arguments, "OO", &function, &argument) == 0) {
    return nullptr;
  }
  if (Ref::steal(PyObject_CallOneArg(function, argument))) {
    return PyErr_Format(PyExc_SystemError, "%R has taken %R", function, argument);
  }
  return cpython::catch_exception().release();
}

}  // namespace pyhook::native
