"""One compile: what its passes over the script share, and the table that its code will read."""

from __future__ import annotations

import collections
from collections.abc import Callable, Container, Hashable, Sequence
from types import CodeType
from typing import Any

from .._runtime import OFFSETS, calls_from_c, first_step, python_calls
from ..frontend.script import Script
from .feedback import Feedback
from .guesses import Guess
from .outside import Outside


class Table:
    """Machine code holds no addresses, so that another process can use it."""

    def __init__(self) -> None:
        self.words = [0]  # The run-time puts the variant here.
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
        script_of: Callable[..., Script | None],
        known_script: Callable[[CodeType], Script | None],
        feedback: Feedback,
        outside: Outside,
        package: str,
    ) -> None:
        self.script_of, self.feedback, self.outside = script_of, feedback, outside
        self.known_script, self.time = known_script, feedback.time
        self.has_huge_ints = any(reason == "long" for _, reason in list(feedback.failed))
        self.package = package  # Its helpers are inlined even if it is installed.
        self.loops: dict[tuple[str, Hashable], Any] = {}
        self.helpers: dict[Script, Any] = {}  # those that are called natively
        self.made: dict[Hashable, Guess] = {}  # for each site that makes a list or a cell
        self.inlining_budget = 2000  # steps
        self.omits_unseen = False  # Steps that have never run are exits, even typed ones.
        self.may_omit = False  # them only to save time, as in the first compiles of a place
        self.generic_helpers: set[Script] = set()  # Inlining has been found to gain them nothing.
        self.generic_turns: set[Script] = set()  # stand-ins that only pass on a generic turn
        self.framed: set[Script] = set()  # as the feedback has them, but found with no profile
        self.lent_errors: set[Script] = set()  # Their handlers use a virtual error's object.
        self.virtual_errors: set[tuple[Script, int]] = set()  # where they are raised
        self.unsplit: set[Hashable] = set()  # sites at which no class or callee has a typed form
        self.may_wait = False  # for a profile, if the code turns out large and generic
        self._runs: dict[Script, Sequence[int]] = {}
        self._sizes: dict[Script, int] = {}
        self._callees: dict[Script, dict[int, Script]] = {}
        self._reached: dict[Script, dict[int, Script]] = {}
        self.catching: dict[tuple[Script, int], bool] = {}  # for generic forms under a handler
        self.raising: dict[Script, bool] = {}  # for scripts with cold steps
        self.table = Table()
        self.formulas: dict[int, Any] = {}  # by the word of the table that is to hold their loops
        self.open_calls: set[tuple[Script, int]] = set()  # Generic steps may look at the frame.
        self.liveness: dict[Script, list[int]] = {}
        self.facts: dict[int, tuple[list[Any], int]] = {}  # for each class, with its record
        self.places: dict[int, tuple[dict[str, int], int]] = {}  # the same for each namespace
        self.called = 0  # steps of the helpers
        self.builders: list[Any] = []  # whose graphs are still whole
        self.start_pass()

    def runs(self, script: Script) -> Sequence[int]:
        if script not in self._runs:
            self._runs[script] = script.runs()
        return self._runs[script]

    def calls_python(self, site: tuple[Script, int]) -> bool:
        """Whether the step's last callee had a script."""
        script, index = site
        if script not in self._callees:
            self._callees[script] = python_calls(script.address)
        return index in self._callees[script]

    def reached_from_c(self, site: tuple[Script, int]) -> Script | None:
        """The last function that C code has called for the step."""
        script, index = site
        if script not in self._reached:
            self._reached[script] = calls_from_c(script.address)
        return self._reached[script].get(index)

    def raises_at(self, site: tuple[Script, int]) -> bool:
        if site not in self.catching:
            self.catching[site] = site[0].raises_at(site[1])
        return self.catching[site]

    def is_cold(self, script: Script, index: int) -> bool:
        """Whether the step is left to the evaluator."""
        if not script.steps[index].is_cold:
            return False
        if script not in self.raising:
            self.raising[script] = script.raises_often()
        return not self.raising[script]

    def size_of(self, script: Script) -> int:
        """In steps that run."""
        if script not in self._sizes:
            runs = self.runs(script)
            self._sizes[script] = len(runs) - runs.count(0) if runs[0] else len(runs)
        return self._sizes[script]

    def note_turn(self, stand_in: Script) -> None:
        """If its source has no typed form, the iterator's own turn takes less time."""
        sites = (index for script, index in self.generic_sites if script is stand_in)
        if any(stand_in.steps[each].name == "FOR_ITER" for each in sites):
            self.is_settled &= stand_in in self.generic_turns
            self.generic_turns.add(stand_in)

    def drop_graphs(self, kept: Container[object] = ()) -> None:
        builders, self.builders = self.builders, []
        for each in builders:
            if each.function in kept:
                self.builders.append(each)
            else:
                each.dismantle()

    def start_pass(self) -> None:
        self.drop_graphs({each.function for each in self.helpers.values()})
        self.is_settled = True  # No type has been widened in this pass.
        self.syncing: set[Any] = set()  # the loops whose own steps need the frames
        self.generic_steps = 0
        self.array_steps = 0  # among them, with a good guess at the array that they give
        self.makes_calls = False
        self.lazy_sites: set[tuple[Script, int]] = set()  # generic, and yet with no frames
        self.generic_sites: collections.Counter[tuple[Script, int]] = collections.Counter()
