"""Functions and methods of ints, and what the builtins do with a LONG once it has overflowed."""

from __future__ import annotations

import math

from ..ir.graph import Op
from ..ir.types import FLOAT, INT, LONG
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Scalar, Value, Virtual, number_guess
from . import longs


def _ints(b: Builder, *values: Value) -> list[Scalar]:
    if not all(number_guess(each) is INT for each in values):
        raise Unsupported
    return list(map(b.unboxed, values))


def _magnitude(b: Builder, value: Scalar) -> Op:
    """As an unsigned word."""
    if value.type is LONG:
        return longs.unsigned(b, value)
    return b.intrinsic("smax", value.part, b.binary("sub", 0, value.part))


@function(pow)
def _modular_power(b: Builder, base: Value, exp: Value, mod: Value) -> Value:
    x, y, modulus = _ints(b, base, exp, mod)
    word = longs.unsigned(b, modulus, 1)
    result = b.call("modular_power", "i64", longs.remainder(b, x, word), longs.unsigned(b, y), word)
    return longs.like_modulus(b, result, modulus)


@function(math.gcd, math.lcm)
def _common(b: Builder, left: Value, right: Value, /) -> Value:
    operands = _ints(b, left, right)
    x, y = (_magnitude(b, each) for each in operands)
    divisor = b.call("common_divisor", "i64", x, y)
    result = longs.from_unsigned(b, divisor)
    if b.callee is math.lcm:
        factor = b.binary("udiv", x, b.intrinsic("umax", divisor, 1))
        result = longs.arithmetic(b, "*", *(longs.from_unsigned(b, each) for each in (factor, y)))
    is_long = b.needs_long() or any(each.type is LONG for each in operands)
    return result if is_long else b.number(result)


@function(math.isqrt)
def _root(b: Builder, value: Value, /) -> Value:
    """The float's root is never too small, and at most one too large."""
    word = longs.unsigned(b, _ints(b, value)[0])
    guess = b.cast("fptoui", b.intrinsic("sqrt", b.cast("uitofp", word, "double")), "i64")
    root = b.intrinsic("umin", guess, 2**32 - 1)
    is_over = b.binary("icmp ugt", b.binary("mul", root, root), word)
    return b.integer(b.binary("sub", root, b.cast("zext", is_over, "i64")))


@instruction("LOAD_METHOD")
def _method(b: Builder, owner: Value) -> list[Value] | None:
    if b.step.value not in ("bit_length", "bit_count") or number_guess(owner) is not INT:
        return None
    if type(owner) is Boxed:
        b.narrow(owner, int)
    return [b.constant(getattr(int, b.step.value)), owner]


@function(int.bit_length, int.bit_count)
def _bits(b: Builder, value: Value, /) -> Value:
    word = _magnitude(b, *_ints(b, value))
    if b.callee is int.bit_count:
        return b.integer(b.intrinsic("ctpop", word))
    zeros = b.emit("intrinsic", "i64", word, b.const(0, "i1"), detail="ctlz")
    return b.integer(b.binary("sub", 64, zeros))


def _longs(b: Builder, *values: Value) -> list[Scalar]:
    operands = _ints(b, *values)
    if all(each.type is INT for each in operands):
        raise Unsupported
    return operands


@instruction("TO_BOOL")
@function(bool)
def _truth(b: Builder, value: Value, /) -> Value:
    return b.boolean(b.binary("icmp ne", longs.whole(b, *_longs(b, value)), 0))


@function(int, float)
def _to_number(b: Builder, value: Value, /) -> Value:
    (number,) = _longs(b, value)
    return number if b.callee is int else longs.convert(b, number, FLOAT)


@function(divmod)
def _divmod(b: Builder, left: Value, right: Value, /) -> Value:
    operands = _longs(b, left, right)
    return Virtual("tuple", *(longs.arithmetic(b, each, *operands) for each in ("//", "%")))


@function(min, max)
def _extreme(b: Builder, left: Value, right: Value, /) -> Value:
    x, y = (longs.whole(b, each) for each in _longs(b, left, right))
    return longs.from_whole(b, b.intrinsic("smin" if b.callee is min else "smax", x, y))
