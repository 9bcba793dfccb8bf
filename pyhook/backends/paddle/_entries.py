"""What both compilers do with a translation: check it, note it, and make an entry of it."""

from types import FunctionType
from typing import Any

from pyhook import Entry, Frame
from pyhook import guards as g
from pyhook.backends.paddle._translate import Translation
from pyhook.compiler import FunctionCache, GuardBuilder, Refusal, positional_copy

_MOST_WASTED = 20
_HITS_THAT_PAY = 2


def refuse_if_futile(frame: Frame) -> None:
    """The entry limit never stops a function whose entries die as fast as they are made."""
    counts = FunctionCache(frame).stats()
    died = counts.compiles - counts.entries
    if died >= _MOST_WASTED and counts.hits < _HITS_THAT_PAY * died:
        raise Refusal(f"{died} entries ended with the short-lived objects they were for", guards=[])


def entry_for(translation: Translation, notes: dict[str, Any]) -> Entry:
    if translation.code is None:
        reason = translation.reason or "SOT gave no code"
        raise Refusal(reason, guards=translation.guards) from translation.error
    notes["Python-lambda guards"] = notes.get("Python-lambda guards", 0) + translation.lambdas
    if translation.replays:
        notes["calls that record gradients"] = "run one operation at a time"
    if translation.reason is not None:
        note_break(notes, translation.reason)
    return Entry(translation.code, translation.guards)


def note_break(notes: dict[str, Any], reason: str) -> None:
    known = notes.get("graph breaks", "")
    if reason not in known:
        notes["graph breaks"] = f"{known}; {reason}" if known else reason


def as_target(frame: Frame) -> tuple[FunctionType, list[g.GuardNodeBase]]:
    """The function, made to take its bound parameters by position, and when it may stand in."""
    code, function = frame.f_code, frame.function
    target = FunctionType(positional_copy(code), frame.f_globals, closure=function.__closure__)
    if code.co_freevars:
        return target, [g.GuardNode(g.IdMatchGuard(function), [GuardBuilder(frame).function.expr])]
    return target, [same_globals(frame)]


def same_globals(frame: Frame) -> g.GuardNodeBase:
    """Functions that share a code object share its entries, whatever their globals."""
    namespace = g.AttributeExprNode(GuardBuilder(frame).function.expr, "__globals__")
    return g.GuardNode(g.IdMatchGuard(frame.f_globals), [namespace])
