"""Finds the loop nests that touch no Python object, whose polls may let go of the GIL.

What was read before such a *stretch* may be stale after it. So one that has let go always ends in
an exit. src/native/stretches.cpp decides when it does.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ir.analysis import Flow, Loop
from ..ir.emitter import Emitter
from ..ir.graph import ARRAY_DATA, DATA, FRAMES, Block, Check, FrameState, Op
from ..specialise.shapes import objects_in
from .polls import is_short

# With any other name, an operation has to have no pointer among its operands, and no effect.
_WITH_POINTERS = {
    "phi", "select", "offset", "here", "after", "check", "ptrtoint", "icmp eq", "buffer", "poll",
}  # fmt: skip
_COUNTING = {"incref", "release"}


class _Unsuitable(Exception):
    pass


class _Stretch:
    def __init__(self, flow: Flow, loop: Loop) -> None:
        self._loop = loop
        blocks = [each for each in flow.blocks if each in loop.blocks]
        ops = [op for block in blocks for op in block.ops]
        # The objects that have to stay alive, and the data of the arrays that are read or written.
        self._objects: dict[Op, None] = {}
        self._read: dict[Op, None] = {}
        self._written: dict[Op, None] = {}
        self._polls = [op for op in ops if op.name == "check" and op.args[0].name == "poll"]
        self._counting = [op for op in ops if op.name in _COUNTING]
        self._ways_out: dict[Block, Op] = {}  # each with a check from which the driver can go on
        for block in blocks:
            if check := self._branch_for_long_arrays(flow, block):
                self._ways_out[block] = check
            else:
                for op in block.ops:
                    self._examine(op)
            for after in (each for each in block.successors if each not in loop.blocks):
                if after.end is not None and after.end.name == "exit" and not after.ops:
                    ops.append(after.end)
                else:
                    self._ways_out[after] = self._last_check(flow, block)
        for state in dict.fromkeys(op.state for op in ops if op.state is not None):
            for pointer in objects_in(state):
                self._keep(pointer)

    def _branch_for_long_arrays(self, flow: Flow, block: Block) -> Op | None:
        """It needs the GIL, and short arrays never take it. Gives a check from before its work."""
        if any(flow.dominates(block, each) for each in self._loop.header.predecessors[1:]):
            return None
        check = next((op for op in block.ops if op.check and op.check.reason == "threads"), None)
        if check is None or check.state is None or block.phis:
            return None
        effects = [op for op in block.ops if op.writes & DATA or op.name in (*_COUNTING, "poll")]
        is_first = all(each.block is not block for each in check.state.args)
        return check if is_first and effects == check.args[0].args[:1] else None

    def _examine(self, op: Op) -> None:
        if op.name in ("load", "store"):
            if (op.reads | op.writes) & ~(DATA | FRAMES):
                raise _Unsuitable
            for source, is_first in self._sources(op.args[-1], "offset", "here", "after"):
                if is_first and self._counting:  # Its array may have been freed since.
                    raise _Unsuitable
                if source.name == "load" and source.detail == ARRAY_DATA:
                    (self._read if op.name == "load" else self._written)[source] = None
                    self._keep(source.args[0].args[0])
                elif source.name != "buffer":
                    raise _Unsuitable
        elif op.name in _COUNTING or op.name == "unbox_int":  # An int cannot change.
            self._keep(op.args[0])
        elif op.name == "check" and op.args[1:]:
            self._keep(op.args[1])
        elif op.name not in _WITH_POINTERS and (
            op.reads or op.writes or any(each.type == "ptr" for each in (op, *op.args))
        ):
            raise _Unsuitable

    def _sources(self, pointer: Op, *passing: str) -> Iterator[tuple[Op, bool]]:
        """What it may come from, through the stretch's phis and these operations.

        Each comes with whether it is what a variable has at the start.
        """
        pending, seen = [(pointer, False)], set()
        while pending:
            op, is_first = item = pending.pop()
            if item in seen or op.known == 0:
                continue
            seen.add(item)
            if op.name in passing:
                pending.append((op.args[0], is_first))
            elif op.name in ("phi", "select", "incref") and not self._loop.is_invariant(op):
                for place, each in enumerate(op.args[op.name == "select" :]):
                    is_start = op.name == "phi" and op.block is self._loop.header and place == 0
                    pending.append((each, is_start))
            else:
                yield item

    def _keep(self, pointer: Op) -> None:
        """What a variable starts with may be freed later. Until then, each poll's state has it."""
        for source, is_first in self._sources(pointer):
            if not self._loop.is_invariant(source):
                raise _Unsuitable
            if not is_first:
                self._objects[source] = None

    def _last_check(self, flow: Flow, last: Block) -> Op:
        """One that every way to the end of this block passes, with no effect after it."""
        pending, seen, found = [last], set(), set()
        while pending:
            if (block := pending.pop()) in seen:
                continue
            seen.add(block)
            for op in reversed(block.ops):
                if op.writes & DATA or op.name in _COUNTING:
                    raise _Unsuitable
                if op.check is not None and flow.dominates(block, last):
                    found.add(op)
                    break
            else:
                if block is self._loop.header:
                    raise _Unsuitable
                pending += block.predecessors
        (check,) = found
        return check

    def mark(self) -> None:
        e = Emitter(self._loop.preheader)
        run = e.leaf("run", "ptr")
        e.store(e.load("ptr", run, "run.first_alarm", FRAMES), run, "run.alarm", FRAMES)
        for check in self._polls:
            assert check.state is not None
            objects = self._objects | dict.fromkeys(objects_in(check.state))
            groups = objects, self._read, self._written
            counts = map(e.const, (check.block is self._loop.header, *map(len, groups)))
            check.args[0].args = [*counts, *(op for group in groups for op in group)]
        for op in self._counting:
            op.name, op.detail = "count_in_stretch", (op.name, op.detail)
        for e.block, earlier in self._ways_out.items():
            assert earlier.check is not None and earlier.state is not None
            rest, e.block.ops = e.block.ops, []
            has_gil = e.binary("icmp eq", e.load("ptr", run, "run.stretch", FRAMES), 0)
            check = e.emit("check", "void", has_gil)
            check.check = Check(earlier.check.site, "poll")
            check.state = FrameState(earlier.state.frames, earlier.state.args[:])
            e.block.ops += rest


def run(flow: Flow) -> None:
    covered: set[Block] = set()
    for loop in flow.loops:
        if loop.header in covered or loop.writes & ~(DATA | FRAMES) or is_short(loop):
            continue
        if any(op.name == "poll" for op in loop.header.ops):
            try:
                _Stretch(flow, loop).mark()
            except _Unsuitable:
                continue
            covered |= loop.blocks
