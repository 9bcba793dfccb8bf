"""Operators on numbers."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence

from llvmlite import ir

from .. import _kinds as k
from . import casts, moduli, samples, sites, words
from .casts import EXACT_IN_FLOAT, cast, float_function, not_finite
from .emitter import Emitter
from .integers import BITWISE, Integers
from .sites import Attempt
from .words import F64, WORD, Part, Value

COMPARISONS = ("<", "<=", "==", "!=", ">", ">=")
FLOAT_INSTRUCTIONS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
# Products and a square root are far cheaper than `pow`, and cannot overflow for such a base.
_SMALL_POWERS = (-3, -2, -1.5, -1, -0.5, 0.5, 1.5, 3)
_TAME_BASE = 1e100


def binary(e: Emitter, symbol: str, left: Value, right: Value) -> Value:
    text = f"{{0}} {symbol} {{1}}"
    kind = samples.predict(e.program, text, (left, right)).kind
    attempt = Attempt(e, text, left, right)
    parts: Sequence[Part] | None = None
    if not isinstance(kind, k.Number):
        pass
    elif symbol in COMPARISONS:
        parts = _compare(attempt, symbol, left, right)
    elif symbol == "**" and kind == k.INT:
        return _python_power(attempt, left, right)
    elif kind.family == "b" and symbol in BITWISE:
        parts = [getattr(e.builder, BITWISE[symbol])(left.part, right.part)]
    elif kind.family in "iu":
        left, right = (_operand(attempt, each, kind) for each in (left, right))
        parts = [Integers(attempt, kind).apply(symbol, left, right)]
    elif kind.family == "f":
        parts = [_floats(attempt, symbol, left, right, kind)]
    elif kind.family == "c":
        parts = _complexes(attempt, symbol, left, right, kind)
    if parts is None:
        return sites.interpret(e, text, left, right)
    return attempt.finish(Value(kind, tuple(parts)))


def _operand(attempt: Attempt, value: Value, kind: k.Number) -> Value:
    attempt.raise_if(casts.out_of_range(attempt.e, value, *casts.limits(kind)))
    return cast(attempt.e, value, kind)


def _python_power(attempt: Attempt, base: Value, exponent: Value) -> Value:
    """An int, or a float if the exponent is negative."""
    e = attempt.e
    base, exponent = cast(e, base, k.INT), cast(e, exponent, k.INT)
    if exponent.known is None:
        is_negative = e.builder.icmp_signed("<", exponent.part, WORD(0))
    else:
        is_negative = words.BIT(int(exponent.known < 0))
    return e.choose(
        (is_negative, lambda: binary(e, "**", cast(e, base, k.FLOAT), exponent)),
        (None, lambda: words.integer(Integers(attempt, k.INT).apply("**", base, exponent))),
    )


def _compare(attempt: Attempt, symbol: str, left: Value, right: Value) -> list[Part] | None:
    e, builder = attempt.e, attempt.builder
    if left.is_number("c") or right.is_number("c"):
        return None
    if left.is_number("biu") and right.is_number("biu"):
        wide = ir.IntType(128) if "uint64" in (left.kind.dtype, right.kind.dtype) else WORD
        pair = (casts.resize(e, each, wide) for each in (left, right))
        return [builder.icmp_signed(symbol, *pair)]
    if right.kind in (k.INT, k.FLOAT) and (found := moduli.compare(e, symbol, left, right)):
        return [found]
    common = samples.predict(e.program, "{0} * {1}", (left, right)).kind
    assert isinstance(common, k.Number)
    _check_conversions(attempt, (left, right), common, exact=not common.numpy)
    e.program.compares_floats = True
    compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    return [compare(symbol, cast(e, left, common).part, cast(e, right, common).part)]


def _check_conversions(
    attempt: Attempt, operands: Sequence[Value], kind: k.Number, exact: bool
) -> None:
    """Defers the ints that Python would not round, and notes the floats that NumPy narrows."""
    for operand in operands:
        if operand.kind == k.INT and (exact or kind.bits == 32):
            attempt.defer_if(
                casts.out_of_range(attempt.e, operand, -EXACT_IN_FLOAT, EXACT_IN_FLOAT)
            )
        elif operand.kind == k.FLOAT and kind.bits == 32:
            attempt.e.program.does_numpy_floats = True


def _floats(attempt: Attempt, symbol: str, left: Value, right: Value, kind: k.Number) -> Part:
    e, builder = attempt.e, attempt.builder
    e.program.does_numpy_floats |= kind.numpy
    divides_ints = not kind.numpy and k.FLOAT not in (left.kind, right.kind)
    _check_conversions(attempt, (left, right), kind, exact=divides_ints)
    first, second = cast(e, left, kind).part, cast(e, right, kind).part
    if symbol == "**":
        return _float_power(attempt, first, second, right.known, kind)
    if symbol in ("/", "//", "%"):
        leave = attempt.defer_if if kind.numpy else attempt.raise_if
        divisor = right if right.is_number("biu") else Value(kind, (second,))
        leave(builder.not_(casts.is_nonzero(e, divisor)))
    if symbol in FLOAT_INSTRUCTIONS:
        return getattr(builder, FLOAT_INSTRUCTIONS[symbol])(first, second)
    attempt.defer_if(builder.or_(not_finite(e, first), not_finite(e, second)))
    return _floor_divide(e, first, second)[symbol == "%"]


def _float_power(
    attempt: Attempt, base: Part, exponent: Part, known: float | None, kind: k.Number
) -> Part:
    e, builder = attempt.e, attempt.builder
    if known == 2:
        result = builder.fmul(base, base)
        if not kind.numpy:  # where `*` gives infinity, Python's `**` raises
            with e.rarely(builder.fcmp_ordered("==", result, F64(float("inf")))):
                attempt.raise_if(builder.not_(not_finite(e, base)))
        return result

    def general() -> Value:
        result = float_function(e, "llvm.pow", base, exponent)
        attempt.defer_if(not_finite(e, result), may_not_fit=not kind.numpy)
        return Value(kind, (result,))

    if known is None or known not in _SMALL_POWERS or kind.bits != 64:
        return general().part
    above = builder.fcmp_ordered(">", base, F64(1 / _TAME_BASE))
    is_tame = builder.and_(above, builder.fcmp_ordered("<", base, F64(_TAME_BASE)))
    e.program.compares_floats = True
    by_products = (is_tame, lambda: Value(kind, (_small_power(e, base, known),)))
    return e.choose(by_products, (None, general)).part


def _small_power(e: Emitter, base: Part, exponent: float) -> Part:
    factors = [base] * int(abs(exponent))
    if exponent % 1:
        factors.append(float_function(e, "llvm.sqrt", base))
    product = functools.reduce(e.builder.fmul, factors)
    return product if exponent > 0 else e.builder.fdiv(F64(1.0), product)


def _floor_divide(e: Emitter, left: Part, right: Part) -> tuple[Part, Part]:
    """The quotient and the remainder of finite operands, with Python's signs of zero."""
    builder, zero, one = e.builder, left.type(0.0), left.type(1.0)
    remainder = builder.frem(left, right)
    quotient = builder.fdiv(builder.fsub(left, remainder), right)
    is_exact = builder.fcmp_ordered("==", remainder, zero)
    signs = [builder.fcmp_ordered("<", each, zero) for each in (remainder, right)]
    rounded_up = builder.and_(builder.not_(is_exact), builder.xor(*signs))
    quotient = builder.fsub(quotient, builder.select(rounded_up, one, zero))
    remainder = builder.fadd(remainder, builder.select(rounded_up, right, zero))
    floor = float_function(e, "llvm.floor", quotient)
    is_nearer_above = builder.fcmp_ordered(">", builder.fsub(quotient, floor), left.type(0.5))
    floor = builder.select(is_nearer_above, builder.fadd(floor, one), floor)
    signed_zero = float_function(e, "llvm.copysign", zero, builder.fdiv(left, right))
    return (
        builder.select(builder.fcmp_ordered("==", quotient, zero), signed_zero, floor),
        builder.select(is_exact, float_function(e, "llvm.copysign", zero, right), remainder),
    )


