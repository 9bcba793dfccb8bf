"""Reductions, copies and sorting of small arrays. On large ones NumPy's own routines are faster."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.graph import FRAMES, Op
from ...ir.types import FLOAT, INT, Number, number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import Scalar, Value, is_none
from .. import floats
from . import creation, scalars
from .arrays import open_array, product
from .elementwise import (
    Doubts,
    Expression,
    arithmetic,
    assign,
    cast,
    expression,
    is_array,
    loop,
    require_small,
    scan,
)

_MOST, _MOST_COPIED, _MOST_BUFFERED, _MOST_SORTED = 2048, 1024, 512, 48  # elements
_BUFFERED = ("std", "var", "median")
_NAMES = ("sum", "mean", "prod", "min", "max", "argmin", "argmax", "any", "all", "std", "var")
_FUNCTIONS = {getattr(owner, name): name for name in _NAMES for owner in (np, np.ndarray)} | {
    np.amin: "min", np.amax: "max", np.median: "median", np.count_nonzero: "count_nonzero",
    np.linalg.norm: "norm",
}  # fmt: skip


@functools.cache
def _result_type(name: str, element: Number, has_axis: bool) -> Number:
    reduce = np.linalg.norm if name == "norm" else getattr(np, name)
    result = reduce(np.ones((2, 2), element.cls), axis=0 if has_axis else None)
    found = number_type(result.dtype.type if has_axis else type(result))
    if found is None:
        raise Unsupported
    return found


def _total(b: Builder, name: str, source: Expression, to: Number, doubts: Doubts) -> Op:
    is_float = to.family == "f"
    work = INT if name == "count_nonzero" else to
    operation = {"prod": "mul", "any": "or", "all": "and"}.get(name, "add")
    start = (
        float(np.sum(np.array([-0.0]))) if is_float and name != "prod" else name in ("prod", "all")
    )

    def turn(at: Sequence[Op], found: Doubts, carried: list[Op]) -> list[Op]:
        value = source.read(at, found) if is_float else source.watched(b, at, found)
        if name == "count_nonzero":
            value = b.boolean(floats.is_nonzero(b, value))
        part = cast(b, value, work, found).part
        part = b.binary("fmul", part, part) if name == "norm" else part
        detail = "reassoc" if is_float and name != "prod" else None
        return [b.emit("f" * is_float + operation, part.type, carried[0], part, detail=detail)]

    (result,), doubt = loop(b, source.sizes, [b.const(start, work.machine)], turn)
    doubts += [doubt, b.negate(floats.finite(b, result))] if is_float else [doubt]
    if name == "mean":
        return b.binary("fdiv", result, b.cast("sitofp", product(b, source.sizes), result.type))
    return b.intrinsic("sqrt", result) if name == "norm" else result


def _extreme(b: Builder, name: str, source: Expression, doubts: Doubts) -> Op:
    element, zeros = source.element, [b.const(0)] * len(source.sizes)
    sign = {"f": "fcmp o", "i": "icmp s"}.get(element.family, "icmp u")

    def turn(at: Sequence[Op], found: Doubts, carried: list[Op]) -> list[Op]:
        best, place, count = carried
        part = source.watched(b, at, found).part
        found += [scalars.is_unordered(b, part)] if element.family == "f" else []
        wins = b.binary(sign + ("lt" if "min" in name else "gt"), part, best)
        return [b.select(wins, part, best), b.select(wins, count, place), b.binary("add", count, 1)]

    first = source.read(zeros, []).part
    (best, place, _), doubt = loop(b, source.sizes, [first, b.const(0), b.const(0)], turn)
    doubts.append(doubt)
    return place if name.startswith("arg") else best


def _gather(b: Builder, source: Expression, to: Number, doubts: Doubts, is_ordered: bool) -> Op:
    """Copies the elements to the C stack."""
    room = b.emit("buffer", "ptr", detail=_MOST_BUFFERED, writes=FRAMES)

    def turn(at: Sequence[Op], found: Doubts, carried: list[Op]) -> list[Op]:
        part = cast(b, source.watched(b, at, found), to, found).part
        found += [scalars.is_unordered(b, part)] if is_ordered and to.family == "f" else []
        b.store(part, room, carried[0], FRAMES)
        return [b.binary("add", carried[0], to.size)]

    doubts.append(loop(b, source.sizes, [b.const(0)], turn)[1])
    return room


def _item(b: Builder, room: Op, index: Op, kind: Number) -> Op:
    return b.emit(
        "load", kind.machine, b.offset(room, b.binary("mul", index, kind.size)), writes=FRAMES
    )


def _statistic(b: Builder, name: str, source: Expression, to: Number, doubts: Doubts) -> Op:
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


def _reduce(b: Builder, name: str, source: Expression, to: Number, doubts: Doubts) -> Scalar:
    if name in _BUFFERED:
        return Scalar(to, _statistic(b, name, source, to, doubts))
    is_extreme = name.endswith(("min", "max"))
    return Scalar(
        to, _extreme(b, name, source, doubts) if is_extreme else _total(b, name, source, to, doubts)
    )


def reduce(b: Builder, name: str, source: Expression, axis: Value | None = None) -> Value | None:
    has_axis = axis is not None and not is_none(axis)
    to, rank = _result_type(name, source.element, has_axis), len(source.sizes)
    require_small(b, source, _MOST_BUFFERED if name in _BUFFERED else _MOST, least=1)
    if to.family == "f":
        floats.require_lenient_errors(b)
    known = getattr(axis, "original", None)
    if has_axis and (type(known) is not int or not -rank <= known < rank or rank > 2):
        return None
    if known is None or rank == 1:
        doubts: Doubts = []
        result = _reduce(b, name, source, to, doubts)
        b.check(b.negate(b.any(*doubts)), "array")
        return result
    along = known % 2

    def read(at: Sequence[Op], doubts: Doubts) -> Scalar:
        def inner(index: Sequence[Op], found: Doubts) -> Scalar:
            return source.watched(b, [*at, *index] if along else [*index, *at], found)

        return _reduce(
            b, name, Expression(b, source.element, [source.sizes[along]], inner), to, doubts
        )

    # It reads other elements than the one that it gives, so it must not be stored in place.
    return Expression(b, to, [source.sizes[1 - along]], read).force(b)


@function(*_FUNCTIONS)
@takes_deferred
def _reduction(b: Builder, operand: Value, /, *, axis: Value | None = None) -> Value | None:
    return (
        reduce(b, _FUNCTIONS[b.callee], expression(b, operand), axis) if is_array(operand) else None
    )


@function(np.dot, np.ndarray.dot)
@takes_deferred
def _dot(b: Builder, left: Value, right: Value, /) -> Value | None:
    operands = expression(b, left), expression(b, right)
    if any(len(each.sizes) != 1 or each.element.family != "f" for each in operands):
        return None
    return reduce(b, "sum", arithmetic(b, "*", *operands))


@instruction("BINARY_OP")
@takes_deferred
def _matrix_product(b: Builder, left: Value, right: Value) -> Any:
    return _dot(b, left, right) if b.step.value == "@" and is_array(left) else None


@function(np.ndarray.copy, np.ndarray.flatten)
def _copy(b: Builder, operand: Value, /, is_flat: bool = False) -> Value | None:
    if type(is_flat) is not bool:
        return None
    source = expression(b, operand)
    count = require_small(b, source, _MOST_COPIED)
    is_flat |= b.callee is np.ndarray.flatten
    result = creation.allocate(b, source.element, [count] if is_flat else source.sizes)
    strides = [
        product(b, [b.const(source.element.size), *source.sizes[i + 1 :]])
        for i in range(len(source.sizes))
    ]
    target = result._replace(strides=tuple(strides))
    scan(b, source, lambda at, value, _: target.store(b, at, value))
    return result.owner


@function(np.ndarray.ravel, np.ravel)
def _ravel(b: Builder, operand: Value, /) -> Value | None:
    """A view, where the elements lie in C order with no gaps."""
    array = open_array(b, operand)
    reach, tests = b.const(array.element.size), []
    for size, stride in zip(array.sizes[::-1], array.strides[::-1], strict=True):
        tests.append(b.any(b.binary("icmp eq", stride, reach), b.binary("icmp eq", size, 1)))
        reach = b.binary("mul", reach, size)
    count = product(b, array.sizes)
    b.check(b.binary("icmp ne", count, 0), "size")
    view = array._replace(sizes=(count,), strides=(b.const(array.element.size),)).as_value()
    return b.choose(
        b.all(*tests),
        lambda: view,
        lambda: open_array(b, _copy(b, operand, True) or view).as_value(),
    )


def _sorted(b: Builder, source: Expression) -> Expression:
    work = FLOAT if source.element.family == "f" else INT
    if len(source.sizes) != 1:
        raise Unsupported
    count, doubts = require_small(b, source, _MOST_SORTED), Doubts()
    room = _gather(b, source, work, doubts, True)
    b.call(f"sort_{work.machine}", "void", room, count, writes=FRAMES)
    if source.element[1:3] == ("u", 64):  # Its highest values would have been sorted first.
        doubts.append(
            b.all(
                b.binary("icmp ne", count, 0),
                b.binary("icmp slt", _item(b, room, b.const(0), INT), 0),
            )
        )
    b.check(b.negate(b.any(*doubts)), "array")

    def read(at: Sequence[Op], _: Doubts) -> Scalar:
        return cast(b, Scalar(work, _item(b, room, at[0], work)), source.element, [])

    return Expression(b, source.element, [count], read)


@function(np.sort)
@takes_deferred
def _sort(b: Builder, operand: Value, /) -> Value:
    return _sorted(b, expression(b, operand)).force(b)


@function(np.ndarray.sort)
def _sort_in_place(b: Builder, operand: Value, /) -> Value:
    assign(b, open_array(b, operand), _sorted(b, expression(b, operand)))
    return b.constant(None)
