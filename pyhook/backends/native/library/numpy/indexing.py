"""Indexing with an array of positions, or with a mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...ir.graph import DATA, FRAMES, Op
from ...ir.types import INT
from ...specialise.builder import Builder, Unsupported
from ...specialise.guesses import Guess
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import NULL, Scalar, Value, is_virtual, number_guess
from . import creation, elementwise, extents, few, fusion, loops
from .arrays import Array, array_guess, product
from .expressions import (
    any_expression,
    combine,
    converted,
    expression,
    is_array,
    of_number,
    require_fit,
)
from .nodes import Doubts, Node, inputs, stored
from .plans import VectorBuilder
from .views import is_dense

_GATHER = 10  # its cost


def _gather(b: Builder, table: Array, positions: Sequence[Node]) -> Node:
    """There are positions for each axis."""
    element = table.element
    b.check(b.binary("icmp ne", product(b, table.sizes), 0), "size")
    machine = "i8" if element.family == "b" else element.machine

    def work(e: Builder, doubts: Doubts, at: Op, *axes: Op) -> Op:
        for index, count, step in zip(axes[::3], axes[1::3], axes[2::3], strict=True):
            place = e.select(e.binary("icmp slt", index, 0), e.binary("add", index, count), index)
            is_inside = e.binary("icmp ult", place, count)
            doubts.append(e.negate(is_inside))
            at = e.binary("add", at, e.binary("mul", e.select(is_inside, place, 0), step))
        if isinstance(e, VectorBuilder):
            part = e.emit("gather", machine, at)
        else:
            part = e.load(machine, e.cast("inttoptr", at, "ptr"), 0, DATA)
        return e.binary("icmp ne", part, 0) if element.family == "b" else part

    operands = [of_number(b, b.integer(b.cast("ptrtoint", table.data, "i64")))]
    for each, *words in zip(positions, table.sizes, table.strides, strict=True):
        operands += each, *(of_number(b, b.integer(word)) for word in words)
    node = combine(b, element, [(each, INT) for each in operands], work, _GATHER * len(positions))
    node.reads_from(table)
    return node


def _dense(b: Builder, node: Node) -> Array:
    array = fusion.materialise(b, node)
    b.check(is_dense(b, array), "masks")
    return array


def _mask_for(b: Builder, node: Node, key: Value) -> Node:
    mask = expression(b, key)
    if mask.element.family != "b" or len(mask.sizes) != len(node.sizes) or b.has_failed("shape"):
        raise Unsupported
    for pair in zip(mask.sizes, node.sizes, strict=True):
        extents.require_equal(b, *pair)
    return mask


def _count(b: Builder, mask: Array) -> Op:
    count = b.call("count_selected", "i64", mask.data, product(b, mask.sizes), reads=DATA)
    extents.expect(b, count, extents.Extent(extents.expected_count(b, mask.sizes).size, False))
    return count


def _select(b: Builder, source: Node, key: Value) -> Value:
    mask, array = _dense(b, _mask_for(b, source, key)), _dense(b, source)
    result = creation.allocate(b, array.element, [_count(b, mask)])
    whole = mask.data, product(b, mask.sizes), array.data, array.element.size
    b.call(
        "take_selected",
        "void",
        *whole,
        result.data,
        *result.sizes,
        reads=DATA,
        writes=DATA | FRAMES,
    )
    fusion.note_used(b, (), 1)
    return result.owner


@instruction("BINARY_SUBSCR")
@takes_deferred
def _get_items(b: Builder, container: Value, key: Value) -> Value | None:
    whole, index = array_guess(container), array_guess(key)
    if not whole or not index or index.detail[0].family not in "biu":
        return None
    (element, rank, _), (kind, axes, _) = whole.detail, index.detail
    if (left := rank - axes + 1 if kind.family == "b" else rank + axes - 1) > 0:
        b.expected = [Guess(np.ndarray, (element, left, left == 1))]
    if kind.family == "b":
        return _select(b, any_expression(b, container), key)
    if rank != 1 or kind[1:3] == ("u", 64):
        return None
    return _gather(b, fusion.materialise(b, expression(b, container)), [expression(b, key)])


@instruction("BINARY_SUBSCR")
@takes_deferred
def _get_points(b: Builder, container: Value, key: Value) -> Value | None:
    """With an array of positions for each of several axes."""
    whole, keys = array_guess(container), key.children() if is_virtual(key, "tuple") else ()
    if not whole or not 1 < len(keys) == whole.detail[1] or not all(map(is_array, keys)):
        return None
    positions = [expression(b, each) for each in keys]
    if any(x.element.family not in "iu" or x.element[1:3] == ("u", 64) for x in positions):
        return None
    for each in inputs(b, positions):  # NumPy has an order of its own for the result.
        creation.require_c_order(b, each)
    return _gather(b, fusion.materialise(b, expression(b, container)), positions)


def _few_positions(b: Builder, array: Array, key: Value) -> Array:
    """A copy of them, once they are checked to be in range, with none counted from the end."""
    index = array_guess(key)
    is_fit = index and index.detail[0].family == "i" and index.detail[1] == 1
    if not is_fit or not 0 < len(array.sizes) <= 2:
        raise Unsupported
    positions, size = few.copy_of(b, expression(b, key), few.element_for(int)), array.sizes[0]

    def turn(at: Sequence[Op], doubts: Doubts) -> None:
        given = positions.load(b, at).part
        place = b.select(b.binary("icmp slt", given, 0), b.binary("add", given, size), given)
        doubts.append(b.binary("icmp uge", place, size))
        positions.store(b, at, Scalar(positions.element, place))

    loops.scan(b, positions.sizes, turn)
    return positions


def _each_element(b: Builder, rows: Array, positions: Array, move: Callable[..., list[Op]]) -> None:
    """`move` takes an element's indices among the rows, and those in the array that is indexed."""
    loops.loop(
        b, rows.sizes, (), lambda at, *_: move(at, [positions.load(b, at[:1]).part, *at[1:]])
    )


