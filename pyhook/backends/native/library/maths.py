"""The `math` module. Where a result is not finite, the interpreter decides what it means."""

from __future__ import annotations

import math

from ..ir.graph import Op
from ..ir.types import FLOAT, INT
from ..specialise.builder import Builder
from ..specialise.registry import function
from ..specialise.values import Scalar, Value
from .floats import convert, finite, power

FROM_LIBM = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan", "asin",
    "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc",
)  # fmt: skip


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


@function(math.hypot, math.gamma, math.lgamma)
def _pythons_own(b: Builder, x: Value, y: Value | None = None, /) -> Value:
    """CPython has routines of its own for these."""
    operands = 1 + (y is not None), _real(b, x), _real(b, y or x)
    return _finite(b, b.call("call_math", "double", b.object(b.callee), *operands))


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
