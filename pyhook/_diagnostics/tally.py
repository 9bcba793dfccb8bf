"""Counts of one function's events, and the latest of them, in bounded memory."""

from collections import Counter

from pyhook._diagnostics.events import Event

MOST_RECENT = 32


class Tally:
    def __init__(self) -> None:
        self.counts: dict[tuple[str, str], int] = {}  # by event and kind
        self.seconds = 0.0  # in the compiler
        # An event that repeats is kept once, so that it does not push the others out.
        self._recent: dict[object, tuple[Event, int]] = {}

    def add(self, event: Event, *, remember: bool = True) -> None:
        key = event.event, event.kind
        # Threads switch only at calls, and `+=` makes none here, so no count is lost.
        self.counts.setdefault(key, 0)
        self.counts[key] += event.times
        self.seconds += event.seconds
        if remember:
            recent, same = self._recent, (*event[:6], event.caller)
            recent[same] = event, recent.pop(same, (event, 0))[1] + event.times
            if len(recent) > MOST_RECENT:
                for oldest in list(recent)[:-MOST_RECENT]:
                    recent.pop(oldest, None)

    def kinds(self, name: str) -> Counter[str]:
        """How often each kind of this event has happened."""
        return Counter(
            {kind: n for (event, kind), n in self.counts.copy().items() if event == name}
        )

    def recent(self) -> list[Event]:
        return [event._replace(times=times) for event, times in self._recent.copy().values()]
