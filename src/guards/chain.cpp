#include "guards/chain.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "cpython/recorder.h"

namespace pyhook {
namespace {

using Kind = Expr::Kind;

constexpr int kManyObjects = 4;

// Finds whether an expression reads only what is the same on every call that can match.
class StateFinder {
 public:
  StateFinder(std::span<const Check> checks, const Layout& layout) : layout_(layout) {
    for (const Check& check : checks) {
      if (pins_argument(check)) {
        pinned_.insert(check.expr->payload());
      }
    }
  }

  [[nodiscard]] bool pins_argument(const Check& check) const noexcept {
    if (check.expr->kind() != Kind::local || !check.guard->pins_identity()) {
      return false;
    }
    const auto place = layout_.find(check.expr->payload());
    return place && !place->is_cell;
  }

  bool is_state(const Expr& expr) {
    if (const auto known = known_.find(&expr); known != known_.end()) {
      return known->second;
    }
    bool state = expr.kind() != Kind::function || layout_.one_function;
    if (expr.kind() == Kind::local) {
      const auto place = layout_.find(expr.payload());
      unknown_name_ = place ? unknown_name_ : expr.payload();
      state = place && (place->is_cell ? layout_.one_function : pinned_.contains(expr.payload()));
    }
    for (const Gc<Expr>& operand : expr.operands()) {
      state = is_state(*operand) && state;
    }
    return known_[&expr] = state;
  }

  // Whether it keeps arguments apart from many objects in state, which a proof need not fetch.
  bool compares_with_state(const Expr& expr) {
    return expr.kind() == Kind::call && cpython::is_all_distinct(expr.payload()) &&
           std::ranges::count_if(expr.operands(), [this](const Gc<Expr>& operand) {
             return is_state(*operand);
           }) >= kManyObjects;
  }

  [[nodiscard]] PyObject* unknown_name() const noexcept { return unknown_name_; }

 private:
  const Layout& layout_;
  std::unordered_set<PyObject*> pinned_;
  std::unordered_map<const Expr*, bool> known_;
  PyObject* unknown_name_ = nullptr;
};

void list_weak_dependencies(const Expr& expr, std::unordered_set<const Expr*>& seen,
                            std::vector<PyObject*>& dependencies) {
  if (seen.insert(&expr).second) {
    expr.object().add_if_weak(dependencies);
    for (const Gc<Expr>& operand : expr.operands()) {
      list_weak_dependencies(*operand, seen, dependencies);
    }
  }
}

}  // namespace

Chain::~Chain() {
  if (capsule_) {
    PyCapsule_SetContext(capsule_.get(), nullptr);
  }
}

bool Chain::prepare(const Layout& layout, std::size_t order) {
  const cpython::NoCollection no_collection;
  layout_ = layout;
  order_ = order;
  return sort_checks() && watch_weak_dependencies();
}

bool Chain::sort_checks() {
  StateFinder finder(checks_, layout_);
  for (const Check& check : checks_) {
    const bool is_state = finder.is_state(*check.expr) && !finder.pins_argument(check);
    const bool is_mixed = !is_state && finder.compares_with_state(*check.expr);
    (is_state || is_mixed ? on_state_ : on_arguments_).push_back(&check);
    for (const Gc<Expr>& operand : check.expr->operands()) {
      if (is_mixed && !finder.is_state(*operand)) {
        varying_.push_back(&*operand);
      }
    }
  }
  if (finder.unknown_name() != nullptr) {
    PyErr_Format(PyExc_ValueError, "guards: %R is not a parameter or free variable of the function",
                 finder.unknown_name());
    return false;
  }
  return true;
}

bool Chain::watch_weak_dependencies() {
  std::vector<PyObject*> dependencies;
  std::unordered_set<const Expr*> seen;
  for (const Check& check : checks_) {
    check.guard->list_weak_dependencies(dependencies);
    list_weak_dependencies(*check.expr, seen, dependencies);
  }
  std::ranges::sort(dependencies);
  dependencies.erase(std::unique(dependencies.begin(), dependencies.end()), dependencies.end());
  dead_ = !dependencies.empty() && dependencies.front() == nullptr;
  if (dependencies.empty() || dead_) {
    return true;
  }
  static PyMethodDef method{"on_referent_dead", on_referent_dead, METH_O, nullptr};
  capsule_ = Ref::steal(PyCapsule_New(this, nullptr, nullptr));
  if (!capsule_ || PyCapsule_SetContext(capsule_.get(), this) != 0) {
    return false;
  }
  const Ref callback = Ref::steal(PyCFunction_New(&method, capsule_.get()));
  return callback && std::ranges::all_of(dependencies, [&](PyObject* dependency) {
           watches_.push_back(Ref::steal(PyWeakref_NewRef(dependency, callback.get())));
           return static_cast<bool>(watches_.back());
         });
}

PyObject* Chain::on_referent_dead(PyObject* capsule, PyObject* /*weak_reference*/) noexcept {
  auto* const chain = static_cast<Chain*>(PyCapsule_GetContext(capsule));
  // Destroying a chain can free the objects that it guards, so its count may be zero here.
  if (chain != nullptr && Py_REFCNT(chain->box()) > 0 && !std::exchange(chain->dead_, true)) {
    Gc<Chain>(chain)->on_dependency_dead();
  }
  Py_RETURN_NONE;
}

void Chain::prove(const Call& call) noexcept {
  // Most chains are proved once, and keep no history.
  auto proof =
      std::make_shared<Proof>(on_state_, varying_, layout_, call, proof_ ? &churn_ : nullptr);
  if (const Check* const failed = proof->failed_check()) {
    // For as long as this check fails, the others do not matter.
    auto narrow = std::make_shared<Proof>(std::array{failed}, varying_, layout_, call);
    if (narrow->failed_check() != nullptr) {
      proof = std::move(narrow);
    }
  }
  proof_ = std::move(proof);
}

Verdict Chain::poll(const Call& call) const noexcept {
  if (const Proof::OnKnownValue* const only = proof_->only_polled()) {
    const Ref value = Ref::borrow(only->value);
    return settle(only->guard->check(value.get()));
  }
  const std::shared_ptr<const Proof> in_use = proof_;  // a check may call back and replace it
  return in_use->poll(call);
}

void Chain::traverse(Visitor& visit) const noexcept {
  for (const Check& check : checks_) {
    visit(check.guard.box());
    visit(check.expr.box());
  }
}

}  // namespace pyhook
