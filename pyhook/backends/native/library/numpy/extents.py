"""What is known or expected of the sizes of axes. Expectations only choose among right ways."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.graph import Op
from ...specialise.builder import Builder
from ...specialise.values import Scalar, Value, is_none


class Extent(NamedTuple):
    size: int
    is_likely: bool  # If not, the size is a rough upper bound.


UNKNOWN = Extent(100, False)
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def expected(b: Builder, size: Op) -> Extent:
    root, distance = _linear(size)
    if root is None:
        return Extent(distance, True)
    found = b.extents.get(root) or _of_arithmetic(b, root)
    return Extent(max(found.size + distance, 0), found.is_likely)


def _of_arithmetic(b: Builder, op: Op) -> Extent:
    """Of a sum, a difference or a product of sizes that are likely."""
    name = op.detail[1:] if op.name == "checked" else op.name
    if name not in _ARITHMETIC or (op.args[1].known or 0) < 0:
        return UNKNOWN
    left = expected(b, op.args[0])
    right = expected(b, op.args[1]) if left.is_likely else UNKNOWN
    if not right.is_likely:
        return UNKNOWN
    expect(b, op, found := Extent(max(_ARITHMETIC[name](left.size, right.size), 0), True))
    return found


def expected_count(b: Builder, sizes: Sequence[Op]) -> Extent:
    found = [expected(b, each) for each in sizes]
    return Extent(math.prod(x.size for x in found), all(x.is_likely for x in found))


def expect(b: Builder, size: Op, extent: Extent) -> None:
    if size.known is None:
        b.extents.setdefault(size.root, extent)


def _linear(op: Op) -> tuple[Op | None, int]:
    """A value and a constant whose sum it is."""
    op = op.root
    name = op.detail[1:] if op.name == "checked" else op.name
    if name in ("add", "sub") and (step := op.args[1].known) is not None:
        root, distance = _linear(op.args[0])
        return root, distance + (step if name == "add" else -step)
    return (op, 0) if op.known is None else (None, op.known)


def of_slice(b: Builder, key: Value, size: Op) -> Extent:
    whole, parts = expected(b, size), key.children()
    if not all(type(each) is Scalar or is_none(each) for each in parts):
        return Extent(whole.size, False)
    start, stop, step = (_linear(x.part) if type(x) is Scalar else (None, None) for x in parts)
    if step[0] is None and step[1] != 0 and start[0] is stop[0]:
        if start[0] is None:
            count = len(range(whole.size)[start[1] : stop[1] : step[1]])
            is_bounded = (start[1] or 0) >= 0 <= (stop[1] if stop[1] is not None else -1)
            return Extent(count, whole.is_likely or (is_bounded and count < whole.size))
        return Extent(len(range(start[1] or 0, stop[1] or 0, step[1] or 1)), True)
    end = stop[0]
    is_sum = end is not None and (end.name, end.detail) == ("checked", "sadd")
    if end is not None and is_sum and step == (None, None) and end.args[0].root is start[0]:
        width = expected(b, end.args[1])  # of a window
        if width.is_likely:
            return Extent(max(width.size + (stop[1] or 0) - (start[1] or 0), 0), True)
    return Extent(whole.size, False)


def canonical(b: Builder, size: Op) -> Op:
    """The same value for all sizes that have been checked to be equal."""
    while (other := b.state.memo.get(("size", size))) is not None:
        size = other
    return size


def require_equal(b: Builder, one: Op, other: Op) -> Op:
    one, other = canonical(b, one), canonical(b, other)
    if one is not other:
        b.check(b.binary("icmp eq", one, other), "shape")
        if other.known is not None or (one.known is None and not expected(b, one).is_likely):
            one, other = other, one
        if other.known is None:
            b.remember(("size", other), one)
    return one


def are_equal(b: Builder, sizes: Sequence[Op], others: Sequence[Op]) -> bool:
    return [canonical(b, each) for each in sizes] == [canonical(b, each) for each in others]
