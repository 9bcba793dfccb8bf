"""What `explain` gives."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyhook import _core
from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.entry_stats import EntryStats
from pyhook._diagnostics.events import Event
from pyhook._diagnostics.journal import Report
from pyhook._diagnostics.wording import as_written
from pyhook._text import counted, duration, one_line, place, title
from pyhook.guards._show import show
from pyhook.guards._tree import draw

MOST_GUARDS_PRINTED = 200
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


@dataclass(frozen=True, repr=False)
class Explanation:
    """A function at one moment, as text and numbers. Counts and times include its `children`."""

    function: str
    file: str
    line: int
    stats: Stats
    compile_seconds: float
    saved_seconds: float | None  # estimated from the trials; None if there was none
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

    def __str__(self) -> str:
        lines = [self._headline()]
        for heading, body in self._sections(MOST_GUARDS_PRINTED):
            lines += [f"  {heading}:"] * bool(heading)
            lines += [("    " if heading else "  ") + line for line in body]
        for child in self.children:
            lines += ["", *(f"  {line}".rstrip() for line in str(child).split("\n"))]
        return "\n".join(lines)

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{html.escape(self._headline())}</b></p>"]
        for heading, body in self._sections(10 * MOST_GUARDS_PRINTED):
            text = html.escape("\n".join(body))
            block = f'<pre style="white-space:pre-wrap">{text}</pre>'
            if heading:
                opened = "" if heading == "guards" else " open"
                block = f"<details{opened}><summary>{heading}</summary>{block}</details>"
            parts.append(block)
        parts += [f"<blockquote>{child._repr_html_()}</blockquote>" for child in self.children]
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _headline(self) -> str:
        name = title(self.function, self.file, self.line) if self.file else one_line(self.function)
        hits, misses, compiles, fallbacks, _ = self.stats
        if not any(self.stats):
            return f"{name}: no call has reached pyhook since it was made or reset"
        return (
            f"{name}: {counted(hits, 'hit')}, {counted(misses, 'miss', 'misses')}, "
            f"{counted(compiles, 'compile')}, {counted(fallbacks, 'fallback')}"
        )

    def _sections(self, most_guards: int) -> list[tuple[str, list[str]]]:
        tree = self.tree.splitlines()
        if len(tree) > most_guards:
            tree[most_guards:] = [f"... and {len(tree) - most_guards:,} more lines, in .tree"]
        sections = {
            "": list(self._summary()),
            "advice": list(self.advice),
            "entries": list(map(str, self.entries)),
            "guards": tree,
            "recent": list(map(recent_line, self.recent)),
        }
        return [(heading, body) for heading, body in sections.items() if body]

    def _summary(self) -> Iterator[str]:
        if self.compile_seconds:
            cost, saved = f"compiling took {duration(self.compile_seconds)}", self.saved_seconds
            if saved is None:
                yield f"{cost}; the time saved is unknown, as no trial has ended"
            else:
                verb = "saved" if saved >= 0 else "lost"
                yield f"{cost}; hits have {verb} about {duration(abs(saved))}"
        for name in _LISTED.values():
            if kinds := getattr(self, name):
                yield f"{name}: " + ", ".join(f"{kind} {count:,}" for kind, count in kinds.items())
        for name, note in self.notes.items():
            yield one_line(f"{name}: {_note_text(note)}")


def recent_line(event: Event) -> str:
    details = [f"called from {place(event.caller)}"] if event.caller else []
    details += [f"{event.times:,} times"] * (event.times > 1)
    return str(event) + f" [{', '.join(details)}]" * bool(details)


def _note_text(note: Any) -> str:
    if type(note) is list or type(note) is tuple:
        return "; ".join(map(_note_text, note))
    return note if type(note) is str else show(note)


def explain(f: object, reports: list[Report]) -> Explanation:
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
    return Explanation(
        *journal.function,
        **totals,
        entries=tuple(map(_summarise, entries)),
        tree="\n".join(one_line(as_written(line)) for line in tree.splitlines()),
        recent=tuple(journal.tally.recent()),
        advice=tuple(journal.advice),
        notes={
            k: note[:] if type(note) is list else note() if callable(note) else note
            for k, note in report.notes.copy().items()
            if k != "lines"
        },
        children=tuple(sorted(children, key=lambda child: (child.file, child.line))),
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
    totals: dict[str, Any] = {
        "stats": stats,
        "compile_seconds": sum(journal.tally.seconds for journal in journals),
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
