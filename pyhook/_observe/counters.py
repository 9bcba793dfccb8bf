"""Calls that no Python code has seen, from the counters that C++ keeps for a cache."""

from __future__ import annotations

from collections.abc import Iterator

from pyhook import _core
from pyhook._observe.events import What

AT_LIMIT = "its entries are at their limit"
DEBUGGER = "a debugger is tracing"
_TOO_DEEP = "the stack is too deep to compile"

# The events, kinds and reasons that each of `cache_counters` stands for.
_MEANINGS: tuple[tuple[tuple[What, str, str], ...], ...] = (
    (("hit", "hit", ""),),
    (),  # all misses
    (),  # all fallbacks
    (("fallback", "debugger", DEBUGGER),),
    (("miss", "stack_depth", _TOO_DEEP), ("fallback", "stack_depth", _TOO_DEEP)),
    (
        ("miss", "unexplained", f"not compared, since {AT_LIMIT}"),
        ("fallback", "entry_limit", AT_LIMIT),
    ),
)


def zeros() -> list[int]:
    return [0] * len(_MEANINGS)


def news(cache: _core.Box, seen: list[int]) -> Iterator[tuple[What, str, str, int]]:
    """The calls since the counters stood at `seen`, which is brought up to date."""
    for index, total in enumerate(_core.cache_counters(cache)):
        # No call comes between the read and the write, so no other thread does.
        if total > seen[index]:
            calls, seen[index] = total - seen[index], total
            for meaning in _MEANINGS[index]:
                yield *meaning, calls
