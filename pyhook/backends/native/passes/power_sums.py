"""Adds up powers without calling `pow`, by adding up a lower and an upper bound of each.

Rounding is monotonic, so where the two sums agree, the true one is the same and the loop's turns
are skipped. Otherwise, or if a check would have failed, the loop runs as it is.
"""

from __future__ import annotations

import itertools

from ..ir.analysis import Loop
from ..ir.emitter import Emitter
from ..ir.graph import Block, Op
from ..ir.types import PAIR, QUAD

_STRIP = 256  # turns that run again if their sums are in doubt
_LANES = 4  # turns whose terms are worked out together
_LEAST_TURNS = 8
Term = tuple[str, Op]  # "fadd" or "fsub", and the operand


class _Unsuitable(Exception):
    pass


class _Turn:
    """A copy of as much of one turn as is asked for."""

    def __init__(self, e: Emitter, loop: Loop, chosen: dict[Op, Op], number: Op) -> None:
        self._e, self._loop, self._chosen = e, loop, chosen
        self.copies = {
            phi: e.binary("add", phi.args[0], e.binary("mul", number, stride))
            for phi in loop.header.phis
            if (stride := loop.stride(phi)) is not None and phi.type == "i64"
        }
        self.bounded: dict[Op, tuple[Op, Op]] = {}
        self.conditions: list[Op] = []

    def exact(self, op: Op) -> Op:
        op = self._chosen.get(op, op)
        if self._loop.is_invariant(op):
            return op
        if op not in self.copies:
            if op.name == "phi" or op.check is not None:
                raise _Unsuitable
            operands = map(self.exact, op.args)
            self.copies[op] = self._e.emit(
                op.name, op.type, *operands, detail=op.detail, reads=op.reads
            )
        return self.copies[op]

    def bounds(self, op: Op, inexact: set[Op]) -> tuple[Op, Op]:
        """If one of them is not finite, neither is the sum that it goes into."""
        e, op = self._e, self._chosen.get(op, op)
        if op not in inexact:
            return self.exact(op), self.exact(op)
        if op in self.bounded:
            return self.bounded[op]
        if op.name == "or_pow" and op.args[0] not in inexact:
            low, high, is_tame = map(self.exact, op.args[3:])
            self.conditions.append(is_tame)
        elif op.name in ("fadd", "fsub"):
            left, right = (self.bounds(each, inexact) for each in op.args)
            right = right if op.name == "fadd" else right[::-1]
            low, high = (e.binary(op.name, *pair) for pair in zip(left, right, strict=True))
        elif (op.name in ("fmul", "fdiv") and op.args[1] not in inexact) or (
            op.name == "fmul" and op.args[0] not in inexact
        ):
            left, right = (self.bounds(each, inexact) for each in op.args)
            one, other = (e.binary(op.name, *pair) for pair in zip(left, right, strict=True))
            is_less = e.binary("fcmp olt", one, other)
            low, high = e.select(is_less, one, other), e.select(is_less, other, one)
        else:
            raise _Unsuitable
        self.bounded[op] = low, high
        return low, high


