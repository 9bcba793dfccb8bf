#include "guards/snapshot.h"

#include <structmember.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpython/stack.h"
#include "cpython/stamps.h"
#include "guards/expr.h"
#include "tensors/numpy.h"
#include "tensors/numpy_values.h"
#include "tensors/readers.h"

namespace pyhook {
namespace {

std::uint64_t bits_of(double number) noexcept {
  return std::isnan(number) ? UINT64_MAX : std::bit_cast<std::uint64_t>(number);
}

bool same_complex(PyObject* left, PyObject* right) noexcept {
  const Py_complex one = PyComplex_AsCComplex(left);
  const Py_complex other = PyComplex_AsCComplex(right);
  return bits_of(one.real) == bits_of(other.real) && bits_of(one.imag) == bits_of(other.imag);
}

bool is_scalar(PyObject* value) noexcept {
  return PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyBytes_CheckExact(value);
}

// A tuple with no state but its items, such as a namedtuple or a torch.Size.
bool is_plain_tuple(PyObject* value) noexcept {
  const PyTypeObject* const type = Py_TYPE(value);
  return PyTuple_Check(value) && type->tp_dictoffset == 0 &&
         (type->tp_members == nullptr || type->tp_members->name == nullptr);
}

// Keys and values in turn.
Ref flatten_dict(PyObject* dict) noexcept {
  const cpython::NoCollection no_collection;
  Ref items = Ref::steal(PyTuple_New(2 * PyDict_GET_SIZE(dict)));
  Py_ssize_t position = 0;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t index = 0; items && PyDict_Next(dict, &position, &key, &value) != 0; index += 2) {
    PyTuple_SET_ITEM(items.get(), index, Ref::borrow(key).release());
    PyTuple_SET_ITEM(items.get(), index + 1, Ref::borrow(value).release());
  }
  return items;
}

}  // namespace

struct Snapshot::Progress {
  PyObject* project;
  std::vector<PyObject*> path;
  std::size_t items = 0;
};

bool Snapshot::take(PyObject* value, PyObject* project) {
  Progress progress{.project = project, .path = {}};
  return take(value, progress);
}

bool Snapshot::take(PyObject* value, Progress& progress) {
  if (value == Py_None || PyBool_Check(value)) {
    referent_ = Weak(value);
    return true;
  }
  referent_ = Weak(as_object(Py_TYPE(value)));
  if (is_scalar(value)) {
    kind_ = Kind::scalar;
  } else if (PyFloat_CheckExact(value)) {
    kind_ = Kind::real;
  } else if (PyComplex_CheckExact(value)) {
    kind_ = Kind::complex;
  } else if (numpy::is_number(value)) {
    kind_ = Kind::numpy_number;
    provable_ = false;
  } else if (Py_IS_TYPE(value, numpy::array_type.get()) && numpy::holds_plain_data(value)) {
    return take_array(value);
  } else {
    return take_container(value, progress);
  }
  payload_ = Ref::borrow(value);
  return true;
}

bool Snapshot::take_array(PyObject* value) {
  kind_ = Kind::array;
  provable_ = false;
  payload_ = Ref::steal(PyObject_CallMethod(value, "copy", "s", "C"));
  return static_cast<bool>(payload_);
}

bool Snapshot::take_container(PyObject* value, Progress& progress) {
  if (std::ranges::find(progress.path, value) != progress.path.end()) {
    PyErr_Format(PyExc_ValueError, "value: a %s that contains itself cannot be guarded",
                 Py_TYPE(value)->tp_name);
    return false;
  }
  if (progress.path.size() > kDeepest || cpython::stack_exhausted()) {
    PyErr_Format(PyExc_ValueError, "value: nested deeper than the limit of %d", kDeepest);
    return false;
  }
  progress.path.push_back(value);
  bool taken = false;
  if (PyList_CheckExact(value) || is_plain_tuple(value)) {
    kind_ = Kind::sequence;
    const Ref items = PyList_Check(value) ? Ref::steal(PyList_AsTuple(value)) : Ref::borrow(value);
    taken = take_items(items.get(), progress);
  } else if (PyDict_CheckExact(value)) {
    kind_ = Kind::dict;
    taken = take_items(flatten_dict(value).get(), progress);
  } else if (PyAnySet_CheckExact(value)) {
    kind_ = Kind::set;
    provable_ = false;
    taken = take_items(Ref::steal(PySequence_Tuple(value)).get(), progress);
  } else {
    taken = take_other(value, progress);
  }
  progress.path.pop_back();
  return taken;
}

