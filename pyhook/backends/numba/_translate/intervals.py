"""Moves index and overflow checks out of a nest of loops.

The nest is emitted twice. In the fast copy, an int has an interval where it can be bounded by what
is known before the nest starts, and a check that its interval settles is made there, once. If any
such check fails, the copy with all its checks runs, so the intervals need only be safe, not tight.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from llvmlite import ir

from .words import TRUE, WORD, Part, Value

_CHECKED = {"+": "sadd_with_overflow", "-": "ssub_with_overflow", "*": "smul_with_overflow"}


class Interval(NamedTuple):
    low: Part
    high: Part


Intervals = tuple[Interval | None, ...]  # one for each part of a value


class Precheck:
    """The block before a nest, which picks one of its two copies."""

    def __init__(self, block: Any, prologue: Any) -> None:
        self.block = block
        self.builder = ir.IRBuilder(block)
        self.holds: Part = TRUE
        self.spares_an_index_check = False
        self.is_unconditional = False  # the code being emitted runs on every turn of its loops
        self._prologue = prologue
        self._known: dict[Part, Interval] = {}

    def of(self, part: Part) -> Interval | None:
        if part.type != WORD:
            return None
        if isinstance(part, ir.Constant) or getattr(part, "parent", None) is self._prologue:
            return Interval(part, part)
        return self._known.get(part)

    def of_value(self, value: Value) -> Intervals:
        return tuple(map(self.of, value.parts))

    def note(self, part: Part, interval: Interval | None) -> None:
        if interval is not None and not isinstance(part, ir.Constant):
            self._known[part] = interval

    def _require(self, symbol: str, left: Part, right: Part) -> None:
        self.holds = self.builder.and_(self.holds, self.builder.icmp_signed(symbol, left, right))

    def _exactly(self, symbol: str, left: Part, right: Part) -> Part:
        pair = getattr(self.builder, _CHECKED[symbol])(left, right)
        fits = self.builder.not_(self.builder.extract_value(pair, 1))
        self.holds = self.builder.and_(self.holds, fits)
        return self.builder.extract_value(pair, 0)

    def _pick(self, symbol: str, left: Part, right: Part) -> Part:
        return self.builder.select(self.builder.icmp_signed(symbol, left, right), left, right)

    def arithmetic(self, symbol: str, left: Part, right: Part) -> Interval | None:
        """Of a sum, difference or product, which then cannot overflow in the fast copy."""
        one, other = self.of(left), self.of(right)
        if one is None or other is None:
            return None
        if symbol == "*":
            corners = [self._exactly("*", x, y) for x in one for y in other]
            least, most = (functools.partial(self._pick, order) for order in "<>")
            return Interval(functools.reduce(least, corners), functools.reduce(most, corners))
        low, high = other if symbol == "+" else other[::-1]
        return Interval(self._exactly(symbol, one.low, low), self._exactly(symbol, one.high, high))

    def extreme(self, name: str, left: Part, right: Part) -> Interval | None:
        one, other = self.of(left), self.of(right)
        if one is None or other is None:
            return None
        pick = functools.partial(self._pick, "<" if name == "min" else ">")
        return Interval(*map(pick, one, other))

    def remainder(self, divisor: Part) -> Interval | None:
        bounds = self.of(divisor)
        if bounds is None:
            return None
        self._require(">", bounds.low, WORD(0))
        return Interval(WORD(0), self._exactly("-", bounds.high, WORD(1)))

    def of_range(self, start: Part, stop: Part, step: Part) -> Interval | None:
        first, end, stride = map(self.of, (start, stop, step))
        if first is None or end is None or stride is None:
            return None
        builder = self.builder
        rises = builder.icmp_signed(">", stride.low, WORD(0))
        self._require("<", builder.select(rises, WORD(-1), stride.high), WORD(0))
        return Interval(
            builder.select(rises, first.low, self._exactly("+", end.low, WORD(1))),
            builder.select(rises, self._exactly("-", end.high, WORD(1)), first.high),
        )

    def settles_index(self, index: Part, size: Part) -> bool:
        """An index under an `if` is left alone, as the `if` may be what keeps it in range."""
        bounds, sizes = self.of(index), self.of(size)
        if bounds is None or sizes is None or not self.is_unconditional:
            return False
        self._require(">=", bounds.low, WORD(0))
        self._require("<", bounds.high, sizes.low)
        self.spares_an_index_check = True
        return True

    def settles_stride(self, stride: Part, size: Part, item_size: int) -> bool:
        strides, sizes = self.of(stride), self.of(size)
        if strides is None or sizes is None:
            return False
        for bound, other in zip(strides, sizes[::-1], strict=True):
            self._require("==", bound, self._exactly("*", other, WORD(item_size)))
        self._require("==", *strides)
        return True
