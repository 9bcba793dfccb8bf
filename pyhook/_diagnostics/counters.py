"""The counters that the core keeps for a cache, and the events that they stand for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from pyhook import _core
from pyhook._diagnostics.events import EventName

AT_LIMIT = "its entries are at their limit"
DEBUGGER = "a debugger is tracing"
_TOO_DEEP = "the stack is too deep to compile"

# The events, kinds and reasons that each counter stands for.
_MEANINGS: dict[str, tuple[tuple[EventName, str, str], ...]] = {
    "hits": (("hit", "hit", ""),),
    "debugged": (("fallback", "debugger", DEBUGGER),),
    "too_deep": (("miss", "stack_depth", _TOO_DEEP), ("fallback", "stack_depth", _TOO_DEEP)),
    "unasked": (
        ("miss", "unexplained", f"not compared, since {AT_LIMIT}"),
        ("fallback", "entry_limit", AT_LIMIT),
    ),
}


class Stats(NamedTuple):
    hits: int = 0
    misses: int = 0
    compiles: int = 0  # entries made
    fallbacks: int = 0  # calls that ran in the interpreter
    entries: int = 0  # held now

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))


class Unreported:
    """Remembers how far the counters have been reported, so that each call is reported once."""

    def __init__(self) -> None:
        self._reported = dict.fromkeys(_MEANINGS, 0)

    def take(self, cache: _core.Box) -> Iterator[tuple[EventName, str, str, int]]:
        counters, reported = _core.cache_counters(cache), self._reported
        for name, meanings in _MEANINGS.items():
            total = getattr(counters, name)
            # Threads switch only at calls, and none comes between this read and the write.
            if total > reported[name]:
                calls, reported[name] = total - reported[name], total
                for meaning in meanings:
                    yield *meaning, calls