@instruction("BINARY_SUBSCR")
@takes_deferred
def _get_rows(b: Builder, container: Value, key: Value) -> Value | None:
    if not is_array(container) or not is_array(key):
        return None
    array = fusion.materialise(b, any_expression(b, container))
    positions = _few_positions(b, array, key)
    rows = few.allocate(b, array.element, (*positions.sizes, *array.sizes[1:]))
    _each_element(b, rows, positions, lambda at, own: rows.store(b, at, array.load(b, own)))
    return rows.owner


@instruction("STORE_SUBSCR")
@takes_deferred
def _set_rows(b: Builder, item: Value, container: Value, key: Value) -> Value | None:
    """Where a position comes twice, the last row stays."""
    if not is_array(container) or not is_array(key) or not (is_array(item) or number_guess(item)):
        return None
    array = fusion.materialise(b, any_expression(b, container))
    positions = _few_positions(b, array, key)
    rows = few.allocate(b, array.element, (*positions.sizes, *array.sizes[1:]))
    few.copy_into(b, rows, require_fit(b, any_expression(b, item), rows.sizes))
    array.require_writable(b)
    if is_array(item):  # NumPy may run through one that lies backwards from its end.
        lines = (x for each in (key, item) for x in inputs(b, [any_expression(b, each)]))
        b.check(b.all(*(b.binary("icmp sge", x.strides[0], 0) for x in lines)), "layout")
    b.before_effect()
    _each_element(b, rows, positions, lambda at, own: array.store(b, own, rows.load(b, at)))
    fusion.note_effect(b)
    return NULL


@function(np.take, np.ndarray.take)
@takes_deferred
def _take(b: Builder, container: Value, key: Value, /) -> Value | None:
    index = array_guess(key)
    is_plain = index and index.detail[0].family in "iu" and index.detail[1] == 1
    return _get_items(b, container, key) if is_plain else None


@instruction("STORE_SUBSCR")
@takes_deferred
def _set_items(b: Builder, item: Value, container: Value, key: Value) -> Value | None:
    if not is_array(container) or not is_array(key) or not (is_array(item) or number_guess(item)):
        return None
    target, source = any_expression(b, container), any_expression(b, item)
    mask, to = _mask_for(b, target, key), target.element
    is_exact = np.can_cast(source.element.cls, to.cls) or source.element is INT
    if len(source.sizes) > 1 or not (is_exact or to.family in "fc"):
        return None
    source = converted(b, source, to)
    if source.number and not stored(b, target):  # `t[t < 0] = 0`, while `t` has no memory
        result = elementwise.choice(b, to, mask, source, target)
        if not stored(b, target):
            b.state.rewrite(lambda each: result if each is container else each)
            return NULL
        fusion.note_used(b, [result])
    chosen, array = _dense(b, mask), _dense(b, target)
    array.require_writable(b)
    count, read = product(b, array.sizes), [chosen]
    if source.number:
        first, *rest = source.number.parts
        items = b.buffer(first, *rest), b.const(0), count
        for part in rest:  # The parts of a narrow one share a word.
            b.store(part, items[0], to.size // 2, FRAMES)
    else:
        read.append(values := fusion.materialise(b, source))
        b.check(b.binary("icmp eq", values.sizes[0], _count(b, chosen)), "masks")
        items = values.data, values.strides[0], values.sizes[0]
    b.check(b.all(*(loops.is_apart(b, array, each) for each in read)), "masks")
    b.before_effect()
    whole = chosen.data, count, array.data, to.size
    b.call("put_selected", "void", *whole, *items, reads=DATA, writes=DATA | FRAMES)
    fusion.note_effect(b)
    return NULL
