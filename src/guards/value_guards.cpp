#include "cpython/stamps.h"
#include "guards/factories.h"
#include "guards/snapshot.h"
#include "tensors/numpy.h"
#include "tensors/numpy_values.h"
#include "tensors/readers.h"

namespace pyhook {
namespace {

std::optional<bool> proof_from(Verdict verdict) noexcept {
  return verdict == Verdict::error ? std::nullopt : std::optional(verdict == Verdict::pass);
}

class SnapshotGuard : public Guard {
 public:
  SnapshotGuard(Snapshot snapshot, std::uint64_t hash) noexcept
      : snapshot_(std::move(snapshot)), hash_(hash) {}

  [[nodiscard]] bool same_as(const Guard& other) const noexcept final {
    return typeid(other) == typeid(*this) && snapshot_.same_as(cast_like(*this, other)->snapshot_);
  }
  [[nodiscard]] std::uint64_t fingerprint() const noexcept final { return hash_; }
  [[nodiscard]] Ref expected() const noexcept final { return snapshot_.restore(); }
  void list_weak_dependencies(std::vector<PyObject*>& dependencies) const final {
    snapshot_.list_weak_dependencies(dependencies);
  }
  void traverse(Visitor& visit) const noexcept final { snapshot_.traverse(visit); }

 protected:
  [[nodiscard]] const Snapshot& snapshot() const noexcept { return snapshot_; }

 private:
  Snapshot snapshot_;
  std::uint64_t hash_;
};

class ValueGuard final : public SnapshotGuard {
 public:
  using SnapshotGuard::SnapshotGuard;

  Verdict check(PyObject* value) const noexcept override { return snapshot().matches(value); }
  std::optional<bool> prove(PyObject* value, Witness& witness) const noexcept override {
    return snapshot().is_provable() ? proof_from(snapshot().matches(value, &witness))
                                    : std::nullopt;
  }
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override {
    return key_in(Family::value, fingerprint());
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    return Snapshot::hash(value);
  }
};

// The keys in iteration order. An OrderedDict keeps an order of its own.
Ref keys_of(PyObject* mapping) noexcept {
  const Ref iterator = Ref::steal(PyODict_Check(mapping) ? PyODict_Type.tp_iter(mapping)
                                                         : PyDict_Type.tp_iter(mapping));
  return Ref::steal(iterator ? PySequence_Tuple(iterator.get()) : nullptr);
}

bool has_own_order(PyObject* dict) noexcept {
  return PyODict_Check(dict) && PyDict_GET_SIZE(dict) > 1;
}

class KeysGuard final : public SnapshotGuard {
 public:
  using SnapshotGuard::SnapshotGuard;

  Verdict check(PyObject* value) const noexcept override {
    if (!PyDict_Check(value)) {
      return Verdict::fail;
    }
    if (!has_own_order(value)) {
      return snapshot().matches_keys(value, nullptr);
    }
    const Ref keys = keys_of(value);
    return keys ? snapshot().matches(keys.get()) : Verdict::error;
  }
  std::optional<bool> prove(PyObject* value, Witness& witness) const noexcept override {
    if (!PyDict_Check(value) || has_own_order(value) || !snapshot().is_provable()) {
      return std::nullopt;
    }
    return proof_from(snapshot().matches_keys(value, &witness));
  }
};

// `copy` is a private, C-contiguous array. `equal(value, copy)` decides for another dtype.
class ArrayValueGuard final : public Guard {
 public:
  ArrayValueGuard(PyObject* copy, PyObject* equal) noexcept
      : copy_(Ref::borrow(copy)), equal_(Ref::borrow(equal)) {}

  Verdict check(PyObject* value) const noexcept override {
    if (numpy::array_type.is_base_of(Py_TYPE(value)) && numpy::holds_plain_data(value)) {
      const Verdict dtype =
          same_dtype(numpy::as_array(value).dtype, numpy::as_array(copy_.get()).dtype);
      if (dtype != Verdict::fail) {
        return dtype == Verdict::pass ? verdict_of(numpy::same_elements(value, copy_.get()))
                                      : dtype;
      }
    }
    const Ref equal =
        Ref::steal(PyObject_CallFunctionObjArgs(equal_.get(), value, copy_.get(), nullptr));
    return equal ? verdict_of_status(PyObject_IsTrue(equal.get())) : Verdict::error;
  }
  [[nodiscard]] Ref expected() const noexcept override { return copy_; }
  void traverse(Visitor& visit) const noexcept override {
    visit(copy_);
    visit(equal_);
  }

 private:
  Ref copy_;
  Ref equal_;
};

// `project` is as Snapshot::take describes it.
template <class T>
Gc<Guard> snapshot_guard(PyObject* value, PyObject* project) {
  Snapshot snapshot;
  if (value == nullptr || !snapshot.take(value, project)) {
    return {};
  }
  return make_gc<T>(std::move(snapshot), Snapshot::hash(value));
}

Gc<Guard> keys_guard(PyObject* dict, PyObject* project) {
  if (!PyDict_Check(dict)) {
    PyErr_Format(PyExc_TypeError, "expected a dict, got %s", Py_TYPE(dict)->tp_name);
    return {};
  }
  return snapshot_guard<KeysGuard>(keys_of(dict).get(), project);
}

const GuardFactory kValue("value", snapshot_guard<ValueGuard>);
const GuardFactory kKeys("keys", keys_guard);
const GuardFactory kArrayValue("array_value", construct<ArrayValueGuard, PyObject*, PyObject*>);

}  // namespace
}  // namespace pyhook
