#include "guards/proof.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "cpython/abstract_classes.h"
#include "cpython/attributes.h"
#include "guards/tensor_guards.h"

namespace pyhook {
namespace {

using Kind = Expr::Kind;
using Read = Witness::Read;

// Whether it asks an abstract class about a class, both of which are fixed.
bool asks_abstract_class(const Expr& expr) {
  return expr.kind() == Kind::call && cpython::is_subclass_check(expr.payload()) &&
         std::ranges::all_of(expr.operands(), [](const Gc<Expr>& operand) {
           return operand->kind() == Kind::object || operand->kind() == Kind::constant;
         });
}

bool is_operator(PyObject* function, std::string_view name) noexcept {
  if (!PyCFunction_CheckExact(function)) {
    return false;
  }
  const auto* const builtin = reinterpret_cast<PyCFunctionObject*>(function);
  const bool has_module = builtin->m_self != nullptr && PyModule_Check(builtin->m_self);
  const PyModuleDef* const module = has_module ? PyModule_GetDef(builtin->m_self) : nullptr;
  return module != nullptr && std::string_view(module->m_name) == "_operator" &&
         builtin->m_ml->ml_name == name;
}

// Evaluates expressions under a witness. A null result means that the expression has no value.
class Prover {
 public:
  Prover(StampWitness& witness, const Layout& layout, const Call& call, Churn* churn) noexcept
      : witness_(witness), layout_(layout), call_(call), churn_(churn) {}

  Read read(const Expr& expr) {
    if (const auto known = read_.find(&expr); known != read_.end()) {
      return known->second;
    }
    if (churn_ != nullptr && churn_->keeps_changing(expr)) {
      return read_[&expr] = std::nullopt;
    }
    boost::container::small_vector<PyObject*, 2> inputs;
    for (const Gc<Expr>& operand : expr.operands()) {
      const Read input = read(*operand);
      if (!input || *input == nullptr) {
        return read_[&expr] = input;
      }
      inputs.push_back(*input);
    }
    const Read value = inputs.empty() ? read_root(expr) : read_step(expr, inputs[0], inputs.back());
    if (churn_ != nullptr && value) {
      churn_->note(expr, *value);
    }
    return read_[&expr] = value;
  }

  // Neither it nor any part of it may count as known, since it depends on the arguments.
  void leave_unread(const Expr& expr) {
    read_[&expr] = std::nullopt;
    split_.insert(&expr);
  }

  // Spares a polled expression from fetching those of its parts that stamps can vouch for.
  void add_known_parts(const Expr& expr, Fetches& fetches) {
    if (!split_.insert(&expr).second) {
      return;
    }
    for (const Gc<Expr>& operand : expr.operands()) {
      if (const Read value = read(*operand); value && *value != nullptr) {
        fetches.add_known(*operand, *value);
      } else {
        add_known_parts(*operand, fetches);
      }
    }
  }

  // Notes that the object lives for as long as the proof is in use.
  void outlives_proof(PyObject* object) {
    lasting_.insert(object);
    witness_.outlives(object);
  }

 private:
  static Read or_missing(Read read) noexcept { return read == nullptr ? missing() : read; }

  Read read_root(const Expr& expr) {
    switch (expr.kind()) {
      case Kind::constant:
      case Kind::object:  // the chain dies with it
        return expr.payload();
      case Kind::function:
        return as_object(call_.function);
      case Kind::global:
        return read_global(call_.globals, call_.builtins, expr.payload());
      case Kind::local: {
        const auto place = layout_.find(expr.payload());
        if (!place) {
          return std::nullopt;
        }
        // An argument counts as state only once the tree has checked its identity.
        return place->is_cell ? read_cell(as_object(call_.function), place->index)
                              : call_.arguments[place->index];
      }
      default:
        return std::nullopt;
    }
  }

