#include "guards/reference.h"

#include "guards/errors.h"

namespace pyhook::reference {
namespace {

Verdict check_all(const Chain& chain, const Layout& layout, const Call& call) noexcept {
  for (const Check& check : chain.checks()) {
    const Verdict verdict = run_check(*check.guard, evaluate(*check.expr, layout, call).get());
    if (verdict != Verdict::pass) {
      return verdict;
    }
  }
  return Verdict::pass;
}

Ref describe(const Chain* chain) noexcept {
  return Ref::steal(chain != nullptr ? PyUnicode_FromFormat("chain %zu", chain->order())
                                     : PyUnicode_FromString("no chain"));
}

}  // namespace

Ref evaluate(const Expr& expr, const Layout& layout, const Call& call) noexcept {
  if (expr.kind() == Expr::Kind::local) {
    return expr.read_local(layout.find(expr.payload()).value_or(Layout::Place{true, -1}), call);
  }
  std::vector<Ref> held;
  std::vector<PyObject*> inputs;
  for (const Gc<Expr>& operand : expr.operands()) {
    if (!held.emplace_back(evaluate(*operand, layout, call))) {
      return {};
    }
    inputs.push_back(held.back().get());
  }
  return expr.apply(inputs, call);
}

Found find(const Tree& tree, const Layout& layout, const Call& call) noexcept {
  Found found = tree.older() ? find(*tree.older(), layout, call) : Found{};
  for (const Gc<Chain>& chain : tree.chains()) {
    if (found.chain != nullptr || found.error) {
      break;
    }
    const Verdict verdict = chain->is_dead() ? Verdict::fail : check_all(*chain, layout, call);
    found = {.chain = verdict == Verdict::pass ? chain.get() : nullptr,
             .error = verdict == Verdict::error};
  }
  return found;
}

Found find_strictly(const Tree& tree, const Layout& layout, const Call& call) noexcept {
  const Found fast = tree.find(call);
  const Found slow = fast.error ? fast : find(tree, layout, call);
  // A reset, from a guard or another thread, may have come between the two lookups.
  const auto died = [](const Found& found) {
    return found.chain != nullptr && found.chain->is_dead();
  };
  if (slow.error || slow.chain == fast.chain || died(fast) || died(slow)) {
    return slow;
  }
  const Ref by_tree = describe(fast.chain);
  const Ref by_reference = describe(slow.chain);
  if (by_tree && by_reference) {
    PyErr_Format(errors().guard_mismatch,
                 "the guard tree found %U, but the reference evaluator found %U", by_tree.get(),
                 by_reference.get());
  }
  return {.chain = nullptr, .error = true};
}

Ref list_failures(const Chain& chain, const Layout& layout, const Call& call) noexcept {
  Ref failures = Ref::steal(PyList_New(0));
  for (Py_ssize_t index = 0; failures && index < std::ssize(chain.checks()); ++index) {
    const Check& check = chain.checks()[index];
    const Ref value = evaluate(*check.expr, layout, call);
    const Verdict verdict = run_check(*check.guard, value.get());
    if (verdict == Verdict::error) {
      return {};
    }
    if (verdict == Verdict::fail) {
      const Ref failure = Ref::steal(Py_BuildValue("nO", index, value ? value.get() : missing()));
      if (!failure || PyList_Append(failures.get(), failure.get()) != 0) {
        return {};
      }
    }
  }
  return failures;
}

}  // namespace pyhook::reference
