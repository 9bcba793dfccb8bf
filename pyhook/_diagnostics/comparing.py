"""Finds all the differences between a call and its closest entry.

A lookup stops at the first guard that fails, and later guards rely on that: `list(x)` is harmless
only once `x` is known to be a set. So here a check that may run the program's code is left out
when something that it reads has failed already.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyhook import _core
from pyhook import guards as g
from pyhook._call import Call, local_slots
from pyhook._diagnostics.differences import describe
from pyhook._diagnostics.entry_stats import EntryStats
from pyhook._diagnostics.events import Difference
from pyhook._diagnostics.wording import name_of
from pyhook.guards import _lookups as raw
from pyhook.guards._combining import TruthGuard
from pyhook.guards._nodes import Check, pack
from pyhook.guards._objects import ExtensionGuard

MOST_DIFFERENCES = 100
# Older entries are left out of the search once this many checks have been run.
_MOST_CHECKS = 50_000

_ACTIVE_GUARDS = (
    g.LambdaGuard,
    g.LengthMatchGuard,
    g.InstanceCheckGuard,
    TruthGuard,
    ExtensionGuard,
)
_OPERATIONS = (g.UnaryExprNode, g.BinaryExprNode, raw.CallExpr)
_ACTIVE_EXPRESSIONS = (g.AttributeExprNode, g.ItemExprNode, *_OPERATIONS)
# Another type hides whatever else differs, so such an entry is farther away than it looks.
_WEIGHTS = {"type": 4}


class Failure(NamedTuple):
    check: Check
    value: object


class Probe:
    """An entry's checks, sorted into those that C++ may run all at once and the rest."""

    def __init__(self, checks: list[Check]) -> None:
        self._checks = checks
        self._reads: dict[int, frozenset[str]] = {}
        self._inert: list[int] = []
        self._active: list[int] = []
        for index, (guard, expr, _) in enumerate(checks):
            is_active = isinstance(guard, _ACTIVE_GUARDS) or any(
                isinstance(part, _ACTIVE_EXPRESSIONS) for part in _parts(expr)
            )
            (self._active if is_active else self._inert).append(index)
        self._native = _core.make_entry(pack([checks[index] for index in self._inert]), None, False)

    def failures(self, cache: _core.Box, call: Call) -> list[Failure]:
        bound = call.for_core()
        known = {self._inert[i]: v for i, v in _core.list_failures(cache, self._native, bound)}
        slots = local_slots(call.code) if self._active else {}
        failures: list[Failure] = []
        spoiled: set[str] = set()
        for index in sorted([*known, *self._active]):
            check = self._checks[index]
            if spoiled and not spoiled.isdisjoint(self._reads_of(index)):
                continue
            if index in known:
                value = known[index]
            else:
                try:
                    value = _core.evaluate(check.expr._native, slots, bound)
                except Exception:
                    value = _core.MISSING
                else:
                    if check.guard.check(value):
                        continue
            failures.append(Failure(check, value))
            if len(failures) == MOST_DIFFERENCES:
                break
            spoiled.update(_spoiled_by(check.expr))
        return failures

    def _reads_of(self, index: int) -> frozenset[str]:
        """What must have passed for a check to be worth running. Text stands for an expression."""
        if index not in self._reads:
            guard, expr, _ = self._checks[index]
            is_metadata = isinstance(guard, g.DtypeMatchGuard | g.ShapeMatchGuard)
            self._reads[index] = frozenset(
                part.stringify()
                for part in _parts(expr)
                if not isinstance(part, g.ConstantExprNode) and not (is_metadata and part is expr)
            ) | {f"type({expr.stringify()})"}
        return self._reads[index]


def _parts(expr: g.ExprNodeBase) -> list[g.ExprNodeBase]:
    parts, seen = [expr], {expr}
    for part in parts:
        for operand in part._operands:
            if operand not in seen:
                seen.add(operand)
                parts.append(operand)
    return parts


def _spoiled_by(expr: g.ExprNodeBase) -> Iterator[str]:
    """`k in d` and `type(d)` speak of `d`, whereas `d[k]` speaks only of the item."""
    pending = [expr]
    for part in pending:
        yield part.stringify()
        if isinstance(part, (*_OPERATIONS, raw.TypeExpr, raw.ClassLookupExpr)):
            pending += part._operands


class Comparer:
    """Holds calls against the entries of one cache."""

    def __init__(self, cache: _core.Box) -> None:
        self._cache = cache
        self._probes: dict[EntryStats, Probe] = {}

    def differences(self, checks: list[Check], call: Call) -> tuple[Difference, ...]:
        return _described(Probe(checks).failures(self._cache, call), call)

    def closest(
        self, entries: Sequence[EntryStats], call: Call
    ) -> tuple[EntryStats, tuple[Difference, ...]]:
        """The entry with the fewest differences; of equals, the newest."""
        best: tuple[EntryStats, tuple[Difference, ...]] | None = None
        shortest = checks_run = 0
        for entry in reversed(entries):
            probe = self._probes.get(entry) or self._probes.setdefault(entry, Probe(entry.checks))
            failures = probe.failures(self._cache, call)
            if best is None or len(failures) < shortest:
                differences = _described(failures, call)
                distance = sum(_WEIGHTS.get(each.kind, 1) for each in differences)
                if best is None or distance < shortest:
                    best, shortest = (entry, differences), distance
            checks_run += len(entry.checks)
            if shortest <= 1 or checks_run > _MOST_CHECKS:
                break
        assert best is not None
        return best

    def forget(self, entry: EntryStats) -> Difference:
        """Gives the guarded object whose death has dropped the entry."""
        self._probes.pop(entry, None)
        return _freed_object(entry.checks)


def _described(failures: list[Failure], call: Call) -> tuple[Difference, ...]:
    found: dict[str, Difference] = {}
    for check, value in failures:
        expr = check.expr
        # An argument comes from the caller, so the line that reads it is beside the point.
        if isinstance(expr, g.LocalVarExprNode) and expr._payload not in call.code.co_freevars:
            check = Check(check.guard, expr, None)
        for difference in describe(check, value):
            found.setdefault(difference.text, difference)
    return tuple(found.values())[:MOST_DIFFERENCES]


def _freed_object(checks: list[Check]) -> Difference:
    for guard, expr, where in checks:
        is_weak = isinstance(guard, g.IdMatchGuard | g.TypeMatchGuard | g.InstanceCheckGuard)
        if is_weak and guard._expected() is _core.MISSING and not guard.check(_core.MISSING):
            name = name_of(expr) if isinstance(guard, g.IdMatchGuard) else f"type({name_of(expr)})"
            where = None if isinstance(expr, g.LocalVarExprNode) else where
            return Difference("freed", name, "", "", f"the object in {name} was freed", where)
    return Difference("freed", "a guarded object", "", "", "a guarded object was freed")
