"""Floats: conversions, NumPy's error checks, and powers that match the C library to the bit."""

from __future__ import annotations

import functools
import os
import sys

from ..ir.emitter import bits_of
from ..ir.graph import STRUCTURE, Op
from ..ir.types import FLOAT, LONG, Number, numpy
from ..specialise.builder import Builder, Unsupported
from ..specialise.values import Scalar
from . import longs

EXACT_INTS = 2**53
# From 2.28, glibc's `pow` rounds a value whose relative error is below 10 * 2**-62, for results of
# this size. Of those 10, the roundings and the polynomial in its `exp` make 8, and its `log` 1.7.
_TAME_BITS, _POW_ERROR = 100, 10 * 2.0**-62


def finite(b: Builder, part: Op) -> Op:
    if part.known is not None:
        return b.const(abs(part.known) < float("inf"), "i1")
    return b.emit("finite", "i1", part)


def within(b: Builder, part: Op, low: int, high: int) -> Op:
    if part.known is not None:
        return b.const(low <= part.known <= high, "i1")
    return b.binary("icmp ule", b.binary("sub", part, low), high - low)


def widened(b: Builder, value: Scalar, machine: str = "i128") -> Op:
    return b.cast("sext" if value.type.family == "i" else "zext", value.part, machine)


def is_nonzero(b: Builder, value: Scalar) -> Op:
    if value.type.family == "b":
        return value.part
    if value.part.known is not None and len(value.parts) == 1:
        return b.const(value.part.known != 0, "i1")
    test = "fcmp une" if value.type.family in "fc" else "icmp ne"
    return b.any(*(b.binary(test, part, 0) for part in value.parts))


def is_unordered(b: Builder, part: Op) -> Op:
    """Whether it is a NaN or -0.0."""
    bits = bits_of(part.type)
    is_minus_zero = b.binary("icmp eq", b.cast("bitcast", part, f"i{bits}"), 1 << bits - 1)
    return b.any(is_minus_zero, b.binary("fcmp uno", part, part))


def has_sign(b: Builder, part: Op) -> Op:
    return b.binary("icmp slt", b.cast("bitcast", part, f"i{bits_of(part.type)}"), 0)


def convert(b: Builder, value: Scalar, to: Number) -> Scalar:
    """Exits where Python or NumPy would raise, warn or wrap."""
    if value.type is LONG and to[1:3] in (("f", 64), ("u", 64)):
        return longs.convert(b, value, to)
    value = b.number(value)
    source, part = value.type, value.part
    if source[1:3] == to[1:3]:
        return Scalar(to, *value.parts)
    if to.family == "b":
        return Scalar(to, is_nonzero(b, value))
    if to.family == "c":
        half = FLOAT._replace(bits=to.bits)
        parts = [Scalar(FLOAT._replace(bits=source.bits), each) for each in value.parts]
        parts = parts if source.family == "c" else [value, Scalar(half, b.const(0, to.machine))]
        return Scalar(to, *(convert(b, each, half).part for each in parts))
    if source.family == "c":
        raise Unsupported
    if to.family == "f":
        if source.family != "f":
            if to.bits < 64 == source.bits:  # Rounding twice could differ from rounding once.
                b.check(within(b, widened(b, value), -EXACT_INTS, EXACT_INTS), "overflow")
            return Scalar(
                to, b.cast("sitofp" if source.family == "i" else "uitofp", part, to.machine)
            )
        if to.bits == 64:
            return Scalar(to, b.cast("fpext", part, "double"))
        size = b.intrinsic("fabs", part)
        is_normal = b.all(b.binary("fcmp ogt", size, 1.2e-38), b.binary("fcmp olt", size, 3.4e38))
        b.check(
            b.any(is_normal, b.binary("fcmp oeq", size, 0), b.negate(finite(b, part))), "overflow"
        )
        return Scalar(to, b.cast("fptrunc", part, "float"))
    low, high = to.limits
    if source.family == "f":
        part = b.cast("fpext", part, "double")
        inside = b.all(b.binary("fcmp ogt", part, low - 1), b.binary("fcmp olt", part, high + 1))
        part = b.after(b.check(inside, "overflow"), part)
        return Scalar(to, b.cast("fptosi" if to.family == "i" else "fptoui", part, to.machine))
    if source.family != "b" and not (low <= source.limits[0] and source.limits[1] <= high):
        b.check(within(b, widened(b, value), low, high), "overflow")
    if source.bits > to.bits:
        return Scalar(to, b.cast("trunc", part, to.machine))
    return Scalar(to, widened(b, value, to.machine))


