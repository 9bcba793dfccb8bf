"""Moves what a loop does not change to before it. A check that moves exits from there."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from ..ir.analysis import Flow, Loop
from ..ir.graph import DATA, Op

# Such a check is likely to hold even where its branch is not taken.
_ABOUT_STRUCTURE = (
    "type", "lookup", "layout", "storage", "value", "errstate", "class", "namespace",
)  # fmt: skip


def _may_move(flow: Flow, loop: Loop, op: Op, failed: Container[tuple[Any, str]]) -> bool:
    if op.writes or op.reads & (loop.writes | DATA) or op.name == "here":
        return False
    if not all(map(loop.is_invariant, op.args)):
        return False
    if op.check is None:
        return True
    entry = loop.preheader.entry
    if entry is None or (op.check.site, "hoisted") in failed or op.block is None:
        return False
    return op.check.reason in _ABOUT_STRUCTURE or flow.runs_each_turn(op.block, loop)


def run(flow: Flow, failed: Container[tuple[Any, str]]) -> None:
    for block in flow.blocks:
        if block not in flow.loop_of:
            continue
        ops, block.ops = block.ops, []
        for op in ops:
            loop = flow.loop_of.get(block)
            while loop is not None and _may_move(flow, loop, op, failed):
                op.block = loop.preheader
                if op.check is not None and loop.preheader.entry is not None:
                    site, op.state = loop.preheader.entry
                    op.check = op.check._replace(hoisted_from=site)
                loop = loop.parent
            (op.block or block).ops.append(op)
