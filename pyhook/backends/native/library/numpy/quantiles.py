"""Medians and quantiles of all of an array of doubles, by selection."""

from __future__ import annotations

import numpy as np

from ...ir.graph import FRAMES, Op
from ...ir.types import FLOAT, INT
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, takes_deferred
from ...specialise.values import Scalar, Value
from .. import floats
from . import contention, creation, elementwise, fusion
from .arrays import Array, items_of, open_array, product
from .expressions import expression, is_array
from .nodes import stored
from .views import is_dense

_MOST_QUANTILES = 4  # Each takes a pass.


def _doubles(b: Builder, operand: Value) -> Array:
    """Dense ones."""
    source = expression(b, operand)
    if not is_array(operand) or source.element.cls is not np.float64:
        raise Unsupported
    floats.require_lenient_errors(b)
    array = stored(b, source)
    if array is None:
        array = fusion.materialise(b, source)
    elif array.strides[-1].known != array.element.size or b.has_failed("layout"):
        array = open_array(b, elementwise.copy(b, operand, True) or operand)
    b.check(is_dense(b, array), "layout")
    return array


def _neighbours(b: Builder, array: Array, rank: Op) -> list[Op]:
    room = b.emit("buffer", "ptr", detail=2, writes=FRAMES)
    operands = array.data, product(b, array.sizes), rank, room
    is_found = contention.call(b, "select_pair", *operands, sizes=array.sizes)
    b.check(b.binary("icmp ne", is_found, 0), "warning")
    return [b.emit("load", "double", b.offset(room, each), writes=FRAMES) for each in (0, 8)]


def _finite(b: Builder, array: Array, part: Op) -> Scalar:
    b.check(floats.finite(b, part), "warning")
    return Scalar(array.element, part)


@function(np.median)
@takes_deferred
def _median(b: Builder, operand: Value, /) -> Value:
    array = _doubles(b, operand)
    last = b.binary("sub", product(b, array.sizes), 1)
    low, high = _neighbours(b, array, b.binary("lshr", last, 1))
    mean = b.binary("fdiv", b.binary("fadd", low, high), 2)
    return _finite(b, array, b.select(b.cast("trunc", last, "i1"), mean, low))


def _quantile(b: Builder, array: Array, given: Value) -> Scalar:
    """By NumPy's linear method, which measures from the nearer neighbour."""
    number = b.number(given)
    if number.type is not INT and number.type[1:3] != FLOAT[1:3]:
        raise Unsupported
    share = floats.convert(b, number, FLOAT).part
    share = b.binary("fdiv", share, 100) if b.callee is np.percentile else share
    is_valid = b.all(b.binary("fcmp oge", share, 0), b.binary("fcmp ole", share, 1))
    share = b.after(b.check(is_valid, "domain"), share)
    last = b.cast("sitofp", b.binary("sub", product(b, array.sizes), 1), "double")
    place = b.binary("fmul", last, share)
    rank = b.intrinsic("floor", place)
    low, high = _neighbours(b, array, b.cast("fptosi", rank, "i64"))
    gap, part = b.binary("fsub", high, low), b.binary("fsub", place, rank)
    rising = b.binary("fadd", low, b.binary("fmul", gap, part))
    falling = b.binary("fsub", high, b.binary("fmul", gap, b.binary("fsub", 1, part)))
    return _finite(b, array, b.select(b.binary("fcmp oge", part, 0.5), falling, rising))


@function(np.percentile, np.quantile)
@takes_deferred
def _quantiles(b: Builder, operand: Value, /, q: Value) -> Value | None:
    several = items_of(b, q)
    if several is not None and not 0 < len(several) <= _MOST_QUANTILES:
        return None
    array = _doubles(b, operand)
    found = [_quantile(b, array, each) for each in several or [q]]
    if several is None:
        return found[0]
    result = creation.allocate(b, array.element, [b.const(len(found))])
    for index, each in enumerate(found):
        result.store(b, [b.const(index)], each)
    return result.owner
