"""The rules that every pass has to keep."""

from __future__ import annotations

from .analysis import Flow
from .graph import Block, Function, Op


class InvalidGraph(Exception):
    pass


def verify(function: Function) -> None:
    flow, defined = Flow(function), set()

    def require(holds: object, op: Op | None, rule: str) -> None:
        if not holds:
            raise InvalidGraph(f"{op.name if op else 'a block'} in {function.name} {rule}")

    def reaches(op: Op, block: Block) -> bool:
        return op.block is None or (op in defined and flow.dominates(op.block, block))

    for block in flow.blocks:
        require(block.end, None, "has no end")
        for op in block:
            require(op.block is block, op, "is in another block than it says")
            require((op.check is None) == (op.state is None), op, "has no way to exit")
            if op.name != "phi":
                require(all(reaches(each, block) for each in op.uses()), op, "uses a later value")
            defined.add(op)
    for block in flow.blocks:
        for phi in block.phis:
            require(len(phi.args) == len(block.predecessors), phi, "lacks an input")
            require(all(map(reaches, phi.args, block.predecessors)), phi, "uses a later value")
            require(all(each.type == phi.type for each in phi.args), phi, "mixes types")
    for loop in flow.loops:
        entries = [each for each in loop.header.predecessors if each not in loop.blocks]
        require(entries == [loop.preheader], None, "heads a loop with two ways in")
