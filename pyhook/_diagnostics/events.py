"""What can happen to a function. docs/trace-format.md lists the kinds of each event."""

from typing import Literal, NamedTuple

from pyhook._text import Where, title
from pyhook.guards._differences import Difference

TRACE_FORMAT, TRACE_VERSION = "pyhook-trace", 1
TRACE_VARIABLE = "PYHOOK_TRACE"
# This lists the traces that parent processes have open, one path on each line.
INHERITED_VARIABLE = "_PYHOOK_INHERITED_TRACES"

EventName = Literal["hit", "miss", "compile", "refusal", "fallback", "trial", "drop", "advice"]

_MOST_DIFFERENCES_SAID = 10
_VERBS = {
    "miss": "missed: ",
    "refusal": "could not be compiled: ",
    "fallback": "fell back: ",
    "drop": "dropped ",
}


class Function(NamedTuple):
    name: str
    file: str
    line: int


def listed(differences: tuple[Difference, ...]) -> str:
    more = len(differences) - _MOST_DIFFERENCES_SAID
    parts = map(str, differences[:_MOST_DIFFERENCES_SAID])
    return "; ".join(parts) + (f"; and {more} more" if more > 0 else "")


class Event(NamedTuple):
    function: str
    file: str
    line: int
    event: EventName
    kind: str
    reason: str
    times: int = 1
    caller: Where | None = None
    differences: tuple[Difference, ...] = ()
    entry: int | None = None  # its number among the function's entries
    seconds: float = 0.0  # that the compiler took

    @property
    def message(self) -> str:
        return _VERBS.get(self.event, "") + self.reason

    def __str__(self) -> str:
        return f"{title(self.function, self.file, self.line)} {self.message}"
