"""`max_entries`: which calls may still get an entry."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from pyhook import guards as g
from pyhook.guards._lookups import FunctionExpr

if TYPE_CHECKING:
    from pyhook._frame import Frame
    from pyhook._held import Held
    from pyhook.guards._nodes import Check

T = TypeVar("T")

_FEWEST_REFUSALS = 64


class Owner(NamedTuple):
    """An instance or a closure that shares its cache with others."""

    value: object
    name: str | None  # of its parameter; None for the function itself

    @classmethod
    def of(cls, frame: Frame) -> Owner | None:
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] in ("self", "cls"):
            receiver = frame._arguments[0]
            # Without a weak reference, its entries would never be dropped.
            return cls(receiver, code.co_varnames[0]) if type(receiver).__weakrefoffset__ else None
        return (
            cls(frame.function, None) if code.co_freevars and frame._site.compiler is None else None
        )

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
        self.guards_are_inferred = False

    def is_spent(self, owner: int | None = None) -> bool:
        compiled, refused = self._held[True, owner], self._held[False, owner]
        return compiled >= self._limit or refused >= max(self._limit, _FEWEST_REFUSALS)

    def allows(self, owner: Owner | None) -> bool:
        if owner is None:
            return not self.is_spent()
        key = id(owner.value)
        may_pin = self.guards_are_inferred and max(self._made[key], self._wasted) < self._limit
        return not self.is_spent(key) and (may_pin or not self.is_spent())

    def add(self, held: Held) -> None:
        self._held[held.is_compiled, held.owner] += 1
        self._made[held.maker] += 1

    def remove(self, held: Held) -> None:
        self._wasted += held.owner is not None and self.is_spent() and not held.state.hits
        _decrement(self._held, (held.is_compiled, held.owner))
        _decrement(self._made, held.maker)


def _decrement(counts: Counter[T], key: T) -> None:
    counts[key] -= 1
    if counts[key] <= 0:
        del counts[key]
