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
from pyhook._diagnostics.entry_stats import EntryStats
from pyhook._diagnostics.wording import name_of
from pyhook._text import one_line
from pyhook.guards._differences import Difference, said
from pyhook.guards._expressions import walk
from pyhook.guards._nodes import Check, pack
from pyhook.guards._show import show

MOST_DIFFERENCES = 100
# Older entries are left out of the search once this many checks have been run.
_MOST_CHECKS = 50_000

_MAY_RUN_USER_CODE = ("attribute", "item", "call")  # kinds of expression
# A different type hides any other differences, so it counts as several.
_WEIGHTS = {"type": 4}


class Failure(NamedTuple):
    check: Check
    value: object


class EntryChecks:
    """An entry's checks. C++ runs the harmless ones at once; the rest may run user code."""

    def __init__(self, checks: list[Check]) -> None:
        self._checks = checks
        self._reads: dict[int, frozenset[str]] = {}
        self._harmless: list[int] = []
        self._conditional: list[int] = []
        for index, (guard, expr, _) in enumerate(checks):
            runs_user_code = guard._RUNS_USER_CODE or any(
                part._kind in _MAY_RUN_USER_CODE for part in walk([expr])
            )
            (self._conditional if runs_user_code else self._harmless).append(index)
        self._native = _core.make_entry(pack([checks[index] for index in self._harmless]), None)

    def failures(self, cache: _core.Box, call: Call) -> list[Failure]:
        bound = call.for_core()
        known = {self._harmless[i]: v for i, v in _core.list_failures(cache, self._native, bound)}
        slots = local_slots(call.code) if self._conditional else {}
        failures: list[Failure] = []
        failed: set[str] = set()
        for index in sorted([*known, *self._conditional]):
            check = self._checks[index]
            if failed and not failed.isdisjoint(self._reads_of(index)):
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
            failed.update(_implicated_by(check.expr))
        return failures

    def _reads_of(self, index: int) -> frozenset[str]:
        """The text of each expression whose guards must have passed for this check to run."""
        if index not in self._reads:
            guard, expr, _ = self._checks[index]
            self._reads[index] = frozenset(
                part.stringify()
                for part in walk([expr])
                if not isinstance(part, g.ConstantExprNode)
                and not (guard._IS_ON_METADATA and part is expr)
            ) | {f"type({expr.stringify()})"}
        return self._reads[index]


def _implicated_by(expr: g.ExprNodeBase) -> Iterator[str]:
    """What a failure is about: `d` too for `k in d` or `type(d)`, but only the item for `d[k]`."""
    pending = [expr]
    for part in pending:
        yield part.stringify()
        if part._kind in ("call", "type_of", "class_lookup"):
            pending += part._operands


class Comparer:
    """Compares calls with the entries of one cache."""

    def __init__(self, cache: _core.Box) -> None:
        self._cache = cache
        self._checks: dict[EntryStats, EntryChecks] = {}

    def differences(self, checks: list[Check], call: Call) -> tuple[Difference, ...]:
        return _described(EntryChecks(checks).failures(self._cache, call), call)

    def closest(
        self, entries: Sequence[EntryStats], call: Call
    ) -> tuple[EntryStats, tuple[Difference, ...]]:
        """The entry with the fewest differences. In a tie, the newest wins."""
        best: tuple[EntryStats, tuple[Difference, ...]] | None = None
        shortest = checks_run = 0
        for entry in reversed(entries):
            checks = self._checks.get(entry) or self._checks.setdefault(
                entry, EntryChecks(entry.checks)
            )
            failures = checks.failures(self._cache, call)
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
        """Says which guarded object was freed, which is why the entry was dropped."""
        self._checks.pop(entry, None)
        return _freed_object(entry.checks)


def _described(failures: list[Failure], call: Call) -> tuple[Difference, ...]:
    found: dict[str, Difference] = {}
    for (guard, expr, where), value in failures:
        # An argument comes from the caller, so the line that reads it does not matter.
        if isinstance(expr, g.LocalVarExprNode) and expr._payload not in call.code.co_freevars:
            where = None
        for each in _differences(guard, name_of(expr), value):
            kind = "type" if each.kind == "identity" and expr._kind == "type_of" else each.kind
            read_at = None if where is None else (str(where[0]), int(where[1]))
            found.setdefault(each.text, each._replace(kind=kind, where=read_at))
    return tuple(found.values())[:MOST_DIFFERENCES]


def _differences(guard: g.GuardBase, name: str, value: object) -> list[Difference]:
    if presence := guard._presence(name, value):
        return [presence]
    return list(guard._differences(name, value)) or [
        said("condition", name, f"is {show(value)}, which fails {one_line(repr(guard), 200)}")
    ]


def _freed_object(checks: list[Check]) -> Difference:
    for guard, expr, where in checks:
        if name := guard._freed(name_of(expr)):
            where = None if isinstance(expr, g.LocalVarExprNode) else where
            return Difference("freed", name, "", "", f"the object in {name} was freed", where)
    return said("freed", "a guarded object", "was freed")
