"""Removes phis that choose nothing, and operations and checks that a dominator has done."""

from __future__ import annotations

import functools
from collections.abc import Hashable

from ..ir.analysis import Flow
from ..ir.graph import EVERYTHING, FRAMES, STRUCTURE, Block, Function, Op

_MEMORY = tuple(1 << bit for bit in range(EVERYTHING.bit_length()))


@functools.lru_cache(1024)
def _places(classes: int) -> list[int]:
    return [place for place, memory in enumerate(_MEMORY) if classes & memory & ~FRAMES]


def _resolve(ops: list[Op]) -> None:
    for index, op in enumerate(ops):
        if op.replacement is not None:
            ops[index] = op.resolved()


def _remove_trivial_phis(flow: Flow) -> None:
    changed = True
    while changed:
        changed = False
        for block in flow.blocks:
            for phi in block.phis:
                _resolve(phi.args)
                inputs = {each for each in phi.args if each is not phi}
                if len(inputs) == 1:
                    phi.replacement, changed = inputs.pop(), True
            block.phis = [phi for phi in block.phis if phi.replacement is None]


def _versions_at(flow: Flow, block: Block, ends: dict[Block, list[object]]) -> list[object]:
    """For each class of memory, the last place where it may have changed."""
    loop = flow.loop_of.get(block)
    if loop is not None and loop.header is block:
        pairs = zip(_MEMORY, ends[loop.preheader], strict=True)
        return [block if loop.writes & memory else version for memory, version in pairs]
    if len(block.predecessors) == 1:
        return ends[block.predecessors[0]][:]
    columns = zip(*(ends[each] for each in block.predecessors), strict=True)
    return [each[0] if len(set(each)) == 1 else block for each in columns] or [block] * len(_MEMORY)


def run(function: Function) -> Flow:
    flow = Flow(function)
    _remove_trivial_phis(flow)
    known: dict[Hashable, list[Op]] = {}
    ends: dict[Block, list[object]] = {}
    present: dict[Op, list[Op]] = {}  # for each pointer, the checks that it is not null

    def find_same(key: tuple[Hashable, ...], reads: int) -> list[Op]:
        return known.setdefault((*key, *(versions[place] for place in _places(reads))), [])

    def is_full(fill: Op) -> Op | None:
        """The check that has found its slot in use, as before `self.count += 1`."""
        loads = find_same(("load", "ptr", None, fill.args[0]), STRUCTURE | fill.writes)
        checks = (check for load in loads[-4:] for check in present.get(load, ()))
        return next((each for each in checks if flow.dominates(each.block, block)), None)

    for block in flow.blocks:
        versions = ends[block] = _versions_at(flow, block, ends)
        for op in block.ops:
            _resolve(op.args)
            if op.name == "fill" and (check := is_full(op)):
                op.replacement = check
                continue
            if (
                op.name == "check"
                and op.args[0].name == "icmp ne"
                and op.args[0].args[1].known == 0
            ):
                present.setdefault(op.args[0].args[0], []).append(op)
            if op.writes or op.name == "here":
                for place in _places(op.writes):
                    versions[place] = op
                continue
            same = find_same((op.name, op.type, op.detail, *op.args), op.reads)
            op.replacement = next((x for x in same[-4:] if flow.dominates(x.block, block)), None)
            if op.replacement is None:
                same.append(op)
        block.ops = [op for op in block.ops if op.replacement is None]
    states = {op.state for block in flow.blocks for op in block if op.state}
    for block in flow.blocks:
        for op in (*block.phis, *filter(None, [block.end])):
            _resolve(op.args)
        if block.entry:
            states.add(block.entry[1])
    for state in states:
        _resolve(state.args)
    return flow
