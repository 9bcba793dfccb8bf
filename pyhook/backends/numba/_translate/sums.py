"""The builtin `sum`, which compensates for the rounding of Python floats from CPython 3.12 on.

Its running value is a pair: the total, and the rounding error that the total has built up.
"""

from __future__ import annotations

import sys

from pyhook.compiler import Refusal

from .. import _kinds as k
from . import casts, operators, words
from .emitter import Emitter
from .words import F64, Value

_COMPENSATES_FLOATS = sys.version_info >= (3, 12)
_COMPENSATES_INTS_AND_COMPLEX = sys.version_info >= (3, 14)


def start(total: Value) -> Value:
    return words.group("tuple", (total, words.constant(0.0)))


def add(e: Emitter, running: Value, item: Value) -> Value:
    return e.split([*running.items, item], lambda *values: _add(e, *values))


def finish(e: Emitter, running: Value) -> Value:
    return e.split(running.items, lambda *values: _corrected(e, *values))


def _add(e: Emitter, total: Value, error: Value, item: Value) -> Value:
    if _COMPENSATES_INTS_AND_COMPLEX and total.kind == k.NUMBERS[complex]:
        raise Refusal("a sum of complex numbers cannot be compiled")
    if (
        not _COMPENSATES_FLOATS
        or total.kind != k.FLOAT
        or item.kind not in (k.FLOAT, k.INT, k.BOOL)
    ):
        return start(operators.binary(e, "+", _corrected(e, total, error), item))
    builder, left, right = e.builder, total.part, casts.cast(e, item, k.FLOAT).part
    rounded = builder.fadd(left, right)
    if item.kind == k.FLOAT or _COMPENSATES_INTS_AND_COMPLEX:
        # Neumaier's method: the digits that were lost are those of the smaller operand.
        sizes = (casts.float_function(e, "llvm.fabs", each) for each in (left, right))
        in_order = builder.fcmp_ordered(">=", *sizes)
        large, small = builder.select(in_order, left, right), builder.select(in_order, right, left)
        lost = builder.fadd(builder.fsub(large, rounded), small)
        error = Value(k.FLOAT, (builder.fadd(error.part, lost),))
    return words.group("tuple", (Value(k.FLOAT, (rounded,)), error))


def _corrected(e: Emitter, total: Value, error: Value) -> Value:
    if not _COMPENSATES_FLOATS or total.kind != k.FLOAT:
        return total
    builder = e.builder
    is_zero = builder.fcmp_ordered("==", error.part, F64(0.0))  # adding it would lose a -0.0
    is_ignored = builder.or_(is_zero, casts.not_finite(e, error.part))
    corrected = builder.fadd(total.part, error.part)
    return Value(k.FLOAT, (builder.select(is_ignored, total.part, corrected),))
