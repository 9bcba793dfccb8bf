"""Finds, ranks and counts the elements of small arrays, and bisects those of any size."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.graph import DATA, FRAMES, Op
from ...ir.types import FLOAT, INT
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import Scalar, Value, Virtual, number_guess
from .. import floats
from . import elementwise, extents, few, fusion, loops, reductions, small
from .arrays import Array, shape_of, unravel
from .expressions import cast, expression, is_array, operands_of
from .nodes import Doubts

_MOST_KEYS = 32  # On more, NumPy's own search is as fast.
_MOST_RANKED = 12  # elements, since each is compared with all the others


def _position(part: Op) -> Scalar:
    return Scalar(few.element_for(np.intp), part)


def _array(b: Builder, value: Value) -> Array:
    if not is_array(value):
        raise Unsupported
    return fusion.materialise(b, expression(b, value))


def _line(b: Builder, value: Value, *classes: type) -> Array:
    """With one axis, and with elements of one of these classes if any are given."""
    line = _array(b, value)
    if len(line.sizes) != 1 or (classes and line.element.cls not in classes):
        raise Unsupported
    return line


def _count(b: Builder, total: Op, is_counted: Op) -> Op:
    return b.binary("add", total, b.cast("zext", is_counted, "i64"))


def _key(b: Builder, value: Value) -> Scalar:
    key = b.number(value)
    if key.type[1:3] not in (INT[1:3], FLOAT[1:3]):
        raise Unsupported
    return b.number(b.without_identity(key))  # NumPy sorts a NaN last.


@function(np.searchsorted, np.ndarray.searchsorted)
@takes_deferred
def _search(b: Builder, source: Value, value: Value, /, side: Value | None = None) -> Value | None:
    word = getattr(side, "constant", None) if side else "left"
    if type(word) is not str or word not in ("left", "right"):
        return None
    line = _line(b, source, np.float64, np.int64)

    def find(key: Scalar, doubts: Doubts) -> Op:
        key = floats.convert(b, key, FLOAT) if line.element.family == "f" else key
        routine = f"search_{line.element.machine}_{key.type.machine}"
        operands = line.data, *line.strides, *line.sizes, key.part, b.const(word == "right")
        found = b.call(routine, "i64", *operands, int(is_array(value)), reads=DATA)
        doubts.append(b.binary("icmp slt", found, 0))
        return found

    if not is_array(value):
        found = find(_key(b, value), doubts := Doubts())
        return _position(b.after(b.check(b.negate(*doubts), "unsorted"), found))
    # With several keys, NumPy starts each search from the last, so all has to be in order.
    keys = _line(b, value, np.float64, np.int64)
    _rank(b, line, b.const(0, "double"), "fcmp ole")
    few.require(b, keys.sizes, _MOST_KEYS)
    made = few.allocate_any(b, few.element_for(np.intp), keys.sizes)

    def turn(at: Sequence[Op], doubts: Doubts) -> None:
        key = keys.load(b, at)
        doubts += [b.binary("fcmp uno", key.part, key.part)] if key.type.family == "f" else []
        made.store(b, at, _position(find(key, doubts)))

    loops.scan(b, keys.sizes, turn)
    return made.owner


def _real_at(b: Builder, line: Array, index: Op) -> Op:
    return cast(b, line.load(b, [index]), FLOAT, []).part


def _rank(b: Builder, line: Array, key: Op, test: str) -> Op:
    """How many elements pass the test against the key, after a check that they ascend."""
    few.require(b, line.sizes)

    def turn(at: Sequence[Op], doubts: Doubts, carried: list[Op]) -> list[Op]:
        part = _real_at(b, line, at[0])
        doubts.append(b.binary("fcmp ult", part, carried[1]))
        if line.element.family != "f":  # Two large ones may be the same double.
            doubts.append(b.binary("fcmp oge", b.intrinsic("fabs", part), floats.EXACT_INTS))
        return [_count(b, carried[0], b.binary(test, part, key)), part]

    (count, _), doubt = loops.loop(b, line.sizes, [b.const(0), b.const(-np.inf, "double")], turn)
    return b.after(b.check(b.negate(doubt), "unsorted"), count)


@function(np.digitize)
@takes_deferred
def _digitize(b: Builder, value: Value, /, bins: Value, right: Value | None = None) -> Value | None:
    line, key = _line(b, bins, np.float64, np.int64), _key(b, value)
    if "f" not in (line.element.family, key.type.family):  # NumPy compares these exactly.
        b.check(
            floats.within(b, key.part, 1 - floats.EXACT_INTS, floats.EXACT_INTS - 1), "overflow"
        )
    test = "fcmp olt" if right and reductions.constant(right, bool) else "fcmp ole"
    return _position(_rank(b, line, floats.convert(b, key, FLOAT).part, test))


@functools.cache
def _interpolates_plainly() -> bool:
    """Another build of NumPy may fuse the product with the sum."""
    places, slope = [x / 97 for x in range(1, 97)], (1.7 - 0.3) / 1.1
    return all(np.interp(x, [0, 1.1], [0.3, 1.7]) == slope * x + 0.3 for x in places)


@function(np.interp)
@takes_deferred
def _interpolate(b: Builder, x: Value, xp: Value, fp: Value) -> Value | None:
    if not _interpolates_plainly():
        return None
    knots, values = (_line(b, each, np.float64, np.int64) for each in (xp, fp))
    key = floats.convert(b, _key(b, x), FLOAT).part
    size = extents.require_equal(b, *knots.sizes, *values.sizes)
    rank = _rank(b, knots, key, "fcmp ole")
    before = b.intrinsic("smax", b.binary("sub", rank, 1), 0)
    after = b.intrinsic("smin", rank, b.binary("sub", size, 1))
    (x0, x1), (y0, y1) = (
        [_real_at(b, each, i) for i in (before, after)] for each in (knots, values)
    )
    is_at_knot = b.any(b.binary("icmp eq", before, after), b.binary("fcmp oeq", x0, key))
    width = b.select(is_at_knot, 1, b.binary("fsub", x1, x0))
    slope = b.binary("fdiv", b.binary("fsub", y1, y0), width)
    between = b.binary("fadd", b.binary("fmul", slope, b.binary("fsub", key, x0)), y0)
    result = b.select(is_at_knot, y0, between)
    b.check(floats.finite(b, result), "array")
    return Scalar(few.element_for(float), result)


def _positions(b: Builder, source: Value, is_transposed: bool = False) -> Array:
    """A row for each element that is not zero, with its index on each axis."""
    array = _array(b, source)
    few.require(b, array.sizes)

    def is_found(at: Sequence[Op]) -> Op:
        return floats.is_nonzero(b, array.load(b, at))

    zero, rank = b.const(0), b.const(len(array.sizes))
    (count,), _ = loops.loop(b, array.sizes, [zero], lambda x, _, n: [_count(b, n[0], is_found(x))])
    extents.expect(b, count, extents.Extent(extents.expected_count(b, array.sizes).size, False))
    sizes = (rank, count) if is_transposed else (count, rank)
    made = few.allocate_any(b, _position(zero).type, sizes)
    made = made.transposed() if is_transposed else made
    _keep_where(b, array.sizes, made, is_found, lambda at: map(_position, at))
    return made


def _keep_where(b: Builder, sizes: Sequence[Op], rows: Array, is_kept: Any, row_at: Any) -> None:
    """Each turn stores its row, so that none has to branch. One that is left out goes nowhere."""
    nowhere = b.emit("buffer", "ptr", detail=1, writes=FRAMES)

    def turn(at: Sequence[Op], _: Doubts, carried: list[Op]) -> list[Op]:
        holds = is_kept(at)
        for place, item in enumerate(row_at(at)):
            address = b.select(holds, rows.address(b, [*carried, b.const(place)]), nowhere)
            rows._replace(data=address).store(b, (), item)
        return [_count(b, carried[0], holds)]

    loops.loop(b, sizes, [b.const(0)], turn)


@function(np.nonzero, np.ndarray.nonzero, np.where)
@takes_deferred
def _nonzero(b: Builder, source: Value, /) -> Value:
    columns = _positions(b, source).transposed()
    count = columns.sizes[0].known
    return Virtual("tuple", *(columns.inner(b, [b.const(x)]).as_value() for x in range(count)))


@function(np.flatnonzero)
@takes_deferred
def _flat_nonzero(b: Builder, source: Value, /) -> Value | None:
    columns = _positions(b, source).transposed()
    return columns.inner(b, [b.const(0)]).as_value() if columns.sizes[0].known == 1 else None


@function(np.argwhere)
@takes_deferred
def _argwhere(b: Builder, source: Value, /) -> Value:
    return _positions(b, source, is_transposed=True).as_value()


@function(np.argsort, np.ndarray.argsort)
@takes_deferred
def _argsort(b: Builder, source: Value, /, *, kind: Value | None = None) -> Value | None:
    """The order of equal elements is NumPy's own affair, unless the sort is stable."""
    name = getattr(kind, "constant", None)
    if kind and (type(name) is not str or name not in ("stable", "mergesort")):
        return None
    line = _line(b, source)
    few.require(b, line.sizes, _MOST_RANKED)
    made = few.allocate_any(b, few.element_for(np.intp), line.sizes)
    prefix = {"f": "fcmp o", "i": "icmp s"}.get(line.element.family, "icmp u")

    def place(at: Sequence[Op], doubts: Doubts) -> None:
        own = line.load(b, at).part

        def compare(index: Op, carried: list[Op]) -> list[Op]:
            other = line.load(b, [index]).part
            is_earlier = b.binary("icmp slt", index, at[0])
            less, at_most = (b.binary(prefix + x, other, own) for x in ("lt", "le"))
            comes_first = b.select(is_earlier, at_most, less)
            return [_count(b, carried[0], comes_first), _count(b, carried[1], less)]

        rank, smaller = b.repeat(line.sizes[0], [b.const(0)] * 2, compare)
        doubts += [] if kind else [b.binary("icmp ne", rank, smaller)]
        doubts += [b.binary("fcmp uno", own, own)] if line.element.family == "f" else []
        made.store(b, [rank], _position(at[0]))

    loops.scan(b, line.sizes, place)
    return made.owner


