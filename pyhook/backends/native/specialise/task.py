"""One compile: what its passes over the script share, and the table that its code will read."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from types import CodeType
from typing import Any

from .._runtime import OFFSETS, first_step
from ..frontend.script import Script
from .feedback import Feedback
from .guesses import Guess
from .outside import Outside


class Table:
    """Machine code holds no addresses, so that another process can use it."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.kept: list[Any] = []
        self._indices: dict[Hashable, int] = {}

    def add(self, key: Hashable, kept: Any, *words: int) -> int:
        if key not in self._indices:
            self._indices[key] = len(self.words)
            self.words += words
            self.kept.append(kept)
        return self._indices[key]

    def object(self, value: Any) -> int:
        return self.add(id(value), value, id(value))

    def steps(self, script: Script) -> int:
        return self.add(("steps", script), script, first_step(script.address))

    def name_cache(self, name: str, user: Hashable) -> int:
        hash(name)  # The run-time reads the stored hash.
        rest = [0] * (OFFSETS["name_cache.end"] // 8 - 1)
        return self.add((name, user), name, id(name), *rest)


class Task:
    def __init__(
        self,
        script_of: Callable[[CodeType, str], Script | None],
        feedback: Feedback,
        outside: Outside,
        package: str,
    ) -> None:
        self.script_of, self.feedback, self.outside = script_of, feedback, outside
        self.package = package  # Its helpers are inlined even if it is installed.
        self.loops: dict[Hashable, Any] = {}
        self.helpers: dict[Script, Any] = {}  # the recursive ones
        self.made: dict[Hashable, Guess] = {}  # for each site that makes a list or a cell
        self.inlining_budget = 2000  # steps
        self.generic_helpers: set[Script] = set()  # Inlining has been found to gain them nothing.
        self.start_pass()

    def start_pass(self) -> None:
        self.table = Table()
        self.is_settled = True  # No type has been widened in this pass.
        self.syncing: set[Any] = set()  # the loops whose own steps need the frames
        self.generic_steps = 0
        self.inlined = 0  # steps
        self.makes_calls = False
        self.generic_sites: set[tuple[Script, int]] = set()
