"""Makes the index and overflow checks of a loop nest once, before it, on the range of each value.

If that check fails, the interpreter starts the loop, and the next compile leaves its checks alone.
"""

from __future__ import annotations

import functools
from collections.abc import Container
from typing import Any

from ..ir.analysis import Flow, Loop
from ..ir.emitter import Emitter
from ..ir.graph import Block, Check, Op

Range = tuple[Op, Op]  # the least and the greatest value
_NEGATED = {"slt": "sge", "sle": "sgt", "sgt": "sle", "sge": "slt"}


class Precheck:
    def __init__(self, flow: Flow, loop: Loop) -> None:
        self._flow, self.loop = flow, loop
        self.e = Emitter(loop.preheader)
        self._ranges: dict[Op, Range | None] = {}
        # For each loop, what has to hold unless it or an outer one has no turns.
        self.conditions: dict[Loop, list[Op]] = {}
        self._overflows: dict[Op, list[Op]] = {}

    def counter(self, inner: Loop) -> tuple[Op, Op] | None:
        """The start and the bound, if the loop has the same ones throughout the nest."""
        found = inner.counter()
        ends = found and (found[0].args[0], found[1])
        return ends if ends and all(map(self.loop.is_invariant, ends)) else None

    def _exact(self, user: Op, name: str, left: Op, right: Op) -> Op:
        flag = self.e.emit("overflows", "i1", left, right, detail="s" + name)
        self._overflows.setdefault(user, []).append(flag)
        return self.e.binary(name, left, right)

    def range_of(self, op: Op) -> Range | None:
        if op.type != "i64":
            return None
        if self.loop.is_invariant(op):
            return op, op
        if op not in self._ranges:
            self._ranges[op], self._overflows[op] = None, []
            self._ranges[op] = self._derive(op)
        return self._ranges[op]

    def is_exact(self, *ops: Op) -> Op:
        """Whether working out their ranges has not overflowed."""
        flags = dict.fromkeys(flag for op in ops for flag in self._overflows.get(op, ()))
        return self.e.negate(self.e.any(*flags))

    def _derive(self, op: Op) -> Range | None:
        e, name = self.e, op.detail[1:] if op.name == "checked" and op.detail[0] == "s" else op.name
        if name == "phi":
            return self._of_phi(op)
        if name not in ("add", "sub", "mul", "ashr", "and", "after", "here", "intrinsic"):
            return None
        if name == "and" and (op.args[1].known or -1) >= 0:
            return e.const(0), op.args[1]
        operands = op.args[:1] if name in ("after", "here") else op.args
        ranges = [each for each in map(self.range_of, operands) if each is not None]
        if len(ranges) < len(operands):
            return None
        self._overflows[op] += (flag for each in operands for flag in self._overflows.get(each, ()))
        (low, high), (other_low, other_high) = ranges[0], ranges[-1]
        exact = functools.partial(self._exact, op, name)
        if name in ("add", "sub"):
            others = (other_low, other_high) if name == "add" else (other_high, other_low)
            return exact(low, others[0]), exact(high, others[1])
        if name == "mul":
            pairs = dict.fromkeys((x, y) for x in (low, high) for y in (other_low, other_high))
            corners = [exact(*pair) for pair in pairs]
            least, most = (functools.partial(e.intrinsic, each) for each in ("smin", "smax"))
            return functools.reduce(least, corners), functools.reduce(most, corners)
        if name == "ashr" and other_low.known is not None:
            return e.binary(name, low, other_low), e.binary(name, high, other_low)
        if op.detail in ("smin", "smax"):
            return e.intrinsic(op.detail, low, other_low), e.intrinsic(op.detail, high, other_high)
        return ranges[0] if name in ("after", "here") else None

    def _of_phi(self, phi: Op) -> Range | None:
        inner = self._flow.loop_of[phi.block]
        ends, first = self.counter(inner), phi.args[0]
        if ends is None or inner.stride(phi) != 1 or not self.loop.is_invariant(first):
            return None
        last = self.e.binary("sub", ends[1], 1)
        if first is not ends[0]:
            last = self._exact(phi, "add", first, self._exact(phi, "sub", last, ends[0]))
        return first, last

    def _implies(self, test: Op, holds: bool) -> Op | None:
        e = self.e
        if test.name == "xor" and test.args[1].known == 1:
            return self._implies(test.args[0], not holds)
        relation = test.name.removeprefix("icmp ")
        relation = relation if holds else {**_NEGATED, "eq": "ne"}.get(relation, "")
        if relation not in (*_NEGATED, "ne"):
            return None
        left, right = map(self.range_of, test.args)
        if left is None or right is None:
            return None
        if relation == "ne":
            always = e.any(
                e.binary("icmp slt", left[1], right[0]), e.binary("icmp sgt", left[0], right[1])
            )
        else:
            is_less = relation in ("slt", "sle")
            always = e.binary(f"icmp {relation}", left[is_less], right[not is_less])
        return e.all(always, self.is_exact(*test.args))

    def covers(self, op: Op, is_certain: bool) -> Op | None:
        """A condition on invariants under which the operation never exits."""
        e = self.e
        if op.name == "checked":
            return self.is_exact(op) if self.range_of(op) else None
        if not is_certain:
            return None
        if op.name == "check":
            return self._implies(op.args[0], True)
        if op.name == "position" and self.loop.is_invariant(op.args[1]):
            ends = self.range_of(op.args[0])
            inside = ends and (
                e.binary("icmp sge", ends[0], 0),
                e.binary("icmp slt", ends[1], op.args[1]),
            )
            return inside and e.all(*inside, self.is_exact(op.args[0]))
        return None


