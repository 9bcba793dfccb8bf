// The slow and obvious evaluator: no sharing, no branching, no witnesses. `strict` holds the tree
// against it, and misses are explained with it.
#pragma once

#include "guards/tree.h"

namespace pyhook::reference {

// Null if an exception is set.
Ref evaluate(const Expr& expr, const Layout& layout, const Call& call) noexcept;

// The first chain of the tree whose checks all pass.
Found find(const Tree& tree, const Layout& layout, const Call& call) noexcept;

// What the tree finds, or pyhook.GuardMismatch if that differs from the above.
Found find_strictly(const Tree& tree, const Layout& layout, const Call& call) noexcept;

// A list with (index, value) for each failing check; the value is `missing()` if there is none.
Ref list_failures(const Chain& chain, const Layout& layout, const Call& call) noexcept;

}  // namespace pyhook::reference
