"""Helpers that have machine code. It outlives the compile that made it, and serves later ones."""

from __future__ import annotations

import array
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from ..frontend.script import Script
from ..ir.graph import Op
from . import merging
from .values import Boxed, Value


class Interface(NamedTuple):
    """Two templates: of a helper's function and arguments, and of its result."""

    parameters: Value
    result: Value

    @classmethod
    def of(cls, *templates: Value) -> Interface:
        """One that keeps no graph alive."""
        words = ([Op("tag", word[0], []) for word in merging.layout(x)] for x in templates)
        return cls(
            *(merging.rebuild(x, iter(y).__next__) for x, y in zip(templates, words, strict=True))
        )

    @property
    def promises(self) -> Hashable:
        """What each side relies on. Guesses are no part of it, since they are checked."""
        return tuple(map(_promises, self))


def _promises(template: Value) -> Hashable:
    if type(template) is Boxed:
        return id(template.checked), template.is_safe
    return template.family, tuple(map(_promises, template.children()))


class Link:
    """Callers find a helper's code and its table here, so new code can take the old one's place."""

    def __init__(self, script: Script, interface: Interface) -> None:
        self.script, self.interface = script, interface
        self.words = array.array("q", [0, 0])
        self.variant: Any = None
        self.calls: list[Link] = []
        self.scripts: set[Script] = set()  # its own, and those that are inlined into it
        self.is_stale = False  # Another compile can do better.

    @property
    def address(self) -> int:
        return self.words.buffer_info()[0]

    def takes(self, arguments: Value) -> bool:
        parameters = self.interface.parameters
        wider = merging.join(parameters, arguments)
        return not self.is_stale and merging.signature(wider) == merging.signature(parameters)


def reached(links: Iterable[Link]) -> list[Link]:
    """These, and all that they call."""
    found: dict[Link, None] = {}
    pending = list(links)
    while pending:
        if (link := pending.pop()) not in found:
            found[link] = None
            pending += link.calls
    return list(found)
