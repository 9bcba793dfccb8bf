"""Reductions along any axes. Each shares its loop with the expression that it folds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir.graph import FRAMES, Op
from ...ir.types import Number, number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, takes_deferred
from ...specialise.values import NULL, Scalar, Value, is_none, is_virtual
from .. import floats
from . import elementwise, fusion, loops, plans, small
from .arrays import Array, product
from .expressions import converted, expression, is_array, of_array, of_number
from .fusion import Way
from .nodes import Doubts, Evaluator, Node
from .small import Order

_NAMES = ("sum", "mean", "prod", "min", "max", "argmin", "argmax", "any", "all", "std", "var")
FUNCTIONS = {getattr(owner, name): name for name in _NAMES for owner in (np, np.ndarray)} | {
    np.amin: "min", np.amax: "max", np.median: "median", np.count_nonzero: "count_nonzero",
}  # fmt: skip
_FOLDS = {
    "sum": "sum",
    "count_nonzero": "sum",
    "min": "min",
    "max": "max",
    "any": "max",
    "all": "min",
}


@functools.cache
def _result_type(name: str, element: Number, has_axis: bool) -> Number:
    reduce = np.linalg.norm if name == "norm" else getattr(np, name)
    result = reduce(np.ones((2, 2), element.cls), axis=0 if has_axis else None)
    found = number_type(result.dtype.type if has_axis else type(result))
    if found is None:
        raise Unsupported
    return found


class _Reduction:
    """Of an expression along some axes. It gives a number if no axis is left."""

    def __init__(
        self, b: Builder, source: Node, axes: Sequence[int], keeps_axes: bool, is_dot: bool = False
    ) -> None:
        self.b, self.source, self.axes = b, source, axes
        is_row = all(each.known == 1 for each in source.sizes[max(axes) + 1 :])
        self.order = Order.ANY if is_dot else Order.ROW if is_row else Order.ONE_BY_ONE
        self.folded = [source.sizes[axis] for axis in axes]
        self.kept = {
            axis: b.const(1) if axis in axes else size
            for axis, size in enumerate(source.sizes)
            if keeps_axes or axis not in axes
        }

    def _at_each(self, work: Callable[[small.Source, Doubts], Op], result: Array | None) -> Op:
        """Plain loops. `work` folds what belongs to one element of the result."""
        b, source, parts = self.b, self.source, []

        def turn(outer: Sequence[Op], doubts: Doubts) -> None:
            def read(inner: Sequence[Op], found: Doubts, is_watched: bool) -> Op:
                at = dict(enumerate(outer)) | dict(zip(self.axes, inner, strict=True))
                evaluator = Evaluator(b, list(at.values()), found)
                return evaluator.watched(source) if is_watched else evaluator.read(source)

            parts.append(work(small.Source(source.element, self.folded, read, self.order), doubts))
            if result is not None:
                result.store(b, [outer[axis] for axis in self.kept], Scalar(result.element, *parts))

        sizes = [b.const(1) if axis in self.axes else x for axis, x in enumerate(source.sizes)]
        loops.scan(b, sizes, turn)
        return parts[0]

    def _spread(self, result: Array | None, to: Number) -> Array:
        """The result as an array with the source's axes."""
        b, sizes = self.b, self.source.sizes
        data = result.data if result else b.emit("buffer", "ptr", detail=1, writes=FRAMES)
        own = dict(zip(self.kept, result.strides, strict=True)) if result else {}
        strides = (b.const(0) if axis in self.axes else own[axis] for axis in range(len(sizes)))
        return Array(None, b.const(0), data, sizes, tuple(strides), to)  # type: ignore[arg-type]

    def run(self, name: str, to: Number) -> Node:
        b, source = self.b, self.source
        way = fusion.way_for(b, source.sizes, [source]) if name in _FOLDS else Way.INLINE
        extra = fusion.worth_storing(b, source) if way is Way.VECTORS else []
        wanted = [(each.element, dict(enumerate(each.sizes))) for each in extra]
        wanted += [(to, self.kept)] * bool(self.kept)
        arrays = fusion.allocate_like(b, way, [source], wanted)
        result, pairs = arrays[-1] if self.kept else None, list(zip(extra, arrays, strict=False))

        def inline() -> Value:
            part = self._at_each(functools.partial(small.fold, b, name, to), result)
            return NULL if result else Scalar(to, part)

        def vectors() -> Value:
            terms, target = source, self._spread(result, to)
            if name in ("any", "all", "count_nonzero"):
                terms = converted(b, terms, elementwise.truth())
            terms = converted(b, terms, to)
            fusion.note_used(b, [terms])
            b.check(b.binary("icmp ne", product(b, self.folded), 0), "size")
            plans.compute(b, pairs, plans.Reduction(_FOLDS[name], terms, target))
            if result:
                return NULL
            part = b.emit("load", "i8" if to.bits == 1 else to.machine, target.data, writes=FRAMES)
            return Scalar(to, b.cast("trunc", part, to.machine))

        if name in _FOLDS:
            value = fusion.run(b, way, source.sizes, [source], inline, vectors)
        else:
            small.require_small(b, source, small.limit_of(name))
            value = inline()
        fusion.keep(b, pairs)
        fusion.note_used(b, [source], bool(result))
        return of_array(b, result) if result else of_number(b, b.number(value))


