"""Integer arithmetic. Python's gives up past 64 bits; NumPy's has NumPy wrap it and warn."""

from __future__ import annotations

from typing import Any

from .. import _kinds as k
from . import casts
from .sites import Attempt
from .words import Part, Value

_CHECKED = {"+": "add", "-": "sub", "*": "mul"}
BITWISE = {"&": "and_", "|": "or_", "^": "xor"}


class Integers:
    """Operations whose operands and result are all of one kind."""

    def __init__(self, attempt: Attempt, kind: k.Number) -> None:
        self._attempt = attempt
        self._builder = attempt.builder
        self._kind = kind
        self._signed = kind.family == "i"
        self._overflow_if = attempt.defer_if if kind.numpy else attempt.give_up_if
        self._invalid_if = attempt.defer_if if kind.numpy else attempt.raise_if

    def apply(self, symbol: str, left: Value, right: Value) -> Part:
        if symbol in _CHECKED:
            return self.checked(symbol, left.part, right.part)
        if symbol in BITWISE:
            return getattr(self._builder, BITWISE[symbol])(left.part, right.part)
        if symbol == "**":
            return self._power(left.part, right)
        if symbol in ("//", "%"):
            result = self._divide(symbol, left.part, right)
            if symbol == "%" and self._signed and (precheck := self._attempt.e.precheck):
                precheck.note(result, precheck.remainder(right.part))
            return result
        return self._shift(symbol, left.part, right)

    def checked(self, symbol: str, left: Part, right: Part) -> Part:
        precheck = self._attempt.e.precheck if self._signed else None
        if precheck and (interval := precheck.arithmetic(symbol, left, right)):
            result = getattr(self._builder, _CHECKED[symbol])(left, right, flags=["nsw"])
            precheck.note(result, interval)
            return result
        name = f"{'s' if self._signed else 'u'}{_CHECKED[symbol]}_with_overflow"
        pair = getattr(self._builder, name)(left, right)
        self._overflow_if(self._builder.extract_value(pair, 1))
        return self._builder.extract_value(pair, 0)

    def _compare(self, symbol: str, part: Part, number: int) -> Part:
        compare = self._builder.icmp_signed if self._signed else self._builder.icmp_unsigned
        return compare(symbol, part, part.type(number))

    def _divide(self, symbol: str, left: Part, right: Value) -> Part:
        builder, divisor, known = self._builder, right.part, right.known
        if known is not None and known > 0 and known & (known - 1) == 0:
            if symbol == "%":
                return builder.and_(left, left.type(known - 1))
            shift = builder.ashr if self._signed else builder.lshr
            return shift(left, left.type(known.bit_length() - 1))
        self._invalid_if(self._compare("==", divisor, 0))
        if not self._signed:
            return (builder.urem if symbol == "%" else builder.udiv)(left, divisor)
        is_lowest = self._compare("==", left, casts.limits(self._kind)[0])
        traps = builder.and_(is_lowest, self._compare("==", divisor, -1))
        if symbol == "%" and not self._kind.numpy:
            divisor = builder.select(traps, divisor.type(1), divisor)
        else:
            self._overflow_if(traps)
        remainder = builder.srem(left, divisor)
        differ_in_sign = self._compare("<", builder.xor(remainder, divisor), 0)
        rounded_up = builder.and_(self._compare("!=", remainder, 0), differ_in_sign)
        if symbol == "%":
            return builder.select(rounded_up, builder.add(remainder, divisor), remainder)
        return builder.sub(builder.sdiv(left, divisor), builder.zext(rounded_up, left.type))

    def _shift(self, symbol: str, left: Part, count: Value) -> Part:
        builder, most = self._builder, self._kind.bits - 1
        too_far = builder.icmp_unsigned(">", count.part, left.type(most))
        if self._kind.numpy:
            self._attempt.defer_if(too_far)
            shift = (
                builder.shl if symbol == "<<" else builder.ashr if self._signed else builder.lshr
            )
            return shift(left, count.part)
        self._attempt.raise_if(self._compare("<", count.part, 0))
        distance = builder.select(too_far, left.type(most), count.part)
        if symbol == ">>":
            return builder.ashr(left, distance)
        shifted = builder.shl(left, distance)
        lost_bits = builder.icmp_signed("!=", builder.ashr(shifted, distance), left)
        beyond = builder.and_(too_far, self._compare("!=", left, 0))
        self._attempt.give_up_if(builder.or_(lost_bits, beyond))
        return shifted

    def _power(self, base: Part, exponent: Value) -> Part:
        """By squaring. Python's ints come here only with an exponent that is not negative."""
        e, builder, one = self._attempt.e, self._builder, base.type(1)
        if exponent.known is not None and 0 <= exponent.known <= 4:
            result = base if exponent.known else one
            for _ in range(exponent.known - 1):
                result = self.checked("*", result, base)
            return result
        if self._kind.numpy:
            self._attempt.defer_if(self._compare("<", exponent.part, 0))
        cells: list[Any] = [e.variable(one) for _ in range(3)]
        for cell, initial in zip(cells, (one, base, exponent.part), strict=True):
            builder.store(initial, cell)
        product, square, remaining = cells
        loop, onward, done = e.new_block(), e.new_block(), e.new_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        factor, bits = builder.load(square), builder.load(remaining)
        is_odd = self._compare("!=", builder.and_(bits, one), 0)
        result = self.checked("*", builder.load(product), builder.select(is_odd, factor, one))
        builder.store(result, product)
        builder.store(bits := builder.lshr(bits, one), remaining)
        builder.cbranch(self._compare("==", bits, 0), done, onward)
        builder.position_at_end(onward)
        builder.store(self.checked("*", factor, factor), square)
        builder.branch(loop)
        builder.position_at_end(done)
        return result