  Read read_step(const Expr& expr, PyObject* owner, PyObject* key) {
    switch (expr.kind()) {
      case Kind::attribute:
        return cpython::witness_attribute(owner, expr.payload(), witness_);
      case Kind::item:
        return read_item(owner, key);
      case Kind::type_of:
        return as_object(witness_.type_of(owner));
      case Kind::class_lookup:
        return or_missing(read_class(owner, expr.payload()));
      case Kind::own_attribute:
        return or_missing(witness_.own_attribute(owner, expr.payload()));
      case Kind::dict_lookup:
        return PyDict_Check(owner) ? or_missing(witness_.dict_item(owner, key)) : std::nullopt;
      case Kind::global_of:
        return or_missing(read_global_of(owner, expr.payload()));
      case Kind::cell:
        return or_missing(read_cell(owner, PyLong_AsSsize_t(expr.payload())));
      case Kind::call:
        return expr.operands().size() == 2 ? read_call(expr.payload(), owner, key) : std::nullopt;
      default:
        return std::nullopt;
    }
  }

  Read read_call(PyObject* function, PyObject* first, PyObject* second) {
    if (const bool is = is_operator(function, "is_"); is || is_operator(function, "is_not")) {
      return (first == second) == is ? Py_True : Py_False;
    }
    return cpython::is_field_getter(function) && Py_IS_TYPE(first, PyDescr_TYPE(function))
               ? cpython::witness_field(second, first, witness_)
               : std::nullopt;
  }

  Read read_class(PyObject* owner, PyObject* name) {
    return PyType_Check(owner) ? witness_.class_attribute(cpython::as_type(owner), name)
                               : std::nullopt;
  }

  Read read_global(PyObject* globals, PyObject* builtins, PyObject* name) {
    if (!PyDict_CheckExact(globals) || !PyDict_CheckExact(builtins)) {
      return std::nullopt;
    }
    const Read value = witness_.dict_item(globals, name);
    return value == nullptr ? witness_.dict_item(builtins, name) : value;
  }

  Read read_global_of(PyObject* owner, PyObject* name) {
    if (!PyFunction_Check(owner)) {
      return std::nullopt;
    }
    const PyFunctionObject* const function = cpython::as_function(owner);
    PyObject* const globals = read_fixed(owner, &function->func_globals);
    return read_global(globals, read_fixed(owner, &function->func_builtins), name);
  }

  Read read_cell(PyObject* owner, Py_ssize_t index) {
    if (closure_cell(owner, index) == nullptr) {
      return std::nullopt;
    }
    PyObject* const closure = read_fixed(owner, &cpython::as_function(owner)->func_closure);
    PyObject* const cell =
        lasting_.contains(owner) ? PyTuple_GET_ITEM(closure, index) : witness_.item(closure, index);
    return witness_.pointer(&reinterpret_cast<PyCellObject*>(cell)->ob_ref);
  }

  // A read-only field needs a stamp only if its owner may be a new object at the old address.
  PyObject* read_fixed(PyObject* owner, PyObject* const* field) {
    return lasting_.contains(owner) ? *field : witness_.pointer(field);
  }

  // A namedtuple is, for as long as its class has no __getitem__ of its own.
  bool is_indexed_as_tuple(PyObject* owner) {
    return PyTuple_Check(owner) && witness_.class_contents(witness_.type_of(owner)) &&
           Py_TYPE(owner)->tp_as_mapping->mp_subscript == PyTuple_Type.tp_as_mapping->mp_subscript;
  }

  Read read_item(PyObject* owner, PyObject* key) {
    if (PyDict_CheckExact(owner) || PyODict_CheckExact(owner)) {
      return witness_.dict_item(owner, key);
    }
    if (!PyLong_CheckExact(key) || !(PyList_CheckExact(owner) || is_indexed_as_tuple(owner))) {
      return std::nullopt;
    }
    const Py_ssize_t length = witness_.length(owner);
    const Py_ssize_t given = PyNumber_AsSsize_t(key, nullptr);
    const Py_ssize_t index = given < 0 ? given + length : given;
    return index >= 0 && index < length ? witness_.item(owner, index) : nullptr;
  }