bool Snapshot::take_items(PyObject* items, Progress& progress) {
  if (items == nullptr) {
    return false;
  }
  progress.items += PyTuple_GET_SIZE(items);
  if (progress.items > kMostItems) {
    PyErr_Format(PyExc_ValueError, "value: has more items than the limit of %zu", kMostItems);
    return false;
  }
  items_.resize(PyTuple_GET_SIZE(items));
  for (Py_ssize_t index = 0; Snapshot& item : items_) {
    if (!item.take(PyTuple_GET_ITEM(items, index++), progress)) {
      return false;
    }
    provable_ = provable_ && item.provable_;
  }
  return true;
}

bool Snapshot::take_other(PyObject* value, Progress& progress) {
  Ref projection = Ref::steal(PyObject_CallOneArg(progress.project, value));
  if (!projection) {
    return false;
  }
  if (projection.get() == Py_None) {
    referent_ = Weak(value);
    return true;
  }
  kind_ = Kind::projected;
  provable_ = false;
  payload_ = std::move(projection);
  const Ref state = Ref::steal(PyObject_CallOneArg(payload_.get(), value));
  return state && items_.emplace_back().take(state.get(), progress);
}

Verdict Snapshot::matches(PyObject* value, Witness* witness) const noexcept {
  if (kind_ == Kind::identity) {
    return verdict_of(referent_.is(value));
  }
  if (!referent_.is(as_object(witness != nullptr ? witness->type_of(value) : Py_TYPE(value)))) {
    return Verdict::fail;
  }
  return value == payload_.get() && kind_ != Kind::projected ? Verdict::pass
                                                             : matches_contents(value, witness);
}

Verdict Snapshot::matches_contents(PyObject* value, Witness* witness) const noexcept {
  PyObject* const kept = payload_.get();
  switch (kind_) {
    case Kind::scalar:
      return verdict_of_status(PyObject_RichCompareBool(value, kept, Py_EQ));
    case Kind::real:
      return verdict_of(bits_of(PyFloat_AS_DOUBLE(value)) == bits_of(PyFloat_AS_DOUBLE(kept)));
    case Kind::complex:
      return verdict_of(same_complex(value, kept));
    case Kind::numpy_number:
      return verdict_of(numpy::same_number(value, kept));
    case Kind::array: {
      const Verdict dtype = same_dtype(numpy::as_array(value).dtype, numpy::as_array(kept).dtype);
      return dtype == Verdict::pass ? verdict_of(numpy::same_elements(value, kept)) : dtype;
    }
    case Kind::sequence:
      return matches_sequence(value, witness);
    case Kind::dict:
      return matches_dict(value, witness, true);
    case Kind::set: {
      const Ref items = Ref::steal(PySequence_Tuple(value));
      return items ? matches_sequence(items.get(), nullptr) : Verdict::error;
    }
    default: {
      const Ref state = Ref::steal(PyObject_CallOneArg(kept, value));
      return state ? items_.front().matches(state.get()) : Verdict::error;
    }
  }
}

Verdict Snapshot::matches_sequence(PyObject* value, Witness* witness) const noexcept {
  const auto length = std::ssize(items_);
  if (witness != nullptr) {
    witness->length(value);
  }
  // The length is read each time round, since comparing an item may run code that changes it.
  for (Py_ssize_t index = 0; index < length && Py_SIZE(value) == length; ++index) {
    const Ref item = Ref::borrow(witness != nullptr ? witness->item(value, index)
                                                    : PySequence_Fast_GET_ITEM(value, index));
    if (const Verdict verdict = items_[index].matches(item.get(), witness);
        verdict != Verdict::pass) {
      return verdict;
    }
  }
  return verdict_of(Py_SIZE(value) == length);
}

