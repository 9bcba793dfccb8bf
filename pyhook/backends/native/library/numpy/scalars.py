"""NumPy's scalar types and ufuncs, called on numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir.graph import Op
from ...ir.types import Number, number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function
from ...specialise.values import Scalar, Value
from .. import floats, maths, numbers
from ..floats import convert

ROUNDING = {np.floor: "floor", np.ceil: "ceil", np.trunc: "trunc", np.rint: "roundeven"}
FROM_LIBM = {
    getattr(np, name): name for name in maths.FROM_LIBM if type(getattr(np, name, None)) is np.ufunc
}
CLASSIFIERS = (np.isnan, np.isinf, np.isfinite)


def real_function(b: Builder, ufunc: Any, part: Op) -> Op:
    if ufunc in FROM_LIBM:
        result = b.call(FROM_LIBM[ufunc], "double", b.cast("fpext", part, "double"))
        return b.cast("fptrunc", result, part.type)
    return b.intrinsic({np.sqrt: "sqrt", np.abs: "fabs", np.fabs: "fabs", **ROUNDING}[ufunc], part)


@function(np.sqrt, np.abs, np.fabs, *ROUNDING, *FROM_LIBM)
def _of_real(b: Builder, operand: Value, /) -> Value | None:
    ufunc, value = b.callee, b.number(operand)
    to = numbers.result_type(_sample(ufunc), value.type)
    if to.family == "i" and ufunc is np.abs:
        part = convert(b, value, to).part
        return Scalar(to, b.intrinsic("smax", part, b.checked("sub", b.const(0, part.type), part)))
    if to.family != "f":
        return None
    part = convert(b, value, to).part
    if ufunc in FROM_LIBM and to.bits != 64:
        return None
    # NumPy has routines of its own, which round otherwise than the C library's.
    result = run_loop(b, ufunc, [part]) if ufunc in FROM_LIBM else real_function(b, ufunc, part)
    if ufunc is np.sqrt or ufunc in FROM_LIBM:
        floats.numpy_result(b, result, part)
    return Scalar(to, result)


def run_loop(b: Builder, ufunc: Any, parts: list[Op]) -> Op:
    """The ufunc's own loop for doubles, on one element."""
    index = ufunc.types.index("d" * len(parts) + "->d")
    unused = [b.const(0, "double")] * (4 - len(parts))
    routine = "call_numpy_loop" if vars(np).get(ufunc.__name__) is ufunc else "call_loop"
    return b.call(routine, "double", b.object(ufunc), index, *parts, *unused)


def doubles(b: Builder, ufunc: Any, operands: tuple[Value, ...]) -> tuple[Number, list[Op]]:
    """The result's type and the operands, if the ufunc takes these as doubles."""
    if len(operands) != ufunc.nin:
        raise Unsupported
    values = list(map(b.number, operands))
    to = numbers.result_type(ufunc, *(each.type for each in values))
    if to.cls is not np.float64:
        raise Unsupported
    return to, [convert(b, each, to).part for each in values]


@function(np.arctan2, np.hypot, np.logaddexp)
def _of_two_reals(b: Builder, /, *operands: Value) -> Value:
    return of_two_reals(b, b.callee, *operands)


def of_two_reals(b: Builder, ufunc: Any, *operands: Value) -> Value:
    to, parts = doubles(b, ufunc, operands)
    floats.require_lenient_errors(b)
    b.check(b.all(*(b.binary("fcmp olt", b.intrinsic("fabs", x), 1e300) for x in parts)), "domain")
    return Scalar(to, run_loop(b, ufunc, parts))


@function(np.power)
def _power(b: Builder, base: Value, exponent: Value, /) -> Value:
    """NumPy has short cuts for some exponents, if they are scalars, which its loop would miss."""
    to, (x, y) = doubles(b, np.power, (base, exponent))
    if y.known == 2:
        return Scalar(to, floats.numpy_result(b, b.binary("fmul", x, x), x))
    b.check(b.all(*(b.binary("fcmp one", y, each) for each in (-1, 0, 0.5, 1, 2))), "domain")
    floats.require_lenient_errors(b)
    result = run_loop(b, np.power, [x, y])
    b.check(b.all(*(floats.finite(b, each) for each in (x, y, result))), "domain")
    return Scalar(to, result)


def _sample(ufunc: Any) -> Any:
    return np.sqrt if ufunc in FROM_LIBM else ufunc  # These promote alike, and 1 is in its domain.


@function(*CLASSIFIERS)
def _classify(b: Builder, operand: Value, /) -> Value:
    value = b.number(operand)
    if value.type.family != "f":
        raise Unsupported
    return Scalar(
        numbers.result_type(b.callee, value.type), maths.classify(b, b.callee.__name__, value.part)
    )


@function(np.minimum, np.maximum)
def _extreme(b: Builder, left: Value, right: Value, /) -> Value:
    operands = b.number(left), b.number(right)
    to = numbers.result_type(b.callee, *(each.type for each in operands))
    x, y = (convert(b, each, to) for each in operands)
    result, is_doubtful = extreme(b, b.callee is np.minimum, x, y)
    b.check(b.negate(is_doubtful), "domain")
    return result


def extreme(b: Builder, is_least: bool, x: Scalar, y: Scalar) -> tuple[Scalar, Op]:
    """Also whether a NaN or the sign of a zero decides, which is left to NumPy."""
    to = x.type
    if to.family == "c":
        raise Unsupported
    if to.family != "f":
        name = ("s" if to.family == "i" else "u") + ("min" if is_least else "max")
        return Scalar(to, b.intrinsic(name, x.part, y.part)), b.const(0, "i1")
    wins = b.binary("fcmp olt" if is_least else "fcmp ogt", x.part, y.part)
    return Scalar(to, b.select(wins, x.part, y.part)), b.any(
        floats.is_unordered(b, x.part), floats.is_unordered(b, y.part)
    )


@function(*(np.dtype(code).type for code in "?bhilBHILfd"))
def _construct(b: Builder, operand: Value, /) -> Value | None:
    to = number_type(b.callee)
    return to and convert(b, b.unboxed(operand), to)