def error_settings(b: Builder) -> Op:
    """The context variable in which `numpy.errstate` keeps them."""
    return b.object(numpy()._core._ufunc_config._extobj_contextvar)


def require_lenient_errors(b: Builder) -> None:
    """Under `numpy.errstate`'s defaults, only a result that is not finite can have warned."""
    is_lenient = b.call("has_lenient_errors", "i64", error_settings(b), reads=STRUCTURE)
    b.check(b.binary("icmp ne", is_lenient, 0), "errstate")


def numpy_result(b: Builder, result: Op, *operands: Op, may_underflow: bool = True) -> Op:
    """Exits where NumPy may have an error to report, so that it does so itself."""
    if (None, "float") not in b.task.feedback.failed:
        require_lenient_errors(b)
        b.check(finite(b, result), "float")
        return result
    # The data have been seen to hold infinities or NaNs, which pass through in silence.
    is_nan = b.binary("fcmp uno", result, result)
    had_nan = b.binary("fcmp uno", operands[0], operands[-1])
    had_inf = b.negate(b.all(*(finite(b, each) for each in operands)))
    is_quiet = b.any(finite(b, result), had_nan, b.all(had_inf, b.negate(is_nan)))
    if may_underflow:
        least = sys.float_info.min if result.type == "double" else 1.2e-38
        had_zero = (b.binary("fcmp oeq", each, 0) for each in operands)
        is_normal = b.binary("fcmp ugt", b.intrinsic("fabs", result), least)
        is_quiet = b.all(is_quiet, b.any(is_normal, had_inf, *had_zero))
    b.check(is_quiet, "float error")
    return result


@functools.cache
def _knows_pow() -> bool:
    try:
        name, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()
    except (OSError, ValueError):
        return False
    return name == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28)


def power(b: Builder, base: Op, exponent: Op) -> Op:
    """`pow`, which the common exponents seldom need: their true results are cheap to bound."""
    if base.type == "float":
        return b.call("powf", "float", base, exponent)
    if exponent.known not in (2, 3, 0.5, 1.5, -0.5, -1.5) or not _knows_pow():
        return b.call("pow", "double", base, exponent)

    def fma(*operands: Op | float) -> Op:
        return b.intrinsic("fma", b.const(operands[0], "double"), *operands[1:])

    def times(high: Op, low: Op | None) -> tuple[Op, Op]:
        product = b.binary("fmul", high, base)
        error = fma(high, base, b.emit("fneg", "double", product))
        return product, error if low is None else fma(low, base, error)

    reach = int(_TAME_BITS / abs(exponent.known))  # of the base's binary exponent
    size = b.intrinsic("fabs", base) if exponent.known in (2, 3) else base
    if exponent.known == 2:
        is_tame = b.binary("fcmp olt", size, 2.0**reach)
        # The second term is the greater error of a tiny square, and still leaves zero exact.
        margin = b.binary("fmul", size, fma(size, _POW_ERROR, 4 * _POW_ERROR / 2**reach))
        bounds = [fma(base, base, each) for each in (b.emit("fneg", "double", margin), margin)]
        return b.emit("or_pow", "double", base, exponent, times(base, None)[0], *bounds, is_tame)
    if exponent.known == 3:
        high, low = times(*times(base, None))
    else:
        root = b.intrinsic("sqrt", base)
        residual = fma(b.emit("fneg", "double", root), root, base)
        if exponent.known > 0:
            high, low = root, b.binary("fdiv", residual, b.binary("fadd", root, root))
            high, low = times(high, low) if exponent.known == 1.5 else (high, low)
        else:
            divisor, rest = root, b.binary("fmul", residual, 0.5)
            if exponent.known == -1.5:
                divisor, error = times(root, None)
                rest = fma(rest, root, error)
            # The division does not wait for the root, and `low` makes up for the extra roundings.
            whole = base if exponent.known == -0.5 else b.binary("fmul", base, base)
            high = b.binary("fmul", root, b.binary("fdiv", 1, whole))
            rest = rest if exponent.known == -1.5 else b.binary("fmul", rest, high)
            missing = fma(b.emit("fneg", "double", high), divisor, 1)
            low = b.binary("fmul", fma(b.emit("fneg", "double", high), rest, missing), high)
    scale = b.intrinsic("fabs", high) if exponent.known == 3 else high
    bounds = [b.binary("fadd", high, fma(scale, each * _POW_ERROR, low)) for each in (-1, 1)]
    nearest = high if exponent.known == 0.5 else b.binary("fadd", high, low)
    is_tame = within(b, b.cast("bitcast", size, "i64"), 1023 - reach << 52, 1023 + reach << 52)
    return b.emit("or_pow", "double", base, exponent, nearest, *bounds, is_tame)
