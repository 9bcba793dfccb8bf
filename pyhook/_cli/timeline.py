"""Calls over time, in bins that widen as the trace goes on."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

MOST_BINS = 200
_MOST_LANES = 500
_MOST_SPANS = 5000

Lane = TypeVar("Lane", bound=Hashable)


class Timeline(Generic[Lane]):
    def __init__(self) -> None:
        self.start, self.end = math.inf, -math.inf
        self.width = 2.0**-16  # of a bin, in seconds
        self.lanes: dict[Lane, Counter[tuple[str, int]]] = {}  # calls by event and bin
        self.spans: list[tuple[float, float, int, Lane]] = []  # the longest: seconds, then start
        self._spans_seen = 0

    def add(self, lane: Lane, event: str, time: float, calls: int) -> None:
        if not self.start <= time <= self.end:
            self._cover(time)
        if (bins := self.lanes.get(lane)) is None:
            if len(self.lanes) >= _MOST_LANES:
                return
            bins = self.lanes[lane] = Counter()
        bins[event, int(time / self.width)] += calls

    def add_span(self, lane: Lane, start: float, seconds: float) -> None:
        self._cover(start)
        self._cover(start + seconds)
        self._spans_seen += 1
        push = heapq.heappush if len(self.spans) < _MOST_SPANS else heapq.heappushpop
        push(self.spans, (seconds, start, self._spans_seen, lane))

    def _cover(self, time: float) -> None:
        self.start, self.end = min(self.start, time), max(self.end, time)
        factor = 1
        while self.end - self.start > MOST_BINS * self.width * factor:
            factor *= 2
        if factor > 1:
            self.width *= factor
            for lane, bins in self.lanes.items():
                self.lanes[lane] = merged = Counter[tuple[str, int]]()
                for (event, index), calls in bins.items():
                    merged[event, index // factor] += calls
