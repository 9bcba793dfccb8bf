"""Ufuncs on complex arrays. Each takes the steps of NumPy's loop, and so raises the same errors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir.graph import Op
from ...ir.types import Number, number_type
from ...ir.vectors import joined, parts_of
from ...specialise.builder import Builder, Unsupported
from .. import floats
from .expressions import combine, result_type
from .nodes import DIVISION, Doubts, Node

Work = Callable[..., Op]  # takes a builder, the doubts, and the parts of each operand in turn
RULES: dict[Any, Callable[..., Node]] = {}


def _rule(ufunc: Any, cost: int, passes_on: int | None = None) -> Callable[[Work], Work]:
    def register(work: Work) -> Work:
        def apply(e: Builder, doubts: Doubts, *elements: Op) -> Op:
            return work(e, doubts, *(part for each in elements for part in parts_of(each)))

        def rule(b: Builder, _: Any, *operands: Node) -> Node:
            common = result_type(np.add, operands[0], operands[-1])
            pairs = [(each, common) for each in operands]
            return combine(b, result_type(ufunc, *operands), pairs, apply, cost, passes_on)

        RULES[ufunc] = rule
        return work

    return register


def real_type(kind: Number) -> Number:
    found = number_type(np.float64 if kind.bits == 64 else np.float32)
    assert found is not None
    return found


@functools.cache
def _is_fused() -> bool:
    """Whether NumPy's loops round a product and a sum only once on this processor."""
    near = np.full(8, complex(1 + 2**-30, 1))
    return bool((near * near).real[0] != 2**-29)


def _multiply_add(e: Builder, x: Op, y: Op, z: Op) -> Op:
    return (
        e.intrinsic("fma", x, y, z) if _is_fused() else e.binary("fadd", e.binary("fmul", x, y), z)
    )


def _minus(e: Builder, x: Op) -> Op:
    return e.emit("fneg", x.type, x)


@_rule(np.add, 2, 2)
def _add(e: Builder, _: Doubts, a: Op, b: Op, c: Op, d: Op) -> Op:
    return joined(e.binary("fadd", a, c), e.binary("fadd", b, d))


@_rule(np.subtract, 2, 2)
def _subtract(e: Builder, _: Doubts, a: Op, b: Op, c: Op, d: Op) -> Op:
    return joined(e.binary("fsub", a, c), e.binary("fsub", b, d))


@_rule(np.multiply, 4, 2)
def multiply(e: Builder, _: Doubts, a: Op, b: Op, c: Op, d: Op) -> Op:
    real = _multiply_add(e, a, c, _minus(e, e.binary("fmul", b, d)))
    return joined(real, _multiply_add(e, a, d, e.binary("fmul", b, c)))


@_rule(np.square, 4, 1)
def _square(e: Builder, doubts: Doubts, a: Op, b: Op) -> Op:
    return multiply(e, doubts, a, b, a, b)


@_rule(np.divide, 2 * DIVISION, 1)
def _divide(e: Builder, doubts: Doubts, a: Op, b: Op, c: Op, d: Op) -> Op:
    """By Smith's method."""
    is_wide = e.binary("fcmp oge", e.intrinsic("fabs", c), e.intrinsic("fabs", d))
    large, small = e.select(is_wide, c, d), e.select(is_wide, d, c)
    is_usual = e.all(floats.finite(e, c), floats.finite(e, d), e.binary("fcmp une", large, 0))
    doubts.append(e.negate(is_usual))
    ratio = e.binary("fdiv", small, large)
    scale = e.binary("fdiv", 1, e.binary("fadd", large, e.binary("fmul", small, ratio)))
    first, second = e.select(is_wide, a, b), e.select(is_wide, b, a)
    real = e.binary("fadd", first, e.binary("fmul", second, ratio))
    scaled = e.binary("fmul", first, ratio)
    imaginary = e.binary("fsub", e.select(is_wide, b, scaled), e.select(is_wide, scaled, a))
    return joined(e.binary("fmul", real, scale), e.binary("fmul", imaginary, scale))


@_rule(np.negative, 1)
def _negative(e: Builder, _: Doubts, a: Op, b: Op) -> Op:
    return joined(_minus(e, a), _minus(e, b))


@_rule(np.conjugate, 1)
def _conjugate(e: Builder, _: Doubts, a: Op, b: Op) -> Op:
    return joined(a, _minus(e, b))


@_rule(np.equal, 1)
def _equal(e: Builder, _: Doubts, a: Op, b: Op, c: Op, d: Op) -> Op:
    return e.all(e.binary("fcmp oeq", a, c), e.binary("fcmp oeq", b, d))


@_rule(np.not_equal, 1)
def _unequal(e: Builder, doubts: Doubts, *parts: Op) -> Op:
    return e.negate(_equal(e, doubts, *parts))


@_rule(np.absolute, 2 * DIVISION)
def _size(e: Builder, doubts: Doubts, a: Op, b: Op) -> Op:
    """An infinity wins over a NaN, and neither is an error."""
    x, y = e.intrinsic("fabs", a), e.intrinsic("fabs", b)
    is_wide = e.binary("fcmp ogt", x, y)
    large, small = e.select(is_wide, x, y), e.select(is_wide, y, x)
    is_finite = e.all(floats.finite(e, x), floats.finite(e, y))
    is_usual = e.all(is_finite, e.binary("fcmp une", large, 0))
    ratio = e.binary("fdiv", e.select(is_usual, small, 0), e.select(is_usual, large, 1))
    factor = e.intrinsic("sqrt", _multiply_add(e, ratio, ratio, e.const(1, x.type)))
    size = e.binary("fmul", factor, large)
    doubts.append(e.all(is_finite, e.negate(floats.finite(e, size))))
    is_infinite = e.any(*(e.binary("fcmp oeq", each, math.inf) for each in (x, y)))
    odd = e.select(is_infinite, e.const(math.inf, x.type), math.nan)
    return e.select(is_finite, size, odd)


def exponential(b: Builder, source: Node, apply: Callable[..., Node]) -> Node:
    """`apply` takes a builder, a ufunc and real operands."""
    if source.number:
        raise Unsupported
    to, half = source.element, real_type(source.element)
    x, y = (
        combine(b, half, [(source, to)], lambda _, __, z, place=place: parts_of(z)[place], 0)
        for place in range(2)
    )

    def work(e: Builder, doubts: Doubts, size: Op, *factors: Op) -> Op:
        parts = [e.binary("fmul", size, each) for each in factors]
        doubts.append(e.negate(e.all(*(floats.finite(e, each) for each in parts))))
        return joined(*parts)

    operands = apply(b, np.exp, x), apply(b, np.cos, y), apply(b, np.sin, y)
    return combine(b, to, [(each, half) for each in operands], work, 2, 0)
