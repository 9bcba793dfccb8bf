"""The `math` module. Where a result is not finite, the interpreter decides what it means."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..ir.graph import FRAMES, Op
from ..ir.types import FLOAT, INT
from ..specialise.builder import Builder
from ..specialise.guesses import WIDE
from ..specialise.registry import function
from ..specialise.values import Scalar, Value, Virtual, sole_guess
from . import sequences
from .floats import convert, finite, power

FROM_LIBM = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan", "asin",
    "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc",
)  # fmt: skip
_HYPOT, _MOST_AXES = math.hypot, 8


def _real(b: Builder, value: Value) -> Op:
    return convert(b, b.unboxed(value), FLOAT).part


def _finite(b: Builder, result: Op) -> Scalar:
    b.check(finite(b, result), "domain")
    return b.real(result)


@function(*(getattr(math, name) for name in FROM_LIBM))
def _from_libm(b: Builder, x: Value, /) -> Value:
    return _finite(b, b.call(b.callee.__name__, "double", _real(b, x)))


@function(math.sqrt)
def _sqrt(b: Builder, x: Value, /) -> Value:
    part = _real(b, x)
    b.check(b.binary("fcmp uge", part, 0), "domain")
    return b.real(b.intrinsic("sqrt", part))


@function(math.fabs)
def _fabs(b: Builder, x: Value, /) -> Value:
    return b.real(b.intrinsic("fabs", _real(b, x)))


@function(math.degrees, math.radians)
def _angle(b: Builder, x: Value, /) -> Value:
    return b.real(b.binary("fmul", _real(b, x), b.callee(1.0)))


@function(math.copysign)
def _copysign(b: Builder, x: Value, y: Value, /) -> Value:
    return b.real(b.intrinsic("copysign", _real(b, x), _real(b, y)))


@function(math.pow, math.atan2, math.fmod)
def _of_two(b: Builder, x: Value, y: Value, /) -> Value:
    parts = _real(b, x), _real(b, y)
    is_power = b.callee is math.pow
    return _finite(b, power(b, *parts) if is_power else b.call(b.callee.__name__, "double", *parts))


def _pythons_own(b: Builder, routine: str, callee: Any, parts: Sequence[Op]) -> Value:
    """CPython has routines of its own for these."""
    operands = b.object(callee), b.buffer(*parts), len(parts)
    return _finite(b, b.call(routine, "double", *operands, writes=FRAMES))


@function(math.gamma, math.lgamma)
def _gamma(b: Builder, x: Value, /) -> Value:
    return _pythons_own(b, "call_math", b.callee, [_real(b, x)])


@function(math.hypot)
def _hypot(b: Builder, /, *given: Value) -> Value | None:
    parts = [_real(b, each) for each in given]
    return _pythons_own(b, "vector_norm", _HYPOT, parts) if 1 < len(parts) <= _MOST_AXES else None


@function(math.dist)
def _distance(b: Builder, one: Value, other: Value, /) -> Value | None:
    guesses = [sole_guess(each) for each in (one, other)]
    if not all(each and each.cls in (tuple, list) for each in guesses):
        return None
    count = max(each.detail or each.length or 0 for each in guesses if each)
    if not 1 < count <= _MOST_AXES:
        return None
    b.profiled = ()
    points = ([_real(b, x) for x in sequences.tuple_items(b, each, count)] for each in (one, other))
    gaps = [b.binary("fsub", *pair) for pair in zip(*points, strict=True)]
    return _pythons_own(b, "vector_norm", _HYPOT, gaps)


@function(math.log)
def _log_to_base(b: Builder, x: Value, base: Value, /) -> Value:
    above, below = (_finite(b, b.call("log", "double", _real(b, each))).part for each in (x, base))
    return _finite(b, b.binary("fdiv", above, below))


@function(math.modf)
def _fraction_and_whole(b: Builder, x: Value, /) -> Value:
    part = _finite(b, _real(b, x)).part
    whole = b.intrinsic("trunc", part)
    fraction = b.intrinsic("copysign", b.binary("fsub", part, whole), part)
    return Virtual("tuple", b.real(fraction), b.real(whole))


@function(float.is_integer)
def _is_whole(b: Builder, x: Value, /) -> Value | None:
    if (number := b.number(x)).type is not FLOAT:
        return None
    is_same = b.binary("fcmp oeq", b.intrinsic("trunc", number.part), number.part)
    return b.boolean(b.all(is_same, finite(b, number.part)))


@function(math.isclose)
def _is_close(
    b: Builder, x: Value, y: Value, /, *, rel_tol: Value | None = None, abs_tol: Value | None = None
) -> Value:
    given = x, y, rel_tol or b.constant(1e-9), abs_tol or b.constant(0.0)
    one, other, relative, absolute = (_finite(b, _real(b, each)).part for each in given)
    b.check(b.all(*(b.binary("fcmp oge", each, 0) for each in (relative, absolute))), "domain")
    gap = b.intrinsic("fabs", b.binary("fsub", other, one))
    bounds = (b.intrinsic("fabs", b.binary("fmul", relative, each)) for each in (one, other))
    return b.boolean(b.any(*(b.binary("fcmp ole", gap, each) for each in (*bounds, absolute))))


@function(math.factorial, math.perm, math.comb)
def _count_ways(b: Builder, top: Value, count: Value | None = None, /) -> Value | None:
    if b.callee is (math.factorial if count else math.comb) or WIDE in b.profiled:
        return None
    routine = "binomial_coefficient" if b.callee is math.comb else "falling_product"
    ways = b.call(routine, "i64", b.small_int(top), b.small_int(count or top))
    return b.integer(b.after(b.check(b.binary("icmp sge", ways, 0), "ways"), ways))


@function(math.floor, math.ceil, math.trunc)
def _whole(b: Builder, x: Value, /) -> Value | None:
    value = b.number(x)
    if value.type is INT:
        return value
    if not issubclass(value.type.cls, float):
        return None
    return convert(b, b.real(b.intrinsic(b.callee.__name__, value.part)), INT)


@function(math.isnan, math.isinf, math.isfinite)
def _classify(b: Builder, x: Value, /) -> Value:
    return b.boolean(classify(b, b.callee.__name__, _real(b, x)))


def classify(b: Builder, name: str, part: Op) -> Op:
    if name == "isinf":
        return b.binary("fcmp oeq", b.intrinsic("fabs", part), math.inf)
    return finite(b, part) if name == "isfinite" else b.binary("fcmp uno", part, part)
