"""The methods of compiled regular expressions and of their matches."""

from __future__ import annotations

import re
from types import FunctionType, MethodType
from typing import Any

from ..frontend import callers
from ..ir.graph import FRAMES, Op
from ..ir.types import INT
from ..specialise import boxing, references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, Guess
from ..specialise.profiles import is_often_computed
from ..specialise.registry import CALLABLES, Inline, function, instruction
from ..specialise.values import Boxed, Value, Virtual, is_virtual, number_guess, sole_guess
from . import callbacks, containers, int_subclasses, scans

_MATCHING = re.Pattern.match, re.Pattern.search, re.Pattern.fullmatch
_LISTING = re.Pattern.findall, re.Pattern.split
_BOUND_METHOD = type(re.compile("").match)


def _call(b: Builder, callee: Op, given: Any, named: dict[str, Value], expected: Any) -> Value:
    if is_often_computed(b):
        raise Unsupported
    names = b.object(tuple(named)) if named else b.const(0, "ptr")
    operands = b.buffer(*boxing.lend(b, *given, *named.values())), len(given), names
    made = b.call("call_pattern", "ptr", b.run, callee, *operands, writes=FRAMES)
    return b.boxed(references.adopt(b, b.present(made, "regex")), expected)


def _at(b: Builder, routine: str, owner: Op, text: Value, start: Value) -> Value | None:
    if is_often_computed(b) or number_guess(start) is not INT:
        return None
    made = b.call(
        routine, "ptr", b.run, owner, *boxing.lend(b, text), b.index(start), writes=FRAMES
    )
    return b.boxed(
        references.adopt(b, b.present(made, "regex")), [Guess(re.Match), Guess(type(None))]
    )


@function(re.Pattern.match)
def _match(b: Builder, pattern: Value, text: Value, start: Value | None = None, /) -> Value | None:
    owner = containers.exact_pointer_to(b, pattern, re.Pattern)
    return _at(b, "match_at", owner, text, start or b.constant(0))


@function(*_MATCHING, *_LISTING, re.Pattern.sub, re.Pattern.finditer)
def _call_method(b: Builder, /, *given: Value, **named: Value) -> Value:
    if b.callee in _MATCHING:
        expected = [Guess(re.Match), Guess(type(None))]
    elif b.callee is re.Pattern.finditer:
        expected = [Guess(scans.CALLING)]
    else:
        expected = [Guess(list if b.callee in _LISTING else str)]
        expected[0].parts[ITEMS] = (Guess(str),)
    return _call(b, b.object(b.callee), given, named, expected)


@function(re.Pattern.sub)
def _substitute(
    b: Builder, pattern: Value, replace: Value, text: Value, /, count: Value | None = None
) -> Inline | None:
    """With a function, where the profile has had matches."""
    cls = MethodType if is_virtual(replace, "method") else class_guess(replace)
    if cls not in (FunctionType, MethodType) or b.has_failed("count"):
        return None
    if count is not None:  # From 3.13, the module's function passes on a subclass of `int`.
        b.check(b.binary("icmp eq", b.index(int_subclasses.as_number(b, count)), 0), "count")
    containers.exact_pointer_to(b, pattern, re.Pattern)
    containers.exact_pointer_to(b, text, str)
    if type(replace) is Boxed:
        b.narrow(replace, cls)
    return callbacks.enter(b, callers.substitute, pattern, replace, text)


def _call_bound(b: Builder, callee: Boxed, given: list[Value]) -> Value | None:
    guess = sole_guess(callee)
    if guess is None or guess.detail is not re.Pattern:
        return None
    if len(given) == 2 and containers.is_exactly(given[1], int):
        pointer = b.narrow(callee, _BOUND_METHOD)
        if found := b.attempt(_at, b, "call_pattern_at", pointer, *given):
            return found  # type: ignore[no-any-return]
    return _call(b, callee.pointer, given, {}, ())


CALLABLES[_BOUND_METHOD] = _call_bound


def _match_and_key(b: Builder, match: Value, key: Value | None) -> list[Op]:
    return [containers.exact_pointer_to(b, match, re.Match), *boxing.lend(b, key or b.constant(0))]


@instruction("BINARY_SUBSCR")
@function(re.Match.group)
def _group(b: Builder, match: Value, key: Value | None = None, /) -> Value:
    made = b.call("match_group", "ptr", *_match_and_key(b, match, key), writes=FRAMES)
    return b.boxed(references.adopt(b, b.present(made, "group")), [Guess(str)])


@function(re.Match.start, re.Match.end, re.Match.span)
def _position(b: Builder, match: Value, key: Value | None = None, /) -> Value:
    operands = _match_and_key(b, match, key)

    def mark(side: int) -> Value:
        word = b.call("match_mark", "i64", *operands, side, writes=FRAMES)
        b.check(b.binary("icmp sge", word, -1), "group")
        return b.integer(word)

    if b.callee is re.Match.span:
        return Virtual("tuple", mark(0), mark(1))
    return mark(int(b.callee is re.Match.end))


@instruction("LOAD_ATTR")
def _last_group(b: Builder, match: Value) -> Value | None:
    if b.step.value not in ("lastgroup", "lastindex"):
        return None
    pointer = containers.exact_pointer_to(b, match, re.Match)
    if b.step.value == "lastgroup":
        return b.boxed(b.call("last_group_name", "ptr", pointer, writes=FRAMES), [Guess(str)])
    index = b.call("last_group_index", "i64", pointer, writes=FRAMES)
    b.check(b.binary("icmp sge", index, 0), "group")
    return b.integer(index)