def _complexes(
    attempt: Attempt, symbol: str, left: Value, right: Value, kind: k.Number
) -> Sequence[Part] | None:
    e, builder = attempt.e, attempt.builder
    is_square = symbol == "**" and right.kind == k.INT and right.known == 2 and not kind.numpy
    # From 3.14 on, Python does not make a complex number of a real operand first.
    is_mixed = sys.version_info >= (3, 14) and left.is_number("c") != right.is_number("c")
    if not is_square and (symbol not in ("+", "-", "*") or is_mixed):
        return None
    e.program.does_numpy_floats |= kind.numpy
    first, second = (cast(e, each, kind).parts for each in (left, right))
    if symbol in ("+", "-"):
        return list(map(getattr(builder, FLOAT_INSTRUCTIONS[symbol]), first, second))
    if is_square:
        first, second = (F64(1.0), F64(0.0)), _complex_product(e, first, first)
    product = _complex_product(e, first, second)
    if is_square or sys.version_info >= (3, 14):
        attempt.defer_if(builder.or_(*(not_finite(e, part) for part in product)))
    return product


def _complex_product(e: Emitter, left: Sequence[Part], right: Sequence[Part]) -> tuple[Part, Part]:
    builder, (a, b), (c, d) = e.builder, left, right
    return (
        builder.fsub(builder.fmul(a, c), builder.fmul(b, d)),
        builder.fadd(builder.fmul(a, d), builder.fmul(b, c)),
    )


def unary(e: Emitter, text: str, operand: Value) -> Value:
    """`text` is "-{0}", "+{0}", "~{0}" or "abs({0})"."""
    builder, name = e.builder, text[0]
    if operand.kind == k.BOOL and name != "~":
        operand = cast(e, operand, k.INT)
    kind, part, attempt = operand.kind, operand.part, Attempt(e, text, operand)
    if kind.family == "b" and kind.numpy and name == "~":
        return Value(kind, (builder.not_(part),))
    if kind.family == "b" or (kind.family in "fc" and name == "~"):
        return sites.interpret(e, text, operand)
    if name == "+" or (name == "a" and kind.family == "u"):
        return operand
    if name == "~":
        return Value(kind, (builder.not_(part),))
    if kind.family in "iu":
        negated = Integers(attempt, kind).checked("-", part.type(0), part)
        if name == "a":
            negated = builder.select(builder.icmp_signed("<", part, part.type(0)), negated, part)
        return attempt.finish(Value(kind, (negated,)))
    if name == "-":
        return Value(kind, tuple(map(builder.fneg, operand.parts)))
    if kind.family == "f":
        return Value(kind, (float_function(e, "llvm.fabs", part),))
    if not kind.numpy:
        return moduli.modulus(attempt, operand)
    size = float_function(e, "hypot", *operand.parts)
    attempt.defer_if(not_finite(e, size))
    return attempt.finish(Value(k.Number("float64"), (size,)))
