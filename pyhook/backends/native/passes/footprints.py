"""The memory that each turn of a loop reads and writes, as bytes that move by a fixed stride."""

from __future__ import annotations

from typing import NamedTuple

from ..ir.analysis import Flow, Loop, array_of
from ..ir.emitter import bits_of
from ..ir.graph import Op
from .ranges import Precheck, Range, is_in_body


class Footprint(NamedTuple):
    """Of the first turn. src/native/parallel.cpp has the same words."""

    array: Op  # Null if it is not known.
    low: Op  # Zero stands for any part of the array.
    high: Op
    stride: Op
    is_written: Op


class Footprints(Precheck):
    """Here the range of a value is that in the first turn. Each later turn adds its slope."""

    def __init__(self, flow: Flow, loop: Loop) -> None:
        super().__init__(flow, loop)
        self.inductions = {x: step for x in loop.header.phis if (step := loop.stride(x))}
        self.moving: set[Op] = set()  # the positions that must not count from the end
        self.used: list[Op] = []  # the values whose ranges must be exact

    def _derive(self, op: Op) -> Range | None:
        if op in self.inductions:
            return op.args[0], op.args[0]
        if op.name != "position" or not self.loop.is_invariant(op.args[1]):
            return super()._derive(op)
        index, size = op.args
        if (slope := self._slope(index)) is None or slope.known == 0:
            return self.e.const(0), self.e.binary("sub", size, 1)
        self.moving.add(op)
        self.used.append(index)
        return self.range_of(index)

    def _slope(self, op: Op) -> Op | None:
        e, name = self.e, op.detail[1:] if op.name == "checked" else op.name
        if self.range_of(op) is None:
            return None
        if self.loop.is_invariant(op) or name in ("phi", "and"):
            return e.const(self.inductions.get(op, 0))
        if name in ("position", "here", "after"):
            return (
                self._slope(op.args[0]) if name != "position" or op in self.moving else e.const(0)
            )
        left, right = map(self._slope, op.args)
        if left is None or right is None:
            return None
        if name in ("add", "sub") or left.known == right.known == 0:
            return e.binary("sub" if name == "sub" else "add", left, right)
        for slope, factor in (left, op.args[1]), (right, op.args[0]):
            if name == "mul" and self.loop.is_invariant(factor):
                return e.binary("mul", slope, factor)
        return None

    def _moving_bytes(self, access: Op) -> tuple[Op, Op, Op] | None:
        e, address = self.e, access.args[-1]
        terms: list[Op] = []
        while not self.loop.is_invariant(address):
            if address.name not in ("offset", "here", "after"):
                return None
            terms += address.args[1:] if address.name == "offset" else ()
            address = address.args[0]
        size = bits_of((access.args[0] if access.writes else access).type) // 8
        low = e.cast("ptrtoint", address, "i64")
        high, stride = e.binary("add", low, size), e.const(0)
        for term in terms:
            ends, slope = self.range_of(term), self._slope(term)
            assert access.block is not None
            if not ends or slope is None or not is_in_body(self._flow, self, access.block, term):
                return None
            low, high = (
                self._exact(term, "add", low, ends[0]),
                self._exact(term, "add", high, ends[1]),
            )
            stride = e.binary("add", stride, slope)
        self.used += terms
        return low, high, stride

    def of(self, access: Op) -> Footprint | None:
        """Of a load or a store. A store has to move, and its array has to be known."""
        e, array, found = self.e, array_of(access.args[-1]), self._moving_bytes(access)
        array = array if array and self.loop.is_invariant(array) else None
        if access.writes and (array is None or found is None or found[2].known == 0):
            return None
        if array is None and found is None:
            return None
        low, high, stride = found or [e.const(0)] * 3
        return Footprint(array or e.const(0, "ptr"), low, high, stride, e.const(access.writes != 0))
