"""What `explain` gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pyhook import _core
from pyhook._diagnostics import program
from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.entry_stats import EntryStats
from pyhook._diagnostics.events import Event
from pyhook._diagnostics.journal import Report
from pyhook._diagnostics.lines import NOTE, LineNote, blame, holding_back, hottest, lines_in, places
from pyhook._diagnostics.wording import as_html, as_written
from pyhook._text import counted, duration, one_line, place, title
from pyhook.guards._show import show
from pyhook.guards._tree import draw

SCREEN = 25  # lines
_LONGEST_LINE = 300
_MOST_EVENTS, _MOST_ADVICE, _MOST_NOTES = 4, 2, 6
_MOST_IN_NOTEBOOK = 200_000  # characters of detail
_TOLD_BY_LINES = ("generic operations", "exits to the interpreter")  # notes
_LATER_SECONDS = "later_compile_seconds"  # the note of a back end whose targets compile
_LISTED = {"miss": "misses", "fallback": "fallbacks", "refusal": "refusals", "drop": "drops"}


@dataclass(frozen=True)
class EntrySummary:
    number: int
    state: str  # "compiled", "on trial", "slower", "refused" or "skipped"
    reason: str  # why calls that match it are interpreted, if they are
    hits: int
    fallbacks: int
    compile_seconds: float
    saved_seconds: float | None
    guards: tuple[str, ...]
    polled: int  # guards on outside state that every hit has to run

    def __str__(self) -> str:
        parts = [self.state, counted(self.hits, "hit")]
        if self.fallbacks:
            parts.append(counted(self.fallbacks, "fallback"))
        parts.append(counted(len(self.guards), "guard"))
        if self.polled:
            parts[-1] += f" ({self.polled:,} polled)"
        parts.append(f"{duration(self.compile_seconds)} in the compiler")
        return f"{self.number}: {', '.join(parts)}" + f": {self.reason}" * bool(self.reason)


class Text(str):
    """A prompt or a notebook shows it as `print` would."""

    __slots__ = ()
    __repr__ = str.__str__


@dataclass(frozen=True, repr=False)
class Explanation:
    """A function at one moment, as text and numbers. Counts and times include its `children`."""

    function: str
    file: str
    line: int
    stats: Stats
    compile_seconds: float
    saved_seconds: float | None  # None unless it was measured
    misses: dict[str, int]  # These four count events by kind.
    fallbacks: dict[str, int]
    refusals: dict[str, int]
    drops: dict[str, int]
    entries: tuple[EntrySummary, ...]
    tree: str
    recent: tuple[Event, ...]
    advice: tuple[str, ...]
    notes: dict[str, object]
    children: tuple[Explanation, ...]  # submodules, resume functions, or a site per compiler
    lines: tuple[LineNote, ...] = ()
    spot: program.HotSpot | None = None  # what sampling has found, under `enable()`

    def __str__(self) -> str:
        """What matters most comes first. Notes, entries and guards follow if there is room."""
        family = list(self._family())
        lines = [
            *self._time(),
            *self._compiled(family),
            *blame(holding_back(line for each in family for line in each.lines)),
            *["; ".join(self._counts())] * any(self._counts()),
            *_section("advice", [x for each in family for x in each.advice][:_MOST_ADVICE]),
            *_section("recent", list(map(recent_line, self._latest(family)))),
        ]
        notes = dict.fromkeys(x for each in family for x in each._notes(_TOLD_BY_LINES))
        lines += list(notes)[: max(min(SCREEN - 2 - len(lines), _MOST_NOTES), 0)]
        rest = [*_section("entries", list(map(str, self.entries))), *self._guards()]
        if len(lines) + len(rest) <= SCREEN - 2:
            lines += rest
        if any(self.stats):
            entries = [entry for each in family for entry in each.entries]
            guards = counted(sum(len(each.guards) for each in entries), "guard")
            lines.append(
                f".details has it all: {counted(len(entries), 'entry', 'entries')}, {guards}"
            )
        return "\n  ".join(one_line(line, _LONGEST_LINE) for line in [self._headline(), *lines])

    __repr__ = __str__

    @property
    def details(self) -> str:
        """Everything: each slow line, entry, guard and recent event, and all the children."""
        slow = [each for each in self.lines if each.kind != "native"]
        lines = [
            *self._time(),
            *self._counts(),
            *self._notes(),
            *_section("lines", [one_line(f"{place(each[:2])} {each.reason}") for each in slow]),
            *_section("advice", list(self.advice)),
            *_section("entries", list(map(str, self.entries))),
            *self._guards(),
            *_section("recent", list(map(recent_line, self.recent))),
        ]
        for child in self.children:
            lines += ["", *child.details.split("\n")]
        return Text("\n".join([self._headline(), *(f"  {line}".rstrip() for line in lines)]))

    def __contains__(self, text: str) -> bool:
        return text in self.details or text in str(self)

    def _repr_html_(self) -> str:
        details = self.details
        if len(details) > _MOST_IN_NOTEBOOK:
            details = f"{details[:_MOST_IN_NOTEBOOK]}\n... and more, in .details"
        return as_html(str(self), details)

    def _family(self) -> Iterator[Explanation]:
        yield self
        for child in self.children:
            yield from child._family()

    def _headline(self) -> str:
        name = title(self.function, self.file, self.line) if self.file else one_line(self.function)
        hits, misses, compiles, fallbacks, _ = self.stats
        if not any(self.stats) and self.spot:
            return f"{name}: {one_line(self.spot.state)}"
        if not any(self.stats):
            return f"{name}: no call has reached pyhook since it was made or reset"
        return (
            f"{name}: {counted(hits, 'hit')}, {counted(misses, 'miss', 'misses')}, "
            f"{counted(compiles, 'compile')}, {counted(fallbacks, 'fallback')}"
        )

    def _time(self) -> Iterator[str]:
        parts = []
        if self.spot and (seconds := self.spot.seconds):
            share = self.spot.native_seconds / seconds
            parts.append(f"{duration(seconds)} sampled, {share:.0%} of it in compiled code")
        if self.compile_seconds:
            parts.append(f"compiling took {duration(self.compile_seconds)}")
        if (saved := self.saved_seconds) is not None:
            verb = "saved" if saved >= 0 else "lost"
            parts.append(f"hits have {verb} about {duration(abs(saved))}")
        if parts:
            yield "; ".join(parts)

    def _compiled(self, family: list[Explanation]) -> Iterator[str]:
        lines = [line for each in family for line in each.lines]
        if hot := hottest(lines):
            yield f"hot: {hot}"
        if lines:
            # Machine code that has lost to the interpreter does not run.
            running = [x for x in family if not x.entries or not all(e.reason for e in x.entries)]
            native = [line for each in running for line in each.lines if line.kind == "native"]
            text = f"native: {len(native):,} of {counted(len(lines), 'line')}"
            if not any(each.lines for each in running):
                text = "native: nothing, as its calls are left to the interpreter"
            yield f"{text}, {places(native)}" if native else text
        if parts := family[1:]:
            compiled = sum(bool(each.stats.compiles) for each in parts)
            yield f"compiled: {compiled:,} of its {counted(len(parts), 'part')}"

    def _counts(self) -> Iterator[str]:
        for name in _LISTED.values():
            if kinds := getattr(self, name):
                yield f"{name}: " + ", ".join(f"{kind} {count:,}" for kind, count in kinds.items())

    def _latest(self, family: list[Explanation]) -> list[Event]:
        """Its own latest misses and fallbacks, and the most frequent of its parts'."""
        own, *parts = (
            [x for x in each.recent if x.event in _LISTED and x.kind != "trial"] for each in family
        )
        others = [x for each in parts for x in each if x.kind != "no_entry"]
        others.sort(key=lambda event: -event.times)
        own = own[min(len(others), _MOST_EVENTS // 2) - _MOST_EVENTS :]
        return (own + others)[:_MOST_EVENTS]

    def _notes(self, hidden: tuple[str, ...] = ()) -> Iterator[str]:
        for name, note in self.notes.items():
            if name not in hidden and (text := _note_text(note)):
                yield one_line(f"{name}: {text}")

    def _guards(self) -> list[str]:
        return _section("guards", self.tree.splitlines())


def _section(heading: str, body: list[str]) -> list[str]:
    return [f"{heading}:", *(f"  {line}" for line in body)] if body else []


def recent_line(event: Event) -> str:
    details = [f"called from {place(event.caller)}"] if event.caller else []
    details += [f"{event.times:,} times"] * (event.times > 1)
    return str(event) + f" [{', '.join(details)}]" * bool(details)


def _note_text(note: Any) -> str:
    if type(note) is list or type(note) is tuple:
        return "; ".join(map(_note_text, note))
    return note if type(note) is str else show(note)


def explain(f: object, reports: list[Report]) -> Explanation:
    found = _explain_all(f, reports)
    for spot in program.combined(program.profiles()).spots:
        if spot[:3] == (found.function, found.file, found.line):
            has_lines = any(each.lines for each in found._family())
            return replace(found, spot=spot, lines=found.lines if has_lines else spot.lines)
    return found


def _explain_all(f: object, reports: list[Report]) -> Explanation:
    called = [report for report in reports if report.journal.function.file]
    if len(reports) == len(called) == 1:
        return _explain(called[0])
    code = getattr(f, "__code__", f)
    name = getattr(code, "co_qualname", type(f).__name__)
    file, line = getattr(code, "co_filename", ""), getattr(code, "co_firstlineno", 0)
    return Explanation(
        name, file, line, **_totals(reports), entries=(), tree="", recent=(), advice=(), notes={},
        children=tuple(map(_explain, called)),
    )  # fmt: skip


def _explain(report: Report) -> Explanation:
    journal, totals = report.journal, _totals([report])
    entries = list(journal.entries.values())
    children = [_explain(child) for child in report.children if any(child.stats)]
    tree = draw((f"entry {entry.number}", entry.checks) for entry in entries)
    lines = lines_in(report.notes)
    notes = {k: note[:] if type(note) is list else note for k, note in report.notes.copy().items()}
    if lines or callable(notes.get(NOTE)):
        del notes[NOTE]
    notes.pop(_LATER_SECONDS, None)
    return Explanation(
        *journal.function,
        **totals,
        entries=tuple(map(_summarise, entries)),
        tree="\n".join(one_line(as_written(line)) for line in tree.splitlines()),
        recent=tuple(journal.tally.recent()),
        advice=tuple(journal.advice),
        notes={k: note() if callable(note) else note for k, note in notes.items()},
        children=tuple(sorted(children, key=lambda child: (child.file, child.line))),
        lines=lines,
    )


def _totals(roots: list[Report]) -> dict[str, Any]:
    reports = [each for root in roots for each in root.with_children()]
    journals = [report.journal for report in reports]
    for journal in journals:
        journal.flush()
    stats = Stats.total(report.stats for report in reports)
    entries = [entry for journal in journals for entry in list(journal.entries.values())]
    saved = [*(each.seconds_saved for each in journals), *map(EntryStats.seconds_saved, entries)]
    known = [seconds for seconds in saved if seconds is not None]
    later = sum(note() for each in reports if callable(note := each.notes.get(_LATER_SECONDS)))
    totals: dict[str, Any] = {
        "stats": stats,
        "compile_seconds": sum(journal.tally.seconds for journal in journals) + later,
        "saved_seconds": sum(known) if known else None,
    }
    for event, name in _LISTED.items():
        kinds = sum((journal.tally.kinds(event) for journal in journals), Counter[str]())
        # The rest are calls that are under way, or were cut short before their reason was known.
        kinds["other"] += getattr(stats, name, 0) - kinds.total()
        totals[name] = dict((+kinds).most_common())
    return totals


def _summarise(entry: EntryStats) -> EntrySummary:
    state = _core.entry_state(entry.native)
    status = "slower" if state.is_interpreted else "on trial" if state.is_on_trial else "compiled"
    return EntrySummary(
        entry.number,
        status if entry.origin == "compiled" else entry.origin,
        entry.reason if state.is_interpreted else "",
        state.hits,
        state.fallbacks,
        entry.seconds,
        entry.seconds_saved(),
        tuple(one_line(as_written(str(check))) for check in entry.checks),
        state.polled,
    )