@function(np.unique)
@takes_deferred
def _unique(b: Builder, source: Value, /, *, return_counts: Value | None = None) -> Value | None:
    if not is_array(source):
        return None
    line = small.sorted_copy(b, expression(b, source))
    test = "fcmp one" if line.element.family == "f" else "icmp ne"

    def is_first(at: Sequence[Op]) -> Op:
        earlier = b.intrinsic("smax", b.binary("sub", at[0], 1), 0)
        differs = b.binary(test, line.load(b, at).part, line.load(b, [earlier]).part)
        return b.any(b.binary("icmp eq", at[0], 0), differs)

    (count,), _ = loops.loop(
        b, line.sizes, [b.const(0)], lambda at, _, n: [_count(b, n[0], is_first(at))]
    )
    extents.expect(b, count, extents.Extent(extents.expected(b, line.sizes[0]).size, False))
    made = few.allocate_any(b, line.element, [count])
    _keep_where(b, line.sizes, made, is_first, lambda at: [line.load(b, at)])
    if not (return_counts and reductions.constant(return_counts, bool)):
        return made.owner
    counts = few.allocate_any(b, few.element_for(np.intp), [count], is_zeroed=True)

    def turn(at: Sequence[Op], _: Doubts, carried: list[Op]) -> list[Op]:
        place = [_count(b, carried[0], is_first(at))]
        counts.store(b, place, _position(b.binary("add", counts.load(b, place).part, 1)))
        return place

    loops.loop(b, line.sizes, [b.const(-1)], turn)
    return Virtual("tuple", made.owner, counts.owner)