  StampWitness& witness_;
  const Layout& layout_;
  const Call& call_;
  Churn* churn_;  // may be null
  std::unordered_map<const Expr*, Read> read_;
  std::unordered_set<const Expr*> split_;
  std::unordered_set<PyObject*> lasting_;
};

}  // namespace

Proof::Proof(std::span<const Check* const> checks, std::span<const Expr* const> varying,
             const Layout& layout, const Call& call, Churn* churn)
    : globals_(call.globals), builtins_(call.builtins) {
  const cpython::NoCollection no_collection;
  Prover prover(witness_, layout, call, churn);
  if (layout.one_function) {
    prover.outlives_proof(as_object(call.function));
  }
  for (const Expr* const expr : varying) {
    prover.leave_unread(*expr);
  }
  std::vector<OnKnownValue> with_memos;
  for (const Check* const check : checks) {
    const Guard& guard = *check->guard;
    const Read value = prover.read(*check->expr);
    if (!value) {
      const bool lasts = guard.branch_key() && asks_abstract_class(*check->expr);
      Polls& polls = lasts ? on_subclasses_ : on_expressions_;
      if (!lasts) {
        prover.add_known_parts(*check->expr, polls.fetches);
      }
      polls.checks.push_back({.guard = &guard, .source = polls.fetches.add(*check->expr, layout)});
      continue;
    }
    const std::optional<bool> passes =
        *value != nullptr ? guard.prove(*value, witness_) : std::optional(false);
    if (!passes) {
      const std::optional<TorchMemo> memo = memo_if_passes(guard, *value);
      (memo ? with_memos : on_known_values_).push_back({.guard = &guard, .value = *value});
      if (memo) {
        memos_.add(*value, *memo);
      }
    } else if (!*passes) {
      failed_check_ = check;
      break;
    } else if (guard.pins_identity()) {
      prover.outlives_proof(*value);
    }
  }
  memo_count_ = with_memos.size();
  on_known_values_.insert(on_known_values_.end(), with_memos.begin(), with_memos.end());
  witness_.seal();
  on_expressions_.fetches.seal();
  on_subclasses_.fetches.seal();
}

Verdict Proof::Polls::run(Values& values) const noexcept {
  for (const OnExpression& polled : checks) {
    if (const Verdict verdict = run_check(*polled.guard, values.get(polled.source));
        verdict != Verdict::pass) {
      return verdict;
    }
  }
  return Verdict::pass;
}

Verdict Proof::poll_subclasses(const Call& call) const noexcept {
  const std::optional<std::uint64_t> registrations = cpython::abstract_registrations();
  if (registrations && registrations == registrations_when_passed_) {
    return Verdict::pass;
  }
  Values values(on_subclasses_.fetches, call);
  const Verdict verdict = on_subclasses_.run(values);
  if (verdict == Verdict::pass) {
    registrations_when_passed_ = registrations;
  }
  return verdict;
}

Verdict Proof::poll(const Call& call) const noexcept {
  const std::size_t skipped = memo_count_ > 0 && memos_.all_unchanged() ? memo_count_ : 0;
  const auto known = std::span(on_known_values_).first(on_known_values_.size() - skipped);
  // All values are held first, since a check may run code that drops the values of later ones.
  constexpr std::size_t kInline = 16;
  boost::container::small_vector<Ref, kInline> held;
  held.reserve(known.size());
  for (const OnKnownValue& polled : known) {
    held.push_back(Ref::borrow(polled.value));
  }
  Values values(on_expressions_.fetches, call);
  values.hold_known();
  for (const OnKnownValue& polled : known) {
    if (const Verdict verdict = run_check(*polled.guard, polled.value); verdict != Verdict::pass) {
      return verdict;
    }
  }
  if (!on_subclasses_.checks.empty()) {
    if (const Verdict verdict = poll_subclasses(call); verdict != Verdict::pass) {
      return verdict;
    }
  }
  return on_expressions_.run(values);
}

}  // namespace pyhook
