"""When a compile is put off, since it would not be repaid yet."""

from __future__ import annotations

from pyhook._errors import Refusal
from pyhook._text import duration

WORTH_A_COMPILE = 0.1  # seconds in the interpreter, which is about what a small compile takes
_FEW_CALLS = 8  # An entry that dies before this many has not repaid its compile.
_MOST_WASTED_IN_A_ROW = 4
_WAIT_FOR_EACH_WASTED_SECOND = 4
_MOST_KINDS = 8


class NotYet(Refusal):
    """Calls are interpreted until they have taken this many seconds in all."""

    kind = "waiting"

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(f"{cause}, so it is compiled only after running for {duration(seconds)}")
        self.seconds = seconds


class Patience:
    def __init__(self) -> None:
        self.is_hot = False  # It has run long enough to repay a compile.
        self._waits = 0
        self._wasted_in_a_row = 0
        self._wasted_seconds = 0.0

    def note_death(self, calls: int, compile_seconds: float) -> None:
        if calls < _FEW_CALLS:
            self._wasted_in_a_row += 1
            self._wasted_seconds += compile_seconds
        else:
            self._wasted_in_a_row, self._wasted_seconds = 0, 0.0

    def require_lasting_entries(self) -> None:
        """An entry that dies frees its place, so `max_entries` would never end such compiles."""
        if self._wasted_in_a_row >= _MOST_WASTED_IN_A_ROW:
            seconds = max(WORTH_A_COMPILE, _WAIT_FOR_EACH_WASTED_SECOND * self._wasted_seconds)
            raise NotYet("its entries keep dying with the objects that they guard", seconds)

    def begin_wait(self) -> bool:
        """Whether this wait is to cover all calls, and not just those of the kind at hand."""
        self._waits += 1
        return self._waits > _MOST_KINDS

    def end_wait(self) -> None:
        self.is_hot, self._waits = True, 0
        self._wasted_in_a_row = min(self._wasted_in_a_row, _MOST_WASTED_IN_A_ROW - 1)
