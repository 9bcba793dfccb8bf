"""Removes the operations whose results nothing needs."""

from __future__ import annotations

from ..ir.graph import Function, Op


def run(function: Function) -> None:
    blocks = function.blocks()
    pending = [op for block in blocks for op in block if op.writes or op.check or op is block.end]
    live: set[Op] = set(pending)
    states = set()
    while pending:
        op = pending.pop()
        is_new_state = op.state is not None and op.state not in states
        states.add(op.state)
        fresh = [each for each in (op.uses() if is_new_state else op.args) if each not in live]
        live.update(fresh)
        pending += fresh
    for block in blocks:
        block.phis = [op for op in block.phis if op in live]
        block.ops = [op for op in block.ops if op in live]
