"""Calls a C function with no frames, on operands for which it runs no Python.

The guesses only say whether that is worth a try. src/native/direct.cpp checks the operands, and
an error is left for the interpreter to raise.
"""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyhook.compiler import MISSING

from ..ir.graph import FRAMES
from ..specialise import boxing, references
from ..specialise.builder import Builder, class_guess
from ..specialise.guesses import ITEMS, WIDE, Guess, is_mutable
from ..specialise.registry import function
from ..specialise.values import Boxed, Value, guesses_for

STR, BYTES, INT, HUGE, FLOAT, NONE, SLICE, TUPLE, LIST, CLASS, ANY, TABLE, COMPLEX, SUBSTR = (
    1 << i for i in range(14)
)
DATE, DECIMAL = 1 << 14, 1 << 15
_KINDS: dict[Any, int] = {
    str: STR, bytes: BYTES, bytearray: BYTES, int: INT, bool: INT, float: FLOAT, type(None): NONE,
    slice: SLICE, tuple: TUPLE, list: LIST, type: CLASS, dict: TABLE, complex: COMPLEX,
    memoryview: BYTES,
}  # fmt: skip
_NAMED_KINDS = {
    ("decimal", "Decimal"): DECIMAL,
    **{("datetime", each): DATE for each in ("date", "datetime", "time", "timedelta", "timezone")},
}
_MOST_OPERANDS = 64
_FAILURE = -(2**63)


class Condition(enum.IntEnum):
    """What else the operands have to satisfy."""

    NONE = 0
    PRODUCT = 1
    QUOTIENT = 2
    POWER = 3
    DIGITS = 4
    CODEC = 5
    JOIN = 6
    MATCH = 7
    COUNT = 8


class Terms(NamedTuple):
    """When a function is safe to call. If it raises, it has changed nothing."""

    first: int  # the kinds of the first operand; with ANY, the class of which it is a method
    rest: int = 0
    result: Any = None  # its class, if that is certain
    condition: Condition = Condition.NONE
    writes: int = 0  # the memory that it changes
    item: Any = None  # the likely class of the result's items


def is_huge(value: Value) -> bool:
    return WIDE in guesses_for(value) or type(getattr(value, "constant", None)) is int


def kind_of(cls: type) -> int:
    if is_mutable(cls):
        return SUBSTR * issubclass(cls, str)
    named = _NAMED_KINDS.get((cls.__module__, cls.__name__), SUBSTR * issubclass(cls, str))
    return _KINDS.get(cls, named)


def _fits(guesses: Sequence[Guess], kinds: int, depth: int = 2) -> bool:
    for guess in guesses:
        if not kinds & (INT if guess is WIDE else kind_of(guess.cls)):
            return False
        # A list that is joined is often one of several that look alike.
        has_items = depth and guess.cls in (tuple, list) and kinds != STR | TUPLE | LIST
        if has_items and not _fits(guess.part(ITEMS), kinds, depth - 1):
            return False
    return True


def _suits(value: Value, kinds: int) -> bool:
    guesses = guesses_for(value) or getattr(value, "samples", ())
    return (bool(guesses) and _fits(guesses, kinds)) or (is_huge(value) and _fits([WIDE], kinds))


def _applies(terms: Terms, operands: Sequence[Value], names: tuple[str, ...]) -> bool:
    is_alike = terms.first == terms.rest and bool(operands)  # Then the first may be named too.
    if not len(names) - is_alike < len(operands) <= _MOST_OPERANDS:
        return not operands and terms.condition is Condition.NONE and terms.first != ANY
    if terms.condition is Condition.CODEC:
        in_order = ("encoding", "errors")[len(operands) - len(names) - 1 :][: len(names)]
        if names != in_order or sys.flags.dev_mode:  # In that mode, each codec is looked up.
            return False
    is_first_fit = terms.first == ANY or _suits(operands[0], terms.first)
    return is_first_fit and all(_suits(each, terms.rest) for each in operands[1:])


def call(
    b: Builder, callee: Any, terms: Terms, given: Sequence[Value], named: Any = None
) -> Value | None:
    operands, names = [*given, *(named or {}).values()], tuple(named or ())
    if not _applies(terms, operands, names) or b.has_failed("operands"):
        return None
    if terms.first == ANY:
        owner = operands[0]
        if type(owner) is not Boxed or class_guess(owner) is not callee.__objclass__:
            return None
        b.narrow(owner, callee.__objclass__)
    packed = terms.first | terms.rest << 16 | terms.condition << 32
    packed |= len(operands) << 40 | len(given) << 48
    if terms.writes:
        b.before_effect()
    pointers = b.buffer(*boxing.lend(b, *operands))
    b.anchor()
    words = b.run, b.object(callee), pointers, b.object(names) if names else b.const(0, "ptr")
    cls, memory = _word_class(b, terms), terms.writes | FRAMES
    if cls is None:
        made = b.call("call_directly", "ptr", *words, packed, writes=memory)
        result: Value = _object(b, terms, references.adopt(b, b.present(made, "operands")))
    else:
        word = b.call("call_for_word", "i64", *words, packed, b.object(cls), writes=memory)
        b.check(b.binary("icmp ne", word, _FAILURE), "word" if cls is int else "operands")
        truth = b.boolean(b.binary("icmp ne", word, 0)) if cls is bool else b.constant(None)
        result = b.integer(word) if cls is int else truth
    if terms.writes:
        b.state.anchor = None
    return result


def _word_class(b: Builder, terms: Terms) -> Any:
    """An int need not be counted, if it has always been small. An effect cannot rely on that."""
    if terms.result in (bool, types.NoneType):
        return terms.result
    seen = [each.cls for each in b.profiled if each.example is MISSING]
    is_small = seen == [int] and len(b.profiled) == 1 if b.profiled else terms.result is int
    may_fail = b.has_failed("word") or b.task.raises_at(b.site)  # An error would look like that.
    return int if is_small and not terms.writes and not may_fail else None


def _object(b: Builder, terms: Terms, pointer: Any) -> Boxed:
    guesses = [Guess(terms.result)] if terms.result else []
    if terms.item:
        guesses[0].parts[ITEMS] = (Guess(terms.item),)
    result = b.boxed(pointer, guesses)
    if terms.result:  # The profile may be that of other operands too.
        result.guesses = tuple(x for x in result.guesses if x.cls is terms.result or x is WIDE)
        result.guesses = result.guesses or tuple(guesses)
    # A store of an atom may free a number that is only borrowed, unless its class is unchecked.
    result.checked = terms.result if terms.result not in (int, float) else None
    return result


def require_no_audit(b: Builder) -> None:
    """For a builtin that would call the hooks of `sys.addaudithook`."""
    b.check(b.binary("icmp eq", b.call("is_audited", "i64", b.run, writes=FRAMES), 0), "audit")


@functools.cache
def rule_for(callee: Any, *choices: Terms) -> Any:
    def rule(b: Builder, /, *given: Value, **named: Value) -> Value | None:
        results = (b.attempt(call, b, callee, terms, given, named) for terms in choices)
        return next(filter(None, results), None)

    return rule


def allow(callee: Any, *choices: Terms) -> None:
    function(callee)(rule_for(callee, *choices))


def allow_methods(owner: Any, names: str, *choices: Terms) -> None:
    for name in names.split():
        allow(getattr(owner, name), *choices)
