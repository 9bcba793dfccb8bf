"""Sorting, medians and variances of small arrays, whose items are first copied to the stack."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .. import _kinds as k
from . import casts, ranks, sorting, words
from .elementwise import Sweep, limit_size
from .emitter import WORKSPACE_WORDS
from .words import WORD, Part

# The sort takes quadratic time. Past these sizes, NumPy's sort and a selection are faster.
_MAX_SORTED, _MAX_SORTED_FOR_MEDIAN = 48, 25
_LANES, _BLOCK = 8, 128  # as in NumPy's pairwise sum


def _gather_ranks(sweep: Sweep, most: int) -> tuple[Part, Part]:
    e, count = sweep.attempt.e, limit_size(sweep.attempt, sweep.sizes, most)
    builder, row = e.builder, e.workspace()
    with sweep.each() as (position, value, doubts):
        doubts += [ranks.is_nan(e, value), ranks.is_negative_zero(e, value)]
        builder.store(builder.sext(ranks.rank(e, value), WORD), builder.gep(row, [position]))
    return row, count


def sort(sweep: Sweep) -> Part:
    """The items' ranks, in order."""
    row, count = _gather_ranks(sweep, _MAX_SORTED)
    sorting.sort(sweep.attempt.e, row, count)
    return row


def median(sweep: Sweep, kind: k.Number) -> Part:
    e, (row, count) = sweep.attempt.e, _gather_ranks(sweep, WORKSPACE_WORDS)
    builder = e.builder
    is_small = builder.icmp_signed("<=", count, WORD(_MAX_SORTED_FOR_MEDIAN))
    with builder.if_else(is_small) as (small, large):
        with small:
            sorting.sort(e, row, count)
        with large:
            sorting.settle_middle(e, row, count)

    def middle(twice: Part) -> Part:
        rank = builder.load(builder.gep(row, [builder.lshr(twice, WORD(1))]))
        return casts.cast(e, ranks.from_rank(e, rank, sweep.item), kind).part

    low, high = middle(builder.sub(count, WORD(1))), middle(count)
    for part in (low, high):  # so that their sum cannot overflow
        size = words.Value(kind, (casts.float_function(e, "llvm.fabs", part),))
        sweep.attempt.defer_if(ranks.compare(e, ">", size, words.Value(kind, (part.type(1e38),))))
    return builder.fdiv(builder.fadd(low, high), low.type(2.0))


def variance(sweep: Sweep, kind: k.Number) -> Part:
    """It adds in NumPy's order, since the rounding of the mean decides whether the result is 0."""
    e, part_type = sweep.attempt.e, words.part_types(kind)[0]
    builder, count = e.builder, limit_size(sweep.attempt, sweep.sizes, WORKSPACE_WORDS)
    row = builder.bitcast(e.workspace(), part_type.as_pointer())
    with sweep.each() as (position, value, doubts):
        builder.store(part := casts.cast(e, value, kind).part, builder.gep(row, [position]))
        doubts.append(casts.not_finite(e, part))

    def average() -> Part:
        total = builder.call(_pairwise_sum(e.program.module, part_type), [row, count])
        return builder.fdiv(total, builder.sitofp(count, part_type))

    mean = average()
    with cgutils.for_range(builder, count) as loop:
        gap = builder.fsub(builder.load(cell := builder.gep(row, [loop.index])), mean)
        builder.store(builder.fmul(gap, gap), cell)
    return average()


def _pairwise_sum(module: Any, part_type: Any) -> Any:
    name = f"pairwise_sum.{part_type}"
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(part_type, [part_type.as_pointer(), WORD]), name)
    function.linkage = "internal"
    builder, (row, count) = ir.IRBuilder(function.append_basic_block()), function.args
    total, *lanes = (cgutils.alloca_once_value(builder, part_type(0.0)) for _ in range(1 + _LANES))

    def add(cell: Part, index: Part) -> None:
        item = builder.load(builder.gep(row, [index]))
        builder.store(builder.fadd(builder.load(cell), item), cell)

    with builder.if_then(builder.icmp_signed(">", count, WORD(_BLOCK))):
        half = builder.and_(builder.lshr(count, WORD(1)), WORD(-_LANES))
        rest = [builder.gep(row, [half]), builder.sub(count, half)]
        builder.ret(builder.fadd(builder.call(function, [row, half]), builder.call(function, rest)))
    whole = builder.and_(count, WORD(-_LANES))
    with cgutils.for_range_slice(builder, WORD(0), whole, WORD(_LANES)) as (start, _):
        for offset, lane in enumerate(lanes):
            add(lane, builder.add(start, WORD(offset)))
    sums = list(map(builder.load, lanes))
    while len(sums) > 1:
        sums = list(map(builder.fadd, sums[::2], sums[1::2]))
    builder.store(sums[0], total)
    with cgutils.for_range(builder, count, start=whole) as loop:
        add(total, loop.index)
    builder.ret(builder.load(total))
    return function