@function(np.bincount)
@takes_deferred
def _bincount(b: Builder, source: Value, /, *, minlength: Value | None = None) -> Value:
    line, least = _line(b, source, np.int64), b.index(minlength) if minlength else b.const(0)
    few.require(b, line.sizes)
    (largest,) = b.repeat(
        line.sizes[0],
        [b.const(0)],
        lambda index, most: [b.intrinsic("umax", most[0], line.load(b, [index]).part)],
    )
    b.check(b.binary("icmp ult", b.intrinsic("umax", largest, least), few.FEW), "large")
    size = b.intrinsic("umax", b.binary("add", largest, 1), least)
    few.expect_result(b, [size])
    made = few.allocate_any(b, line.element, [size], is_zeroed=True)

    def turn(index: Op, _: list[Op]) -> list[Op]:
        at = [line.load(b, [index]).part]
        return made.store(b, at, _position(b.binary("add", made.load(b, at).part, 1)))

    b.repeat(line.sizes[0], (), turn)
    return made.owner


@instruction("CONTAINS_OP")
def _contains(b: Builder, item: Value, source: Value) -> Value | None:
    if not is_array(source) or not number_guess(item):
        return None
    same = elementwise.apply(b, np.equal, *operands_of(b, source, item))
    found = reductions.reduce(b, "any", same, range(len(same.sizes)), False).number
    return found and b.boolean(b.negate(found.part) if b.step.argument else found.part)


@function(np.unravel_index)
def _unravel_index(b: Builder, index: Value, /, shape: Value) -> Value | None:
    sizes, word, total = shape_of(b, shape), b.index(index), b.const(1)
    for size in sizes:
        b.check(b.binary("icmp sgt", size, 0), "size")
        total = b.checked("mul", total, size)
    word = b.after(b.check(b.binary("icmp ult", word, total), "index"), word)
    return Virtual("tuple", *map(_position, unravel(b, word, sizes))) if sizes else None
