"""Tells the run-time when a lazy array may be seen, or may lose what it is to be made from.

src/native/lazy_arrays.cpp then works it out, or copies its inputs.
"""

from __future__ import annotations

from ..ir.analysis import Flow, Loop, array_of
from ..ir.emitter import Emitter
from ..ir.graph import DATA, FRAMES, Block, Op

# These store only into new arrays, or tell the run-time themselves.
_HARMLESS = (
    "new_array", "compute_fused", "store_fused", "call_array_loop", "take_selected", "accumulate",
    "select_pair", "fill_from_items", "pick_weighted", "pick_distinct",
)  # fmt: skip


def _is_call(op: Op, *names: str) -> bool:
    return op.name == "call" and op.detail in names


def _after(starts: set[Block]) -> set[Block]:
    found, pending = set(), list(starts)
    while pending:
        if (block := pending.pop()) not in found:
            found.add(block)
            pending += block.successors
    return found


def _outermost_without(flow: Flow, block: Block, sources: set[Block]) -> Loop | None:
    found, loop = None, flow.loop_of.get(block)
    while loop is not None and sources.isdisjoint(loop.blocks):
        found, loop = loop, loop.parent
    return found


def run(flow: Flow) -> None:
    sources = {x for x in flow.blocks if any(_is_call(op, "defer_fused") for op in x.ops)}
    later = _after(sources)
    made: set[tuple[Block, bool, Op | None]] = set()
    for block in (each for each in flow.blocks if each in later):
        loop, ops, block.ops = _outermost_without(flow, block, sources), block.ops, []
        e = Emitter(loop.preheader if loop else block)
        for op in ops:
            # Each frame gets the variable that has the array before any Python runs.
            is_seen = _is_call(op, "set_variable")
            if _is_call(op, "defer_fused"):
                made = {each for each in made if each[0] is not block}
            elif is_seen or (op.writes & DATA and not _is_call(op, *_HARMLESS)):
                array = array_of(op.args[-1]) if op.name == "store" else None
                array = array if array and (not loop or loop.is_invariant(array)) else None
                if (e.block, is_seen, array) not in made:
                    made.add((e.block, is_seen, array))
                    name = "before_python" if is_seen else "before_store"
                    target = [] if is_seen else [array or e.const(0, "ptr")]
                    e.call(name, "void", e.leaf("run", "ptr"), *target, writes=FRAMES)
            block.ops.append(op)
