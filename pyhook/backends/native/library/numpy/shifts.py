"""Flips, differences and rolls, which are made of shifted views."""

from __future__ import annotations

import numpy as np

from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, takes_deferred
from ...specialise.values import Scalar, Value, is_none
from . import creation, elementwise, extents, fusion
from .arrays import Array, open_array
from .expressions import expression, is_array, of_array
from .reductions import axes_of


def _along(b: Builder, operand: Value, axis: Value) -> tuple[Array, int]:
    """The array and the axis, which is not empty."""
    if not is_array(operand) or type(axis) is not Scalar:
        raise Unsupported
    array = fusion.materialise(b, expression(b, operand))
    (place,) = axes_of(b, axis, len(array.sizes))
    b.check(b.binary("icmp ne", array.sizes[place], 0), "size")
    return array, place


@function(np.flip)
def _flip(b: Builder, operand: Value, /, axis: Value | None = None) -> Value | None:
    array = open_array(b, operand)
    if not array.sizes:
        return None
    for place in axes_of(b, axis, len(array.sizes)):
        size, strides = array.sizes[place], list(array.strides)
        is_empty = b.binary("icmp eq", size, 0)
        array = array.part(b, place, b.select(is_empty, 0, b.binary("sub", size, 1)), size)
        strides[place] = b.binary("mul", strides[place], b.select(is_empty, 1, -1))
        array = array._replace(strides=tuple(strides))
    return array.as_value()


@function(np.flipud, np.fliplr)
def _flip_one_axis(b: Builder, operand: Value, /) -> Value | None:
    return _flip(b, operand, b.integer(int(b.callee is np.fliplr)))


@function(np.diff)
@takes_deferred
def _diff(b: Builder, operand: Value, /, *, axis: Value | None = None) -> Value | None:
    array, place = _along(b, operand, axis or b.integer(-1))
    count = b.binary("sub", array.sizes[place], 1)
    later, earlier = (of_array(b, array.part(b, place, b.const(x), count)) for x in (1, 0))
    ufunc = np.not_equal if array.element.family == "b" else np.subtract
    return elementwise.apply(b, ufunc, later, earlier)


@function(np.roll)
@takes_deferred
def _roll(b: Builder, operand: Value, /, shift: Value, axis: Value | None = None) -> Value | None:
    is_flat = axis is None or is_none(axis)
    array, place = _along(b, operand, b.integer(0) if axis is None or is_flat else axis)
    if is_flat and len(array.sizes) > 1:
        return None
    creation.require_c_order(b, array)
    size = b.after(b.check(b.binary("icmp sgt", array.sizes[place], 0), "size"), array.sizes[place])
    rest = b.binary("srem", b.index(shift), size)
    moved = b.select(b.binary("icmp slt", rest, 0), b.binary("add", rest, size), rest)
    kept, zero = b.binary("sub", size, moved), b.const(0)
    result = creation.allocate(b, array.element, array.sizes)
    for start, end, count in (zero, moved, kept), (kept, zero, moved):
        extents.expect(b, count, extents.Extent(extents.expected(b, size).size, False))
        source = of_array(b, array.part(b, place, start, count))
        target = result.part(b, place, end, count)
        fusion.fill(b, fusion.way_for(b, source.sizes, [source]), [(source, target)])
    fusion.note_used(b, (), 1)
    return result.owner
