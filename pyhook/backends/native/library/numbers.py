"""Operators on Python's and NumPy's numbers. The real operator gives each result's type."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from typing import Any

from ..ir.graph import Op
from ..ir.types import BOOL, COMPLEX, FLOAT, INT, LONG, Number, number_type, numpy
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import instruction
from ..specialise.values import Scalar, Value, number_guess
from . import floats, longs
from .floats import EXACT_INTS, convert, finite, within

OPERATORS: dict[str, Any] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift,
}  # fmt: skip
_MOST_MULTIPLIED = 100  # the exponent up to which CPython multiplies a complex number
BITWISE = {"&": "and", "|": "or", "^": "xor"}
ARITHMETIC = {"+": "add", "-": "sub", "*": "mul"}
RELATIONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
_LOWEST = -(2**63)


@functools.cache
def result_type(function: Any, *operands: Number) -> Number:
    np = numpy()
    try:
        with np.errstate(all="ignore") if np else contextlib.nullcontext():
            found = number_type(type(function(*(each.cls(1) for each in operands))))
    except TypeError:
        found = None
    if found is None:
        raise Unsupported
    return found


def are_numbers(*values: Value) -> bool:
    return all(map(number_guess, values))


@instruction("BINARY_OP")
def _binary(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value.removesuffix("=")
    if symbol not in OPERATORS or not are_numbers(left, right):
        return None
    x, y = b.unboxed(left), b.unboxed(right)
    if longs.are_ints(x, y) and (LONG in (x.type, y.type) or _may_pass_64_bits(b, symbol)):
        return longs.arithmetic(b, symbol, x, y)
    if symbol in ("+", "-", "*", "/") and {x.type, y.type} == {LONG, FLOAT}:
        x, y = convert(b, x, FLOAT), convert(b, y, FLOAT)
    return arithmetic(b, symbol, b.number(x), b.number(y))


def _may_pass_64_bits(b: Builder, symbol: str) -> bool:
    if symbol not in ("+", "-", "*", "<<", "**"):
        return False
    # Where a mask follows, the long form needs no check, and so is the cheaper one.
    mask, operation, *_ = (
        *b.frame.script.steps[b.frame.index + 1 : b.frame.index + 3],
        b.step,
        b.step,
    )
    is_masked = mask.name in ("LOAD_CONST", "LOAD_GLOBAL") and operation.name == "BINARY_OP"
    return b.needs_long() or (symbol in ("*", "<<") and is_masked and operation.value == "&")


def arithmetic(b: Builder, symbol: str, left: Scalar, right: Scalar) -> Scalar:
    to = result_type(OPERATORS[symbol], left.type, right.type)
    if to.family == "c":
        return _complex(b, symbol, left, right, to)
    if to is INT and symbol == "**" and (right.part.known or 0) < 0:
        to = FLOAT
    if to is FLOAT and symbol == "/" and FLOAT not in (left.type, right.type):
        b.check(
            b.all(
                *(
                    within(b, floats.widened(b, x, "i64"), -EXACT_INTS, EXACT_INTS)
                    for x in (left, right)
                )
            ),
            "overflow",
        )
    if to.family == "f" and not to.is_numpy and symbol in ("/", "//", "%"):
        b.check(floats.is_nonzero(b, right), "zero")
    x, y = convert(b, left, to).part, convert(b, right, to).part
    if to.family == "f":
        return Scalar(to, _real(b, symbol, x, y, to))
    if symbol in BITWISE:
        return Scalar(to, b.binary(BITWISE[symbol], x, y))
    if to.family == "b":
        raise Unsupported
    return Scalar(to, _integer(b, symbol, x, y, to))


def _real(b: Builder, symbol: str, x: Op, y: Op, to: Number) -> Op:
    if symbol == "**":
        result = floats.power(b, x, y)
        if not to.is_numpy:  # An error, or a complex result
            b.check(finite(b, result), "domain")
    elif symbol in ("//", "%"):
        if to.bits != 64:
            raise Unsupported
        if to.is_numpy:
            b.check(b.all(finite(b, x), finite(b, y), b.binary("fcmp one", y, 0)), "domain")
        result = b.call(
            "float_remainder" if symbol == "%" else "float_floor_divide", "double", x, y
        )
    else:
        name = "f" + ARITHMETIC.get(symbol, "div")
        result = b.emit(name, to.machine, x, y, detail="numpy" if to.is_numpy else None)
    if to.is_numpy:
        floats.numpy_result(b, result, x, y, may_underflow=symbol not in "+-")
    return result


def _integer(b: Builder, symbol: str, x: Op, y: Op, to: Number) -> Op:
    is_signed = to.family == "i"
    if symbol in ARITHMETIC:
        return b.checked(ARITHMETIC[symbol], x, y, is_signed)
    if symbol in ("//", "%"):
        return _divide(b, symbol, x, y, to)
    if symbol == "**":
        if y.known is not None and 0 <= y.known <= 4:
            start = x if y.known else b.const(1, x.type)
            return functools.reduce(
                lambda p, _: b.checked("mul", p, x, is_signed), range(1, y.known), start
            )
        wide = [convert(b, Scalar(to, each), INT).part for each in (x, y)]
        result = b.call("int_power", "i64", *wide)
        b.check(b.binary("icmp ne", result, _LOWEST), "overflow")
        return convert(b, Scalar(INT, result), to).part
    if symbol == ">>" and to is INT:
        b.check(b.binary("icmp sge", y, 0), "domain")
        return b.binary(
            "ashr", x, b.const(min(y.known, 63)) if y.known else b.intrinsic("umin", y, 63)
        )
    y = b.after(b.check(within(b, y, 0, to.bits - 1), "overflow"), y)
    if symbol == ">>":
        return b.binary("ashr" if is_signed else "lshr", x, y)
    shifted = b.binary("shl", x, y)
    if to is INT:
        b.check(b.binary("icmp eq", b.binary("ashr", shifted, y), x), "overflow")
    return shifted


def _divide(b: Builder, symbol: str, x: Op, y: Op, to: Number) -> Op:
    known, is_signed = y.known or 0, to.family == "i"
    if known > 0 and known & known - 1 == 0:
        if symbol == "%":
            return b.binary("and", x, known - 1)
        return b.binary("ashr" if is_signed else "lshr", x, known.bit_length() - 1)
    y = b.after(b.check(b.binary("icmp ne", y, 0), "zero"), y)
    if not is_signed:
        return b.binary("urem" if symbol == "%" else "udiv", x, y)
    is_safe = b.any(b.binary("icmp ne", y, -1), b.binary("icmp ne", x, to.limits[0]))
    y = b.after(b.check(is_safe, "overflow"), y)
    rest = b.binary("srem", x, y)
    was_rounded_up = b.binary("icmp slt", rest if known > 0 else b.binary("xor", rest, y), 0)
    if known <= 0:
        was_rounded_up = b.all(was_rounded_up, b.binary("icmp ne", rest, 0))
    if symbol == "%":
        return b.select(was_rounded_up, b.binary("add", rest, y), rest)
    return b.binary("sub", b.binary("sdiv", x, y), b.cast("zext", was_rounded_up, x.type))


def _complex_quotient(b: Builder, x: tuple[Op, ...], y: tuple[Op, ...]) -> tuple[Op, ...]:
    """Smith's method, with CPython's order of operations."""
    is_flat = b.binary("fcmp oge", *(b.intrinsic("fabs", each) for each in y))
    larger, smaller = b.select(is_flat, *y), b.select(is_flat, *y[::-1])
    ratio = b.binary("fdiv", smaller, larger)
    divisor = b.binary("fadd", larger, b.binary("fmul", smaller, ratio))
    scaled = [b.binary("fmul", each, ratio) for each in x]
    real = b.select(is_flat, b.binary("fadd", x[0], scaled[1]), b.binary("fadd", scaled[0], x[1]))
    imag = b.select(is_flat, b.binary("fsub", x[1], scaled[0]), b.binary("fsub", scaled[1], x[0]))
    return b.binary("fdiv", real, divisor), b.binary("fdiv", imag, divisor)


def _complex(b: Builder, symbol: str, left: Scalar, right: Scalar, to: Number) -> Scalar:
    def product(one: tuple[Op, ...], other: tuple[Op, ...]) -> tuple[Op, ...]:
        rr, ii, ri, ir = (
            b.binary("fmul", one[i], other[j]) for i, j in ((0, 0), (1, 1), (0, 1), (1, 0))
        )
        return b.binary("fsub", rr, ii), b.binary("fadd", ri, ir)

    x, y = convert(b, left, to).parts, convert(b, right, to).parts
    # From 3.14, a real operand has no imaginary part, not even a zero.
    is_mixed = sys.version_info >= (3, 14) and to is COMPLEX
    real = [is_mixed and each.type.family != "c" for each in (left, right)]
    exponent = right.part.known or 0 if right.type is INT else 0
    if symbol == "**" and to is COMPLEX and 0 < exponent <= _MOST_MULTIPLIED:
        parts: tuple[Op, ...] = b.const(1, "double"), b.const(0, "double")
        for bit in range(exponent.bit_length()):
            parts, x = product(parts, x) if exponent >> bit & 1 else parts, product(x, x)
    elif symbol == "*" and any(real):
        parts = tuple(
            b.binary("fmul", part, (x if real[0] else y)[0]) for part in (y if real[0] else x)
        )
    elif symbol == "*":
        parts = product(x, y)
    elif symbol in ("+", "-"):
        parts = tuple(b.binary("f" + ARITHMETIC[symbol], *pair) for pair in zip(x, y, strict=True))
        if any(real):
            lone = y[1] if symbol == "+" else b.emit("fneg", "double", y[1])
            parts = parts[0], lone if real[0] else x[1]
    elif symbol == "/" and to is COMPLEX and real[1]:
        parts = tuple(b.binary("fdiv", part, y[0]) for part in x)
    elif symbol == "/" and to is COMPLEX and not real[0]:
        parts = _complex_quotient(b, x, y)
    else:
        raise Unsupported
    if to.is_numpy:
        floats.require_lenient_errors(b)
    if to.is_numpy or symbol in ("**", "/") or (is_mixed and symbol == "*"):
        b.check(b.all(*(finite(b, each) for each in parts)), "domain")
    return Scalar(to, *parts)


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    if not are_numbers(left, right):
        return None
    x, y = b.unboxed(left), b.unboxed(right)
    if longs.are_ints(x, y) and LONG in (x.type, y.type):
        test = integer_test(RELATIONS[b.step.value])
        return b.boolean(b.binary(test, longs.whole(b, x), longs.whole(b, y)))
    return compare(b, b.step.value, b.number(x), b.number(y))


def integer_test(relation: str) -> str:
    return f"icmp {'' if relation in ('eq', 'ne') else 's'}{relation}"


def compare(b: Builder, symbol: str, left: Scalar, right: Scalar) -> Scalar:
    name, operands = RELATIONS[symbol], (left, right)
    to = result_type(getattr(operator, name), left.type, right.type)
    if not any(each.type.family in "fc" for each in operands):
        is_wide = any(each.type[1:3] == ("u", 64) for each in operands)
        x, y = (floats.widened(b, each, "i128" if is_wide else "i64") for each in operands)
        return Scalar(to, b.binary(integer_test(name), x, y))
    is_modulus = (left.part.name, left.part.detail) == ("call", "hypot")
    if is_modulus and right.type.family != "c" and 1e-9 < (right.part.known or 0) < 1e9:
        return Scalar(to, _compare_modulus(b, name, left.part.args, float(right.part.known)))
    common = result_type(operator.add, left.type, right.type)
    for each in operands:  # Python compares an int with a float exactly.
        if each.type.family in "iu" and each.type.bits == 64:
            b.check(within(b, floats.widened(b, each), -EXACT_INTS, EXACT_INTS), "overflow")
    pairs = zip(*(convert(b, each, common).parts for each in operands), strict=True)
    tests = [b.binary("fcmp une" if name == "ne" else f"fcmp o{name}", *pair) for pair in pairs]
    if common.family == "c" and name not in ("eq", "ne"):
        raise Unsupported
    return Scalar(to, b.any(*tests) if name == "ne" else b.all(*tests))


def _compare_modulus(b: Builder, name: str, parts: list[Op], limit: float) -> Op:
    """By the squares, unless they come within far more than their rounding of the limit's."""
    gap = b.binary(
        "fsub", b.binary("fadd", *(b.binary("fmul", x, x) for x in parts)), limit * limit
    )
    is_clear = b.binary("fcmp ogt", b.intrinsic("fabs", gap), 1e-12 * limit * limit)

    def exactly() -> Value:
        return b.real(b.binary("fsub", b.call("hypot", "double", *map(b.here, parts)), limit))

    chosen = b.choose(is_clear, lambda: b.real(gap), exactly)
    return b.binary(f"fcmp {'u' if name == 'ne' else 'o'}{name}", b.number(chosen).part, 0)


@instruction("UNARY_NEGATIVE", "UNARY_POSITIVE", "UNARY_INVERT")
def _unary(b: Builder, operand: Value) -> Value | None:
    function = {"NEG": operator.neg, "POS": operator.pos, "INV": operator.invert}[b.step.name[6:9]]
    value = b.unboxed(operand)
    if value.type is LONG:
        start = {operator.neg: 0, operator.invert: -1}.get(function)
        return value if start is None else longs.arithmetic(b, "-", b.integer(start), value)
    if value.type is BOOL and function is operator.invert:
        return None  # It warns, from 3.12.
    to = result_type(function, value.type)
    parts = convert(b, value, to).parts
    if function is operator.pos:
        return Scalar(to, *parts)
    if function is operator.invert:
        return Scalar(to, b.binary("xor", parts[0], -1))
    if to.family in "fc":
        return Scalar(to, *(b.emit("fneg", to.machine, each) for each in parts))
    return Scalar(to, b.checked("sub", b.const(0, to.machine), parts[0], to.family == "i"))
