"""What compiles cost, and whether they can have gained much."""

from __future__ import annotations

import time
from collections.abc import Collection, Container
from typing import NamedTuple

from . import _runtime
from .entries import Part
from .frontend.script import Script
from .ir.analysis import Flow, Loop
from .ir.graph import STRUCTURE
from .specialise import links
from .specialise.task import Task

MANY_VARIANTS = 16  # With fewer, a long compile is likely to be repaid.
LARGE = 3000  # lines of LLVM's text
_HEAVY_GENERATOR = 60  # steps for each item, which repay copying its frame
_RESUMED_GENERATOR = 11  # The same for one that needs no frame.
_MANY_ITEMS, _FRAMED_SHARE = 8, 0.25  # of one generator, and generic steps for each
_LONG_CALL = 1000  # steps, beside which the cost of the call itself is small
_STEP_SECONDS, _WHOLE_STEP_SECONDS = 10e-9, 40e-9  # the second with its samples and calls
_ALLOWANCE, _SHARE = 4.0, 0.05  # seconds, and of the time since the first call
# Code with few generic steps ends up much faster, but gains nothing until most is compiled.
_TYPED_ALLOWANCE, _MOST_GENERIC = 15.0, 0.04
_MANY_TURNS, _FEW_TURNS = 5000, 8
_GENERIC_SHARE = 0.02


class Budget:
    """A flat profile has ever more code to step and compile, and each piece gains little."""

    def __init__(self) -> None:
        self._start, self.compile_seconds = time.monotonic(), 0.0
        self._last_call, self.is_mostly_stepped = self._start, False

    def note_call(self, steps: int) -> None:
        """Steps cost several times what is counted for them, so a small share is a large one."""
        earlier, self._last_call = self._last_call, time.monotonic()
        self.is_mostly_stepped = steps * _STEP_SECONDS > _SHARE * (self._last_call - earlier)

    def left(self, steps: int, variants: Collection[Weights]) -> float:
        is_typed = sum(each.total for each in variants) > 0 and not _is_generic(
            variants, _MOST_GENERIC
        )
        allowance = _TYPED_ALLOWANCE if is_typed else _ALLOWANCE
        allowed = allowance + _SHARE * (time.monotonic() - self._start)
        return allowed - self.compile_seconds - steps * _WHOLE_STEP_SECONDS


class Weights(NamedTuple):
    """Of a variant's steps, by how often the profile saw them run."""

    total: int
    generic: int
    has_tight_loop: bool  # Such a loop may be hundreds of times faster than the interpreter.


def called(parts: list[Part]) -> Collection[links.Link]:
    """The helpers that they lead to."""
    return links.reached(link for part in parts for link in part.calls)


def _steps_run(task: Task, parts: list[Part], helpers: Collection[links.Link]) -> int:
    scripts = set().union(*(each.scripts for each in parts), *(each.scripts for each in helpers))
    return sum(sum(task.runs(script)) for script in scripts)


def _framed_sites(task: Task) -> set[tuple[Script, int]]:
    return task.generic_sites.keys() - task.lazy_sites


def _goes_on(task: Task, script: Script, index: int) -> bool:
    """Whether a loop around the step makes more than a few turns, once it has been entered."""
    runs, steps = task.runs(script), script.steps
    headers = (each for each in range(1, index + 1) if steps[each].loop_end >= index)
    has_code = _runtime.seconds_in_loops(script.address) > 0  # Then the profile lacks its turns.
    return any(has_code or runs[each] > _FEW_TURNS * runs[each - 1] for each in headers)


def weigh(task: Task, parts: list[Part], part: Part) -> Weights:
    """A helper's steps count for the way in that calls it."""

    def is_busy(loop: Loop) -> bool:
        checks = (op.check for block in loop.blocks for op in block.ops)
        sites = {(x.site[0], max(x.site[1], 0)) for x in checks if x and x.site}
        turns = max((task.runs(script)[index] for script, index in sites), default=0)
        return not turns or (turns >= _MANY_TURNS and any(_goes_on(task, *x) for x in sites))

    def has_tight_loop(each: Part) -> bool:
        return any(_is_tight(loop) and is_busy(loop) for loop in Flow(each.function).loops)

    if part.function.results is not None:
        return Weights(0, 0, has_tight_loop(part))
    reached = called(parts)
    return Weights(
        _steps_run(task, parts, reached),
        sum(task.runs(script)[index] for script, index in _framed_sites(task)),
        any(map(has_tight_loop, parts))
        or any(each.variant and each.variant.weights.has_tight_loop for each in reached),
    )


def runs_long(script: Script) -> bool:
    runs = script.runs()
    return sum(runs) > _LONG_CALL * runs[0] > 0


def entries_of(script: Script) -> int:
    """How often it was called, or has given an item."""
    runs = script.runs()
    return sum(runs[index + 1] for index in script.stops) if script.stops else runs[0]


def _work(script: Script, interpreted: Container[Script], depth: int = 3) -> float:
    """The steps of its profile, with those of the callees that could be compiled under it."""
    runs = script.runs()
    pairs = zip(runs, script.steps, strict=True)
    work: float = sum(n * (10 if step.name == "CALL" else 1) for n, step in pairs)
    callees = _runtime.calls_from_c(script.address) | _runtime.python_calls(script.address)
    for index, callee in callees.items() if depth else ():
        if callee is not script and callee not in interpreted:
            each = _work(callee, interpreted, depth - 1) / max(entries_of(callee), 1)
            work += runs[index] * each
    return work


def is_light(generator: Script, is_decorated: bool, interpreted: Container[Script]) -> bool:
    """Whether the evaluator resumes it faster. A decorated one is also slower to make."""
    making = _LONG_CALL * generator.runs()[0] * is_decorated
    return _work(generator, interpreted) < max(_HEAVY_GENERATOR * entries_of(generator), making)


def is_worth_a_resumer(task: Task, parts: list[Part], generator: Script) -> bool:
    """Whether it is inlined, mostly needs no frame, and does enough to repay its mark."""
    is_inlined = any(generator in each.scripts for each in parts)
    framed = sum(task.runs(script)[index] for script, index in _framed_sites(task))
    is_long = entries_of(generator) >= _MANY_ITEMS * generator.runs()[0]
    is_busy = _work(generator, ()) >= _RESUMED_GENERATOR * entries_of(generator)
    return is_inlined and is_long and is_busy and framed < _FRAMED_SHARE * entries_of(generator)


def _is_tight(loop: Loop) -> bool:
    calls = (op for block in loop.blocks for op in block.ops if op.name == "call")
    return not loop.writes & STRUCTURE and not any(op.reads & STRUCTURE for op in calls)


def _is_generic(variants: Collection[Weights], share: float) -> bool:
    return sum(each.generic for each in variants) > share * sum(each.total for each in variants)


def gains_little(
    variants: Collection[Weights], is_stepped: bool, share: float = _GENERIC_SHARE
) -> bool:
    """If so, the interpreter cannot take many times as long."""
    is_slowed = is_stepped or _is_generic(variants, share)
    return is_slowed and not any(each.has_tight_loop for each in variants)
