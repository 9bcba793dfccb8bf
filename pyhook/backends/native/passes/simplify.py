"""Removes phis that choose nothing, and operations and checks that a dominator has done."""

from __future__ import annotations

from collections.abc import Hashable

from ..ir.analysis import Flow
from ..ir.graph import ATOMS, DATA, LISTS, STRUCTURE, Block, Function, Op

_MEMORY = (STRUCTURE, ATOMS, LISTS, DATA)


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
    columns = zip(*(ends[each] for each in block.predecessors), strict=True)
    return [each[0] if len(set(each)) == 1 else block for each in columns] or [block] * len(_MEMORY)


def run(function: Function) -> Flow:
    flow = Flow(function)
    _remove_trivial_phis(flow)
    known: dict[Hashable, list[Op]] = {}
    ends: dict[Block, list[object]] = {}
    for block in flow.blocks:
        versions = ends[block] = _versions_at(flow, block, ends)
        for op in block.ops:
            _resolve(op.args)
            if op.writes or op.name == "here":
                for place, memory in enumerate(_MEMORY):
                    versions[place] = op if op.writes & memory else versions[place]
                continue
            read = [v for memory, v in zip(_MEMORY, versions, strict=True) if op.reads & memory]
            same = known.setdefault((op.name, op.type, op.detail, *op.args, *read), [])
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
