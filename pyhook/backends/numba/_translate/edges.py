"""The LLVM blocks of a function, and what an edge carries from one to the next.

A variable's kind at a block is the join over the edges into it. A block in a nest of loops is
there twice: see `intervals`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .. import _kinds as k
from .emitter import Emitter
from .frontend import Body
from .interruptions import poll
from .intervals import Intervals, Precheck
from .loops import Loop
from .program import Instance
from .variables import Variables
from .words import WORD


@dataclass
class _Block:
    label: int
    nest: Loop | None  # set for the fast copy
    start: Any
    intervals: dict[str, Intervals]
    is_emitted: bool = False


class Edges:
    def __init__(
        self, e: Emitter, instance: Instance, body: Body, variables: Variables, pinned: set[str]
    ) -> None:
        self._e = e
        self._instance = instance
        self._body = body
        self._variables = variables
        self._pinned = pinned  # live everywhere
        self._blocks: dict[tuple[int, Loop | None], _Block] = {}
        self._prechecks: dict[Loop, Precheck] = {}
        self._current: _Block | None = None
        self._counters: dict[int, Any] = {}

    def blocks(self) -> Iterator[tuple[int, list[set[str]]]]:
        """Enters each block that is reached. Gives its label, and what dies at each statement."""
        e, order = self._e, {label: index for index, label in enumerate(self._body.order)}
        while waiting := [block for block in self._blocks.values() if not block.is_emitted]:
            self._current = block = min(waiting, key=lambda each: order[each.label])
            block.is_emitted = True
            e.builder.position_at_end(block.start)
            e.precheck = self._prechecks[block.nest] if block.nest else None
            if block.nest and e.precheck:
                e.precheck.is_unconditional = self._body.loops.is_unconditional(
                    block.label, block.nest
                )
            deaths, outliving = self._body.last_uses(block.label)
            kinds = {name: self._kind_at(block.label, name) for name in self._live_in(block.label)}
            self._variables.enter_block(kinds, outliving | self._pinned, block.intervals)
            yield block.label, deaths
        for nest, precheck in self._prechecks.items():
            fast, checked = (self._blocks[nest.header, each].start for each in (nest, None))
            if precheck.spares_an_index_check:
                precheck.builder.cbranch(precheck.holds, fast, checked)
            else:
                precheck.builder.branch(checked)

    def _live_in(self, label: int) -> list[str]:
        return sorted(self._body.live_in[label] | self._pinned)

    def _kind_at(self, label: int, name: str) -> k.Kind:
        return self._e.program.kind_at((self._instance, label, name))

    def jump(self, target: int) -> None:
        e, now = self._e, self._variables.kinds
        kinds = {
            name: e.program.widen((self._instance, target, name), now.get(name, k.UNBOUND))
            for name in self._live_in(target)
        }
        self._variables.hand_over(kinds)
        source = self._current.label if self._current else None
        if turns := self._body.loops.turns_between_polls(source, target):
            if target not in self._counters:
                self._counters[target] = e.variable(WORD(0))
            poll(e, self._counters[target], turns)
        inside = self._current.nest if self._current else None
        entered = self._body.loops.nests.get(target) if e.program.copies_loops else None
        if inside and e.precheck and target in inside.labels:
            kept = (name for name, kind in kinds.items() if now.get(name) == kind)
            intervals = {name: self._variables.intervals(name, e.precheck) for name in kept}
            e.builder.branch(self._reach(target, inside, intervals))
        elif entered and source not in entered.labels:
            e.builder.branch(self._precheck(entered, kinds).block)
        else:
            e.builder.branch(self._reach(target, None, {}))

    def _precheck(self, nest: Loop, kinds: dict[str, k.Kind]) -> Precheck:
        if nest not in self._prechecks:
            precheck = self._prechecks[nest] = Precheck(self._e.new_block(), self._e.prologue.block)
            exact = self._variables.exact_intervals
            self._reach(
                nest.header, nest, {name: exact(name, kinds[name], precheck) for name in kinds}
            )
            self._reach(nest.header, None, {})
        return self._prechecks[nest]

    def _reach(self, label: int, nest: Loop | None, intervals: dict[str, Intervals]) -> Any:
        """A block keeps the intervals that all edges agree on, and that its loop cannot change."""
        loop = self._body.loops.by_header.get(label)
        block = self._blocks.get((label, nest))
        if block is None:
            kept = {
                name: each
                for name, each in intervals.items()
                if not loop or name not in loop.assigned
            }
            block = self._blocks[label, nest] = _Block(label, nest, self._e.new_block(), kept)
        elif not block.is_emitted:
            block.intervals = {
                n: each for n, each in block.intervals.items() if intervals.get(n) == each
            }
        elif nest and not (loop and self._current and self._current.label in loop.labels):
            return self._reach(label, None, {})  # too late to narrow what the block relies on
        return block.start
