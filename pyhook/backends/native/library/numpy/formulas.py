"""The functions that NumPy writes as short formulas over others, at several microseconds each."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir.graph import Op
from ...ir.types import FLOAT
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, takes_deferred
from ...specialise.values import Scalar, Value, is_none, number_guess
from .. import floats, numbers
from . import elementwise, extents, few, filling, fusion, products, reductions
from .array_likes import operand
from .arrays import array_guess, product
from .expressions import combine, converted, expression, is_array, of_array, of_number
from .nodes import Doubts, Node

_MOST_DECIMALS = 15
_MOST_TERMS = 8  # of a polynomial that is worked out on an array
_IN_PLACE_OF_NAN: dict[Any, tuple[str, float]] = {
    np.nansum: ("sum", 0.0),
    np.nanmean: ("sum", 0.0),
    np.nanmin: ("min", np.inf),
    np.nanmax: ("max", -np.inf),
}


def _node(b: Builder, value: Value) -> Node:
    if not is_array(value) and not number_guess(value):
        raise Unsupported
    return expression(b, value)


def _doubles(b: Builder, value: Value) -> Node:
    """NumPy would work in doubles on anything but narrower floats."""
    node = _node(b, value)
    if node.element.family == "f" and node.element.bits != FLOAT.bits:
        raise Unsupported
    return converted(b, node, few.element_for(float))


def _whole(b: Builder, name: str, node: Node) -> Scalar:
    found = reductions.reduce(b, name, node, range(len(node.sizes)), False) if node.sizes else node
    assert found.number is not None
    return found.number


def _array(b: Builder, value: Value) -> Node:
    if not is_array(value):
        raise Unsupported
    return expression(b, value)


def _real_array(b: Builder, value: Value) -> Node:
    if _array(b, value).element.family == "c":
        raise Unsupported
    return _doubles(b, value)


def _are_close(e: Builder, doubts: Doubts, x: Op, y: Op, relative: Op, absolute: Op) -> Op:
    gap = e.intrinsic("fabs", e.binary("fsub", x, y))
    bound = e.binary("fadd", absolute, e.binary("fmul", relative, e.intrinsic("fabs", y)))
    doubts += (e.negate(floats.finite(e, each)) for each in (gap, bound))
    return e.any(e.binary("fcmp ole", gap, bound), e.binary("fcmp oeq", x, y))


@function(np.isclose, np.allclose)
@takes_deferred
def _close(
    b: Builder, x: Value, y: Value, /, rtol: Value | None = None, atol: Value | None = None
) -> Value:
    given = x, y, b.number(rtol or b.constant(1e-5)), b.number(atol or b.constant(1e-8))
    operands = [_doubles(b, each) for each in given]
    floats.require_lenient_errors(b)
    pairs = [(each, each.element) for each in operands]
    close = combine(b, elementwise.truth(), pairs, _are_close, 6)
    if b.callee is np.isclose:
        return close.number or fusion.materialise(b, close).as_value()
    return b.boolean(_whole(b, "all", close).part)


@function(np.array_equal)
@takes_deferred
def _array_equal(b: Builder, one: Value, other: Value, /) -> Value | None:
    nodes = _array(b, one), _array(b, other)
    if len(nodes[0].sizes) != len(nodes[1].sizes) or b.has_failed("shape"):
        return None
    for pair in zip(nodes[0].sizes, nodes[1].sizes, strict=True):
        extents.require_equal(b, *pair)
    return b.boolean(_whole(b, "all", elementwise.apply(b, np.equal, *nodes)).part)


@function(np.round, np.around, np.ndarray.round, round)
@takes_deferred
def _round(b: Builder, source: Value, /, decimals: Value | None = None) -> Value | None:
    """The builtin has other rules for Python's own floats, and for no decimals."""
    guess = array_guess(source)
    kind = guess.detail[0] if guess else number_guess(source)
    if kind is None or kind[1:3] != FLOAT[1:3] or (b.callee is np.ndarray.round and not guess):
        return None
    is_by_position = not b.step.value and b.step.name == "CALL"
    if b.callee is round and not (decimals and is_by_position and kind.is_numpy and not guess):
        return None
    count = reductions.constant(decimals, int) if decimals else 0
    if not 0 <= count <= _MOST_DECIMALS:
        return None
    node, scale = _doubles(b, source), of_number(b, b.real(b.const(10.0**count, "double")))
    if len(node.sizes) > 1:  # The result would be in Fortran's order or in C's.
        return None
    whole = elementwise.apply(b, np.rint, elementwise.apply(b, np.multiply, node, scale))
    return reductions.as_value(elementwise.apply(b, np.divide, whole, scale))


@function(np.ptp)
@takes_deferred
def _peak_to_peak(b: Builder, source: Value, /) -> Value:
    node = of_array(b, fusion.materialise(b, _array(b, source)))
    return numbers.arithmetic(b, "-", _whole(b, "max", node), _whole(b, "min", node))


