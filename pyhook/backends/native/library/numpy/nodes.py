"""An array expression as a graph, and how one of its elements is worked out."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...ir.graph import Op
from ...ir.types import Number
from ...ir.vectors import joined, parts_of
from ...specialise.builder import Builder
from ...specialise.guesses import Guess
from ...specialise.values import Deferred, Scalar
from .. import floats
from .arrays import Array

Doubts = list[Op]  # Where one holds, only NumPy can be trusted with the element.
Apply = Callable[..., Op]  # takes a builder, the doubts, and the operands' elements
DIVISION, FUNCTION = 16, 40  # costs, in about the cycles for one vector
_serials = itertools.count()


class Node(Deferred):
    """A leaf has an array or a number. A number has no axes."""

    lasts = True

    def __init__(
        self,
        b: Builder,
        element: Number,
        sizes: Sequence[Op],
        operands: Sequence[Node] = (),
        apply: Apply | None = None,
    ) -> None:
        self.element, self.sizes, self.site = element, tuple(sizes), b.site
        self.operands, self.apply, self.serial = tuple(operands), apply, next(_serials)
        self.array: Array | None = None
        self.number: Scalar | None = None
        self.table: Array | None = None  # from which it gathers
        self.cost = 1
        self.is_no_gain = False  # on its own, over NumPy's routine
        self.passes_on = 0  # An infinity or a NaN in one of that many operands shows in the result.
        self.may_warn = False  # If NumPy would, the result is an infinity or a NaN.
        # Only the running code knows which of the operands are broadcast.
        self.is_dynamic: bool = any(each.is_dynamic for each in operands)
        self._pointers: dict[Op, bool] = {
            k: v for each in operands for k, v in each.pointers.items()
        }

    @property
    def pointers(self) -> dict[Op, bool]:
        return self.array.owner.pointers if self.array else self._pointers

    def reads_from(self, table: Array) -> None:
        self.table = table
        self._pointers.update(table.owner.pointers)

    def guess(self) -> Guess:
        return Guess(np.ndarray, (self.element, len(self.sizes), True))


def stored(b: Builder, node: Node) -> Array | None:
    """The array that has its elements, if there is one on this path."""
    return node.array or b.state.memo.get(node)


def reached(b: Builder, roots: Iterable[Node], ends: Iterable[Node] = ()) -> list[Node]:
    """All that has to be read or worked out for them, each after its operands."""
    found, pending, stops = set(), list(roots), set(ends)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += () if node in stops or stored(b, node) else node.operands
    return sorted(found, key=lambda each: each.serial)


def inputs(b: Builder, roots: Iterable[Node]) -> list[Array]:
    arrays = filter(None, (stored(b, each) for each in reached(b, roots)))
    return list({each.key: each for each in arrays}.values())


def operations(b: Builder, roots: Iterable[Node], ends: Sequence[Node] = ()) -> list[Node]:
    found = reached(b, roots, ends)
    return [each for each in found if each.apply and each not in ends and not stored(b, each)]


def cost_of(b: Builder, roots: Iterable[Node], ends: Sequence[Node] = ()) -> int:
    return sum(each.cost for each in operations(b, roots, ends))


class Evaluator:
    """Emits the operations for one element, each of them once."""

    def __init__(self, b: Builder, at: Sequence[Op], doubts: Doubts) -> None:
        self.b, self.e, self.at, self.doubts = b, b, at, doubts
        self._parts: dict[Node, Op] = {}
        self._watched: set[Node] = set()

    def load(self, array: Array) -> Op:
        at = self.at[len(self.at) - len(array.sizes) :]
        pairs = zip(at, array.sizes, strict=True)
        indices = [self.e.const(0) if n.known == 1 else i for i, n in pairs]
        return joined(*array.load(self.e, indices).parts)

    def scalar(self, part: Op) -> Op:
        return part

    def read(self, node: Node) -> Op:
        if node not in self._parts:
            if array := stored(self.b, node):
                part = self.load(array)
            elif node.number:
                part = joined(*map(self.scalar, node.number.parts))
            else:
                assert node.apply is not None
                parts = [
                    self.read(each) if place < node.passes_on else self.watched(each)
                    for place, each in enumerate(node.operands)
                ]
                part = node.apply(self.e, self.doubts, *parts)
            self._parts[node] = part
        return self._parts[node]

    def watched(self, node: Node) -> Op:
        """Also notes whether NumPy might have warned."""
        part = self.read(node)
        if node.may_warn and node not in self._watched and not stored(self.b, node):
            self._watched.add(node)
            self.doubts += (self.e.negate(floats.finite(self.e, x)) for x in parts_of(part))
        return part
