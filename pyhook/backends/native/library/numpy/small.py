"""Folds, medians and sorting of small arrays, as plain loops."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...ir.graph import FRAMES, Op
from ...ir.types import FLOAT, INT, Number
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, takes_deferred
from ...specialise.values import Scalar, Value
from .. import floats
from . import creation, extents, fusion
from .arrays import Array, open_array, product
from .expressions import assign, cast, expression, of_array
from .loops import loop
from .nodes import Doubts, Evaluator, Node

# In elements. On more, NumPy's own routines are faster.
_MOST, _MOST_BUFFERED, _MOST_SORTED = 2048, 512, 48
_BUFFERED = ("std", "var", "median")
_LANES, _MOST_IN_LANES = 8, 128


class Order(enum.Enum):
    """That in which NumPy adds the terms."""

    ANY = enum.auto()  # The BLAS decides.
    ROW = enum.auto()
    ONE_BY_ONE = enum.auto()


class Source(NamedTuple):
    element: Number
    sizes: Sequence[Op]
    # It takes the indices, the doubts, and whether an infinity or a NaN is one of them.
    read: Callable[[Sequence[Op], Doubts, bool], Op]
    order: Order = Order.ANY

    def converted(self, b: Builder, at: Sequence[Op], to: Number, doubts: Doubts) -> Op:
        return cast(b, Scalar(self.element, self.read(at, doubts, True)), to, doubts).part


def limit_of(name: str) -> int:
    return _MOST_BUFFERED if name in _BUFFERED else _MOST


def is_small(b: Builder, source: Node, limit: int) -> bool:
    """A rough bound is tried only where an exit costs little."""
    size, is_likely = extents.expected_count(b, source.sizes)
    is_cheap = b.state.loops or not b.step.reaches_loop
    if source.is_dynamic or b.has_failed("array") or b.has_failed("large"):
        return False
    return size <= limit or (bool(is_cheap) and not is_likely)


def require_small(b: Builder, source: Node, limit: int) -> Op:
    if not is_small(b, source, limit):
        raise Unsupported
    count = product(b, source.sizes)
    b.check(floats.within(b, count, 0, limit), "large")
    return count


def _in_lanes(b: Builder, source: Source, to: Number, doubts: Doubts) -> Op:
    """NumPy's order for a short row: eight running totals, their tree, and then the terms left."""
    room, zero = b.emit("buffer", "ptr", detail=2 * _LANES, writes=FRAMES), b.const(0, to.machine)
    for place in range(2 * _LANES):
        b.store(zero, room, place * to.size, FRAMES)
    in_lanes = b.binary("and", product(b, source.sizes), -_LANES)

    def turn(at: Sequence[Op], found: Doubts, carried: list[Op]) -> list[Op]:
        part = cast(b, Scalar(source.element, source.read(at, found, False)), to, found).part
        half = b.select(b.binary("icmp slt", carried[0], in_lanes), 0, _LANES)
        place = b.binary("add", half, b.binary("and", carried[0], _LANES - 1))
        total = b.binary("fadd", _item(b, room, place, to), part)
        b.store(total, room, b.binary("mul", place, to.size), FRAMES)
        return [b.binary("add", carried[0], 1)]

    doubts.append(loop(b, source.sizes, [b.const(0)], turn)[1])
    parts = [_item(b, room, b.const(place), to) for place in range(2 * _LANES - 1)]
    lanes, add = parts[:_LANES], functools.partial(b.binary, "fadd")
    while lanes[1:]:
        lanes = list(map(add, lanes[::2], lanes[1::2]))
    result = functools.reduce(add, parts[_LANES:], lanes[0])
    doubts.append(b.negate(floats.finite(b, result)))
    return result


def _total(b: Builder, name: str, source: Source, to: Number, doubts: Doubts) -> Op:
    is_float, count = to.family == "f", extents.expected_count(b, source.sizes).size
    # Programs compare such sums, and a tie goes by the last bit.
    is_ordered = source.order is not Order.ANY and count <= _MOST_IN_LANES
    if is_float and name == "sum" and is_ordered and source.order is Order.ROW and count >= _LANES:
        return _in_lanes(b, source, to, doubts)
    operation = {"prod": "mul", "any": "or", "all": "and"}.get(name, "add")

    def turn(at: Sequence[Op], found: Doubts, carried: list[Op]) -> list[Op]:
        value = Scalar(source.element, source.read(at, found, not is_float))
        if name == "count_nonzero":
            value = b.boolean(floats.is_nonzero(b, value))
        part = cast(b, value, to, found).part
        detail = "reassoc" if is_float and name != "prod" and not is_ordered else None
        return [b.emit("f" * is_float + operation, part.type, carried[0], part, detail=detail)]

    (result,), doubt = loop(b, source.sizes, [b.const(name in ("prod", "all"), to.machine)], turn)
    doubts += [doubt, b.negate(floats.finite(b, result))] if is_float else [doubt]
    return result


