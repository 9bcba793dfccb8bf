"""Operators on ints that have outgrown the unboxed forms, and so stay objects."""

from __future__ import annotations

from ..ir.graph import FRAMES, Op
from ..ir.types import INT
from ..specialise import boxing, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.guesses import WIDE, Guess
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Scalar, Value, Virtual, guesses_for
from .direct import is_huge
from .numbers import RELATIONS

# src/native/wide_ints.cpp has the same order.
_OPERATORS = "+", "-", "&", "|", "^", "<<", ">>", "*", "//", "%"
_NO_INT = 2


def are_wide(b: Builder, *values: Value) -> bool:
    """Other numbers that have no typed form are about to raise."""
    has_overflowed = b.has_failed("long") or b.has_failed("overflow")
    return has_overflowed or WIDE in b.profiled or any(map(is_huge, values))


def _require_wide(b: Builder, *values: Value) -> None:
    rows = [guesses_for(each) or [WIDE] * is_huge(each) for each in values]
    are_ints = all(row and all(x is WIDE or x.cls is int for x in row) for row in rows)
    if not are_ints or not are_wide(b, *values):
        raise Unsupported


def _words(b: Builder, *values: Value) -> list[Op]:
    """For each, an object and zero, or null and a word."""
    _require_wide(b, *values)
    words: list[Op] = []
    for each in values:
        is_word = type(each) is Scalar and each.type is INT
        words += (
            (b.const(0, "ptr"), b.index(each)) if is_word else (*boxing.lend(b, each), b.const(0))
        )
    return words


def _operate(b: Builder, symbol: str, words: list[Op]) -> Boxed:
    made = b.call("operate_on_ints", "ptr", b.run, _OPERATORS.index(symbol), *words, writes=FRAMES)
    return _result(b, b.present(made, "ints"))


def _result(b: Builder, made: Op) -> Boxed:
    pointer = references.adopt(b, made)
    return b.boxed(pointer, () if b.profiled else (Guess(int), WIDE))


@instruction("BINARY_OP")
def _binary(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value.removesuffix("=")
    return _operate(b, symbol, _words(b, left, right)) if symbol in _OPERATORS else None


@instruction("UNARY_NEGATIVE", "UNARY_INVERT")
def _unary(b: Builder, value: Value) -> Value:
    return _operate(b, "-", _words(b, b.constant(-(b.step.name == "UNARY_INVERT")), value))


@function(divmod)
def _divmod(b: Builder, left: Value, right: Value, /) -> Value:
    words, b.profiled = _words(b, left, right), ()
    room = b.emit("buffer", "ptr", detail=1, writes=FRAMES)
    quotient = b.present(b.call("divide_ints", "ptr", b.run, room, *words, writes=FRAMES), "ints")
    rest = b.emit("load", "ptr", room, writes=FRAMES)
    return Virtual("tuple", _result(b, quotient), _result(b, rest))


@function(pow)
def _modular_power(b: Builder, base: Value, exp: Value, mod: Value) -> Value:
    _require_wide(b, base, exp, mod)
    made = b.call("power_of_ints", "ptr", *boxing.lend(b, base, exp, mod), writes=FRAMES)
    return _result(b, b.present(made, "power"))


def _relate(b: Builder, relation: str, left: Value, right: Value) -> Scalar:
    order = b.call("compare_ints", "i64", *_words(b, left, right))
    b.check(b.binary("icmp ne", order, _NO_INT), "ints")
    return b.boolean(b.binary(f"icmp {'s' * (relation not in ('eq', 'ne'))}{relation}", order, 0))


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value:
    return _relate(b, RELATIONS[b.step.value], left, right)


@instruction("TO_BOOL", "UNARY_NOT")
def _truth(b: Builder, value: Value) -> Value:
    return _relate(b, "eq" if b.step.name == "UNARY_NOT" else "ne", value, b.constant(0))
