"""Plain loops over small arrays, which stand in the function's own code and cost no call.

A loop notes whether NumPy might have warned, or decided by a NaN or a zero's sign. If so it exits
before anything is stored.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...ir.graph import Op
from ...ir.vectors import parts_of
from ...specialise.builder import Builder
from ...specialise.values import Scalar
from .arrays import Array
from .nodes import Doubts, Evaluator, Node


def loop(
    b: Builder, sizes: Sequence[Op], start: Sequence[Op], turn: Callable[..., Sequence[Op]]
) -> tuple[list[Op], Op]:
    """`turn` takes the indices, a list of doubts and what is carried. Gives that, and a doubt."""

    def nest(indices: list[Op], carried: list[Op]) -> Sequence[Op]:
        if len(indices) < len(sizes) and sizes[len(indices)].known == 1:
            return nest([*indices, b.const(0)], carried)
        if len(indices) < len(sizes):
            return b.repeat(sizes[len(indices)], carried, lambda i, rest: nest([*indices, i], rest))
        doubts: Doubts = []
        results = turn(indices, doubts, carried[1:])
        return [b.any(carried[0], *doubts), *results]

    doubt, *results = nest([], [b.const(0, "i1"), *start])
    return results, doubt


def scan(b: Builder, sizes: Sequence[Op], turn: Callable[[Sequence[Op], Doubts], object]) -> None:
    """Exits after the loop if there is a doubt, so `turn` may store only into a new array."""

    def carrying_nothing(at: Sequence[Op], doubts: Doubts, _: list[Op]) -> list[Op]:
        turn(at, doubts)
        return []

    b.check(b.negate(loop(b, sizes, (), carrying_nothing)[1]), "array")


def fill(b: Builder, pairs: Sequence[tuple[Node, Array]], sizes: Sequence[Op] = ()) -> None:
    """Works out expressions of one shape into new arrays."""

    def turn(at: Sequence[Op], doubts: Doubts) -> None:
        evaluator = Evaluator(b, at, doubts)
        for node, array in pairs:
            array.store(b, at, Scalar(node.element, *parts_of(evaluator.watched(node))))

    scan(b, sizes or pairs[0][0].sizes, turn)


def _extent(b: Builder, array: Array) -> tuple[Op, Op]:
    low = b.cast("ptrtoint", array.data, "i64")
    high = b.binary("add", low, array.element.size)
    for size, stride in zip(array.sizes, array.strides, strict=True):
        reach = b.binary("mul", b.binary("sub", size, 1), stride)
        low = b.binary("add", low, b.intrinsic("smin", reach, 0))
        high = b.binary("add", high, b.intrinsic("smax", reach, 0))
    return low, high


def is_apart(b: Builder, one: Array, other: Array) -> Op:
    (low, high), (start, end) = _extent(b, one), _extent(b, other)
    return b.any(b.binary("icmp sle", end, low), b.binary("icmp sle", high, start))


def _is_same(b: Builder, one: Array, other: Array) -> Op:
    if len(one.sizes) != len(other.sizes) or one.element is not other.element:
        return b.const(0, "i1")
    pairs = zip(
        (one.data, *one.strides, *one.sizes),
        (other.data, *other.strides, *other.sizes),
        strict=True,
    )
    return b.all(*(b.binary("icmp eq", x, y) for x, y in pairs if x is not y))


def is_safe_to_store(b: Builder, target: Array, sources: Sequence[Array]) -> Op:
    """Whether no element is read after it has been written."""
    tests, reach = [], b.const(target.element.size)
    if not sources:
        return b.all()
    for size, stride in zip(target.sizes[::-1], target.strides[::-1], strict=True):
        step = b.intrinsic("smax", stride, b.binary("sub", 0, stride))
        tests.append(b.any(b.binary("icmp sge", step, reach), b.binary("icmp sle", size, 1)))
        reach = b.intrinsic("smax", reach, b.binary("mul", step, size))
    others = (each for each in sources if each.key != target.key)
    tests += (b.any(is_apart(b, each, target), _is_same(b, each, target)) for each in others)
    return b.all(*tests)


def store(b: Builder, target: Array, source: Node) -> None:
    """A first loop only looks for doubts."""
    scan(b, target.sizes, lambda at, doubts: Evaluator(b, at, doubts).watched(source))

    def turn(at: Sequence[Op], *_: list[Op]) -> list[Op]:
        parts = parts_of(Evaluator(b, at, []).read(source))
        return target.store(b, at, Scalar(source.element, *parts))

    loop(b, target.sizes, (), turn)