Verdict Snapshot::matches_dict(PyObject* value, Witness* witness, bool with_values) const noexcept {
  const std::size_t step = with_values ? 2 : 1;
  if (witness != nullptr && !witness->dict_contents(value, with_values)) {
    return Verdict::error;
  }
  Verdict verdict = verdict_of(PyDict_GET_SIZE(value) * step == items_.size());
  Py_ssize_t position = 0;
  for (std::size_t index = 0; index < items_.size() && verdict == Verdict::pass; index += step) {
    PyObject* key = nullptr;
    PyObject* item = nullptr;
    if (PyDict_Next(value, &position, &key, &item) == 0) {
      return Verdict::fail;
    }
    const Ref held_item = Ref::borrow(item);
    verdict = items_[index].matches(Ref::borrow(key).get(), witness);
    if (with_values && verdict == Verdict::pass) {
      verdict = items_[index + 1].matches(item, witness);
    }
  }
  return verdict;
}

Verdict Snapshot::matches_keys(PyObject* dict, Witness* witness) const noexcept {
  return matches_dict(dict, witness, false);
}

Ref Snapshot::restore() const noexcept {
  PyObject* const anchor = referent_.get() != nullptr ? referent_.get() : missing();
  if (kind_ < Kind::sequence) {
    return kind_ == Kind::identity ? Ref::borrow(anchor) : payload_;
  }
  const Ref type = Ref::borrow(anchor);
  Ref restored = Ref::steal(kind_ == Kind::dict ? PyDict_New() : PyList_New(0));
  const std::size_t step = kind_ == Kind::dict ? 2 : 1;
  for (std::size_t index = 0; restored && index < items_.size(); index += step) {
    const Ref item = items_[index].restore();
    const Ref value = item && step == 2 ? items_[index + 1].restore() : item;
    if (!value || (step == 2 ? PyDict_SetItem(restored.get(), item.get(), value.get())
                             : PyList_Append(restored.get(), item.get())) != 0) {
      return {};
    }
  }
  if (!restored || kind_ == Kind::dict || anchor == as_object(&PyList_Type)) {
    return restored;
  }
  if (kind_ == Kind::projected) {
    return Ref::steal(PySlice_New(anchor, PyList_GET_ITEM(restored.get(), 0), Py_None));
  }
  return Ref::steal(kind_ == Kind::set ? PySet_New(restored.get())
                                       : PyList_AsTuple(restored.get()));
}

bool Snapshot::same_as(const Snapshot& other) const noexcept {
  if (kind_ != other.kind_ || !referent_.same_as(other.referent_)) {
    return false;
  }
  if (kind_ == Kind::array || kind_ == Kind::projected) {
    return this == &other;
  }
  return payload_ ? matches(other.payload_.get()) == Verdict::pass
                  : std::ranges::equal(items_, other.items_, &Snapshot::same_as);
}

void Snapshot::list_weak_dependencies(std::vector<PyObject*>& dependencies) const {
  referent_.add_if_weak(dependencies);
  for (const Snapshot& item : items_) {
    item.list_weak_dependencies(dependencies);
  }
}

void Snapshot::traverse(Visitor& visit) const noexcept {
  referent_.traverse(visit);
  visit(payload_);
  for (const Snapshot& item : items_) {
    item.traverse(visit);
  }
}

std::uint64_t Snapshot::hash(PyObject* value, int depth) noexcept {
  constexpr int kDeepestHashed = 2;
  constexpr Py_ssize_t kMostHashed = 8;
  if (is_scalar(value)) {
    return PyObject_Hash(value);
  }
  if (PyFloat_Check(value)) {
    return bits_of(PyFloat_AS_DOUBLE(value));
  }
  // An object that is compared by identity still matches after its __class__ is assigned.
  const bool class_may_change =
      cpython::has_flag(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE) || PyModule_Check(value);
  std::uint64_t hash =
      class_may_change ? 0 : address_of(PyBool_Check(value) ? value : as_object(Py_TYPE(value)));
  if (depth < kDeepestHashed && (PyList_CheckExact(value) || is_plain_tuple(value))) {
    hash = mix(hash, Py_SIZE(value));
    for (Py_ssize_t index = 0; index < std::min(Py_SIZE(value), kMostHashed); ++index) {
      hash = mix(hash, Snapshot::hash(PySequence_Fast_GET_ITEM(value, index), depth + 1));
    }
  }
  return hash;
}

}  // namespace pyhook
