"""Merges phis that always agree, such as the tags of variables that are bound together.

They are taken to be the same until their inputs tell them apart, which sees through loops.
"""

from __future__ import annotations

from collections.abc import Hashable

from ..ir.analysis import Flow
from ..ir.graph import Op

_MOST_ROUNDS = 12


def run(flow: Flow) -> None:
    """It only names the replacements, which `simplify` then makes."""
    groups = [
        group
        for block in flow.blocks
        for group in (
            [phi for phi in block.phis if phi.type == "i64"],
            *([op] for op in block.ops if op.name in ("select", "icmp eq") and op.type != "ptr"),
        )
    ]
    leaders: dict[Op, Op | None] = dict.fromkeys(op for group in groups for op in group)
    for _ in range(_MOST_ROUNDS):
        earlier = leaders.copy()
        first: dict[Hashable, Op] = {}
        for group in groups:
            keys = [(op.name, op.block, *(leaders.get(x, x) for x in op.args)) for op in group]
            leaders.update(zip(group, map(first.setdefault, keys, group), strict=True))
        if leaders == earlier:
            break
    else:
        return
    for block in flow.blocks:
        for phi in block.phis:
            phi.replacement = None if leaders.get(phi, phi) is phi else leaders[phi]
        block.phis = [phi for phi in block.phis if phi.replacement is None]
