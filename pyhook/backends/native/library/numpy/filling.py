"""Small new arrays whose elements follow a pattern: `ones`, `full`, `eye`, `linspace` and kin."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...ir.graph import Op
from ...ir.types import FLOAT, Number
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, takes_deferred
from ...specialise.values import Scalar, Value
from .. import floats
from . import creation, few, fusion, scalars
from .arrays import Array, open_array, shape_of
from .expressions import assign, expression, is_array, of_array, of_number
from .reductions import constant


def _full(b: Builder, sizes: Sequence[Op], element: Number, value: Value) -> Value:
    few.expect_result(b, sizes)
    number = floats.convert(b, b.number(value), element)
    made = few.allocate(b, element, sizes)
    few.copy_into(b, made, of_number(b, number))
    return made.owner


@function(np.ones)
def _ones(b: Builder, shape: Value, dtype: Value | None = None) -> Value:
    return _full(b, shape_of(b, shape), creation.element_type(b, dtype), b.integer(1))


@function(np.full)
def _new_full(b: Builder, shape: Value, fill_value: Value, dtype: Value | None = None) -> Value:
    number = b.number(fill_value)
    element = creation.element_type(b, dtype, few.element_for(number.type.cls).cls)
    return _full(b, shape_of(b, shape), element, number)


@function(np.full_like)
def _full_like(b: Builder, model: Value, /, fill_value: Value, dtype: Value | None = None) -> Value:
    array = open_array(b, model)
    creation.require_c_order(b, array)
    return _full(b, array.sizes, creation.element_type(b, dtype, array.element.cls), fill_value)


@function(np.ones_like)
def _ones_like(b: Builder, model: Value, /, dtype: Value | None = None) -> Value:
    return _full_like(b, model, b.integer(1), dtype)


@function(np.ndarray.fill)
def _fill(b: Builder, target: Value, value: Value, /) -> Value:
    array = open_array(b, target)
    few.require(b, array.sizes)
    assign(b, array, of_number(b, b.number(value)))
    return b.constant(None)


def diagonal_of(b: Builder, matrix: Array) -> Array:
    if len(matrix.sizes) != 2:
        raise Unsupported
    rows, columns = matrix.sizes
    size = rows if rows is columns else b.intrinsic("smin", rows, columns)
    return matrix._replace(sizes=(size,), strides=(b.binary("add", *matrix.strides),))


def _read_only_diagonal(b: Builder, matrix: Array) -> Value:
    return diagonal_of(b, matrix)._replace(flags=b.const(0)).as_value()


@function(np.diagonal, np.ndarray.diagonal)
def _diagonal(b: Builder, source: Value, /) -> Value:
    return _read_only_diagonal(b, open_array(b, source))


@function(np.fill_diagonal)
def _fill_diagonal(b: Builder, target: Value, value: Value, /) -> Value | None:
    diagonal, number = diagonal_of(b, open_array(b, target)), b.number(value)
    if not np.can_cast(number.type.cls, diagonal.element.cls):
        return None
    few.require(b, diagonal.sizes)
    assign(b, diagonal, of_number(b, number))
    return b.constant(None)


@function(np.eye, np.identity)
def _identity(b: Builder, size: Value, /, *, dtype: Value | None = None) -> Value:
    sizes = [b.index(size)] * 2
    few.expect_result(b, sizes)
    made = few.allocate(b, creation.element_type(b, dtype), sizes, is_zeroed=True)
    few.copy_into(b, diagonal_of(b, made), of_number(b, b.integer(1)))
    return made.owner


@function(np.diag)
@takes_deferred
def _diag(b: Builder, source: Value, /) -> Value | None:
    if not is_array(source):
        return None
    node = expression(b, source)
    if len(node.sizes) != 1:
        return _read_only_diagonal(b, fusion.materialise(b, node))
    made = few.allocate(b, node.element, node.sizes * 2, is_zeroed=True)
    few.copy_into(b, diagonal_of(b, made), node)
    return made.owner


@function(np.linspace)
def _linspace(
    b: Builder, start: Value, stop: Value, num: Value | None = None, endpoint: Value | None = None
) -> Value:
    to, (first, last) = scalars.doubles(b, np.hypot, (start, stop))
    count = b.index(num) if num else b.const(50)
    has_end = endpoint is None or constant(endpoint, bool)
    few.expect_result(b, [count])
    floats.require_lenient_errors(b)
    steps = floats.convert(b, b.integer(b.binary("sub", count, int(has_end))), FLOAT).part
    step = b.binary("fdiv", b.binary("fsub", last, first), steps)
    is_tame = [b.binary("fcmp olt", b.intrinsic("fabs", x), 1e300) for x in (first, last, step)]
    b.check(b.all(b.binary("fcmp one", step, 0), *is_tame), "domain")

    def item(index: Op) -> Scalar:
        distance = b.binary("fmul", b.cast("sitofp", index, "double"), step)
        return Scalar(to, b.binary("fadd", distance, first))

    line = few.generate(b, few.allocate(b, to, [count]), item)
    if has_end:
        line.store(b, [b.binary("sub", count, 1)], Scalar(to, last))
    return line.as_value()


@function(np.tile, np.repeat, np.ndarray.repeat)
@takes_deferred
def _repeat(b: Builder, source: Value, times: Value, /) -> Value | None:
    if not is_array(source) or len((node := expression(b, source)).sizes) != 1:
        return None
    line, count, is_tiled = fusion.materialise(b, node), b.index(times), b.callee is np.tile
    sizes = (count, *line.sizes) if is_tiled else (*line.sizes, count)
    few.require(b, sizes)
    if is_tiled:  # One tile is a plain copy, and no view.
        b.check(b.binary("icmp ne", count, 1), "size")
    made = few.allocate_any(b, line.element, [b.binary("mul", *sizes)])
    strides = (b.const(0), *line.strides) if is_tiled else (*line.strides, b.const(0))
    grid = made._replace(sizes=sizes, strides=creation.c_strides(b, line.element, sizes))
    few.copy_into(b, grid, of_array(b, line._replace(sizes=sizes, strides=strides)))
    return made.as_value() if is_tiled else made.owner
