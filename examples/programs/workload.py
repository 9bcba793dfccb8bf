"""A program as something to call, time and check. PyPy imports this too, so it needs no package."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .fingerprint import fingerprint


class Workload(NamedTuple):
    function: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]] = tuple  # untimed; also resets what a call changes
    state: Callable[[], Any] = tuple  # what a call computed, beside its result and its arguments
    returns_a_time: bool = False
    checks_arguments: bool = True  # False if they hold a clock, an address or a running iterator
    is_lazy: bool = False  # Its result is an iterator, which the timed call runs to the end.
    probe: Workload | None = None  # a second call, for a result that the first throws away


def given(function: Callable[..., Any], *arguments: Any) -> Workload:
    """For a function that leaves its arguments as they were, so that each call can share them."""
    return Workload(function, lambda: arguments)


def load(file: Path) -> Any:
    """A fresh copy of a module, so that each contender has its own globals."""
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Runner:
    """Calls a workload, and keeps the best time and a fingerprint of each different outcome."""

    def __init__(self, workload: Workload, decorate: Callable[[Any], Any] | None = None) -> None:
        self.workload = workload
        self.function = decorate(workload.function) if decorate else workload.function
        self.best = math.inf
        self.outcomes: set[str] = set()

    def run(self, check: bool = False) -> float:
        """The process time of one call. The call after a checked one is slowed by page faults."""
        workload = self.workload
        arguments = workload.arguments()
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            start = time.process_time()
            result = self.function(*arguments)
            if workload.is_lazy:
                result = list(result)
            seconds = time.process_time() - start
        self.best = min(self.best, seconds)
        if check:
            result = type(result) if workload.returns_a_time else result
            changed = arguments if workload.checks_arguments else ()
            self.outcomes.add(fingerprint((result, changed, workload.state(), printed.getvalue())))
        return seconds

    def run_for(self, seconds: float, calls: int) -> list[float]:
        """The times of at least so many calls, which take at least so long with their set-up."""
        deadline = time.process_time() + seconds
        times: list[float] = []
        while len(times) < calls or time.process_time() < deadline:
            times.append(self.run())
        return times


def difference(plain: Runner, ours: Runner, what: str) -> str:
    if len(plain.outcomes) != 1:
        return f"the interpreter's own {what} varies"
    return "" if ours.outcomes == plain.outcomes else f"the {what} is not the interpreter's"
