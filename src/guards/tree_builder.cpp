// Merges chains into the nodes of a tree, in time linear in their checks.
#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "guards/tree.h"

namespace pyhook {
namespace {

// Bounds the search's recursion. Chains that still share checks this deep each run their own.
constexpr int kDeepestFork = 48;
// State that the tree branches on is fetched on every call, so only the first few are worth it.
constexpr int kMostLiftedChecks = 2;

// The steps of one chain that no node has taken yet.
struct Path {
  Chain* chain;
  std::vector<Step> steps;
  std::size_t taken = 0;

  [[nodiscard]] bool ended() const noexcept { return taken == steps.size(); }
  [[nodiscard]] const Step& next() const noexcept { return steps[taken]; }
};

using Paths = std::vector<Path*>;

bool same_step(const Step& left, const Step& right) noexcept {
  return left.source == right.source &&
         (left.guard == right.guard || left.guard->same_as(*right.guard));
}

// State in which the chains differ is checked in the tree as well, so that it can branch on it.
class Differences {
 public:
  explicit Differences(std::span<const Gc<Chain>> chains) {
    for (const Gc<Chain>& chain : chains) {
      for (const Check* const check : chain->on_state()) {
        if (const auto key = check->guard->branch_key()) {
          Seen& seen = seen_.try_emplace(subject(*check, *key), key->hash, false).first->second;
          seen.second = seen.second || seen.first != key->hash;
        }
      }
    }
  }

  [[nodiscard]] bool include(const Check& check) const {
    const auto key = check.guard->branch_key();
    return key && seen_.find(subject(check, *key))->second.second;
  }

 private:
  using Seen = std::pair<std::uint64_t, bool>;  // the first hash, and whether another followed

  static std::uint64_t subject(const Check& check, BranchKey key) noexcept {
    return mix(check.expr->fingerprint(), key.family);
  }

  std::unordered_map<std::uint64_t, Seen> seen_;
};

std::vector<Path> lay_paths(std::span<const Gc<Chain>> chains, const Layout& layout,
                            Fetches& fetches) {
  const Differences differences(chains);
  std::vector<Path> paths;
  for (const Gc<Chain>& chain : chains) {
    Path& path = paths.emplace_back(Path{.chain = chain.get(), .steps = {}});
    const auto append = [&](const Check& check) {
      path.steps.push_back(
          {.guard = check.guard.get(), .source = fetches.add(*check.expr, layout)});
    };
    for (const Check* const check : chain->on_arguments()) {
      append(*check);
    }
    int lifted = 0;
    for (const Check* const check : chain->on_state()) {
      if (lifted < kMostLiftedChecks && differences.include(*check)) {
        append(*check);
        ++lifted;
      }
    }
  }
  return paths;
}

// Groups chains by their next step, keeping their order.
std::vector<Paths> group(const Paths& paths, bool share) {
  constexpr int kMostCompared = 4;  // guards that differ may all have one fingerprint
  std::vector<Paths> groups;
  std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_fingerprint;
  for (Path* const path : paths) {
    const Step& step = path->next();
    auto& candidates = by_fingerprint[mix(step.guard->fingerprint(), step.source)];
    const auto peer = std::ranges::find_if(candidates, [&](std::size_t index) {
      return same_step(groups[index].front()->next(), step);
    });
    if (peer != candidates.end()) {
      groups[*peer].push_back(path);
      continue;
    }
    if (share && candidates.size() < kMostCompared) {
      candidates.push_back(groups.size());
    }
    groups.push_back({path});
  }
  return groups;
}

Switch make_switch(const std::vector<const Node*>& children) {
  Switch fork{.hasher = children.front()->steps.front(),
              .first_order = children.front()->first_order,
              .slots = std::vector<Switch::Slot>(std::bit_ceil(children.size() * 4))};
  const std::size_t mask = fork.slots.size() - 1;
  std::unordered_map<std::uint64_t, std::size_t> last_slot;  // equal hashes probe on from there
  for (const Node* const child : children) {
    const std::uint64_t hash = child->steps.front().guard->branch_key().value_or(BranchKey{}).hash;
    std::size_t& slot = last_slot.try_emplace(hash, mix(0, hash) & mask).first->second;
    while (fork.slots[slot].child != nullptr) {
      slot = (slot + 1) & mask;
    }
    fork.slots[slot] = {.hash = hash, .child = child};
  }
  return fork;
}

void attach(Node& node, const std::vector<const Node*>& children) {
  std::map<std::pair<ValueIndex, std::uint64_t>, std::vector<const Node*>> families;
  for (const Node* const child : children) {
    const Step& step = child->steps.front();
    if (const auto key = step.guard->branch_key()) {
      families[{step.source, key->family}].push_back(child);
    } else {
      node.children.push_back(child);
    }
  }
  for (const auto& [subject, members] : families) {
    // Trying two children in turn costs no more than hashing.
    if (members.size() > 2) {
      node.switches.push_back(make_switch(members));
    } else {
      node.children.insert(node.children.end(), members.begin(), members.end());
    }
  }
  std::ranges::sort(node.switches, {}, &Switch::first_order);
  std::ranges::sort(node.children, {}, &Node::first_order);
}

const Node* grow(const Paths& paths, int depth, std::vector<std::unique_ptr<Node>>& nodes) {
  Node& node = *nodes.emplace_back(std::make_unique<Node>());
  if (paths.empty()) {
    return &node;
  }
  const Path& first = *paths.front();
  node.first_order = first.chain->order();
  const auto shares_next = [&](const Path* path) {
    return !path->ended() && same_step(path->next(), first.next());
  };
  while (std::ranges::all_of(paths, shares_next)) {
    node.steps.push_back(first.next());
    for (Path* const path : paths) {
      ++path->taken;
    }
  }
  Paths going_on;
  for (Path* const path : paths) {
    if (path->ended()) {
      node.chains.push_back(path->chain);
    } else {
      going_on.push_back(path);
    }
  }
  std::vector<const Node*> children;
  for (const Paths& members : group(going_on, depth < kDeepestFork)) {
    children.push_back(grow(members, depth + 1, nodes));
  }
  attach(node, children);
  return &node;
}

}  // namespace

std::vector<std::unique_ptr<Node>> build_nodes(std::span<const Gc<Chain>> chains,
                                               const Layout& layout, Fetches& fetches) {
  std::vector<Path> paths = lay_paths(chains, layout, fetches);
  Paths all;
  for (Path& path : paths) {
    all.push_back(&path);
  }
  std::vector<std::unique_ptr<Node>> nodes;
  grow(all, 0, nodes);
  return nodes;
}

}  // namespace pyhook
