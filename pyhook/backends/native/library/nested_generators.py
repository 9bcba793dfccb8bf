"""Real generators that are sent a value, or that run others by a loop or by `yield from`."""

from __future__ import annotations

from types import GeneratorType

from ..frontend import callers
from ..frontend.script import Script
from ..specialise import catching, generators
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import Boxed, Value, guesses_for, has_iterator, is_none
from .callbacks import enter


def _resumer(b: Builder, generator: Value) -> Script:
    """The helper that all sites call for these kinds of generator."""
    kinds = frozenset(each.key for each in guesses_for(generator))
    script = b.task.script_of(callers.resume.__code__, "", kinds)
    if script is None or script in b.task.framed or script in b.task.feedback.framed:
        raise Unsupported
    return script


@function(callers.resume)
def _resume(b: Builder, generator: Value, /) -> Inline:
    callee = b.constant(callers.resume)
    assert type(callee) is Boxed
    return Inline(callee, _resumer(b, generator), [generator], is_native=True)


@instruction("next item")
def _next_item(b: Builder, generator: Value) -> Inline | None:
    """The check of its stops also shows that it returns None."""
    if not (stops := generators.find_stops(b, generator)):
        return None
    if not generators.is_recursive(b, stops):
        return enter(b, callers.take_next, generator)
    _resumer(b, generator)
    return enter(b, callers.next_by_call, generator)


@function(GeneratorType.send)
def _send(b: Builder, generator: Value, sent: Value, /) -> Inline | None:
    if has_iterator(sent) or not (stops := generators.stops_to_inline(b, generator)):
        return None
    if not is_none(sent):  # A new one would refuse it.
        are_new = (each.is_at_hand for each in stops if each.step == each.script.stops[0])
        b.check(b.negate(b.any(*are_new)), "generator")
    return enter(b, callers.send, generator, sent, b.constant(catching.may_raise_virtually(b)))


@instruction("delegated item")
def _delegated_item(b: Builder, delegate: Value, sent: Value) -> Inline | None:
    if type(sent) is not Boxed:
        return None
    b.narrow(sent, type(None))
    return _next_item(b, delegate)
