"""`max_entries`: which calls may still get an entry."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple, TypeVar

from pyhook import guards as g
from pyhook._call import Call
from pyhook.guards._lookups import FunctionExpr
from pyhook.guards._nodes import Check

T = TypeVar("T")

_FEWEST_REFUSALS = 64
_MOST_DISCARDS_IN_A_ROW = 3
_MOST_STALE_REFUSALS = 2


class Owner(NamedTuple):
    """An instance or a closure that shares its cache with others."""

    value: object
    name: str | None  # of its parameter; None for the function itself

    @classmethod
    def of(cls, call: Call, *, one_function: bool) -> Owner | None:
        code = call.code
        if code.co_argcount and code.co_varnames[0] in ("self", "cls"):
            receiver = call.arguments[0]
            # Without a weak reference, its entries would never be dropped.
            return cls(receiver, code.co_varnames[0]) if type(receiver).__weakrefoffset__ else None
        return cls(call.function, None) if code.co_freevars and not one_function else None

    def pin(self) -> g.GuardNode:
        expr = g.LocalVarExprNode(self.name) if self.name else FunctionExpr()
        return g.GuardNode(g.IdMatchGuard(self.value), [expr])

    def is_pinned_by(self, checks: list[Check]) -> bool:
        return any(
            isinstance(guard, g.IdMatchGuard)
            and (expr._is_local(self.name) if self.name else isinstance(expr, FunctionExpr))
            and guard.check(self.value)
            for guard, expr, _ in checks
        )


class Claim(NamedTuple):
    """How one entry counts against the limit."""

    is_compiled: bool
    is_inferred: bool
    maker: int | None  # the id of the instance or closure whose call made it
    owner: int | None  # the same, if that is guarded by identity

    @classmethod
    def of(
        cls, owner: Owner | None, checks: list[Check], *, is_compiled: bool, is_inferred: bool
    ) -> Claim:
        maker = None if owner is None else id(owner.value)
        is_pinned = owner is not None and owner.is_pinned_by(checks)
        return cls(is_compiled, is_inferred, maker, maker if is_pinned else None)


class Quota:
    """Entries that pin their owner count against that owner. The rest share one allowance.

    Inferred guards let equal instances share entries, so they pin none. Once the shared allowance
    is spent, further entries are pinned, or the first instances would starve the others.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held: Counter[tuple[bool, int | None]] = Counter()
        self._made: Counter[int | None] = Counter()
        self._wasted = 0  # entries whose owner died before a hit
        self._discards = 0
        self._stale_refusals = 0
        self._guards_are_inferred = False

    def is_spent(self, owner: int | None = None) -> bool:
        compiled, refused = self._held[True, owner], self._held[False, owner]
        return compiled >= self._limit or refused >= max(self._limit, _FEWEST_REFUSALS)

    def allows(self, owner: Owner | None) -> bool:
        if owner is None:
            return not self.is_spent()
        key = id(owner.value)
        may_pin = self._guards_are_inferred and max(self._made[key], self._wasted) < self._limit
        return not self.is_spent(key) and (may_pin or not self.is_spent())

    def allows_discard(self) -> bool:
        """Counts an entry that was stale when it was made. Few are, or every call would compile."""
        self._discards += 1
        return self._discards < _MOST_DISCARDS_IN_A_ROW

    def allows_stale_refusal(self) -> bool:
        """Counts a refusal of a recorded call that changed what its own guards read.

        The next such call may start out as this one did. But with a counter, none ever would.
        """
        self._stale_refusals += 1
        return self._stale_refusals <= _MOST_STALE_REFUSALS

    def add(self, claim: Claim) -> None:
        self._held[claim.is_compiled, claim.owner] += 1
        self._made[claim.maker] += 1
        self._guards_are_inferred |= claim.is_inferred
        self._discards = 0

    def remove(self, claim: Claim, *, was_hit: bool) -> None:
        self._wasted += claim.owner is not None and self.is_spent() and not was_hit
        _decrement(self._held, (claim.is_compiled, claim.owner))
        _decrement(self._made, claim.maker)


def _decrement(counts: Counter[T], key: T) -> None:
    counts[key] -= 1
    if counts[key] <= 0:
        del counts[key]
