"""Indices and slices, worked out as Python does for a sequence of a given length."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import _kinds as k
from . import casts
from .sites import Attempt
from .words import WORD, Part, Value


class Span(NamedTuple):
    start: Part
    step: Part
    length: Part
    is_unit: bool  # the step is known to be 1


def position(attempt: Attempt, index: Value, size: Part) -> Part:
    e, builder = attempt.e, attempt.builder
    part = casts.as_index(attempt, index)
    if e.precheck and (index.known or 0) >= 0 and e.precheck.settles_index(part, size):
        return part
    if index.known is not None or index.kind.family != "i":
        part = builder.add(part, size) if (index.known or 0) < 0 else part
        attempt.raise_if(builder.icmp_unsigned(">=", part, size))
        return part
    part = builder.select(builder.icmp_signed("<", part, WORD(0)), builder.add(part, size), part)
    attempt.raise_if(builder.icmp_unsigned(">=", part, size))
    return part


def is_plain_slice(value: Value) -> bool:
    return value.is_group("slice") and all(
        item.kind == k.NONE or casts.is_index(item) for item in value.items
    )


def span(attempt: Attempt, index: Value, size: Part) -> Span:
    builder, zero = attempt.builder, WORD(0)
    start, stop, stride = index.items
    is_unit = stride.kind == k.NONE or stride.known == 1
    step = WORD(1) if is_unit else casts.as_index(attempt, stride)
    if not is_unit:
        attempt.raise_if(builder.icmp_signed("==", step, zero))
    backwards = builder.icmp_signed("<", step, zero)
    lowest = builder.sext(backwards, WORD)
    highest = builder.add(size, lowest)

    def bound(given: Value, if_backwards: Part, if_forwards: Part) -> Part:
        if given.kind == k.NONE:
            return builder.select(backwards, if_backwards, if_forwards)
        part = casts.as_index(attempt, given)
        from_end = attempt.e.external("llvm.smax.i64", WORD, builder.add(part, size), lowest)
        from_start = attempt.e.external("llvm.smin.i64", WORD, part, highest)
        return builder.select(builder.icmp_signed("<", part, zero), from_end, from_start)

    first, last = bound(start, highest, lowest), bound(stop, lowest, highest)
    return Span(first, step, count_steps(builder, first, last, None if is_unit else step), is_unit)


def count_steps(builder: Any, start: Part, stop: Part, step: Part | None) -> Part:
    """The length of a range, as an unsigned number. None is the step 1."""
    zero, one = WORD(0), WORD(1)
    if step is None:
        return builder.select(builder.icmp_signed("<", start, stop), builder.sub(stop, start), zero)
    backwards = builder.icmp_signed("<", step, zero)
    low, high = builder.select(backwards, stop, start), builder.select(backwards, start, stop)
    stride = builder.select(backwards, builder.neg(step), step)
    count = builder.add(builder.udiv(builder.sub(builder.sub(high, low), one), stride), one)
    return builder.select(builder.icmp_signed("<", low, high), count, zero)
