"""A summary as a table for the terminal."""

from pyhook._cli.summary import Function, Summary
from pyhook._diagnostics.lines import blame
from pyhook._text import duration, one_line

HEADINGS = ("function", "hits", "misses", "fallbacks", "compiles", "compile time", "top reason")
NOTHING = "No call reached pyhook: nothing that ran was under accelerate or enable."
_LONGEST_REASON = 160
_WIDEST_COLUMN = 60


def cells(function: Function) -> list[str]:
    counts = function.hits, function.misses, function.fallbacks, function.compiles
    reason = function.top_reason()
    said = "" if reason is None else one_line(reason.text, _LONGEST_REASON)
    if reason is not None and reason.count > 1:
        said += f" [{reason.count:,} like it]"
    return [function.title, *(f"{count:,}" for count in counts), duration(function.seconds), said]


def table(summary: Summary) -> str:
    """Where the time went, if it was sampled; and the functions that have a cache."""
    program = summary.program()
    if program.seconds:
        parts = [str(program), _by_function(summary) if summary.functions() else ""]
    else:
        parts = [_by_function(summary), "\n".join(blame(program.holding_back()))]
    return "\n\n".join(filter(None, parts))


def _by_function(summary: Summary) -> str:
    rows = [list(HEADINGS), *map(cells, summary.functions())]
    if len(rows) == 1:
        return NOTHING
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), reason]).rstrip()
        for name, *numbers, reason in rows
    ]
    return "\n".join([*lines, *[""] * bool(summary.advice), *summary.advice])
