"""A summary as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files

from pyhook._cli.listing import left_out, listings, times
from pyhook._cli.summary import Function, Reason, Summary
from pyhook._cli.table import HEADINGS, NOTHING, cells
from pyhook._diagnostics.trace_file import find_definition
from pyhook._text import counted, duration, one_line, place

_MOST_ROWS = 500
_MOST_LANES = 20
_MOST_REASONS = 100
_TRACKS = {"hit": "hits", "miss": "misses", "fallback": "fallbacks"}
_TRACK_HEIGHT = 14
_LANE_HEIGHT = _TRACK_HEIGHT * (len(_TRACKS) + 1)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(summary: Summary, name: str, warnings: Sequence[str]) -> str:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    name = escape(one_line(name))
    body = "\n".join(_body(summary, warnings))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>pyhook report: {name}</title>
<style>
{style}</style>
</head>
<body>
<h1>pyhook report <span>{name}</span></h1>
{body}
</body>
</html>
"""


def _body(summary: Summary, warnings: Sequence[str]) -> Iterator[str]:
    for warning in warnings:
        yield f'<p class="notice">{escape(one_line(warning))}</p>'
    functions, program = summary.functions(), summary.program()
    if functions:
        yield _totals(summary, functions)
    elif not program.seconds:
        yield f"<p>{NOTHING}</p>"
    for advice in summary.advice:
        yield f'<p class="notice">{escape(advice)}</p>'
    if program.seconds:
        yield from times(program)
    if functions:
        yield "<h2>Functions</h2>"
        yield from _table(functions)
    yield from listings(program, summary)
    if not functions:
        return
    yield "<h2>Timeline</h2>"
    yield from _timeline(summary, functions)
    reasons = summary.reasons()
    yield "<h2>Reasons, ranked</h2>\n<ol>"
    for reason in reasons[:_MOST_REASONS]:
        yield from _reason(reason, summary)
    yield "</ol>" + left_out(len(reasons) - _MOST_REASONS, "reason")


def _totals(summary: Summary, functions: list[Function]) -> str:
    timeline = summary.timeline
    started = datetime.fromtimestamp(max(timeline.start, 0), UTC)
    processes = counted(len(summary.processes), "process", "processes")
    figures = [
        (name, name, f"{sum(getattr(each, name) for each in functions):,}")
        for name in _TRACKS.values()
    ]
    figures.append(("compiling", "compiling", duration(sum(each.seconds for each in functions))))
    tiles = "".join(f'<div class="{css}"><b>{n}</b>{label}</div>' for css, label, n in figures)
    return (
        f'<p class="quiet">{started:%Y-%m-%d %H:%M:%S} UTC, {processes}, '
        f'{duration(timeline.end - timeline.start)}</p>\n<div class="totals">{tiles}</div>'
    )


def _table(functions: list[Function]) -> Iterator[str]:
    headings = "".join(f"<th>{heading}</th>" for heading in HEADINGS)
    yield f'<div class="wide"><table>\n<tr>{headings}</tr>'
    for function in functions[:_MOST_ROWS]:
        yield f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in cells(function))}</tr>"
    yield "</table></div>" + left_out(len(functions) - _MOST_ROWS, "function")


def _timeline(summary: Summary, functions: list[Function]) -> Iterator[str]:
    timeline = summary.timeline
    shown = [each for each in functions if each in timeline.lanes][:_MOST_LANES]
    first = int(timeline.start / timeline.width)
    bins = int(timeline.end / timeline.width) - first + 1
    keys = "".join(
        f'<span class="{name}">{name}</span>' for name in (*_TRACKS.values(), "compiling")
    )
    yield f'<p class="legend">{keys}</p>\n<div class="timeline">'
    for function in shown:
        yield f"<div>{escape(function.title)}</div>"
        yield f'<svg viewBox="0 0 {bins} {_LANE_HEIGHT}" preserveAspectRatio="none" role="img">'
        yield from _lane(summary, function, first, bins)
        yield "</svg>"
    ticks = "".join(f"<span>{duration(bins * timeline.width * n / 4)}</span>" for n in range(5))
    yield f'<div></div><div class="axis">{ticks}</div>\n</div>'
    yield (
        '<p class="quiet">Taller bars are more calls, on a log scale. Hits, and fallbacks for a '
        "known reason, are drawn when they were collected, up to a second after the calls.</p>"
    )
    yield left_out(len(functions) - len(shown), "function")


def _lane(summary: Summary, function: Function, first: int, bins: int) -> Iterator[str]:
    timeline = summary.timeline
    counts = timeline.lanes[function]
    tallest = math.log(max(counts.values()) + 2)
    for (event, index), calls in counts.items():
        name = _TRACKS[event]
        height = (_TRACK_HEIGHT - 1) * max(math.log(calls + 2) / tallest, 0.3)
        bottom = _TRACK_HEIGHT * (list(_TRACKS).index(event) + 1)
        yield _bar(name, index - first, 0.9, bottom, height, counted(calls, event, name))
    for seconds, start, _, lane in timeline.spans:
        if lane is function:
            left, width = start / timeline.width - first, max(seconds / timeline.width, bins / 600)
            label = f"compiling, {duration(seconds)}"
            yield _bar("compiling", left, width, _LANE_HEIGHT - 1, _TRACK_HEIGHT - 4, label)


def _bar(css: str, left: float, width: float, bottom: float, height: float, label: str) -> str:
    return (
        f'<rect class="{css}" x="{left:.2f}" y="{bottom - height:.1f}" width="{width:.2f}" '
        f'height="{height:.1f}"><title>{label}</title></rect>'
    )


def _reason(reason: Reason, summary: Summary) -> Iterator[str]:
    example, function = reason.example, reason.function
    name = _TRACKS[example.event]
    cost = f", {duration(reason.seconds)} compiling" if reason.seconds else ""
    yield (
        f'<li><p><b class="{name}">{counted(reason.count, example.event, name)}</b> in '
        f"<b>{escape(function.title)}</b>{cost} <code>{escape(one_line(example.kind))}</code></p>"
    )
    yield f'<p class="said">{escape(reason.text)}</p>'
    if reason.remedy:
        yield f"<p>To stop this, {reason.remedy}.</p>"
    quoted = [
        ("defined", find_definition(function.where, lambda at: summary.sources.get(at, ""))),
        ("read", example.read_at),
        ("called", example.caller),
    ]
    yield '<div class="source">'
    for verb, where in quoted:
        if where is not None and where[0]:
            text = summary.sources.get(where, "").strip()
            yield f"<span>{verb} at {escape(place(where))}</span><code>{escape(text)}</code>"
    yield "</div></li>"
