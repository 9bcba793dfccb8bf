"""Has LLVM unroll a small fixed window in which `exp` or `log` would become constants."""

from __future__ import annotations

from ..ir.analysis import Flow, Loop
from ..ir.graph import Op

_MOST_TURNS = 32


def _counters(op: Op, found: set[Op]) -> bool:
    """Adds the phis that it depends on. False if it depends on anything else but constants."""
    if op.name == "phi":
        found.add(op)
        return True
    is_fixed = op.name == "const" or (op.block is not None and not op.reads and not op.writes)
    return is_fixed and op.name != "load" and all(_counters(each, found) for each in op.args)


def run(flow: Flow) -> set[Loop]:
    unrolled: set[Loop] = set()
    for block, innermost in flow.loop_of.items():
        for op in block.ops if block else ():
            phis: set[Op] = set()
            if op.name != "call" or op.detail not in ("exp", "log") or not _counters(op, phis):
                continue
            nest, turns, loop = [], 1, innermost if innermost.is_innermost else None
            while phis and loop is not None and (count := loop.turns()) is not None:
                phis -= set(loop.header.phis)
                nest.append(loop)
                turns, loop = turns * count, loop.parent
            if not phis and turns <= _MOST_TURNS:
                unrolled.update(nest)
    for latch in (each for loop in unrolled for each in loop.latches):
        assert latch.end is not None
        latch.end.detail = "unroll"
    return unrolled
