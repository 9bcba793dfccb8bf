"""What a back end has made of each source line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pyhook._text import one_line, place

NOTE = "lines"  # the name under which a back end hands them over
KINDS = ("native", "generic", "exit")
MOST_BLAMED = 3
_HOT = 0.1  # of the heaviest one's weight
_SLIGHT = 0.02  # A line with less than this share of the heaviest one's weight is not blamed.


class LineNote(NamedTuple):
    """A back end sets `notes["lines"]` to a list of these, or to a callable that gives one."""

    file: str
    line: int
    function: str
    kind: str  # "native"; "generic" if it works on objects; "exit" if it leaves compiled code
    weight: float  # an estimate of its cost, to compare with the other lines of the list
    reason: str = ""  # why it is not native, as a phrase that the line is the subject of
    advice: str = ""
    text: str = ""  # its source, if that is at hand


def lines_in(notes: Mapping[str, object]) -> tuple[LineNote, ...]:
    note = notes.get(NOTE)
    note = note() if callable(note) else note
    return tuple(x for x in note if type(x) is LineNote) if type(note) is list else ()


def holding_back(lines: Iterable[LineNote]) -> list[LineNote]:
    """The few lines that most deserve a change, the worst first."""
    ranked = sorted(lines, key=lambda each: -each.weight)
    worst: dict[tuple[str, int], LineNote] = {}
    for each in ranked:
        if each.kind != "native" and each.weight >= _SLIGHT * ranked[0].weight:
            worst.setdefault((each.file, each.line), each)
    return list(worst.values())[:MOST_BLAMED]


def hottest(lines: Iterable[LineNote]) -> str:
    """The few functions with the most weight, each with its heavy lines."""
    by_function: dict[tuple[str, str], list[LineNote]] = {}
    for each in sorted(lines, key=lambda each: -each.weight):
        by_function.setdefault((each.function, each.file), []).append(each)
    totals = {key: sum(each.weight for each in notes) for key, notes in by_function.items()}
    parts = []
    for key in sorted(totals, key=lambda key: -totals[key])[:MOST_BLAMED]:
        if totals[key] > _HOT * max(totals.values()):
            notes = by_function[key]
            heavy = [each for each in notes[:8] if each.weight > _HOT * notes[0].weight]
            parts.append(f"{one_line(key[0], 60)} ({places(heavy, 3)})")
    return ", ".join(parts)


def blame(worst: list[LineNote]) -> Iterator[str]:
    if worst:
        yield "holding the rest back:"
    for each in worst:
        yield f"  {place((each.file, each.line))}  {one_line(each.text.strip(), 80)}".rstrip()
        yield f"      {one_line(each.reason, 200)}"
        if each.advice:
            yield f"      try: {one_line(each.advice, 200)}"


def places(lines: Iterable[LineNote], most: int = 6) -> str:
    """As in "a.py:3-5, 9, b.py:2"."""
    runs: list[tuple[str, int, int]] = []
    for file, line in sorted({(each.file, each.line) for each in lines}):
        is_next = bool(runs) and runs[-1][0] == file and runs[-1][2] == line - 1
        runs.append((file, runs.pop()[1] if is_next else line, line))
    parts = []
    for index, (file, first, last) in enumerate(runs[:most]):
        start = str(first) if index and runs[index - 1][0] == file else place((file, first))
        parts.append(start + f"-{last}" * (last > first))
    return ", ".join(parts + ["..."] * (len(runs) > most))
