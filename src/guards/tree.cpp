#include "guards/tree.h"

namespace pyhook {
namespace {

// A depth-first search for the matching chain of lowest order.
template <class Provider>
class Search {
 public:
  Search(Provider& values, const Call& call) noexcept : values_(values), call_(call) {}

  Found run(const Node& root) noexcept {
    visit(root);
    return found_;
  }

 private:
  [[nodiscard]] bool can_improve(std::size_t order) const noexcept { return order < best_order_; }

  bool passed(Verdict verdict) noexcept {
    if (verdict == Verdict::error) [[unlikely]] {
      found_ = {.chain = nullptr, .error = true};
      best_order_ = 0;
    }
    return verdict == Verdict::pass;
  }

  void visit(const Node& node) noexcept {
    for (const Step& step : node.steps) {
      if (!passed(run_check(*step.guard, values_.get(step.source)))) {
        return;
      }
    }
    for (Chain* const chain : node.chains) {
      if (can_improve(chain->order()) && passed(chain->check_state(call_))) {
        found_.chain = chain;
        best_order_ = chain->order();
        break;
      }
    }
    for (const Switch& fork : node.switches) {
      if (can_improve(fork.first_order)) {
        visit(fork);
      }
    }
    for (const Node* const child : node.children) {
      if (can_improve(child->first_order)) {
        visit(*child);
      }
    }
  }

  void visit(const Switch& fork) noexcept {
    PyObject* const value = values_.get(fork.hasher.source);
    const auto hash = value != nullptr ? fork.hasher.guard->hash_value(value) : std::nullopt;
    if (!hash) {
      passed(unfetched());
      return;
    }
    const std::size_t mask = fork.slots.size() - 1;
    for (std::size_t slot = mix(0, *hash) & mask; fork.slots[slot].child != nullptr;
         slot = (slot + 1) & mask) {
      const Switch::Slot& candidate = fork.slots[slot];
      if (candidate.hash == *hash && can_improve(candidate.child->first_order)) {
        visit(*candidate.child);
      }
    }
  }

  Provider& values_;
  const Call& call_;
  Found found_;
  std::size_t best_order_ = SIZE_MAX;
};

}  // namespace

Tree::Tree(Gc<Tree> older, std::vector<Gc<Chain>> chains, const Layout& layout)
    : older_(std::move(older)),
      nodes_(build_nodes(chains, layout, fetches_)),
      chains_(std::move(chains)) {
  fetches_.seal();
  if (!older_ && !chains_.empty()) {
    shortcut_ = Shortcut(*chains_.front(), layout);
  }
}

Found Tree::search(const Call& call) const noexcept {
  if (older_) [[unlikely]] {
    if (const Found found = older_->find(call); found.chain != nullptr || found.error) {
      return found;
    }
  }
  if (!fetches_.only_compare_arguments()) {
    return find_with_fetches(call);
  }
  Arguments arguments(fetches_, call);
  // One entry is the usual case, and needs no search.
  const Node& root = *nodes_.front();
  if (chains_.size() == 1) {
    Verdict verdict = Verdict::pass;
    for (const Step& step : root.steps) {
      verdict = run_check(*step.guard, arguments.get(step.source));
      if (verdict != Verdict::pass) {
        return {.error = verdict == Verdict::error};
      }
    }
    verdict = chains_.front()->check_state(call);
    return {.chain = verdict == Verdict::pass ? chains_.front().get() : nullptr,
            .error = verdict == Verdict::error};
  }
  return Search(arguments, call).run(root);
}

Found Tree::find_with_fetches(const Call& call) const noexcept {
  Values values(fetches_, call);
  return Search(values, call).run(*nodes_.front());
}

void Tree::traverse(Visitor& visit) const noexcept {
  visit(older_.box());
  for (const Gc<Chain>& chain : chains_) {
    visit(chain.box());
  }
}

}  // namespace pyhook
