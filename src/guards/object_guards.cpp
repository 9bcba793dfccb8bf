#include "cpython/stamps.h"
#include "cpython/weak.h"
#include "guards/factories.h"

namespace pyhook {
namespace {

// A guard about one object, which it does not keep alive.
class WeakGuard : public Guard {
 public:
  explicit WeakGuard(PyObject* object) noexcept : object_(object) {}

  [[nodiscard]] bool same_as(const Guard& other) const noexcept final {
    return typeid(other) == typeid(*this) && object_.same_as(cast_like(*this, other)->object_);
  }
  [[nodiscard]] Ref expected() const noexcept final { return Ref::borrow(object_.get()); }
  void list_weak_dependencies(std::vector<PyObject*>& dependencies) const final {
    object_.add_if_weak(dependencies);
  }
  void traverse(Visitor& visit) const noexcept final { object_.traverse(visit); }

 protected:
  [[nodiscard]] const Weak& object() const noexcept { return object_; }

 private:
  Weak object_;
};

class TypeGuard final : public WeakGuard {
 public:
  using WeakGuard::WeakGuard;

  Verdict check(PyObject* value) const noexcept override {
    return verdict_of(object().is(as_object(Py_TYPE(value))));
  }
  std::optional<bool> prove(PyObject* value, Witness& witness) const noexcept override {
    return object().is(as_object(witness.type_of(value)));
  }
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override {
    return key_in(Family::type, address_of(object().address()));
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    return address_of(Py_TYPE(value));
  }
};

class IdentityGuard final : public WeakGuard {
 public:
  using WeakGuard::WeakGuard;

  Verdict check(PyObject* value) const noexcept override { return verdict_of(object().is(value)); }
  std::optional<bool> prove(PyObject* value, Witness& /*witness*/) const noexcept override {
    return object().is(value);
  }
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override {
    return key_in(Family::identity, address_of(object().address()));
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    return address_of(value);
  }
  [[nodiscard]] bool pins_identity() const noexcept override { return true; }
};

class InstanceGuard final : public WeakGuard {
 public:
  using WeakGuard::WeakGuard;

  Verdict check(PyObject* value) const noexcept override {
    const Ref types = Ref::borrow(object().get());
    return types ? verdict_of_status(PyObject_IsInstance(value, types.get())) : Verdict::fail;
  }
  [[nodiscard]] std::uint64_t fingerprint() const noexcept override {
    return address_of(object().address());
  }
};

class LengthGuard final : public Guard {
 public:
  explicit LengthGuard(Py_ssize_t length) noexcept : length_(length) {}

  Verdict check(PyObject* value) const noexcept override {
    const Py_ssize_t length = PyObject_Size(value);
    return length < 0 ? Verdict::error : verdict_of(length == length_);
  }
  std::optional<bool> prove(PyObject* value, Witness& witness) const noexcept override {
    if (PyList_CheckExact(value) || PyTuple_CheckExact(value)) {
      return witness.length(value) == length_;
    }
    if (PyDict_CheckExact(value) || PyODict_CheckExact(value)) {
      witness.word(&reinterpret_cast<PyDictObject*>(value)->ma_used);
    } else if (PyAnySet_CheckExact(value)) {
      witness.word(&reinterpret_cast<PySetObject*>(value)->used);
    } else {
      return std::nullopt;
    }
    return PyObject_Size(value) == length_;
  }
  [[nodiscard]] bool same_as(const Guard& other) const noexcept override {
    const auto* const peer = cast_like(*this, other);
    return peer != nullptr && peer->length_ == length_;
  }
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override {
    return key_in(Family::length, length_);
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    const Py_ssize_t length = PyObject_Size(value);
    return length < 0 ? std::nullopt : std::optional<std::uint64_t>(length);
  }

 private:
  Py_ssize_t length_;
};

// The truth of `predicate(value)`, or of the value itself if there is no predicate.
class PredicateGuard final : public Guard {
 public:
  explicit PredicateGuard(PyObject* predicate = nullptr) noexcept
      : predicate_(Ref::borrow(predicate)) {}

  Verdict check(PyObject* value) const noexcept override {
    const Ref answer =
        predicate_ ? Ref::steal(PyObject_CallOneArg(predicate_.get(), value)) : Ref::borrow(value);
    return answer ? verdict_of_status(PyObject_IsTrue(answer.get())) : Verdict::error;
  }
  std::optional<bool> prove(PyObject* value, Witness& /*witness*/) const noexcept override {
    return !predicate_ && is_atomic(value) ? std::optional(PyObject_IsTrue(value) != 0)
                                           : std::nullopt;
  }
  [[nodiscard]] bool same_as(const Guard& other) const noexcept override {
    const auto* const peer = cast_like(*this, other);
    return peer != nullptr && peer->predicate_.get() == predicate_.get();
  }
  [[nodiscard]] std::uint64_t fingerprint() const noexcept override {
    return address_of(predicate_.get());
  }
  void traverse(Visitor& visit) const noexcept override { visit(predicate_); }

 private:
  Ref predicate_;
};

// It checks a context variable, which no stamp can vouch for, without a Python call.
class ContextGuard final : public Guard {
 public:
  explicit ContextGuard(PyObject* expected) noexcept : expected_(Ref::borrow(expected)) {}

  Verdict check(PyObject* variable) const noexcept override {
    PyObject* value = nullptr;
    if (PyContextVar_Get(variable, nullptr, &value) != 0) {
      return Verdict::error;
    }
    return verdict_of(Ref::steal(value).get() == expected_.get());
  }
  void traverse(Visitor& visit) const noexcept override { visit(expected_); }

 private:
  Ref expected_;
};

class ConstantGuard final : public Guard {
 public:
  explicit ConstantGuard(bool passes) noexcept : passes_(passes) {}

  Verdict check(PyObject* /*value*/) const noexcept override { return verdict_of(passes_); }
  std::optional<bool> prove(PyObject* /*value*/, Witness& /*witness*/) const noexcept override {
    return passes_;
  }

 private:
  bool passes_;
};

const GuardFactory kType("type", construct<TypeGuard, PyObject*>);
const GuardFactory kInstance("instance", construct<InstanceGuard, PyObject*>);
const GuardFactory kIdentity("identity", construct<IdentityGuard, PyObject*>);
const GuardFactory kLength("length", construct<LengthGuard, std::int64_t>);
const GuardFactory kPredicate("predicate", construct<PredicateGuard, PyObject*>);
const GuardFactory kTruth("truth", construct<PredicateGuard>);
const GuardFactory kContext("context", construct<ContextGuard, PyObject*>);
const GuardFactory kConstant("constant", construct<ConstantGuard, bool>);

}  // namespace
}  // namespace pyhook
