"""What both compilers do with a translation: check it, note it, and make an entry of it."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

from pyhook import Entry
from pyhook import guards as g
from pyhook._entry import positional_copy
from pyhook._errors import Refusal
from pyhook._stats import own_stats
from pyhook.guards import _lookups as raw

if TYPE_CHECKING:
    from pyhook import Frame

    from ._translate import Translation

_MOST_WASTED = 20
_HITS_THAT_PAY = 2


def refuse_if_futile(frame: Frame) -> None:
    """The entry limit never stops a function whose entries die as fast as they are made."""
    counts = own_stats(frame._site)
    died = counts.compiles - counts.entries
    if died >= _MOST_WASTED and counts.hits < _HITS_THAT_PAY * died:
        raise Refusal(f"{died} entries ended with the short-lived objects they were for", guards=[])


def entry_for(translation: Translation, notes: dict[str, Any]) -> Entry:
    if translation.code is None:
        reason = translation.reason or "SOT gave no code"
        raise Refusal(reason, guards=translation.guards) from translation.error
    count(notes, "Python-lambda guards", translation.lambdas)
    if translation.replays:
        notes["calls that record gradients"] = "run one operation at a time"
    if translation.reason is not None:
        note_break(notes, translation.reason)
    return Entry(translation.code, translation.guards)


def count(notes: dict[str, Any], name: str, more: int) -> None:
    notes[name] = notes.get(name, 0) + more


def note_break(notes: dict[str, Any], reason: str) -> None:
    known = notes.get("graph breaks", "")
    if reason not in known:
        notes["graph breaks"] = f"{known}; {reason}" if known else reason


def as_target(frame: Frame) -> tuple[FunctionType, list[g.GuardNodeBase]]:
    """The function, made to take its bound parameters by position, and when it may stand in."""
    code, function = frame.f_code, frame.function
    target = FunctionType(positional_copy(code), frame.f_globals, closure=function.__closure__)
    if code.co_freevars:
        return target, [g.GuardNode(g.IdMatchGuard(function), [raw.FunctionExpr()])]
    return target, [same_globals(frame)]


def same_globals(frame: Frame) -> g.GuardNodeBase:
    """Functions that share a code object share its entries, whatever their globals."""
    namespace = g.AttributeExprNode(raw.FunctionExpr(), "__globals__")
    return g.GuardNode(g.IdMatchGuard(frame.f_globals), [namespace])
