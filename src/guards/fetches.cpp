#include "guards/fetches.h"

#include <algorithm>

#include "cpython/recorder.h"

namespace pyhook {

ValueIndex Fetches::add(const Expr& expr, const Layout& layout) {
  Fetch fetch{.expr = &expr, .cell = 0, .inputs = {}};
  if (expr.kind() == Expr::Kind::local) {
    const Layout::Place place = layout.find(expr.payload()).value_or(Layout::Place{true, -1});
    if (!place.is_cell) {
      return -1 - place.index;
    }
    fetch.cell = place.index;
  }
  if (const auto known = added_.find(&expr); known != added_.end()) {
    return known->second;
  }
  for (const Gc<Expr>& operand : expr.operands()) {
    fetch.inputs.push_back(add(*operand, layout));
  }
  for (auto [peer, end] = by_fingerprint_.equal_range(expr.fingerprint()); peer != end; ++peer) {
    const Fetch& other = fetches_[peer->second];
    if (other.expr->kind() == expr.kind() && other.expr->payload() == expr.payload() &&
        other.inputs == fetch.inputs) {
      return added_[&expr] = peer->second;
    }
  }
  const auto source = static_cast<ValueIndex>(fetches_.size());
  constexpr std::size_t kFew = 12;
  only_compare_arguments_ &= expr.kind() == Expr::Kind::call && fetch.inputs.size() <= kFew &&
                             cpython::is_all_distinct(expr.payload()) &&
                             std::ranges::all_of(fetch.inputs, [](auto each) { return each < 0; });
  fetches_.push_back(std::move(fetch));
  by_fingerprint_.emplace(expr.fingerprint(), source);
  return added_[&expr] = source;
}

void Fetches::add_known(const Expr& expr, PyObject* value) {
  auto known = std::ranges::find(known_, value, &std::pair<ValueIndex, PyObject*>::second);
  if (known == known_.end()) {
    known = known_.emplace(known, static_cast<ValueIndex>(fetches_.size()), value);
    fetches_.push_back({.expr = &expr, .cell = 0, .inputs = {}});
  }
  added_[&expr] = known->first;
}

void Fetches::seal() noexcept {
  decltype(added_)().swap(added_);
  decltype(by_fingerprint_)().swap(by_fingerprint_);
}

PyObject* Arguments::are_distinct(ValueIndex source) const noexcept {
  const auto& inputs = fetches_.fetches_[source].inputs;
  bool is_repeated = false;
  for (auto later = inputs.begin(); later != inputs.end(); ++later) {
    const PyObject* const object = arguments_[-1 - *later];
    if (object == nullptr) [[unlikely]] {
      return nullptr;
    }
    for (auto earlier = inputs.begin(); earlier != later; ++earlier) {
      is_repeated |= arguments_[-1 - *earlier] == object;
    }
  }
  return is_repeated ? Py_False : Py_True;
}

PyObject* Values::fetch(ValueIndex source) noexcept {
  Fetched& held = fetched_[source];
  held.tried = true;
  const Fetches::Fetch& fetch = fetches_.fetches_[source];
  boost::container::small_vector<PyObject*, 4> inputs;
  for (const ValueIndex input : fetch.inputs) {
    if (inputs.emplace_back(get(input)) == nullptr) {
      return nullptr;
    }
  }
  held.value = fetch.expr->kind() == Expr::Kind::local
                   ? fetch.expr->read_local({.is_cell = true, .index = fetch.cell}, call_)
                   : fetch.expr->apply({inputs.data(), inputs.size()}, call_);
  return held.value.get();
}

}  // namespace pyhook
