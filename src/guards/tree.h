// Chains merged into a decision tree. It never changes, so a lookup may safely run Python code.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "guards/chain.h"
#include "guards/fetches.h"
#include "guards/shortcut.h"

namespace pyhook {

struct Found {
  Chain* chain = nullptr;  // lives as long as the tree
  bool error = false;      // an exception is set
};

struct Step {
  const Guard* guard;
  ValueIndex source;
};

struct Node;

// Picks among children whose first steps are of one family, by the hash of the value.
struct Switch {
  struct Slot {
    std::uint64_t hash = 0;
    const Node* child = nullptr;
  };

  Step hasher;
  std::size_t first_order;
  std::vector<Slot> slots;  // open addressing; a power of two long, and never full
};

struct Node {
  std::vector<Step> steps;     // all must pass
  std::vector<Chain*> chains;  // that end here, in order
  std::vector<Switch> switches;
  std::vector<const Node*> children;  // that no switch leads to
  std::size_t first_order = 0;        // the lowest of any chain from here on
};

class Tree final : public Traced {
 public:
  // The chains are in order, and come after those of `older`.
  Tree(Gc<Tree> older, std::vector<Gc<Chain>> chains, const Layout& layout);

  // The first chain that matches.
  [[nodiscard]] Found find(const Call& call) const noexcept {
    Chain* const first = shortcut_.match(call);
    return first != nullptr ? Found{.chain = first} : search(call);
  }

  [[nodiscard]] const Gc<Tree>& older() const noexcept { return older_; }
  [[nodiscard]] std::span<const Gc<Chain>> chains() const noexcept { return chains_; }
  void traverse(Visitor& visit) const noexcept override;

 private:
  [[nodiscard]] Found search(const Call& call) const noexcept;
  [[nodiscard, gnu::noinline]] Found find_with_fetches(const Call& call) const noexcept;

  Shortcut shortcut_;  // to the first chain
  Gc<Tree> older_;
  Fetches fetches_;
  std::vector<std::unique_ptr<Node>> nodes_;  // the root comes first
  std::vector<Gc<Chain>> chains_;
};

std::vector<std::unique_ptr<Node>> build_nodes(std::span<const Gc<Chain>> chains,
                                               const Layout& layout, Fetches& fetches);

}  // namespace pyhook
