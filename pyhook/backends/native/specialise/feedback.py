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
        self._changed_at: dict[int, int] = {}
        self.compiled_apart: set[Any] = set()  # scripts that run long, and whose code is large
        self.framed: set[Any] = set()  # scripts that need a frame, and so cannot be called natively
        self.inlined_sizes: dict[Any, int] = {}  # of scripts in steps, with their own helpers
        self.links: dict[Any, Any] = {}  # by script, the newest of each compiled helper
        self.has_named_infinity = False
        self.stored_globals: set[str] = set()

    def note_script(self, script: Any) -> None:
        """A container's calls of `__hash__` give no profile, and sums of hashes pass 64 bits."""
        self.stored_globals |= script.stored_globals
        if script.code.co_name == "__hash__" and "hash" in script.code.co_names:
            for index, step in enumerate(script.steps):
                if step.name == "BINARY_OP":
                    self.failed.add(((script, index), "overflow"))

    def note_change(self, changed: object, compiled_at: int) -> None:
        """One change counts once, however many variants it stops."""
        if compiled_at >= self._changed_at.get(id(changed), 0):
            self.time += 1
            self._changed_at[id(changed)] = self.time
            self.changes[id(changed)] += 1

    def learn(self, origins: Iterable[Hashable], value: object, names: Iterable[str]) -> None:
        guess = guess_of(value).detached(names)
        for origin in origins:
            old = self.seen.get(origin, ())
            new = self.seen[origin] = distinct([*old, guess])
            if [each.key for each in new] != [each.key for each in old]:
                self.time += 1
                self.learnt[origin] = self.time
