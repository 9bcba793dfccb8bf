"""What a journal knows about one entry."""

from __future__ import annotations

from pyhook import _core
from pyhook._text import duration
from pyhook.guards._nodes import Check


class EntryStats:
    def __init__(
        self, native: _core.Box, checks: list[Check], origin: str, number: int, seconds: float
    ) -> None:
        self.native = native
        self.checks = checks
        self.origin = origin  # "compiled", "refused" or "skipped"
        self.number = number
        self.seconds = seconds  # that the compiler took
        # These two say why calls that match it are interpreted, when they are.
        self.kind = "trial"
        self.reason = "the interpreter was being timed against the compiled code"
        self.reported = 0  # how many of those calls have become events
        self.trial_ns: tuple[int, int] | None = None  # the best times: compiled, interpreted

    def trial_text(self) -> str:
        compiled, interpreted = self.trial_ns or (0, 0)
        return f"{duration(compiled / 1e9)} compiled, {duration(interpreted / 1e9)} interpreted"

    def seconds_saved(self) -> float | None:
        """An estimate from the trial's best times, so None without a trial."""
        if self.trial_ns is None:
            return None
        compiled, interpreted = self.trial_ns
        return _core.entry_state(self.native).hits * (interpreted - compiled) / 1e9
