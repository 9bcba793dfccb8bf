"""New arrays of a few elements, which plain loops fill. NumPy makes the larger ones itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...ir.graph import Op
from ...ir.types import Number, number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.values import Scalar
from .. import floats
from . import creation, extents, fusion, loops
from .arrays import Array, product
from .expressions import converted
from .nodes import Node

FEW = 512  # elements
_TOLERATED = 4  # times as many, for which the code is kept once it has been compiled


def element_for(*classes: type) -> Number:
    """That of an array with items of these classes."""
    found = number_type(np.result_type(*map(np.dtype, classes)).type)
    if found is None:
        raise Unsupported
    return found


def expect_result(b: Builder, sizes: Sequence[Op]) -> None:
    """They are those of the step's result, which the profile may have seen."""
    seen = [each.shape for each in b.profile() if len(each.shape) == len(sizes)]
    for size, count in zip(sizes, seen[0] if seen else (), strict=False):
        extents.expect(b, size, extents.Extent(count, True))


def require(b: Builder, sizes: Sequence[Op], most: int = FEW, least: int = 1) -> None:
    """Unknown sizes are tried only where an exit costs little."""
    count, is_likely = extents.expected_count(b, sizes)
    is_fit = count <= most if is_likely else b.state.loops or not b.step.reaches_loop
    if not is_fit or b.has_failed("array") or b.has_failed("shape"):
        raise Unsupported
    bounded = (*sizes, product(b, sizes)) if sizes[1:] else sizes
    b.check(b.all(*(floats.within(b, x, least, _TOLERATED * most) for x in bounded)), "large")


def allocate(b: Builder, element: Number, sizes: Sequence[Op], is_zeroed: bool = False) -> Array:
    if not sizes:
        raise Unsupported
    require(b, sizes)
    return allocate_any(b, element, sizes, is_zeroed)


def allocate_any(
    b: Builder, element: Number, sizes: Sequence[Op], is_zeroed: bool = False
) -> Array:
    """For sizes that are bounded in another way."""
    made = creation.allocate(b, element, sizes, is_zeroed)
    fusion.note_used(b, (), 1)
    return made


def copy_into(b: Builder, target: Array, source: Node) -> None:
    """The target is part of a new array, and has the shape to which the source is broadcast."""
    source = converted(b, source, target.element)
    if source.is_dynamic:
        raise Unsupported
    if number := source.number:
        loops.loop(b, target.sizes, (), lambda at, *_: target.store(b, at, number))
    else:
        loops.fill(b, [(source, target)], target.sizes)
        fusion.note_used(b, [source])


def copy_of(b: Builder, source: Node, element: Number | None = None) -> Array:
    """In C's order."""
    made = allocate(b, element or source.element, source.sizes)
    copy_into(b, made, source)
    return made


def generate(b: Builder, line: Array, item: Callable[[Op], Scalar]) -> Array:
    """Fills one that has a single axis, from each position. `item` makes no check."""
    b.repeat(line.sizes[0], (), lambda index, _: line.store(b, [index], item(index)))
    return line
