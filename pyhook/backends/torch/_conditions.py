"""Guards on the sizes and numbers that a trace left variable."""

from __future__ import annotations

import re

from pyhook import guards
from pyhook.backends._tracing.source import Source
from pyhook.backends.torch._inputs import guard_on
from pyhook.backends.torch._kernels import CONDITION_NAMES
from pyhook.backends.torch._trace import Trace
from pyhook.guards._lookups import CallExpr


def _in_users_terms(trace: Trace, conditions: list[str]) -> str:
    terms = {name: found.label for name, found in trace.numbers.items()}
    terms |= {n: f"{read.found.label}.shape[{dim}]" for n, (read, dim) in trace.sizes.items()}

    def translated(text: str) -> str:
        return re.sub(r"\w+", lambda word: terms.get(word[0], word[0]), text)

    for statement in trace.floats.statements:
        name, _, expression = statement.partition(" = ")
        terms[name] = f"({translated(expression)[:80]})"
    return " and ".join(map(translated, conditions))


def condition_guards(trace: Trace, integer_conditions: list[str]) -> list[guards.GuardNode]:
    """Each number's type, and one call that checks all that the trace assumed of the values."""
    nodes = [guard_on(f, guards.TypeMatchGuard(type(f.value))) for f in trace.numbers.values()]
    conditions = [*integer_conditions, *trace.floats.conditions]
    # Kernels take 64-bit integers, where Python's have no limit.
    conditions += [
        f"abs({name}) < 2**31" for name, found in trace.numbers.items() if type(found.value) is int
    ]
    if not conditions:
        return nodes
    reads = {read.name: read.found for read, _ in trace.sizes.values()} | trace.numbers
    source = Source(reads, CONDITION_NAMES)
    source.add(*(f"{name} = {read.name}.shape[{dim}]" for name, (read, dim) in trace.sizes.items()))
    source.add(*trace.floats.statements)
    source.add(f"return bool({' and '.join(f'({condition})' for condition in conditions)})")
    call = CallExpr(source.function("conditions"), *(found.expr for found in reads.values()))
    call.label = f"({_in_users_terms(trace, conditions)})"
    return [*nodes, guards.GuardNode(guards.ValueMatchGuard(True), [call])]
