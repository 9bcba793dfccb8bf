"""Where a whole program's time went, and what `explain()` makes of that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.journal import Report
from pyhook._diagnostics.lines import LineNote, blame, holding_back, lines_in
from pyhook._diagnostics.wording import as_html
from pyhook._text import counted, duration, one_line, title

_MOST_SHOWN = 10
_UNSAMPLED = 1e-3  # seconds, which a function with no samples is taken to have run
NOTHING = """\
pyhook has seen nothing run yet. Run the slow part in one of these ways, then ask again:
  call pyhook.enable() at the top of the program, or %load_ext pyhook in a notebook
  start the program with: pyhook run --auto script.py
  put @pyhook.accelerate on the slow function"""


class HotSpot(NamedTuple):
    function: str
    file: str
    line: int
    seconds: float  # that were sampled in it; zero if it was not sampled
    native_seconds: float  # the part of those in compiled code
    state: str  # "compiled", or a short phrase that says why it is interpreted
    lines: tuple[LineNote, ...] = ()


Profile = tuple[float, float, list[HotSpot]]  # seconds sampled in all, and spent compiling

sources: list[Callable[[], Profile]] = []
"""Whatever samples the program adds itself here.

Each may be called on any thread, and counts from the start of its process, or from the fork.
"""
reporters: list[Callable[[], list[Report]]] = []
"""These give the functions that have a cache, for a trace."""


class ProgramExplanation(NamedTuple):
    """The program at one moment. `spots` has every function, the hottest first."""

    seconds: float
    compile_seconds: float
    spots: tuple[HotSpot, ...]

    def __repr__(self) -> str:
        if not self.spots and not self.seconds:
            return NOTHING
        rows = [*self._rows(), *blame(self.holding_back())]
        return "\n  ".join([self.headline(), *rows])

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and text in str(self)

    def _repr_html_(self) -> str:
        return as_html(str(self))

    def headline(self) -> str:
        compiling = f"compiling took {duration(self.compile_seconds)}"
        if not self.seconds:
            return f"{counted(len(self.spots), 'function')}, not timed; {compiling}"
        native = min(sum(spot.native_seconds for spot in self.spots) / self.seconds, 1)
        return f"{duration(self.seconds)} sampled, {native:.0%} of it in compiled code; {compiling}"

    def holding_back(self) -> list[LineNote]:
        """Weights compare only within a function, so each line gets a share of its time."""
        shares = []
        for spot in self.spots:
            total = sum(each.weight for each in spot.lines) or 1
            scale = (spot.seconds or _UNSAMPLED) / total
            shares += [each._replace(weight=each.weight * scale) for each in spot.lines]
        return holding_back(shares)

    def _rows(self) -> Iterator[str]:
        shown = self.spots[:_MOST_SHOWN]
        names = [one_line(title(*spot[:3]), 60) for spot in shown]
        width = max(map(len, names), default=0)
        if not shown:
            yield "no function has run for long enough to be worth compiling"
        elif self.seconds:
            yield f"{'time':>7} {'share':>5} {'native':>6}  function"
        for spot, name in zip(shown, names, strict=True):
            times = " " * 22 if self.seconds else ""
            if self.seconds and spot.seconds:
                share, native = spot.seconds / self.seconds, spot.native_seconds / spot.seconds
                times = f"{duration(spot.seconds):>7} {share:>5.0%} {native:>6.0%}  "
            yield f"{times}{name:{width}}  {one_line(spot.state, 120)}"
        if len(self.spots) > len(shown):
            yield f"and {len(self.spots) - len(shown):,} more"


def explain_program(reports: Iterable[Report]) -> ProgramExplanation:
    """`reports` are those of the functions that have a cache, each with its children."""
    called = [each for each in reports if any(each.stats)]
    called.sort(key=lambda each: (not each.stats.compiles, -each.stats.hits - each.stats.fallbacks))
    parts = [part for each in called for part in each.with_children()]
    cached = 0.0, sum(each.journal.tally.seconds for each in parts), list(map(_spot, called))
    return combined([*profiles(), cached])


def profiles() -> list[Profile]:
    return [source() for source in sources[:]]


def combined(parts: Iterable[Profile]) -> ProgramExplanation:
    """Sums the times of each function. Its state is that from the profile in which it ran most."""
    seconds, compiling, found = 0.0, 0.0, list[HotSpot]()
    for sampled, compiled, spots in parts:
        seconds, compiling = seconds + sampled, compiling + compiled
        found += spots
    merged: dict[tuple[str, str, int], HotSpot] = {}
    for spot in sorted(found, key=lambda each: -each.seconds):
        if (first := merged.get(spot[:3])) is not None:
            spot = first._replace(
                seconds=first.seconds + spot.seconds,
                native_seconds=first.native_seconds + spot.native_seconds,
                lines=first.lines or spot.lines,
            )
        merged[spot[:3]] = spot
    ranked = sorted(merged.values(), key=lambda each: -each.seconds)
    return ProgramExplanation(seconds, compiling, tuple(ranked))


def state_of(stats: Stats, reason: str) -> str:
    """For a function with a cache. `reason` is the usual one for its fallbacks, if there is any."""
    parts = [f"compiled, {counted(stats.hits, 'hit')}"] * bool(stats.compiles or stats.hits)
    parts += [f"{counted(stats.fallbacks, 'call')} interpreted: {reason}"] * bool(reason)
    return "; ".join(parts) or "not compiled"


def _spot(report: Report) -> HotSpot:
    journal = report.journal
    journal.flush()
    fallbacks = [e for e in journal.tally.recent() if e.event == "fallback" and e.kind != "trial"]
    usual = max(fallbacks, key=lambda event: event.times, default=None)
    state = state_of(report.stats, usual.reason if usual else "")
    return HotSpot(*journal.function, 0.0, 0.0, state, lines_in(report.notes))
