"""Guards on the sizes and numbers that a trace left variable."""

from __future__ import annotations

import re

from pyhook import guards
from pyhook.backends._tracing.source import Source
from pyhook.backends.jax._inputs import ArrayInput
from pyhook.backends.jax._trace import Trace
from pyhook.guards._lookups import CallExpr


def _size(read: ArrayInput, axis: int) -> guards.ExprNodeBase:
    shape = guards.AttributeExprNode(read.found.expr, "shape")
    return guards.ItemExprNode(shape, guards.ConstantExprNode(axis))


def _in_users_terms(trace: Trace) -> str:
    terms = {name: found.label for name, found in trace.numbers.items()}

    def translated(text: str) -> str:
        return re.sub(r"\w+", lambda word: terms.get(word[0], word[0]), text)

    for statement in trace.arithmetic.statements:
        name, _, expression = statement.partition(" = ")
        terms[name] = f"({translated(expression)[:80]})"
    return " and ".join(map(translated, trace.arithmetic.conditions))


def condition_guards(trace: Trace) -> list[guards.GuardNode]:
    """The sizes that must stay equal, and one call that checks all that is assumed of numbers."""
    holds: list[guards.ExprNodeBase] = [
        guards.BinaryExprNode(_size(*first), _size(*other), "==")
        for first, other in trace.sizes.ties()
    ]
    if conditions := trace.arithmetic.conditions:
        source = Source(trace.numbers)
        source.add(*trace.arithmetic.statements)
        source.add(f"return bool({' and '.join(f'({condition})' for condition in conditions)})")
        call = CallExpr(source.function("check"), *(each.expr for each in trace.numbers.values()))
        call.label = _in_users_terms(trace)
        holds.append(call)
    return [guards.GuardNode(guards.ValueMatchGuard(True), [expr]) for expr in holds]
