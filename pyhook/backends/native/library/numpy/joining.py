"""Small arrays that are joined from others, or have a part left out."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ...ir.graph import Op
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import TAKE_ITEMS, function, takes_deferred
from ...specialise.values import Value, is_none
from . import array_likes, creation, extents, few, fusion
from .arrays import Array, items_of
from .expressions import any_expression, is_array, of_array
from .reductions import axes_of

_MOST_PARTS = 8
_JOINS = np.concatenate, np.hstack, np.vstack, np.stack, np.column_stack
TAKE_ITEMS.update(map(id, _JOINS))


def _as_part(b: Builder, value: Value) -> Array:
    """A number becomes an array with no axes."""
    node = any_expression(b, array_likes.operand(b, value))
    if node.number:
        room = few.allocate(b, few.element_for(node.element.cls), [b.const(1)])
        few.copy_into(b, room, node)
        return room.inner(b, [b.const(0)])
    array = fusion.materialise(b, node)
    creation.require_c_order(b, array)
    return array


def _parts(b: Builder, sequence: Value) -> list[Array]:
    items = array_likes.written_out(b, sequence) or items_of(b, sequence)
    if not items or len(items) > _MOST_PARTS:
        raise Unsupported
    return [_as_part(b, each) for each in items]


def _join(b: Builder, parts: Sequence[Array], axis: int) -> Value:
    first = parts[0]
    if any(len(each.sizes) != len(first.sizes) for each in parts):
        raise Unsupported
    for each in parts[1:]:
        for place, pair in enumerate(zip(first.sizes, each.sizes, strict=True)):
            if place != axis:
                extents.require_equal(b, *pair)
    total = functools.reduce(functools.partial(b.binary, "add"), (x.sizes[axis] for x in parts))
    sizes = (*first.sizes[:axis], total, *first.sizes[axis + 1 :])
    few.expect_result(b, sizes)
    made = few.allocate(b, few.element_for(*(each.element.cls for each in parts)), sizes)
    start = b.const(0)
    for each in parts:
        few.copy_into(b, made.part(b, axis, start, each.sizes[axis]), of_array(b, each))
        start = b.binary("add", start, each.sizes[axis])
    return made.owner


def _axis(b: Builder, axis: Value | None, rank: int) -> int:
    if rank == 0 or (axis is not None and is_none(axis)):
        raise Unsupported
    return axes_of(b, b.number(axis), rank)[0] if axis else 0


def _at_least(b: Builder, part: Array, rank: int) -> Array:
    return part if len(part.sizes) >= rank else _at_least(b, part.with_axis(b, 0), rank)


@function(np.concatenate)
def _concatenate(b: Builder, sequence: Value, /, axis: Value | None = None) -> Value:
    parts = _parts(b, sequence)
    return _join(b, parts, _axis(b, axis, len(parts[0].sizes)))


@function(np.hstack)
def _side_by_side(b: Builder, sequence: Value, /) -> Value:
    parts = [_at_least(b, each, 1) for each in _parts(b, sequence)]
    return _join(b, parts, int(len(parts[0].sizes) > 1))


@function(np.vstack)
def _one_under_another(b: Builder, sequence: Value, /) -> Value:
    return _join(b, [_at_least(b, each, 2) for each in _parts(b, sequence)], 0)


@function(np.column_stack)
def _columns(b: Builder, sequence: Value, /) -> Value:
    parts = [_at_least(b, each, 1) for each in _parts(b, sequence)]
    return _join(b, [x.with_axis(b, 1) if len(x.sizes) == 1 else x for x in parts], 1)


@function(np.stack)
def _stack(b: Builder, sequence: Value, /, axis: Value | None = None) -> Value | None:
    parts = _parts(b, sequence)
    if any(len(each.sizes) != len(parts[0].sizes) for each in parts):
        return None
    place = _axis(b, axis, len(parts[0].sizes) + 1)
    return _join(b, [each.with_axis(b, place) for each in parts], place)


@function(np.append)
@takes_deferred
def _append(b: Builder, first: Value, second: Value, /, axis: Value | None = None) -> Value | None:
    parts = [_as_part(b, each) for each in (first, second)]
    if axis is not None and not is_none(axis):
        return _join(b, parts, _axis(b, axis, len(parts[0].sizes)))
    are_flat = all(len(each.sizes) < 2 for each in parts)
    return _join(b, [_at_least(b, each, 1) for each in parts], 0) if are_flat else None


@function(np.delete)
@takes_deferred
def _delete(b: Builder, source: Value, index: Value, /, axis: Value | None = None) -> Value | None:
    if not is_array(source):
        return None
    array = _as_part(b, source)
    if axis is None and len(array.sizes) > 1:
        return None
    place = _axis(b, axis, len(array.sizes))
    for size in array.sizes if array.sizes[1:] else ():  # Else it might count as Fortran's order.
        b.check(b.binary("icmp sgt", size, 1), "size")
    size = array.sizes[place]
    left_out: Op = b.position(b.index(index), size)
    rest = b.binary("add", left_out, 1)
    sizes = (*array.sizes[:place], b.binary("sub", size, 1), *array.sizes[place + 1 :])
    made, zero = few.allocate(b, array.element, sizes), b.const(0)
    for start, end, count in (zero, zero, left_out), (rest, left_out, b.binary("sub", size, rest)):
        part = of_array(b, array.part(b, place, start, count))
        few.copy_into(b, made.part(b, place, end, count), part)
    return made.owner
