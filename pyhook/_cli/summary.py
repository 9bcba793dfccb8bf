"""A trace, summed by function and by reason. Its size has limits; the totals stay exact."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from pyhook._cli.reading import Record
from pyhook._cli.timeline import Timeline
from pyhook._diagnostics import advice
from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.program import HotSpot, ProgramExplanation, combined, state_of
from pyhook._text import Where, one_line, title

MOST_FUNCTIONS = 20_000
MOST_REASONS = 10_000
_MOST_SOURCES = 50_000
_MOST_ADVICE = 200
_MOST_MARKED = 100_000  # lines
_MOST_PENDING = 10_000
# Every compiled function has events of these kinds, so they rank last.
_EXPECTED = ("no_entry", "trial")


@dataclass(slots=True, eq=False)
class Reason:
    """Misses that one expression caused in one way, or fallbacks with one cause."""

    function: Function
    example: Record
    count: int = 0
    seconds: float = 0.0  # in the compiler, after these misses

    @property
    def text(self) -> str:
        return one_line(self.example.reason)

    @property
    def remedy(self) -> str:
        example = self.example
        if example.event == "miss":
            return advice.for_miss(example.kind, example.expression)
        return advice.for_fallback(example.kind)

    def rank(self) -> tuple[bool, int, bool, float]:
        """In a tie a fallback ranks above a miss, since it says why the miss compiled nothing."""
        return (
            self.example.kind in _EXPECTED,
            -self.count,
            self.example.event == "miss",
            -self.seconds,
        )


@dataclass(slots=True, eq=False)
class Function:
    title: str
    where: Where
    name: str = ""
    hits: int = 0
    misses: int = 0
    fallbacks: int = 0
    compiles: int = 0
    seconds: float = 0.0
    reasons: dict[tuple[str, str, str], Reason] = field(default_factory=dict)

    def top_reason(self) -> Reason | None:
        return min(self.reasons.values(), key=Reason.rank, default=None)

    def spot(self) -> HotSpot:
        reasons = [each for each in self.reasons.values() if each.example.event == "fallback"]
        usual = min(reasons, key=Reason.rank, default=None)
        reason = usual.text if usual and usual.example.kind not in _EXPECTED else ""
        stats = Stats(self.hits, self.misses, self.compiles, self.fallbacks)
        return HotSpot(self.name, *self.where, 0.0, 0.0, state_of(stats, reason))


class Summary:
    def __init__(self, records: Iterable[Record]) -> None:
        self.timeline: Timeline[Function] = Timeline()
        self.sources: dict[Where, str] = {}
        self.advice: dict[str, None] = {}
        self.processes: set[int] = set()
        self._functions: dict[tuple[str, str, int], Function] = {}
        self._others = Function("(other functions)", ("", 0), "(other functions)")
        self._reason_count = 0
        self._last_miss: dict[tuple[int, int, Function], Reason] = {}
        # A later line of a profile replaces an earlier one of the same process.
        self._sampled: dict[int, tuple[float, float]] = {}
        self._spots: dict[tuple[int, str, str, int], HotSpot] = {}
        self._marked = 0
        for record in records:
            if record.sampled or record.spot:
                self._add_profile(record)
            elif record.event == "source":
                if len(self.sources) < _MOST_SOURCES:
                    self.sources[_short(record.file), record.line] = one_line(record.reason, 300)
            elif record.event != "start":
                self._add(record)

    def functions(self) -> list[Function]:
        """The functions that were called. Those with the most misses and fallbacks come first."""
        called = [f for f in self._functions.values() if f.hits or f.misses or f.fallbacks]
        return sorted(called, key=lambda f: (-f.misses - f.fallbacks, -f.hits, f.title))

    def reasons(self) -> list[Reason]:
        found = (reason for each in self._functions.values() for reason in each.reasons.values())
        return sorted(found, key=Reason.rank)

    def program(self) -> ProgramExplanation:
        """What `explain()` would say, for all the processes together."""
        functions = self.functions()
        cached = {(spot := each.spot())[:3]: spot for each in functions}
        spots = [
            spot._replace(state=spot.state or cached.get(spot[:3], spot).state)
            for spot in self._spots.values()
        ]
        totals = [(*each, list[HotSpot]()) for each in self._sampled.values()]
        compiling = sum(each.seconds for each in functions)
        return combined([*totals, (0.0, compiling, [*spots, *cached.values()])])

    def quoted(self, where: Where) -> str:
        return self.sources.get((_short(where[0]), where[1]), "")

    def _add_profile(self, record: Record) -> None:
        if len(self.processes) < _MOST_PENDING:
            self.processes.add(record.pid)
        if record.sampled and record.pid in self.processes:
            self._sampled[record.pid] = record.sampled
        if spot := record.spot:
            spot = spot._replace(function=spot.function[:200], file=_short(spot.file))
            key = record.pid, *spot[:3]
            if earlier := self._spots.pop(key, None):
                self._marked -= len(earlier.lines)
            if self._marked + len(spot.lines) > _MOST_MARKED:
                spot = spot._replace(lines=())
            if len(self._spots) < MOST_FUNCTIONS:
                self._spots[key] = spot
                self._marked += len(spot.lines)

    def _add(self, record: Record) -> None:
        function, event = self._function_of(record), record.event
        if len(self.processes) < _MOST_PENDING:
            self.processes.add(record.pid)
        if event == "hit":
            function.hits += record.times
        elif event == "miss":
            function.misses += record.times
            if len(self._last_miss) >= _MOST_PENDING:
                self._last_miss.clear()
            self._last_miss[record.pid, record.thread, function] = self._count(function, record)
        elif event == "fallback":
            function.fallbacks += record.times
            self._count(function, record)
        elif event == "compile" or event == "refusal":
            function.compiles += event == "compile"
            function.seconds += record.seconds
            if cause := self._last_miss.pop((record.pid, record.thread, function), None):
                cause.seconds += record.seconds
            self.timeline.add_span(function, record.time - record.seconds, record.seconds)
            return
        else:
            if event == "advice" and len(self.advice) < _MOST_ADVICE:
                self.advice[f"{function.title} {one_line(record.reason)}"] = None
            return
        self.timeline.add(function, event, record.time, record.times)

    def _function_of(self, record: Record) -> Function:
        key = record.function[:200], _short(record.file), record.line
        if (function := self._functions.get(key)) is None:
            if len(self._functions) >= MOST_FUNCTIONS:
                return self._functions.setdefault(("", "", -1), self._others)
            function = self._functions[key] = Function(title(*key), key[1:], key[0])
        return function

    def _count(self, function: Function, record: Record) -> Reason:
        # Values vary from one event to the next, and so do a trial's times.
        is_by_kind = record.event == "miss" or record.kind in ("slower", "state_changed")
        subject = (record.expression if is_by_kind else record.reason)[:200]
        key = record.event, record.kind[:40], subject
        if (reason := function.reasons.get(key)) is None:
            if self._reason_count >= MOST_REASONS:
                key = record.event, "other", ""
                example = Record(record.event, 0, 0, "other reasons", kind="other")
            else:
                example = _shortened(record)
            reason = function.reasons.setdefault(key, Reason(function, example))
            self._reason_count += 1
        reason.count += record.times
        return reason


def _short(file: str) -> str:
    return file[-300:]


def _shortened(record: Record) -> Record:
    caller, read_at = (
        where and (_short(where[0]), where[1]) for where in (record.caller, record.read_at)
    )
    return Record(
        record.event, record.time, record.pid, record.reason[:2001], kind=record.kind[:40],
        caller=caller, expression=record.expression[:200], read_at=read_at,
    )  # fmt: skip
