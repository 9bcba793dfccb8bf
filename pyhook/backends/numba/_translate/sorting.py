"""Orders a row of signed words in place, with hardly a branch that depends on them."""

from __future__ import annotations

from numba.core import cgutils

from .emitter import Emitter
from .words import WORD, Part


def _carry_greatest(e: Emitter, row: Part, end: Part) -> None:
    """Puts the greatest of `row[: end + 1]` last. If the others were in order, now all are."""
    builder, carried = e.builder, e.variable(WORD(0))
    builder.store(builder.load(last := builder.gep(row, [end])), carried)
    with cgutils.for_range(builder, end) as loop:
        cell = builder.gep(row, [loop.index])
        pair = builder.load(cell), builder.load(carried)
        builder.store(e.external("llvm.smin.i64", WORD, *pair), cell)
        builder.store(e.external("llvm.smax.i64", WORD, *pair), carried)
    builder.store(builder.load(carried), last)


def sort(e: Emitter, row: Part, count: Part) -> None:
    with cgutils.for_range(e.builder, count) as loop:
        _carry_greatest(e, row, loop.index)


def _partition(e: Emitter, row: Part, start: Part, stop: Part, symbol: str, pivot: Part) -> Part:
    """Moves the words that compare so with the pivot to the front, and gives where they end."""
    builder, end = e.builder, e.variable(WORD(0))
    builder.store(start, end)
    with cgutils.for_range(builder, stop, start=start) as loop:
        place = builder.load(end)
        here, front = builder.gep(row, [loop.index]), builder.gep(row, [place])
        word = builder.load(here)
        builder.store(builder.load(front), here)
        builder.store(word, front)
        moves = builder.zext(builder.icmp_signed(symbol, word, pivot), WORD)
        builder.store(builder.add(place, moves), end)
    return builder.load(end)


def settle_middle(e: Emitter, row: Part, count: Part) -> None:
    """Gives the places `count // 2` and the one before it the words that a sort would."""
    builder, middle = e.builder, e.builder.lshr(count, WORD(1))
    low, high = e.variable(WORD(0)), e.variable(WORD(0))
    builder.store(WORD(0), low)
    builder.store(count, high)
    builder.branch(narrow := e.new_block())
    builder.position_at_end(narrow)
    start, stop = builder.load(low), builder.load(high)
    pivot = builder.load(builder.gep(row, [middle]))
    less = _partition(e, row, start, stop, "<", pivot)
    with builder.if_then(builder.icmp_signed("<", middle, less)):
        builder.store(less, high)
        builder.branch(narrow)
    builder.store(equal := _partition(e, row, less, stop, "==", pivot), low)
    builder.cbranch(builder.icmp_signed("<", middle, equal), found := e.new_block(), narrow)
    builder.position_at_end(found)
    _carry_greatest(e, row, builder.sub(middle, WORD(1)))