def _nest(flow: Flow, block: Block, outer: Loop) -> list[Loop]:
    loops = [flow.loop_of[block]]
    while loops[-1] is not outer and loops[-1].parent is not None:
        loops.append(loops[-1].parent)
    return loops


def is_in_body(flow: Flow, precheck: Precheck, block: Block, op: Op) -> bool:
    """A counter's range holds only in the body of its loop, which its header's test guards."""
    pending, seen = list(op.args), set()
    while pending:
        if (each := pending.pop()) in seen or precheck.loop.is_invariant(each):
            continue
        seen.add(each)
        if each.name != "phi":
            pending += each.args if each.type in ("i64", "i1") else ()
        elif (loop := flow.loop_of[each.block]).header is each.block and (
            block is loop.header or block not in loop.blocks
        ):
            return False
    return True


def run(flow: Flow, failed: Container[tuple[Any, str]]) -> None:
    for loop in flow.loops:
        entry = loop.preheader.entry
        precheck = Precheck(flow, loop)
        if entry is None or (entry[0], "range") in failed or precheck.counter(loop) is None:
            continue
        e, removed = precheck.e, set()
        for block in (each for each in flow.blocks if each in loop.blocks):
            nest = _nest(flow, block, loop)
            if not all(map(precheck.counter, nest)):
                continue
            inners = [block, *(each.header for each in nest)]
            is_certain = all(map(flow.runs_each_turn, inners, nest))
            for op in block.ops:
                if op.check is None or op.writes or not is_in_body(flow, precheck, block, op):
                    continue
                if (condition := precheck.covers(op, is_certain)) is not None:
                    precheck.conditions.setdefault(nest[0], []).append(condition)
                    removed.add(op)
        for op in removed:
            op.check = op.state = None
            if op.name == "checked":
                op.name, op.detail = op.detail[1:], "nsw"
            elif op.name == "position":
                op.name, op.args = "here", op.args[:1]
            else:
                op.name, op.args = "proved", []
        holds = e.const(1, "i1")
        for inner, conditions in precheck.conditions.items():
            ends = filter(None, map(precheck.counter, _nest(flow, inner.header, loop)))
            is_empty = e.any(*(e.binary("icmp sge", *each) for each in ends))
            holds = e.all(holds, e.any(is_empty, e.all(*dict.fromkeys(conditions))))
        if holds.known != 1:
            check = e.emit("check", "void", holds)
            check.check, check.state = Check(entry[0], "range"), entry[1]
