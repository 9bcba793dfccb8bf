"""What a journal knows about one entry."""

from __future__ import annotations

from pyhook import _core
from pyhook.guards._nodes import Check

BEING_TIMED = "trial", "the interpreter was being timed against the compiled code"


class EntryStats:
    def __init__(
        self, native: _core.Box, checks: list[Check], origin: str, number: int, seconds: float
    ) -> None:
        self.native = native
        self.checks = checks
        self.origin = origin  # "compiled", "refused", "skipped" or "waiting"
        self.number = number
        self.seconds = seconds  # that the compiler took
        # These two say why calls that match it are interpreted, when they are.
        self.kind, self.reason = BEING_TIMED
        self.reported = 0  # how many of those calls have become events

    def seconds_saved(self) -> float | None:
        """By hits that are like calls which were timed both ways. None if no call was."""
        state = _core.entry_state(self.native)
        return state.saved_ns / 1e9 if state.is_measured else None
