"""Running sums, products and extremes along an axis, in NumPy's order of operations."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir.types import number_type
from ...specialise.builder import Builder
from ...specialise.registry import function, takes_deferred
from ...specialise.values import Boxed, Scalar, Value, is_none
from .. import floats
from . import contention, creation, extents, fusion
from .arrays import product
from .expressions import converted, expression, is_array
from .nodes import inputs, stored
from .reductions import axes_of
from .views import is_dense

_UFUNCS = np.add, np.multiply, np.minimum, np.maximum  # as in src/native/accumulations.cpp
_TYPES = ("f", 64), ("f", 32), ("i", 64), ("u", 64)  # the same


def _accumulate(b: Builder, ufunc: Any, operand: Value, axis: Value | None) -> Value | None:
    """Without an axis, over all elements in C's order."""
    if not is_array(operand) or not (axis is None or type(axis) is Scalar):
        return None
    source = expression(b, operand)
    to = number_type(ufunc.accumulate(np.ones(1, source.element.cls)).dtype.type)
    if to is None or to[1:3] not in _TYPES:
        return None
    floats.require_lenient_errors(b)
    source, sizes = converted(b, source, to), source.sizes
    count, place = product(b, sizes), 0 if axis is None else axes_of(b, axis, len(sizes))[0]
    b.check(b.binary("icmp ne", count, 0), "size")
    shape = [count] if axis is None else sizes
    extents.expect(b, count, extents.expected_count(b, sizes))
    result = creation.allocate(b, to, shape)
    terms = stored(b, source)
    if terms is None or terms.strides[-1].known != to.size or b.has_failed("masks"):
        for each in inputs(b, [source]) if axis is not None else ():
            creation.require_c_order(b, each)
        terms = result._replace(sizes=sizes, strides=creation.c_strides(b, to, sizes))
        fusion.fill(b, fusion.way_for(b, sizes, [source]), [(source, terms)])
    else:
        b.check(is_dense(b, terms), "masks")
    counts = product(b, shape[:place]), shape[place], product(b, shape[place + 1 :])
    kinds = _UFUNCS.index(ufunc), _TYPES.index(to[1:3])
    operands = *kinds, terms.data, result.data, *counts, floats.error_settings(b)
    is_done = contention.call(b, "accumulate", *operands, sizes=sizes)
    b.check(b.binary("icmp ne", is_done, 0), "warning")
    fusion.note_used(b, [source], 1)
    return result.owner


@function(np.cumsum, np.ndarray.cumsum, np.cumprod, np.ndarray.cumprod)
@takes_deferred
def _cumulative(b: Builder, operand: Value, /, axis: Value | None = None) -> Value | None:
    ufunc = np.add if b.callee.__name__ == "cumsum" else np.multiply
    return _accumulate(b, ufunc, operand, None if axis is None or is_none(axis) else axis)


@function(np.ufunc.accumulate)
@takes_deferred
def _method(b: Builder, owner: Value, operand: Value, /, axis: Value | None = None) -> Value | None:
    ufunc = b.identify(owner) if type(owner) is Boxed else None
    is_known = any(ufunc is each for each in _UFUNCS)
    return _accumulate(b, ufunc, operand, axis or b.integer(0)) if is_known else None
