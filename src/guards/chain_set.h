// Chains that come and go, and the tree over them, which is rebuilt when a lookup needs it.
#pragma once

#include <vector>

#include "guards/tree.h"

namespace pyhook {

class ChainSet {
 public:
  explicit ChainSet(Layout layout) noexcept : layout_(std::move(layout)) {}

  // False if an exception is set.
  [[nodiscard]] bool add(const Gc<Chain>& chain);
  // Call this after a chain of this set has died.
  void note_dead_chain();
  // Kills and drops every chain.
  void clear() noexcept;

  // The caller holds the tree for the whole lookup, since a guard may reset the set. Null if an
  // exception is set.
  [[nodiscard]] Gc<Tree> tree() noexcept {
    if (stale_) [[unlikely]] {
      return rebuild();
    }
    return tree_;
  }

  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  void traverse(Visitor& visit) const noexcept;

 private:
  Gc<Tree> rebuild() noexcept;
  void reopen(Gc<Tree>& tree);

  bool stale_ = true;
  Gc<Tree> tree_;
  std::vector<Gc<Chain>> pending_;  // in order, after those in the tree
  std::size_t next_order_ = 0;
  std::size_t held_ = 0;
  std::size_t dead_ = 0;
  Layout layout_;
};

}  // namespace pyhook
