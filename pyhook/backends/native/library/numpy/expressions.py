"""Builds array expressions, with NumPy's rules for types and for broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.graph import Op
from ...ir.types import Number, number_type
from ...ir.vectors import joined, parts_of
from ...specialise import frames
from ...specialise.builder import Builder, Unsupported
from ...specialise.values import Deferred, Scalar, Value, number_guess
from .. import floats
from . import extents, fusion, plans
from .arrays import Array, array_guess, open_array
from .fusion import Expression, Way
from .nodes import Apply, Doubts, Node, cost_of, inputs, operations, stored

_MOST_INPUTS, _MOST_OPERATIONS = plans.MOST_OPERANDS - 8, 150  # in one loop
_GIVEN_UP = ("warning", "order", "broadcast", "memory", "errstate", "no gain")


def is_array(value: Value) -> bool:
    return array_guess(value) is not None


def of_number(b: Builder, number: Scalar) -> Node:
    node = Expression(b, number.type, ())
    node.number = number
    return node


def of_array(b: Builder, array: Array) -> Node:
    node = Expression(b, array.element, array.sizes)
    node.array = array
    return node


def _with_ones(b: Builder, array: Array) -> Array:
    """An axis that had one element is checked to have one, since it may be broadcast."""
    if b.has_failed("shape"):
        return array
    sizes = (
        extents.require_equal(b, x, b.const(1)) if extents.expected(b, x) == (1, True) else x
        for x in array.sizes
    )
    return array._replace(sizes=tuple(sizes))


def expression(b: Builder, value: Value) -> Node:
    """As `any_expression`, for a rule that takes no complex numbers."""
    found = any_expression(b, value)
    if found.element.family == "c":
        raise Unsupported
    return found


def any_expression(b: Builder, value: Value) -> Node:
    """A number is an expression with no axes."""
    if isinstance(value, Node) and b.has_failed("warning"):
        fusion.leave_to_numpy(b, value)
    if any(map(b.has_failed, _GIVEN_UP)):
        raise Unsupported
    if isinstance(value, Node):
        return value
    if isinstance(value, Deferred):
        raise Unsupported
    b.anchor()
    if not is_array(value):
        return of_number(b, b.number(value))
    array = open_array(b, value)
    if not 0 < len(array.sizes) <= plans.MOST_AXES:
        raise Unsupported
    return of_array(b, _with_ones(b, array) if len(array.sizes) > 1 else array)


def operands_of(b: Builder, *values: Value) -> list[Node]:
    if not any(map(is_array, values)) or not all(is_array(x) or number_guess(x) for x in values):
        raise Unsupported
    return [any_expression(b, each) for each in values]


@functools.cache
def _result_type(function: Any, *operands: tuple[Number, bool]) -> Number | None:
    samples = (np.ones(1, each.cls) if is_whole else each.cls(1) for each, is_whole in operands)
    try:
        with np.errstate(all="ignore"):
            return number_type(function(*samples).dtype.type)
    except TypeError:
        return None


def result_type(function: Any, *operands: Node) -> Number:
    found = _result_type(function, *((each.element, bool(each.sizes)) for each in operands))
    if found is None:
        raise Unsupported
    return found


def cast(b: Builder, value: Scalar, to: Number, doubts: Doubts) -> Scalar:
    """As `astype` does. An integer wraps."""
    source, part = value.type, value.part
    if to.family == "b":
        return Scalar(to, floats.is_nonzero(b, value))
    if to.family == "c":
        half, own = to._replace(family="f"), source._replace(family=source.family.replace("c", "f"))
        parts = [cast(b, Scalar(own, each), half, doubts).part for each in value.parts]
        return Scalar(to, parts[0], parts[1] if parts[1:] else b.const(0, to.machine))
    if source[1:3] == to[1:3]:
        return Scalar(to, part)
    if source.family != "f" and to.family == "f":
        return Scalar(to, b.cast("sitofp" if source.family == "i" else "uitofp", part, to.machine))
    if source.family != "f" and to.bits < source.bits:
        return Scalar(to, b.cast("trunc", part, to.machine))
    if source.family != "f":
        return Scalar(to, floats.widened(b, value, to.machine))
    if to.family == "f":
        return Scalar(to, b.cast("fpext" if to.bits == 64 else "fptrunc", part, to.machine))
    wide, (low, high) = b.cast("fpext", part, "double") if to.bits > 16 else part, to.limits
    fits = b.all(b.binary("fcmp ogt", wide, low - 1), b.binary("fcmp olt", wide, high + 1))
    doubts.append(b.negate(fits))
    name = "fptosi" if to.family == "i" else "fptoui"
    return Scalar(to, b.cast(name, b.select(fits, wide, 0), to.machine))


def converted(b: Builder, node: Node, to: Number) -> Node:
    source = node.element
    if node.number:
        return of_number(b, floats.convert(b, node.number, to))
    if source[1:3] == to[1:3]:
        return node
    if source.family == "c" and to.family not in "bc":
        raise Unsupported  # NumPy warns of the part that is lost.

    def apply(e: Builder, doubts: Doubts, x: Op) -> Op:
        return joined(*cast(e, Scalar(source, *parts_of(x)), to, doubts).parts)

    result = Expression(b, to, node.sizes, [node], apply)
    if source.family in "fc" and to.family in "fc" and to.bits < source.bits:
        floats.require_lenient_errors(b)
        result.passes_on, result.may_warn = 1, True
    result.cost += source.family == "f" and to.family not in "fc"
    fusion.wait(b, result)
    return result


def _broadcast(b: Builder, one: Op, other: Op) -> tuple[Op, bool]:
    """The size of an axis, and whether only the running code knows which operand is repeated."""
    one, other = extents.canonical(b, one), extents.canonical(b, other)
    if one is other or 1 in (one.known, other.known):
        return other if one.known == 1 else one, False
    ones = [extents.expected(b, each) == (1, True) for each in (one, other)]
    if not b.has_failed("shape") and ones[0] == ones[1]:
        return extents.require_equal(b, one, other), False
    is_first, is_second = (b.binary("icmp eq", each, 1) for each in (one, other))
    b.check(b.any(b.binary("icmp eq", one, other), is_first, is_second), "broadcast")
    size = b.select(is_first, other, one)
    extents.expect(b, size, max(extents.expected(b, one), extents.expected(b, other)))
    return size, True


def common_shape(b: Builder, *shapes: Sequence[Op]) -> tuple[list[Op], bool]:
    longest = max(shapes, key=len)
    sizes, is_dynamic = list(longest), False
    for shape in shapes:
        for axis, each in enumerate(shape, len(sizes) - len(shape)):
            sizes[axis], is_open = _broadcast(b, sizes[axis], each)
            is_dynamic |= is_open
    return sizes, is_dynamic


def _spare_repeats(b: Builder, operands: Sequence[Node], sizes: Sequence[Op]) -> None:
    """Works out the operands that a loop of this shape would work out again and again."""
    moving = sum(each.known != 1 for each in sizes)
    for each in operands:
        is_repeated = sum(size.known != 1 for size in each.sizes) < moving
        if is_repeated and each.apply and not stored(b, each):
            is_cheap = cost_of(b, [each]) <= 1 or fusion.way_for(b, sizes, [each]) is Way.INLINE
            if not is_cheap:
                fusion.materialise(b, each)


def _of_numbers(b: Builder, to: Number, nodes: Sequence[Node], apply: Apply, warns: bool) -> Node:
    """With no axes, it is worked out at once."""
    doubts: Doubts = []
    given = (joined(*each.number.parts) for each in nodes if each.number)
    parts = parts_of(apply(b, doubts, *given))
    if warns and to.family in "fc":
        floats.require_lenient_errors(b)
        doubts += (b.negate(floats.finite(b, each)) for each in parts)
    b.check(b.negate(b.any(*doubts)), "domain")
    return of_number(b, Scalar(to, *parts))


def combine(
    b: Builder,
    to: Number,
    operands: Sequence[tuple[Node, Number]],
    apply: Apply,
    cost: int = 1,
    passes_on: int | None = None,
) -> Node:
    """Each operand comes with the type that it is worked on in.

    With `passes_on`, a float operation may warn. An infinity or a NaN in one of that many operands
    is then sure to show in its result.
    """
    sizes, is_dynamic = common_shape(b, *(each.sizes for each, _ in operands))
    nodes = [converted(b, each, kind) for each, kind in operands]
    if not sizes:
        return _of_numbers(b, to, nodes, apply, passes_on is not None)
    _spare_repeats(b, nodes, sizes)
    for each in sorted(nodes, key=lambda node: -len(operations(b, [node]))):
        is_full = len(inputs(b, nodes)) > _MOST_INPUTS
        if each.apply and (is_full or len(operations(b, nodes)) > _MOST_OPERATIONS):
            fusion.materialise(b, each)
    result = Expression(b, to, sizes, nodes, apply)
    result.cost = cost
    result.is_dynamic |= is_dynamic
    if passes_on is not None and to.family in "fc":
        floats.require_lenient_errors(b)
        result.passes_on, result.may_warn = passes_on, True
    fusion.wait(b, result)
    frames.postpone(b, range(len(b.frame.slots) - b.step.pops, len(b.frame.slots)))
    return result


def identity(b: Builder, node: Node, to: Number) -> Node:
    """A new array with the same elements."""
    return combine(b, to, [(node, to)], lambda _, __, x: x, cost=0)


def require_fit(b: Builder, source: Node, sizes: Sequence[Op]) -> Node:
    """Checks that it can be broadcast to exactly this shape."""
    if len(source.sizes) > len(sizes):
        raise Unsupported
    common, is_dynamic = common_shape(b, sizes, source.sizes)
    for one, other in zip(common, sizes, strict=True):
        if not extents.are_equal(b, [one], [other]):
            b.check(b.binary("icmp eq", one, other), "broadcast")
    if is_dynamic and not source.is_dynamic:
        source = identity(b, source, source.element)
        source.is_dynamic = True
    return source


def assign(b: Builder, target: Array, source: Node) -> None:
    source = converted(b, require_fit(b, source, target.sizes), target.element)
    _spare_repeats(b, [source], target.sizes)
    fusion.store(b, target, source)
