#include "guards/shortcut.h"

#include "guards/factories.h"
#include "tensors/readers.h"

namespace pyhook {

Verdict KindGuard::check(PyObject* value) const noexcept {
  const bool same_type = type_.is(as_object(Py_TYPE(value)));
  if (!same_type || !dtype_) {
    return verdict_of(same_type);
  }
  TensorView view;
  const Verdict verdict = read_tensor(value, view);
  if (verdict != Verdict::pass) {
    return verdict;
  }
  return view.shape.size() == rank_ ? same_dtype(view.dtype.get(), dtype_.get()) : Verdict::fail;
}

bool KindGuard::same_as(const Guard& other) const noexcept {
  const auto* const peer = cast_like(*this, other);
  return peer != nullptr && peer->type_.same_as(type_) && peer->dtype_.get() == dtype_.get() &&
         peer->rank_ == rank_;
}

std::optional<BranchKey> KindGuard::branch_key() const noexcept {
  return key_in(Family::type, address_of(type_.address()));
}

namespace {

// Checks the type of `example`, and its dtype and rank if it is a tensor.
Gc<Guard> kind_guard(PyObject* example) {
  TensorView view;
  const Verdict is_tensor = settle(read_tensor(example, view));
  if (is_tensor == Verdict::error) {
    return {};
  }
  PyObject* const dtype = is_tensor == Verdict::pass && view.has_shape ? view.dtype.get() : nullptr;
  return make_gc<KindGuard>(Py_TYPE(example), dtype, view.shape.size());
}

const GuardFactory kKind("kind", kind_guard);

}  // namespace

Shortcut::Shortcut(Chain& chain, const Layout& layout) {
  for (const Check& check : chain.checks()) {
    const auto* const guard = dynamic_cast<const KindGuard*>(check.guard.get());
    const bool is_local = check.expr->kind() == Expr::Kind::local;
    const auto place = is_local ? layout.find(check.expr->payload()) : std::nullopt;
    if (guard == nullptr || !place || place->is_cell ||
        (guard->dtype_ && guard->type_.address() != numpy::array_type.get())) {
      return;
    }
    kinds_.push_back({.type = guard->type_.address(),
                      .dtype = guard->dtype_.get(),
                      .rank = static_cast<int>(guard->rank_),
                      .argument = place->index});
  }
  chain_ = &chain;
}

}  // namespace pyhook
