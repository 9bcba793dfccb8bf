"""Copies of small arrays: as they are, flattened, or sorted."""

from __future__ import annotations

from collections.abc import Sequence

from numba.core import cgutils

from .. import _kinds as k
from . import arrays, elementwise, ranks, sites, statistics, words
from .arrays import Strided
from .elementwise import Sweep
from .emitter import Emitter
from .sites import Attempt
from .words import WORD, Part, Value

_MAX_COPIED = 1024


def _sweep(e: Emitter, text: str, operands: Sequence[Value]) -> Sweep:
    whole, flat = elementwise.spelled(text, operands)
    attempt, source = Attempt(e, whole, *flat), operands[-1]
    sizes, item = elementwise.shape(source), k.Number(elementwise.stand_in(source).kind.dtype)
    elementwise.require_fit(attempt, source, sizes)
    return Sweep(attempt, sizes, item, lambda *at: elementwise.element(e, source, *at))


def copy(e: Emitter, name: str, array: Value) -> Value:
    """The method `copy` or `flatten`."""
    sweep = _sweep(e, f"{{0}}.{name}()", [array])
    count = elementwise.limit_size(sweep.attempt, sweep.sizes, _MAX_COPIED)
    sweep.attempt.defer_if(e.builder.icmp_signed("==", count, WORD(0)))
    sizes = sweep.sizes if name == "copy" else [count]
    result = arrays.allocate(sweep.attempt, sweep.item.dtype, sizes, zeroed=False)
    source = Strided(e, result)
    flat = Strided(e, source.view(source.data, [count], [WORD(source.item_size)], dense=True))
    with sweep.each() as (position, value, _):
        flat.store([position], value)
    return sweep.attempt.finish(result)


def ravel(e: Emitter, array: Value) -> Value:
    """A view if the array is in C order, and else a copy."""
    builder, source = e.builder, Strided(e, array)
    step = item_size = WORD(source.item_size)
    in_order = words.TRUE
    for size, stride in zip(source.sizes[::-1], source.strides[::-1], strict=True):
        is_single = builder.icmp_signed("==", size, WORD(1))
        in_order = builder.and_(
            in_order, builder.or_(is_single, builder.icmp_signed("==", stride, step))
        )
        step = builder.mul(step, size)
    count = source.count()
    return e.choose(
        (in_order, lambda: source.view(source.data, [count], [item_size], dense=True)),
        (None, lambda: copy(e, "flatten", array)),
    )


def sorted_copy(e: Emitter, text: str, operands: Sequence[Value]) -> Value:
    sweep = _sweep(e, text, operands)
    row = statistics.sort(sweep)
    result = arrays.allocate(sweep.attempt, sweep.item.dtype, sweep.sizes, zeroed=False)
    _write_back(Strided(e, result), row, e)
    return sweep.attempt.finish(result)


def sort_in_place(e: Emitter, array: Value) -> Value:
    sweep = _sweep(e, "{0}.sort()", [array])
    _write_back(Strided(e, array), statistics.sort(sweep), e)
    sweep.attempt.finish(words.NONE)
    sites.note_write(e, array)
    return words.NONE


def _write_back(target: Strided, row: Part, e: Emitter) -> None:
    with cgutils.for_range(e.builder, target.sizes[0]) as loop:
        rank = e.builder.load(e.builder.gep(row, [loop.index]))
        target.store([loop.index], ranks.from_rank(e, rank, target.element))
