#include "guards/chain_set.h"

namespace pyhook {
namespace {

// A set of up to this many chains is one tree. A larger set is a list of trees that halve in size,
// so that adding a chain between lookups does not rebuild them all.
constexpr std::size_t kAlwaysRebuilt = 128;

}  // namespace

bool ChainSet::add(const Gc<Chain>& chain) {
  if (!chain->prepare(layout_, next_order_)) {
    return false;
  }
  ++next_order_;
  ++held_;
  pending_.push_back(chain);
  stale_ = true;
  return true;
}

// Moves the newest tree's chains back among the pending ones.
void ChainSet::reopen(Gc<Tree>& tree) {
  pending_.insert(pending_.begin(), tree->chains().begin(), tree->chains().end());
  tree = tree->older();
}

void ChainSet::note_dead_chain() {
  if (++dead_ * 4 < held_ && held_ > kAlwaysRebuilt) {
    return;
  }
  // Freeing a chain can run any code, so the old ones are freed only after the update.
  const Gc<Tree> old_tree = tree_;
  while (tree_) {
    reopen(tree_);
  }
  const std::vector<Gc<Chain>> old_chains = pending_;
  std::erase_if(pending_, [](const Gc<Chain>& chain) { return chain->is_dead(); });
  held_ = pending_.size();
  dead_ = 0;
  stale_ = true;
}

void ChainSet::clear() noexcept {
  const Gc<Tree> old_tree = tree_;
  while (tree_) {
    reopen(tree_);
  }
  const std::vector<Gc<Chain>> old_chains = std::exchange(pending_, {});
  for (const Gc<Chain>& chain : old_chains) {
    chain->kill();
  }
  held_ = 0;
  dead_ = 0;
  stale_ = true;
}

Gc<Tree> ChainSet::rebuild() noexcept {
  // Every chain stays held throughout, so with the collector off no other code runs here.
  const cpython::NoCollection no_collection;
  while (tree_ && tree_->chains().size() < std::max(kAlwaysRebuilt, 2 * pending_.size())) {
    reopen(tree_);
  }
  Gc<Tree> tree = make_gc<Tree>(tree_, pending_, layout_);
  if (tree) {
    tree_ = tree;
    pending_.clear();
    stale_ = false;
  }
  return tree;
}

void ChainSet::traverse(Visitor& visit) const noexcept {
  visit(tree_.box());
  for (const Gc<Chain>& chain : pending_) {
    visit(chain.box());
  }
}

}  // namespace pyhook