def dot(b: Builder, terms: Node, axis: int) -> Node:
    """A sum of products of floats, which may have no terms."""
    return _Reduction(b, terms, [axis], False, is_dot=True).run("sum", terms.element)


def _finished(b: Builder, ufunc: Any, total: Node, *counts: Op) -> Node:
    """The quotient or the root of a sum, whose type it keeps."""
    to = total.element
    parts = [b.cast("sitofp", each, to.machine) for each in counts]
    if total.number is None:
        return elementwise.apply(b, ufunc, total, *(of_number(b, Scalar(to, x)) for x in parts))
    part = total.number.part
    return of_number(
        b, Scalar(to, b.binary("fdiv", part, *parts) if parts else b.intrinsic("sqrt", part))
    )


def reduce(b: Builder, name: str, source: Node, axes: Sequence[int], keeps_axes: bool) -> Node:
    is_whole = len(axes) == len(source.sizes) and not keeps_axes
    to, count = (
        _result_type(name, source.element, not is_whole),
        product(b, [source.sizes[x] for x in axes]),
    )
    b.check(b.binary("icmp ne", count, 0), "size")
    if to.family == "f":
        floats.require_lenient_errors(b)
    is_short = name in ("std", "var") and small.is_small(b, source, small.limit_of(name))
    if name not in ("mean", "norm", "std", "var") or is_short:
        return _Reduction(b, source, axes, keeps_axes).run(name, to)
    terms = converted(b, source, to)
    if name in ("std", "var"):
        terms = elementwise.apply(
            b, np.subtract, terms, reduce(b, "mean", terms, axes, not is_whole)
        )
    terms = terms if name == "mean" else elementwise.apply(b, np.square, terms)
    is_dot = name == "norm" and is_whole
    result = _Reduction(b, terms, axes, keeps_axes, is_dot).run("sum", terms.element)
    result = result if name == "norm" else _finished(b, np.divide, result, count)
    return _finished(b, np.sqrt, result) if name in ("norm", "std") else result


def as_value(node: Node) -> Value:
    return node.number or (node.array.owner if node.array else node)


def constant(value: Value, cls: type) -> Any:
    found = value.part.known if type(value) is Scalar and value.type.cls is cls else None
    if found is None:
        raise Unsupported
    return found


def axes_of(b: Builder, axis: Value | None, rank: int) -> list[int]:
    """Constant ones, in the order given."""
    if axis is None or is_none(axis):
        return list(range(rank))
    known = getattr(axis, "constant", None)
    parts = axis.children() if is_virtual(axis, "tuple") else [axis]
    given = [constant(x, int) for x in (map(b.constant, known) if type(known) is tuple else parts)]
    axes = [each % rank for each in given if -rank <= each < rank]
    if not axes or len(set(axes)) != len(given):
        raise Unsupported
    return axes


def _reduce_value(
    b: Builder, name: str, operand: Value, axis: Value | None, keepdims: Value | None
) -> Value | None:
    if not is_array(operand):
        return None
    source = expression(b, operand)
    axes = sorted(axes_of(b, axis, len(source.sizes)))
    is_one = axis is None or is_none(axis) or type(axis) is Scalar
    if name in ("argmin", "argmax", "norm") and not is_one:
        return None
    keeps_axes = keepdims is not None and bool(constant(keepdims, bool))
    if name == "count_nonzero" and len(axes) == len(source.sizes) and axis is not None:
        return None  # Releases of NumPy differ in the type that they give.
    return as_value(reduce(b, name, source, axes, keeps_axes))


@function(*FUNCTIONS)
@takes_deferred
def _reduction(
    b: Builder, operand: Value, /, axis: Value | None = None, *, keepdims: Value | None = None
) -> Value | None:
    return _reduce_value(b, FUNCTIONS[b.callee], operand, axis, keepdims)


@function(np.linalg.norm)
@takes_deferred
def _norm(
    b: Builder, operand: Value, /, *, axis: Value | None = None, keepdims: Value | None = None
) -> Value | None:
    return _reduce_value(b, "norm", operand, axis, keepdims)
