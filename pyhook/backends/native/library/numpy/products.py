"""Outer products, and products of vectors and matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.graph import FRAMES, STRUCTURE, TABLES, Op, named
from ...ir.vectors import parts_of
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import Boxed, Scalar, Value
from .. import floats
from . import complexes, contention, creation, elementwise, extents, few, fusion, loops, reductions
from .arrays import Array, product
from .expressions import converted, is_array, of_array, operands_of, result_type
from .fusion import Way
from .nodes import Doubts, Node, stored
from .views import is_dense

_MOST_INLINE = 128  # multiplications
# Past that many, the call is worth a generic form, in which NumPy lets other threads run.
_MOST_WITH_GIL = 1 << 26
_FEW_ROWS = 16  # With no more in each matrix of a stack, NumPy is much slower.


def _with_axes(b: Builder, node: Node, before: int, after: int) -> Array:
    array = fusion.materialise(b, node)
    ones, zeros = [b.const(1)] * max(before, after), [b.const(0)] * max(before, after)
    return array._replace(
        sizes=(*ones[:before], *array.sizes, *ones[:after]),
        strides=(*zeros[:before], *array.strides, *zeros[:after]),
    )


def _outer(b: Builder, ufunc: Any, left: Value, right: Value) -> Value | None:
    operands = operands_of(b, left, right)
    if any(len(each.sizes) != 1 for each in operands):
        return None
    column = of_array(b, _with_axes(b, operands[0], 0, 1))
    return elementwise.apply(b, ufunc, column, operands[1])


@function(np.outer)
@takes_deferred
def _outer_product(b: Builder, left: Value, right: Value, /) -> Value | None:
    return _outer(b, np.multiply, left, right)


@function(np.ufunc.outer)
@takes_deferred
def _outer_method(b: Builder, owner: Value, left: Value, right: Value, /) -> Value | None:
    ufunc = b.identify(owner) if type(owner) is Boxed else None
    is_known = type(ufunc) is np.ufunc and ufunc in elementwise.RULES and ufunc.nin == 2
    return _outer(b, ufunc, left, right) if is_known else None


def _multiply_inline(b: Builder, left: Array, right: Array, result: Array) -> None:
    is_whole = result.element.family in "iu"  # Integers wrap around with no warning.
    times, plus = ("mul", "add") if is_whole else ("fmul", "fadd")

    def element(at: Sequence[Op], doubts: Doubts) -> None:
        def term(index: Op, carried: list[Op]) -> list[Op]:
            parts = *left.load(b, [at[0], index]).parts, *right.load(b, [index, at[1]]).parts
            whole = complexes.multiply(b, [], *parts) if parts[2:] else b.binary(times, *parts)
            return [b.binary(plus, x, y) for x, y in zip(carried, parts_of(whole), strict=True)]

        zeros = [b.const(0, result.element.machine)] * (1 + (result.element.family == "c"))
        totals = b.repeat(left.sizes[1], zeros, term)
        doubts += (b.negate(floats.finite(b, each)) for each in totals if not is_whole)
        result.store(b, at, Scalar(result.element, *totals))

    loops.scan(b, result.sizes, element)


def call_loop(
    b: Builder, ufunc: Any, arrays: Sequence[Array], sizes: Sequence[Op], errstate: Op
) -> None:
    """Of a generalised ufunc, whose last operand is new."""
    code = np.dtype(arrays[0].element.cls).char
    index = ufunc.types.index(f"{code * (len(arrays) - 1)}->{code}")
    counts, outer = (b.const(1), *sizes), [b.const(0)] * len(arrays)
    inner = (stride for each in arrays for stride in each.strides)
    words = b.buffer(*(each.data for each in arrays), *counts, *outer, *inner)
    operands = b.object(ufunc), index, errstate, words, len(arrays), len(counts)
    is_done = contention.call(b, "call_array_loop", *operands, sizes=sizes)
    b.check(b.binary("icmp ne", is_done, 0), "warning")


def _is_tiny(b: Builder, sizes: Sequence[Op]) -> bool:
    work = extents.expected_count(b, sizes)
    return work.is_likely and work.size <= _MOST_INLINE and not b.has_failed("large")


def _multiply(
    b: Builder, left: Array, right: Array, result: Array, is_limited: bool = True
) -> None:
    """Of matrices. Large ones go to the very loop that `numpy.matmul` would run."""
    sizes = *left.sizes, right.sizes[1]
    work, count = extents.expected_count(b, sizes), product(b, sizes)
    if _is_tiny(b, sizes):
        b.check(floats.within(b, count, 0, 8 * _MOST_INLINE), "large")
        _multiply_inline(b, left, right, result)
        return
    if is_limited and work.is_likely and work.size > _MOST_WITH_GIL:
        raise Unsupported
    if is_limited:
        b.check(floats.within(b, count, 0, 2 * _MOST_WITH_GIL), "size")
    call_loop(b, np.matmul, (left, right, result), sizes, floats.error_settings(b))


def _stack_product(b: Builder, stack: Array, matrix: Array) -> Value | None:
    """NumPy would multiply each matrix of the stack on its own. They are rows of one."""
    if all(each.known != matrix.element.size for each in matrix.strides):
        return None
    b.check(is_dense(b, stack), "order")
    to, outer, count = stack.element, stack.sizes[:-1], product(b, stack.sizes[:-1])
    extents.expect(b, count, extents.expected_count(b, outer))
    result = creation.allocate(b, to, [*outer, matrix.sizes[1]])
    left, target = (
        x._replace(sizes=(count, x.sizes[-1]), strides=creation.c_strides(b, to, x.sizes[-2:]))
        for x in (stack, result)
    )
    _multiply(b, left, matrix, target, extents.expected(b, outer[-1]).size > _FEW_ROWS)
    fusion.note_used(b, (), 1)
    return result.owner


def multiply(b: Builder, left: Value, right: Value) -> Value | None:
    if not (is_array(left) and is_array(right)) or b.has_failed("array") or b.has_failed("shape"):
        return None
    first, second = operands_of(b, left, right)
    to, ranks = result_type(np.multiply, first, second), (len(first.sizes), len(second.sizes))
    is_tiny = max(ranks) <= 2 and _is_tiny(b, [*first.sizes, *second.sizes[1:]])
    families = ("f" if ranks == (1, 1) else "fc") + "iu" * is_tiny
    if to.family not in families or ranks[1] > 2 or (ranks[0] > 2 and ranks[1] != 2):
        return None
    floats.require_lenient_errors(b)
    extents.require_equal(b, first.sizes[-1], second.sizes[0])
    first, second = (
        # A fused conversion would need its operand in C's order.
        of_array(b, few.copy_of(b, x, to)) if is_tiny and x.sizes[1:] and x.element is not to
        else converted(b, x, to)
        for x in (first, second)
    )  # fmt: skip
    if ranks[0] > 2:
        return _stack_product(b, fusion.materialise(b, first), fusion.materialise(b, second))
    # A sum of products needs no memory for an operand that has none yet.
    is_waiting = not stored(b, first) or (ranks[0] == 1 and not stored(b, second))
    is_short = (
        ranks == (1, 1) and fusion.way_for(b, first.sizes, [first, second]) is not Way.VECTORS
    )
    if ranks[1] == 1 and to.family == "f" and (is_waiting or is_short):
        terms = elementwise.apply(b, np.multiply, first, second)
        return reductions.as_value(reductions.dot(b, terms, ranks[0] - 1))
    rows, columns = _with_axes(b, first, 2 - ranks[0], 0), _with_axes(b, second, 0, 2 - ranks[1])
    for each, rank in zip((rows, columns), ranks, strict=True):
        if rank == 2 and not is_tiny and all(x.known != to.size for x in each.strides):
            return None  # `dot` would copy it for the BLAS, and `matmul` might not.
    sizes = [*first.sizes[:-1], *second.sizes[1:]]
    shape = rows.sizes[0], columns.sizes[1]
    if sizes:
        result = creation.allocate(b, to, sizes)
        strides = creation.c_strides(b, to, shape)
        _multiply(b, rows, columns, result._replace(sizes=shape, strides=strides))
        fusion.note_used(b, (), 1)
        return result.owner
    room, zeros = b.emit("buffer", "ptr", detail=1, writes=FRAMES), (b.const(0),) * 2
    _multiply(b, rows, columns, rows._replace(data=room, sizes=shape, strides=zeros))
    return Scalar(to, b.emit("load", to.machine, room, writes=FRAMES))


@function(np.dot, np.ndarray.dot, np.matmul)
@takes_deferred
def _dot(b: Builder, left: Value, right: Value, /) -> Value | None:
    return multiply(b, left, right)


@instruction("BINARY_OP")
@takes_deferred
def _operator(b: Builder, left: Value, right: Value) -> Value | None:
    return multiply(b, left, right) if b.step.value == "@" else None


@instruction("LOAD_METHOD")
def _method(b: Builder, owner: Value) -> list[Value] | None:
    ufunc = getattr(owner, "constant", None)
    if type(ufunc) is not np.ufunc or b.step.value not in ("outer", "accumulate"):
        return None
    if (own := getattr(ufunc, "__dict__", None)) is not None:  # It could hide the method.
        operands = b.name_cache(b.step.value, id(own)), b.object(own)
        found = b.call(
            "find_item", "ptr", *operands, reads=STRUCTURE | TABLES | named(b.step.value)
        )
        b.check(b.binary("icmp eq", found, 0), "lookup")
    return [b.constant(getattr(np.ufunc, b.step.value)), owner]
