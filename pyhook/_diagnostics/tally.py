"""Counts of one function's events, and the latest of them, in bounded memory."""

from __future__ import annotations

from pyhook._diagnostics.events import Event

MOST_RECENT = 32


class Tally:
    __slots__ = ("_recent", "counts", "seconds")

    def __init__(self) -> None:
        self.counts: dict[tuple[str, str], int] = {}  # by event and kind
        self.seconds = 0.0  # in the compiler
        # An event that repeats is kept once, so that it does not push the others out.
        self._recent: dict[object, tuple[Event, int]] = {}

    def add(self, event: Event, *, remember: bool = True) -> None:
        key = event.event, event.kind
        # No call comes between the read and the write, so no other thread does.
        self.counts.setdefault(key, 0)
        self.counts[key] += event.times
        self.seconds += event.seconds
        if remember:
            recent, same = self._recent, (*event[:6], event.caller)
            recent[same] = event, recent.pop(same, (event, 0))[1] + event.times
            if len(recent) > MOST_RECENT:
                for oldest in list(recent)[:-MOST_RECENT]:
                    recent.pop(oldest, None)

    def kinds(self, what: str) -> dict[str, int]:
        """The commonest first."""
        counts = sorted(self.counts.copy().items(), key=lambda item: -item[1])
        return {kind: count for (event, kind), count in counts if event == what}

    def recent(self) -> list[Event]:
        return [event._replace(times=times) for event, times in self._recent.copy().values()]