class PowerSums:
    """Of a counted loop that has no effect, and takes the same path after its first turn."""

    def __init__(self, loop: Loop) -> None:
        if len(loop.latches) > 1:
            raise _Unsuitable
        self._loop = loop
        self._inexact: set[Op] = set()  # what depends on a power
        self._checks: list[Op] = []
        self._tags: set[Op] = set()  # as of a sum that starts as an int
        self._chosen: dict[Op, Op] = {}  # the input of each phi and select on that path
        block = loop.header
        while True:
            for op in block.ops:
                if op.writes or op.name == "call" or (op.check and op.name != "check"):
                    raise _Unsuitable
                if op.name == "select" and (outcome := self._outcome(op.args[0])) is not None:
                    self._choose(op, op.args[1 if outcome else 2])
                elif op.name == "or_pow" or self._inexact.intersection(op.args):
                    self._inexact.add(op)
                self._checks += [op] * (op.check is not None)
            earlier, block = block, self._next(block)
            if block is loop.header:
                break
            for phi in block.phis:
                self._choose(phi, phi.args[block.predecessors.index(earlier)])
        self._partial_sums: set[Op] = set()
        found = {phi: self._terms(phi, phi.args[1]) for phi in loop.header.phis}
        self._sums = {phi: terms for phi, terms in found.items() if terms}
        if not any(op in self._inexact for terms in self._sums.values() for _, op in terms):
            raise _Unsuitable
        self._skip(Emitter(Block()), Op("parameter", "i64", []))  # This only tries it.

    @classmethod
    def of(cls, loop: Loop) -> PowerSums | None:
        try:
            return cls(loop) if (loop.turns() or _STRIP) >= _LEAST_TURNS else None
        except _Unsuitable:
            return None

    def _outcome(self, test: Op) -> bool | None:
        """Of a test on a tag, from the second turn on."""
        if test.name != "icmp eq" or test.args[0] not in self._loop.header.phis:
            return None
        later, compared = test.args[0].args[1].known, test.args[1].known
        if later is None or compared is None:
            return None
        self._tags.add(test.args[0])
        return bool(later == compared)

    def _next(self, block: Block) -> Block:
        assert block.end is not None
        if block.end.name == "jump" or block is self._loop.header:
            return block.successors[0]
        outcome = self._outcome(block.end.args[0])
        if outcome is None or block.successors[not outcome] not in self._loop.blocks:
            raise _Unsuitable
        return block.successors[not outcome]

    def _choose(self, op: Op, source: Op) -> None:
        self._chosen[op] = self._chosen.get(source, source)
        if source in self._inexact:
            self._inexact.add(op)

    def strip(self, e: Emitter) -> Op:
        """How many turns to run next. A first one that takes another path runs alone."""
        tags = (phi for phi in self._loop.header.phis if phi in self._tags)
        return e.select(e.all(*(e.binary("icmp eq", *phi.args) for phi in tags)), _STRIP, 1)

    def _terms(self, phi: Op, op: Op) -> list[Term] | None:
        """What is added to the phi, in order, to give this value."""
        op = self._chosen.get(op, op)
        if op is phi:
            return []
        is_step = op.name in ("fadd", "fsub") and not self._loop.is_invariant(op)
        for side in range(1 + (op.name == "fadd")) if is_step and op.type == "double" else ():
            if (earlier := self._terms(phi, op.args[side])) is not None:
                self._partial_sums.add(op)
                return [*earlier, (op.name, op.args[1 - side])]
        return None

    def skip_ahead(self, e: Emitter, counter: Op, limit: Op) -> None:
        """Has the loop start with the values of its last few turns, where those can be found."""
        phis, start, joined = self._loop.header.phis, counter.args[0], Block()
        count = e.binary("sub", limit, start)
        is_long = e.all(
            e.binary("icmp slt", start, limit), e.binary("icmp sge", count, _LEAST_TURNS)
        )
        e.block, short = e.branch(is_long)
        unsure, ends = self._skip(e, e.binary("and", count, -_LANES))
        for e.block in (e.block, short, unsure):  # noqa: B020
            e.jump(joined)
        for phi, end in zip(phis, ends, strict=True):
            phi.args[0] = joined.add(Op("phi", phi.type, [end, phi.args[0], phi.args[0]]))
        e.block = joined

    def _bound(self, e: Emitter, turn: _Turn, term: Term) -> list[Op]:
        bounds = list(turn.bounds(term[1], self._inexact))
        return bounds if term[0] == "fadd" else [e.emit("fneg", "double", x) for x in bounds[::-1]]

    def _conditions(self, turn: _Turn) -> list[Op]:
        """Under which its bounds hold, and none of its checks would have failed."""
        covered = self._partial_sums.union(turn.bounded)
        for holds in (check.args[0] for check in self._checks):
            if holds.name != "finite" or holds.args[0] not in covered:
                if holds in self._inexact:
                    raise _Unsuitable
                turn.conditions.append(turn.exact(holds))
        return turn.conditions

    def _skip(self, e: Emitter, count: Op) -> tuple[Block, list[Op]]:
        """The block for when the sums are in doubt, and else the phis' values after these turns."""
        terms = [term for each in self._sums.values() for term in each]

        def add_turns(group: Op, carried: list[Op]) -> list[Op]:
            is_sure, *totals = carried
            first = e.binary("mul", group, _LANES)
            turns = [
                _Turn(e, self._loop, self._chosen, e.binary("add", first, lane))
                for lane in range(_LANES)
            ]
            bounds = {}
            for term in terms:
                sides = zip(*(self._bound(e, turn, term) for turn in turns), strict=True)
                bounds[term] = [e.emit("lanes", QUAD, *side) for side in sides]
            for lane in range(_LANES):
                for index, own in enumerate(self._sums.values()):
                    for term in own:
                        pair = e.emit("pair", PAIR, *bounds[term], detail=lane)
                        totals[index] = e.emit("add_pairs", PAIR, totals[index], pair)
            conditions = [self._conditions(turn) for turn in turns]
            return [e.all(is_sure, e.all(*itertools.chain(*conditions))), *totals]

        starts = [e.const(1, "i1"), *(e.emit("lanes", PAIR, *[x.args[0]] * 2) for x in self._sums)]
        is_sure, *totals = e.repeat(e.binary("udiv", count, _LANES), starts, add_turns)
        sums = {}
        for phi, total in zip(self._sums, totals, strict=True):
            low, high = (e.emit("lane", "double", total, detail=side) for side in range(2))
            sums[self._chosen.get(phi.args[1], phi.args[1])] = low
            is_same = e.binary("fcmp oeq", low, high)  # The sign of a zero is not bounded.
            is_sure = e.all(
                is_sure, is_same, e.binary("fcmp one", low, 0), e.emit("finite", "i1", low)
            )
        e.block, unsure = e.branch(is_sure, likely=True)
        last = _Turn(e, self._loop, self._chosen, e.binary("sub", count, 1))
        last.copies |= sums
        return unsure, [last.exact(phi.args[1]) for phi in self._loop.header.phis]
