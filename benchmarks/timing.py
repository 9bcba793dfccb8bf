"""The timing method and the table that every benchmark shares."""

import statistics
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any

import pyhook

LEAST_HITS = 0.95
_LOOP_SECONDS = 0.002


def best_ns(
    statements: Mapping[str, str], namespace: dict[str, Any], seconds: float = 1.5
) -> dict[str, float]:
    """Nanoseconds per statement: the best of many short, interleaved loops, less an empty loop."""
    timers = {
        label: timeit.Timer(statement, globals=namespace)
        for label, statement in {**statements, "": "pass"}.items()
    }
    counts = {label: _loop_count(timer) for label, timer in timers.items()}
    best = dict.fromkeys(timers, float("inf"))
    deadline = timeit.default_timer() + seconds
    rounds = 0
    while rounds < 5 or timeit.default_timer() < deadline:
        for label, timer in timers.items():
            best[label] = min(best[label], timer.timeit(counts[label]) / counts[label])
        rounds += 1
    return {label: (best[label] - best[""]) * 1e9 for label in statements}


def _loop_count(timer: timeit.Timer) -> int:
    timer.timeit(1)  # may compile
    count = 1
    while min(timer.repeat(3, count)) < _LOOP_SECONDS:  # one may be held up by another process
        count *= 2
    return count


def best_seconds(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """For long calls: the least process time of each, interleaved."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for label, run in runs.items():
            start = time.process_time()
            run()
            best[label] = min(best[label], time.process_time() - start)
    return best


def count_hits(function: Any) -> Callable[[], float]:
    """Gives a function that tells what share of the calls from now on were hits."""
    before = pyhook.stats(function)

    def share() -> float:
        hits, misses, _, fallbacks, _ = (
            new - old for new, old in zip(pyhook.stats(function), before, strict=True)
        )
        return hits / max(hits + misses + fallbacks, 1)

    return share


class Report:
    """Prints each figure beside its target. `finish` exits with 1 if one was missed."""

    def __init__(self, title: str = "") -> None:
        self._missed = 0
        if title:
            print(f"\n{title}")

    def row(
        self,
        case: str,
        measured: float,
        *,
        at_most: float | None = None,
        at_least: float | None = None,
        hits: float | None = None,
        detail: str = "",
    ) -> None:
        """A figure that was reached with too few `hits` does not count, whatever its value."""
        if at_most is not None:
            target, met = f"<= {at_most:g}", measured <= at_most
        elif at_least is not None:
            target, met = f">= {at_least:g}", measured >= at_least
        else:
            target, met = "", True
        if hits is not None:
            met = met and hits >= LEAST_HITS
            detail = f"{detail}; {hits:.1%} hits".removeprefix("; ")
        self._missed += not met
        status = "MISSED" if not met else "ok" if target else ""
        print(f"  {case:<76} {measured:>9.2f} {target:<8} {status:<6} {detail}", flush=True)

    def headline(self, case: str, speed_ups: Mapping[str, float]) -> None:
        """The geometric mean over every program, with the worst beside it."""
        worst = min(speed_ups, key=speed_ups.__getitem__)
        mean = statistics.geometric_mean(speed_ups.values())
        detail = f"worst {speed_ups[worst]:.2f} ({worst})"
        self.row(f"{case}: geometric mean of {len(speed_ups)}", mean, detail=detail)

    def finish(self) -> None:
        sys.exit(1 if self._missed else 0)