def _extreme(b: Builder, name: str, source: Source, doubts: Doubts) -> Op:
    element, zeros = source.element, [b.const(0)] * len(source.sizes)
    sign = {"f": "fcmp o", "i": "icmp s"}.get(element.family, "icmp u")

    def turn(at: Sequence[Op], found: Doubts, carried: list[Op]) -> list[Op]:
        best, place, count = carried
        part = source.read(at, found, True)
        found += [floats.is_unordered(b, part)] if element.family == "f" else []
        wins = b.binary(sign + ("lt" if "min" in name else "gt"), part, best)
        return [b.select(wins, part, best), b.select(wins, count, place), b.binary("add", count, 1)]

    first = source.read(zeros, [], False)
    (best, place, _), doubt = loop(b, source.sizes, [first, b.const(0), b.const(0)], turn)
    doubts.append(doubt)
    return place if name.startswith("arg") else best


def _gather(b: Builder, source: Source, to: Number, doubts: Doubts, is_ordered: bool) -> Op:
    """Copies the elements to the C stack."""
    room = b.emit("buffer", "ptr", detail=_MOST_BUFFERED, writes=FRAMES)

    def turn(at: Sequence[Op], found: Doubts, carried: list[Op]) -> list[Op]:
        part = source.converted(b, at, to, found)
        found += [floats.is_unordered(b, part)] if is_ordered and to.family == "f" else []
        b.store(part, room, carried[0], FRAMES)
        return [b.binary("add", carried[0], to.size)]

    doubts.append(loop(b, source.sizes, [b.const(0)], turn)[1])
    return room


def _item(b: Builder, room: Op, index: Op, kind: Number) -> Op:
    return b.emit(
        "load", kind.machine, b.offset(room, b.binary("mul", index, kind.size)), writes=FRAMES
    )


def _statistic(b: Builder, name: str, source: Source, to: Number, doubts: Doubts) -> Op:
    count = product(b, source.sizes)
    if name == "median":
        room, middle = _gather(b, source, FLOAT, doubts, True), b.binary("lshr", count, 1)
        b.call("select_double", "void", room, count, middle, writes=FRAMES)
        places = middle, b.binary("lshr", b.binary("sub", count, 1), 1)
        upper, lower = (
            b.cast("fptrunc", _item(b, room, each, FLOAT), to.machine) for each in places
        )
        result = b.binary("fdiv", b.binary("fadd", lower, upper), 2)
    else:
        room = _gather(b, source, to, doubts, False)

        def mean() -> Op:
            total = b.call(f"sum_{to.machine}", to.machine, room, count, writes=FRAMES)
            return b.binary("fdiv", total, b.cast("sitofp", count, to.machine))

        def square(index: Op, _: list[Op]) -> list[Op]:
            gap = b.binary("fsub", _item(b, room, index, to), centre)
            b.store(b.binary("fmul", gap, gap), room, b.binary("mul", index, to.size), FRAMES)
            return []

        centre = mean()
        b.repeat(count, (), square)
        result = b.intrinsic("sqrt", mean()) if name == "std" else mean()
    doubts.append(b.negate(floats.finite(b, result)))
    return result


def fold(b: Builder, name: str, to: Number, source: Source, doubts: Doubts) -> Op:
    if name in _BUFFERED:
        return _statistic(b, name, source, to, doubts)
    if name.endswith(("min", "max")):
        return _extreme(b, name, source, doubts)
    return _total(b, name, source, to, doubts)


def sorted_copy(b: Builder, node: Node) -> Array:
    element, work = node.element, FLOAT if node.element.family == "f" else INT
    if len(node.sizes) != 1:
        raise Unsupported
    count, doubts = require_small(b, node, _MOST_SORTED), Doubts()
    source = Source(element, node.sizes, lambda at, found, _: Evaluator(b, at, found).watched(node))
    room = _gather(b, source, work, doubts, True)
    b.call(f"sort_{work.machine}", "void", room, count, writes=FRAMES)
    if element[1:3] == ("u", 64):  # Its highest values would have been sorted first.
        is_negative = b.binary("icmp slt", _item(b, room, b.const(0), INT), 0)
        doubts.append(b.all(b.binary("icmp ne", count, 0), is_negative))
    b.check(b.negate(b.any(*doubts)), "array")
    fusion.note_used(b, [node], 1)
    result = creation.allocate(b, element, node.sizes)

    def turn(index: Op, _: list[Op]) -> list[Op]:
        item = Scalar(work, _item(b, room, index, work))
        return result.store(b, [index], cast(b, item, element, []))

    b.repeat(count, (), turn)
    return result


@function(np.sort)
@takes_deferred
def _sort(b: Builder, operand: Value, /) -> Value:
    return sorted_copy(b, expression(b, operand)).owner


@function(np.ndarray.sort)
def _sort_in_place(b: Builder, operand: Value, /) -> Value:
    assign(b, open_array(b, operand), of_array(b, sorted_copy(b, expression(b, operand))))
    return b.constant(None)
