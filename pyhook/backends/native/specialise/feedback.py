"""What exits and generic forms have seen, for the next compile of the same function."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable
from typing import Any

from .guesses import Guess, distinct, guess_of


class Feedback:
    def __init__(self) -> None:
        self.failed: set[tuple[Any, str]] = set()  # sites, each with the reason of a check
        self.seen: dict[Hashable, tuple[Guess, ...]] = {}  # by origin; they replace first guesses
        self.learnt: dict[Hashable, int] = {}  # the time of each origin's last new guess
        self.time = 0
        # Of classes and namespaces, by their identities.
        self.changes: collections.Counter[int] = collections.Counter()
        self.compiled_apart: set[Any] = set()  # scripts that run long, and whose code is large
        self.framed: set[Any] = set()  # scripts that need a frame, and so cannot be called natively
        self.stored_globals: set[str] = set()

    def learn(self, origins: Iterable[Hashable], value: object, names: Iterable[str]) -> None:
        guess = guess_of(value).detached(names)
        for origin in origins:
            old = self.seen.get(origin, ())
            new = self.seen[origin] = distinct([*old, guess])
            if [each.key for each in new] != [each.key for each in old]:
                self.time += 1
                self.learnt[origin] = self.time
