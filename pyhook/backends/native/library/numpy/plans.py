"""Calls of the run-time, which works out a fused operation on arrays of any size and layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...codegen.vectors import lanes_of
from ...ir.graph import DATA, FRAMES, Function, Op
from ...ir.vectors import Fold, Formula, joined
from ...specialise.builder import Builder
from .. import floats
from . import contention
from .arrays import Array
from .nodes import Evaluator, Node, cost_of, inputs, operations

MOST_AXES, MOST_OPERANDS = 8, 32  # as in src/native/tiles.h
_DONE, _DOUBTFUL, _OVERLAPPING, _MUST_WARN = range(4)
_FOLDS = {"sum": 1, "min": 2, "max": 3}
_PIECE = 120_000  # cycles of work that repay waking a thread


class VectorBuilder(Builder):
    """Its operations stand for those on whole vectors."""


class Reduction(NamedTuple):
    name: str  # "sum", "min" or "max"
    source: Node
    result: Array  # with the source's axes, and a stride of zero along those that are folded


class _FormulaEvaluator(Evaluator):
    def __init__(self, b: Builder, arrays: Sequence[Array]) -> None:
        super().__init__(b, (), [])
        self.e = VectorBuilder(b.task, Function("formula"))
        self.numbers: dict[Op, Op] = {}
        self._elements = {each.key: self._element(slot, each) for slot, each in enumerate(arrays)}

    def _element(self, slot: int, array: Array) -> Op:
        machine = _in_memory(array)
        if array.element.family != "c":
            return self.e.emit("element", machine, detail=slot)
        return joined(*(self.e.emit("half", machine, detail=(slot, place)) for place in range(2)))

    def load(self, array: Array) -> Op:
        part = self._elements[array.key]
        return self.e.binary("icmp ne", part, 0) if array.element.family == "b" else part

    def scalar(self, part: Op) -> Op:
        if part.known is None and part not in self.numbers:
            machine = "i8" if part.type == "i1" else part.type
            number = self.e.emit("number", machine, detail=len(self.numbers))
            self.numbers[part] = self.e.cast("trunc", number, part.type)
        return self.numbers.get(part, part)

    def watched(self, node: Node) -> Op:
        return self.read(node)  # The processor's flags tell of errors.

    def for_memory(self, node: Node) -> Op:
        part = self.read(node)
        return self.e.cast("zext", part, "i8") if part.type == "i1" else part


def _in_memory(array: Array) -> str:
    return "i8" if array.element.family == "b" else array.element.machine


def strides_in(b: Builder, array: Array, rank: int, is_dynamic: bool) -> list[Op]:
    """Along the axes of a result, to which it is broadcast."""
    strides = [b.const(0)] * (rank - len(array.sizes))
    for size, stride in zip(array.sizes, array.strides, strict=True):
        is_one = b.binary("icmp eq", size, 1) if is_dynamic else b.const(size.known == 1, "i1")
        strides.append(b.select(is_one, 0, stride))
    return strides


def _fold(evaluator: _FormulaEvaluator, reduction: Reduction, slot: int) -> tuple[Fold, int]:
    """Also the bytes of its identity."""
    e, element, name = evaluator.e, reduction.source.element, reduction.name
    term, family = evaluator.for_memory(reduction.source), element.family.replace("b", "u")
    limits = (-np.inf, np.inf) if family == "f" else element.limits
    start = 0 if name == "sum" else limits[name == "min"]
    if name != "sum" and family == "f":
        evaluator.doubts.append(floats.is_unordered(e, term))
    sign = family.replace("i", "s") if name != "sum" else "f" * (family == "f")
    fold = Fold(sign + name.replace("sum", "add"), term, e.const(start, term.type), slot)
    return fold, int.from_bytes(element.cls(start).tobytes(), "little")


def _prepare(
    b: Builder,
    sizes: Sequence[Op],
    pairs: Sequence[tuple[Node, Array]],
    reduction: Reduction | None = None,
    needs_care: bool = False,
) -> tuple[Op, Op, Op, Op]:
    """The plan, the operands, the scalars, and where NumPy keeps its settings for errors."""
    roots = [node for node, _ in pairs] + ([reduction.source] if reduction else [])
    read, is_dynamic = inputs(b, roots), any(each.is_dynamic for each in roots)
    written = [array for _, array in pairs] + ([reduction.result] if reduction else [])
    arrays, evaluator = [*read, *written], _FormulaEvaluator(b, read)
    stores = [(slot, evaluator.for_memory(x)) for slot, (x, _) in enumerate(pairs, len(read))]
    fold, identity = _fold(evaluator, reduction, len(arrays) - 1) if reduction else (None, 0)
    strides = [strides_in(b, each, len(sizes), is_dynamic) for each in arrays]
    moving = [axis for axis, size in enumerate(sizes) if size.known != 1]
    repeating = [
        slot
        for slot in range(len(read))
        if is_dynamic or any(strides[slot][axis].known == 0 for axis in moving)
    ]
    doubt, is_whole = evaluator.e.any(*evaluator.doubts), all(x.known == 0 for x in strides[-1])
    ops = evaluator.e.block.ops
    formula = Formula(ops, len(arrays), repeating, stores, doubt, fold, is_whole and bool(fold))
    cycles = cost_of(b, roots) + 3 * len(arrays)
    head = (
        len(sizes),
        len(read),
        len(written),
        _FOLDS[reduction.name] if reduction else 0,
        ord(written[-1].element.family),
        identity - (identity >> 63 << 64),
        _PIECE * lanes_of(formula) // cycles + 1,
        needs_care or doubt.known != 0,
        (len(read), len(pairs), reduction) == (1, 1, None) and not operations(b, roots),
    )
    repeats = ((i in repeating) * (1 + (x.element.family == "c")) for i, x in enumerate(arrays))
    tail = (x for each, n in zip(arrays, repeats, strict=True) for x in (each.element.size, n))
    index = b.task.table.add(object(), None, 0, 0, *map(int, (*head, *tail)))
    b.task.formulas[index] = formula
    words = (x for each, own in zip(arrays, strides, strict=True) for x in (each.data, *own))
    return (
        b.leaf("table", "ptr", index),
        b.buffer(*sizes, *words),
        b.buffer(*evaluator.numbers),
        floats.error_settings(b),
    )


def compute(
    b: Builder, pairs: Sequence[tuple[Node, Array]], reduction: Reduction | None = None
) -> None:
    """Works out expressions of one shape into new arrays, and maybe folds one."""
    sizes = reduction.source.sizes if reduction else pairs[0][0].sizes
    operands = _prepare(b, sizes, pairs, reduction)
    status = contention.call(b, "compute_fused", *operands, sizes=sizes)
    b.check(b.binary("icmp eq", status, _DONE), "warning")


def defer(b: Builder, pairs: Sequence[tuple[Node, Array]]) -> None:
    """Leaves the new arrays for the run-time to fill, if anything comes to look at them."""
    plan, words, numbers, _ = _prepare(b, pairs[0][0].sizes, pairs)
    arrays = *inputs(b, [node for node, _ in pairs]), *(array for _, array in pairs)
    owners = b.buffer(*(each.owner.pointer for each in arrays))
    operands = b.run, plan, words, numbers, len(numbers.args), owners
    b.call("defer_fused", "void", *operands, reads=DATA, writes=FRAMES)


def store(b: Builder, target: Array, source: Node) -> Op:
    """Gives whether NumPy would have warned, where that is found only after the store."""
    may_warn = any(each.may_warn for each in operations(b, [source]))
    needs_care = b.has_failed("late warning")
    operands = _prepare(b, target.sizes, [(source, target)], None, needs_care)
    status = contention.call(b, "store_fused", *operands, int(may_warn), sizes=target.sizes)
    b.check(b.binary("icmp ne", status, _DOUBTFUL), "warning")
    b.check(b.binary("icmp ne", status, _OVERLAPPING), "window")
    is_late = may_warn and not needs_care
    return b.binary("icmp eq", status, _MUST_WARN) if is_late else b.const(0, "i1")
