"""The part of the HTML page that shows where the time went, and the source with its marks."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from pyhook._cli.summary import Summary
from pyhook._diagnostics.lines import LineNote
from pyhook._diagnostics.program import HotSpot, ProgramExplanation
from pyhook._diagnostics.trace_file import CONTEXT
from pyhook._text import counted, duration, one_line, place, title

_MOST_SPOTS, _MOST_LISTINGS = 50, 20
_MEANINGS = {
    "native": "native: machine code",
    "generic": "generic: works on Python objects",
    "exit": "exit: often leaves compiled code",
}


def left_out(count: int, noun: str) -> str:
    return f'<p class="quiet">Not shown: {counted(count, noun)}.</p>' if count > 0 else ""


def _safe(text: str) -> str:
    return escape(one_line(text, 300))


def times(program: ProgramExplanation) -> Iterator[str]:
    spots = [each for each in program.spots if each.seconds]
    yield f'<h2>Time</h2>\n<p>{escape(program.headline())}</p>\n<div class="wide"><table>'
    yield "<tr><th>function</th><th>time</th><th>share</th><th>native</th><th>state</th></tr>"
    for spot in spots[:_MOST_SPOTS]:
        shares = spot.seconds / program.seconds, spot.native_seconds / spot.seconds
        cells = title(*spot[:3]), duration(spot.seconds), *(f"{x:.0%}" for x in shares), spot.state
        yield f"<tr>{''.join(f'<td>{_safe(cell)}</td>' for cell in cells)}</tr>"
    yield "</table></div>" + left_out(len(spots) - _MOST_SPOTS, "function")


def listings(program: ProgramExplanation, summary: Summary) -> Iterator[str]:
    if not (spots := [each for each in program.spots if each.lines]):
        return
    keys = "".join(f'<span class="{kind}">{text}</span>' for kind, text in _MEANINGS.items())
    yield f'<h2>Source</h2>\n<p class="legend">{keys}</p>'
    for spot in spots[:_MOST_LISTINGS]:
        yield from _listing(spot, summary)
    yield left_out(len(spots) - _MOST_LISTINGS, "function")


def _listing(spot: HotSpot, summary: Summary) -> Iterator[str]:
    yield f'<h3>{escape(title(*spot[:3]))} <span class="quiet">{_safe(spot.state)}</span></h3>'
    yield '<div class="listing">'
    ordered = sorted(spot.lines, key=lambda x: (x.file != spot.file, x.file, x.line))
    for file, notes in groupby(ordered, lambda each: each.file):
        last = 0
        for note in notes:
            context = _context(note, last, summary)
            first = note.line - len(context)
            if first != last + 1 or not last:
                yield f'<div class="gap">{escape(place((file, first)))}</div>'
            for number, text in enumerate(context, first):
                yield f"<div><i>{number}</i><b></b><code>{_safe(text)}</code></div>"
            yield _marked(note)
            last = note.line
    yield "</div>"


def _context(note: LineNote, last: int, summary: Summary) -> list[str]:
    """The unmarked lines before this one, back to the last that was shown or to its `def`."""
    found: list[str] = []
    for line in range(note.line - 1, max(note.line - CONTEXT - 1, last), -1) if note.text else ():
        found.insert(0, summary.quoted((note.file, line)))
        if found[0].lstrip().startswith("def "):
            break
    return found


def _marked(note: LineNote) -> str:
    text = _safe(note.text) or '<span class="quiet">(its file is missing, or has changed)</span>'
    said = f"{_safe(note.reason)}" + f". Try: {_safe(note.advice)}." * bool(note.advice)
    return (
        f'<div class="{note.kind}"><i>{note.line}</i><b>{note.kind}</b><code>{text}</code>'
        f"{f'<p>{said}</p>' if said else ''}</div>"
    )
