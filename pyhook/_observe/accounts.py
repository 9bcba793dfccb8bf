"""What a journal knows about one entry, beyond what the site does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyhook._observe.text import duration

if TYPE_CHECKING:
    from pyhook._held import Held
    from pyhook._observe.comparing import Probe


class Account:
    __slots__ = ("counted", "held", "kind", "number", "probe", "reason")

    def __init__(self, held: Held, number: int) -> None:
        self.held = held
        self.number = number
        # Why calls that match it are interpreted, when they are.
        self.kind = "trial"
        self.reason = "the interpreter was being timed against the compiled code"
        self.counted = 0  # of those calls
        self.probe: Probe | None = None

    def trial_text(self) -> str:
        compiled, interpreted = self.held.trial_ns or (0, 0)
        return f"{duration(compiled / 1e9)} compiled, {duration(interpreted / 1e9)} interpreted"

    def seconds_saved(self) -> float | None:
        """An estimate from the trial's best times, so None without a trial."""
        if self.held.trial_ns is None:
            return None
        compiled, interpreted = self.held.trial_ns
        return self.held.state.hits * (interpreted - compiled) / 1e9
