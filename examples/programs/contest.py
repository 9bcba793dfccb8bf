"""One default `pyhook.accelerate` against the interpreter: steady state, with results checked.

The checked calls are the first, one in each stretch of the warm-up, and two after the timed ones.
"""

import itertools
import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import pyhook

from .workload import Runner, Workload, difference

TRIAL_CALLS = 20  # This is enough for the trial against the interpreter to end.
PROBE_CALLS = 12
LONGEST_WARM_UP = 60.0  # seconds


class Effort(NamedTuple):
    warm_up: float  # the least, in seconds
    timing: float
    rounds: int


THOROUGH, QUICK = Effort(4.0, 2.0, 5), Effort(1.0, 0.5, 2)


class Result(NamedTuple):
    """Times are process time, in seconds per call."""

    interpreter: float
    pyhook: float
    first_call: float
    longest_call: float  # A later call may compile again.
    hits: float  # their share of the timed calls
    wrong: str  # empty if every outcome was the interpreter's

    @property
    def speed_up(self) -> float:
        return self.interpreter / self.pyhook


class Contest:
    """`define` is called once for each side, and `ours`, if given, replaces pyhook's copy."""

    def __init__(
        self, define: Callable[[], Workload], effort: Effort, ours: Workload | None = None
    ) -> None:
        self._define, self._effort = define, effort
        workload = ours or define()
        start = time.process_time()
        self.ours = Runner(workload, pyhook.accelerate)
        decorating = time.process_time() - start
        self._first_call = self._longest_call = decorating + self.ours.run(check=True)

    def warm_up(self) -> None:
        """Goes on until the time stops falling, since the compiler recompiles as it learns."""
        ours, start, calls = self.ours, time.process_time(), 0
        while True:
            before, best = pyhook.stats(ours.function), ours.best
            spent = pyhook.explain(ours.function).compile_seconds
            times = ours.run_for(self._effort.warm_up / 4, calls=2)
            times.append(ours.run(check=True))
            after, elapsed = pyhook.stats(ours.function), time.process_time() - start
            calls += len(times)
            self._longest_call = max(self._longest_call, *times)
            decided = after.hits - before.hits == len(times) or calls >= TRIAL_CALLS
            # Calls far slower than before are being interpreted until the next compile.
            level = 0.97 * best < min(times) < 3 * best
            is_quiet = pyhook.explain(ours.function).compile_seconds == spent
            settled = decided and level and is_quiet and after.compiles == before.compiles
            if elapsed > (self._effort.warm_up if settled else LONGEST_WARM_UP):
                return

    def finish(self) -> Result:
        """The two sides take turns, so that a busy machine slows both."""
        plain, ours = Runner(self._define()), self.ours
        ours.best, hits, calls = math.inf, pyhook.stats(ours.function).hits, 0
        deadline, rounds = time.process_time() + self._effort.timing, 0
        while rounds < self._effort.rounds or time.process_time() < deadline:
            plain.run()
            calls += len(ours.run_for(min(plain.best / 2, 0.05), calls=1))
            rounds += 1
        share = (pyhook.stats(ours.function).hits - hits) / calls
        for runner in (plain, ours, plain, ours):
            runner.run(check=True)
        wrong = difference(plain, ours, "outcome") or _probe(plain.workload, ours.workload)
        return Result(plain.best, ours.best, self._first_call, self._longest_call, share, wrong)


def without_decorator(define: Callable[[], Workload], effort: Effort) -> tuple[Result, float]:
    """The same under `pyhook.enable()`. Also gives the most seconds that the run fell behind."""
    ours, plain, start = Runner(define()), Runner(define()), time.process_time()
    with pyhook.enable():
        warm_up = [ours.run(check=True)]
        while True:
            spent, best = pyhook.explain().compile_seconds, ours.best
            times = [*ours.run_for(effort.warm_up / 2, calls=2), ours.run(check=True)]
            warm_up += times
            is_quiet = pyhook.explain().compile_seconds - spent < 0.005 * effort.warm_up
            settled = is_quiet and min(times) > 0.97 * best
            if time.process_time() - start > (effort.warm_up if settled else LONGEST_WARM_UP):
                break
    ours.best, plains = math.inf, []
    for _ in range(effort.rounds):
        pyhook.wait()
        plains += plain.run_for(effort.timing / effort.rounds / 2, calls=1)
        with pyhook.enable():
            ours.run_for(effort.timing / effort.rounds / 2, calls=2)
            ours.run(check=True)
        plain.run(check=True)
    wrong, typical = difference(plain, ours, "outcome"), statistics.fmean(plains)
    if plain.workload.probe is not None and ours.workload.probe is not None:
        expected, found = Runner(plain.workload.probe), Runner(ours.workload.probe)
        expected.run(check=True)
        with pyhook.enable():
            for _ in range(PROBE_CALLS):
                found.run(check=True)
        wrong = wrong or difference(expected, found, "probe's outcome")
    result = Result(plain.best, ours.best, warm_up[0], max(warm_up), 1.0, wrong)
    return result, max(itertools.accumulate(each - typical for each in warm_up))


def _probe(plain: Workload, ours: Workload) -> str:
    if plain.probe is None or ours.probe is None:
        return ""
    expected, found = Runner(plain.probe), Runner(ours.probe, pyhook.accelerate)
    expected.run(check=True)
    for _ in range(PROBE_CALLS):
        found.run(check=True)
    return difference(expected, found, "probe's outcome")
