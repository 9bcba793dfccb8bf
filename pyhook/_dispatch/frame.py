"""The call that a compiler is asked about."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter_ns
from typing import Any, Literal, NamedTuple

from pyhook._call import Call, split_arguments
from pyhook._errors import CannotGuard, type_name
from pyhook._process import forks
from pyhook.guards import GuardNodeBase


class Recording(NamedTuple):
    """One watched run: its result, guards on all that it read, and its side effects."""

    result: Any
    guards: list[GuardNodeBase]
    effects: list[str]


class Outcome(NamedTuple):
    result: Any
    error: BaseException | None


class OriginalCall:
    """The real call, which a compiler may run once. Its outcome then goes to the caller."""

    def __init__(
        self, call: Call, around: Callable[[bool], AbstractContextManager[object]] = nullcontext
    ) -> None:
        self._call = call
        self._around = around
        self.may_run = True
        self.holds_signals = False  # from the end of the run until the entry has been made
        self.as_on_entry: Callable[[], AbstractContextManager[None]] = nullcontext
        """Takes back the run's writes for a while, if a back end makes them again on a hit."""
        self.outcome: Outcome | None = None
        self.nanoseconds = 0  # that it took to return

    def require_unrun(self) -> None:
        if not self.may_run:
            raise RuntimeError("record() runs the call, so only once, and only while compiling")

    def run(self) -> Any:
        self.require_unrun()
        self.may_run = False
        args, kwargs = split_arguments(self._call.code, self._call.arguments)
        with self._around(self.holds_signals):
            try:
                start = perf_counter_ns()
                self.outcome = Outcome(self._call.function(*args, **kwargs), None)
                self.nanoseconds = perf_counter_ns() - start
            except BaseException as error:
                self.outcome = Outcome(None, error)
                raise
        return self.outcome.result

    def close(self) -> None:
        # An exception's traceback leads back here, so the outcome must not be kept.
        self.may_run, self.outcome, self._around = False, None, nullcontext
        self.as_on_entry = nullcontext


class Scan:
    """The state that a scan of the bytecode finds, as it was when the scan was first taken."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._inferred: Any = None
        self.was_used = False

    def take(self) -> int:
        """Gives the number of reads that the scan took."""
        if self._inferred is None:
            with forks.postponed():
                from pyhook._inference.scan.scanner import scan
                from pyhook._libraries.rule_book import rule_book

                rules = rule_book()
            self._inferred = scan(self._call, rules)
        return int(self._inferred.reads)

    def guards(self, scalars: str = "value", shapes: str = "static") -> list[GuardNodeBase]:
        self.was_used = True
        self.take()
        return list(self._inferred.nodes(scalars, shapes))

    def guards_so_far(self) -> list[GuardNodeBase]:
        """The loosest guards that the scan can give, if it has been taken. This is no use of it."""
        try:
            return [] if self._inferred is None else list(self._inferred.nodes("type", "dynamic"))
        except CannotGuard:
            return []


class Frame:
    """A call, with its parameters bound. It is safe to keep."""

    __module__ = "pyhook"

    def __init__(self, call: Call, original: OriginalCall, scan: Scan, site: Any) -> None:
        self.function, self.f_code, self.arguments = call
        self.f_globals: dict[str, Any] = call.function.__globals__
        self.f_builtins = call.builtins
        self.f_locals = call.parameters()
        for name, cell in zip(call.code.co_freevars, call.function.__closure__ or (), strict=False):
            try:
                self.f_locals[name] = cell.cell_contents
            except ValueError:  # The variable has not been assigned yet.
                continue
        self._call = call
        self._original = original
        self._scan = scan
        self._site = site

    def __repr__(self) -> str:
        return f"<pyhook.Frame of {self.f_code.co_qualname}>"

    def record(self) -> Recording:
        """Runs this call once, watching it. That run is the call: no target or fallback follows."""
        self._original.require_unrun()
        with forks.postponed():
            from pyhook._inference.record.call_recorder import CallRecorder
            from pyhook._libraries.rule_book import rule_book

            recorder = CallRecorder(self._call, rule_book())
        result = recorder.run(self._original.run)
        recorder.guard_result(result)
        return Recording(result, recorder.guards(), list(map(str, recorder.effects)))


def infer(
    frame: Frame,
    *,
    scalars: Literal["value", "type"] = "value",
    shapes: Literal["static", "dynamic"] = "static",
) -> list[GuardNodeBase]:
    """Guard nodes on the arguments, and on all outside state that the function's code can read.

    `scalars="type"` and `shapes="dynamic"` loosen the guards on the arguments. Raises
    `CannotGuard` where no guards would be sound.
    """
    if not isinstance(frame, Frame):
        raise TypeError(f"frame: expected a pyhook.Frame, got {type_name(frame)}")
    return frame._scan.guards(scalars, shapes)
