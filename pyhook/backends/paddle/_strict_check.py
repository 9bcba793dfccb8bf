"""Strict mode: holds each lookup against the guard that SOT itself would have used."""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from pyhook import Frame, GuardMismatch
from pyhook.backends.paddle._floats import LiftedFloat
from pyhook.backends.paddle._guards import guarded_variables
from pyhook.backends.paddle._sot import guard, utils

_STRICTER = "misses that SOT's own guard would have hit"


class StrictCheck:
    """Generated code calls this before anything else."""

    def __init__(self) -> None:
        self._guard: Callable[[object], object] | None = None

    def follow(self, graph: Any, frame: object) -> None:
        with utils.switch_symbol_registry():
            self._guard = guard.make_guard(
                [
                    check
                    for variable in guarded_variables(graph)
                    if not isinstance(variable.tracker, LiftedFloat)
                    for check in variable.make_stringified_guard()
                ]
            )
        # SOT's guard rejects even the call that it was made for, if that has a NaN.
        if not self.accepts(frame):
            self._guard = None

    def accepts(self, frame: object) -> bool:
        try:
            return self._guard is not None and bool(self._guard(frame))
        except Exception:  # SOT takes an error for a miss.
            return False

    def __call__(self) -> None:
        if self._guard is not None and not self.accepts(sys._getframe(1)):
            expression = getattr(self._guard, "inlined_expr", "")
            raise GuardMismatch(f"pyhook's guards hit where SOT's own guard misses: {expression}")


class StrictChecks:
    """Owns the strict checks of one compiler, by the code that was translated."""

    def __init__(self) -> None:
        self._by_code: dict[CodeType, list[StrictCheck]] = {}

    def for_miss(self, frame: Frame, notes: dict[str, Any]) -> StrictCheck:
        """SOT's guards check less than ours, so a hit of theirs is counted and is no error."""
        earlier = self._by_code.setdefault(frame.f_code, [])
        stricter = any(check.accepts(frame) for check in earlier)
        notes[_STRICTER] = notes.get(_STRICTER, 0) + stricter
        earlier.append(StrictCheck())
        return earlier[-1]