@function(np.average)
@takes_deferred
def _average(b: Builder, source: Value, /, *, weights: Value | None = None) -> Value | None:
    node = _array(b, source)
    if weights is None or is_none(weights):
        return _whole(b, "mean", node)
    values, factors = (_doubles(b, each) for each in (source, operand(b, weights)))
    if len(values.sizes) != 1 or len(factors.sizes) != 1 or b.has_failed("shape"):
        return None
    extents.require_equal(b, *values.sizes, *factors.sizes)
    factors = of_array(b, fusion.materialise(b, factors))
    total = _whole(b, "sum", elementwise.apply(b, np.multiply, values, factors))
    mean = b.binary("fdiv", total.part, _whole(b, "sum", factors).part)
    b.check(floats.finite(b, mean), "array")
    return Scalar(total.type, mean)


@function(np.linalg.norm)
@takes_deferred
def _norm_of_order(b: Builder, source: Value, /, ord: Value) -> Value | None:
    node, order = _real_array(b, source), getattr(ord, "original", None)
    if len(node.sizes) != 1 or type(order) not in (int, float) or order not in (1, 2, np.inf):
        return None
    if order == 2:
        return _whole(b, "norm", node)
    return _whole(b, "sum" if order == 1 else "max", elementwise.apply(b, np.absolute, node))


@function(np.std, np.var, np.ndarray.std, np.ndarray.var)
@takes_deferred
def _sample_spread(b: Builder, source: Value, /, *, ddof: Value) -> Value | None:
    node = of_array(b, fusion.materialise(b, _real_array(b, source)))
    if len(node.sizes) != 1 or (fewer := reductions.constant(ddof, int)) not in (0, 1):
        return None
    count = b.binary("sub", *node.sizes, fewer)
    b.check(b.binary("icmp sgt", count, 0), "size")
    gaps = elementwise.apply(b, np.subtract, node, of_number(b, _whole(b, "mean", node)))
    total = _whole(b, "sum", elementwise.apply(b, np.square, gaps))
    variance = b.binary("fdiv", total.part, b.cast("sitofp", count, "double"))
    is_root = b.callee.__name__ == "std"
    return Scalar(total.type, b.intrinsic("sqrt", variance) if is_root else variance)


@function(*_IN_PLACE_OF_NAN)
@takes_deferred
def _skipping_nans(b: Builder, source: Value, /) -> Value | None:
    """NumPy warns if all are NaNs, unless it only adds them."""
    name, filler = _IN_PLACE_OF_NAN[b.callee]
    node = of_array(b, fusion.materialise(b, _array(b, source)))
    if node.element is not few.element_for(float):
        return None
    is_absent = elementwise.apply(b, np.isnan, node)
    stand_in = of_number(b, b.real(b.const(filler, "double")))
    found = _whole(b, name, elementwise.choice(b, node.element, is_absent, stand_in, node))
    if name != "sum":
        b.check(floats.finite(b, found.part), "array")
    if b.callee is not np.nanmean:
        return found
    absent = _whole(b, "count_nonzero", elementwise.apply(b, np.isnan, node)).part
    count = b.binary("sub", product(b, node.sizes), absent)
    b.check(b.binary("icmp sgt", count, 0), "array")
    return Scalar(found.type, b.binary("fdiv", found.part, b.cast("sitofp", count, "double")))


@function(np.trace, np.ndarray.trace)
@takes_deferred
def _trace(b: Builder, source: Value, /) -> Value:
    diagonal = filling.diagonal_of(b, fusion.materialise(b, _array(b, source)))
    return _whole(b, "sum", of_array(b, diagonal))


@function(np.inner, np.vdot)
@takes_deferred
def _inner(b: Builder, left: Value, right: Value, /) -> Value | None:
    are_lines = all(len(_array(b, each).sizes) == 1 for each in (left, right))
    return products.multiply(b, left, right) if are_lines else None


@function(np.polyval)
@takes_deferred
def _polyval(b: Builder, p: Value, x: Value) -> Value | None:
    terms, point = fusion.materialise(b, _array(b, p)), _node(b, x)
    if len(terms.sizes) != 1 or "f" not in (terms.element.family, point.element.family):
        return None
    if terms.element.family == "f" and terms.element.bits != FLOAT.bits:
        return None
    is_real, point = point.element.family == "f", _doubles(b, x)
    count, is_likely = extents.expected(b, terms.sizes[0])
    if not is_likely or not 0 < count <= _MOST_TERMS or b.has_failed("shape"):
        return None
    size = extents.require_equal(b, terms.sizes[0], b.const(count))
    result = of_number(b, Scalar(point.element, b.const(0, "double")))
    for index in range(size.known):
        term = of_number(b, terms.load(b, [b.const(index)]))
        # An integer's product with zero has no sign.
        factor = point if index or is_real else elementwise.apply(b, np.absolute, point)
        scaled = elementwise.apply(b, np.multiply, result, factor)
        result = elementwise.apply(b, np.add, scaled, term)
    return reductions.as_value(result)
