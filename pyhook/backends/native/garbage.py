"""Keeps the cycle collector out of a compile, which takes its own graphs apart.

The collector would visit a graph again and again while it grows, and keep it long after its pass.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from . import _runtime

_MOST_OBJECTS = 3_000_000  # after which it runs after all


@contextlib.contextmanager
def collector_held_off() -> Iterator[None]:
    """Unlike `gc.disable`, this changes nothing that another thread could save and set again."""
    earlier = _runtime.exchange_young_count(-_MOST_OBJECTS)
    try:
        yield
    finally:
        count = _runtime.exchange_young_count(0)
        _runtime.exchange_young_count(count if count >= 0 else earlier + count + _MOST_OBJECTS)
