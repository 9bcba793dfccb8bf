"""Keeps in a register the element that one turn stores and the next one loads.

Where another store might overlap it, LLVM does so only in a loop that has no check. Here the
addresses are compared as the loop runs, so the search for such elements needs only to guess well.
"""

from __future__ import annotations

from collections.abc import Hashable

from ..ir.analysis import Flow, Loop
from ..ir.emitter import Emitter, bits_of
from ..ir.graph import DATA, FRAMES, Op

_MOST_STORES = 8


def _place(loop: Loop, op: Op, turns: int = 0) -> tuple[Hashable, int]:
    """An expression and a constant, whose sum is likely to be the value that many turns later."""
    name = op.detail[1:] if op.name == "checked" else op.name
    if name in ("here", "after", "position"):
        return _place(loop, op.args[0], turns)
    if name in ("add", "sub") and (step := op.args[1].known) is not None:
        root, distance = _place(loop, op.args[0], turns)
        return root, distance + (step if name == "add" else -step)
    if name in ("offset", "mul"):
        return (name, *(_place(loop, each, turns) for each in op.args)), 0
    return op, turns * (loop.stride(op) or 0) if name == "phi" else 0


def _feeds(load: Op, value: Op, loop: Loop) -> bool:
    pending, seen, body = [value], set(), loop.blocks - {loop.header}
    while pending:
        if (op := pending.pop()) not in seen and op.block in body:
            seen.add(op)
            pending += op.args
    return load in seen


def _carry(loop: Loop, load: Op, source: Op, stores: list[Op]) -> None:
    e = Emitter(loop.preheader)
    slot = e.buffer(e.const(0), e.const(0))  # the address of the source's last store, and its value

    def stored(store: Op) -> None:
        value, address = store.args[0], e.cast("ptrtoint", store.args[1], "i64")
        if store is source:
            e.store(value, slot, 8, FRAMES)
        else:
            kept, size = e.load("i64", slot, 0, FRAMES), bits_of(value.type) // 8
            gap = e.binary("sub", e.binary("add", address, size - 1), kept)
            overlaps = e.binary("icmp ult", gap, size - 1 + bits_of(load.type) // 8)
            address = e.select(overlaps, 0, kept)
        e.store(address, slot, 0, FRAMES)

    for e.block in loop.blocks:
        ops, e.block.ops = e.block.ops, []
        for op in ops:
            e.block.ops.append(op)
            if op in stores:
                stored(op)
    load.name, load.args = "load_unless_kept", [load.args[0], slot]


def run(flow: Flow) -> None:
    for loop in (each for each in flow.loops if each.is_innermost and each.writes & DATA):
        ops = [op for block in flow.blocks if block in loop.blocks for op in block.ops]
        stores = [op for op in ops if op.writes & DATA]
        is_plain = all(op.name == "store" for op in stores) and 1 < len(stores) <= _MOST_STORES
        if not is_plain or not any(op.check for op in ops):
            continue
        sources = {(_place(loop, op.args[1]), op.args[0].type): op for op in stores}
        for load in (op for op in ops if op.name == "load" and op.reads == DATA):
            now, later = (_place(loop, load.args[0], turns) for turns in range(2))
            source = sources.get((later, load.type))
            # The last store needs no help, and one that is not fed delays nothing.
            if (
                now != later
                and source not in (None, stores[-1])
                and _feeds(load, source.args[0], loop)
            ):
                _carry(loop, load, source, stores)
