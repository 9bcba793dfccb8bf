"""Small linear systems, inverses, determinants and cross products, where NumPy's Python is slow."""

from __future__ import annotations

import numpy as np

from ...ir.graph import FRAMES
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, takes_deferred
from ...specialise.values import Scalar, Value
from .. import floats
from . import creation, extents, few, fusion
from .arrays import Array
from .expressions import is_array, operands_of
from .products import call_loop

_MOST_ROWS = 200  # Past that, the call is worth a generic form, which lets other threads run.


def _doubles(b: Builder, *values: Value) -> list[Array]:
    if not all(map(is_array, values)) or b.has_failed("shape"):
        raise Unsupported
    nodes = operands_of(b, *values)
    if any(each.element.cls is not np.float64 for each in nodes):
        raise Unsupported
    return [fusion.materialise(b, each) for each in nodes]


@function(np.linalg.solve, np.linalg.inv)
@takes_deferred
def _solve(b: Builder, /, *operands: Value) -> Value | None:
    """By the loop that NumPy would run, which calls its LAPACK and flags a singular matrix."""
    if len(operands) != 1 + (b.callee is np.linalg.solve):
        return None
    arrays = _doubles(b, *operands)
    matrix, last = arrays[0], arrays[-1]
    if len(matrix.sizes) != 2 or len(last.sizes) > 2:
        return None
    rows, is_likely = extents.expected(b, matrix.sizes[0])
    if is_likely and rows > _MOST_ROWS:
        return None
    for size in matrix.sizes[1], last.sizes[0]:
        extents.require_equal(b, matrix.sizes[0], size)
    b.check(b.all(*(floats.within(b, each, 1, 2 * _MOST_ROWS) for each in last.sizes)), "size")
    if len(last.sizes) > 1:
        creation.require_c_order(b, last)
    name = "inv" if len(arrays) == 1 else "solve1" if len(last.sizes) == 1 else "solve"
    result = creation.allocate(b, last.element, last.sizes)
    sizes = last.sizes if name == "solve" else last.sizes[:1]
    call_loop(
        b, getattr(np.linalg._umath_linalg, name), [*arrays, result], sizes, b.const(0, "ptr")
    )
    fusion.note_used(b, (), 1)
    return result.owner


@function(np.linalg.det)
@takes_deferred
def _determinant(b: Builder, operand: Value, /) -> Value | None:
    (matrix,) = _doubles(b, operand)
    if len(matrix.sizes) != 2:
        return None
    few.require(b, matrix.sizes)
    size = extents.require_equal(b, *matrix.sizes)
    room = b.emit("buffer", "ptr", detail=1, writes=FRAMES)
    arrays = matrix, matrix._replace(data=room, sizes=(), strides=())
    call_loop(b, np.linalg._umath_linalg.det, arrays, [size], floats.error_settings(b))
    return Scalar(matrix.element, b.emit("load", "double", room, writes=FRAMES))


@function(np.cross)
@takes_deferred
def _cross(b: Builder, left: Value, right: Value, /) -> Value | None:
    arrays = _doubles(b, left, right)
    if any(len(each.sizes) != 1 for each in arrays):
        return None
    for each in arrays:
        extents.require_equal(b, each.sizes[0], b.const(3))
    floats.require_lenient_errors(b)
    x, y = ([each.load(b, [b.const(i)]).part for i in range(3)] for each in arrays)
    parts = [
        b.binary("fsub", b.binary("fmul", x[i], y[j]), b.binary("fmul", x[j], y[i]))
        for i, j in ((1, 2), (2, 0), (0, 1))
    ]
    b.check(b.all(*(floats.finite(b, each) for each in parts)), "warning")
    result = creation.allocate(b, arrays[0].element, [b.const(3)])
    for index, part in enumerate(parts):
        result.store(b, [b.const(index)], Scalar(result.element, part))
    fusion.note_used(b, (), 1)
    return result.owner
