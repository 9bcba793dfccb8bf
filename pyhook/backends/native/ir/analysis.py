"""Dominators and loops."""

from __future__ import annotations

from .graph import ARRAY_DATA, Block, Function, Op


def array_of(address: Op) -> Op | None:
    """The NumPy array in whose data it lies, if that is plain to see."""
    while address.name in ("offset", "here", "after"):
        address = address.args[0]
    is_data = address.name == "load" and address.detail == ARRAY_DATA
    return address.args[0].args[0] if is_data else None


class Loop:
    def __init__(self, header: Block, latches: list[Block]) -> None:
        self.header, self.latches = header, latches
        self.preheader = header.predecessors[0]
        self.blocks, pending = {header}, latches[:]
        while pending:
            if (block := pending.pop()) not in self.blocks:
                self.blocks.add(block)
                pending += block.predecessors
        self.writes = 0
        for block in self.blocks:
            for op in block.ops:
                self.writes |= op.writes
        self.parent: Loop | None = None
        self.is_innermost = True

    def is_invariant(self, op: Op) -> bool:
        return op.block not in self.blocks

    def stride(self, phi: Op) -> int | None:
        """The constant that each turn adds to one of the header's phis."""
        steps = {
            each.args[1].known if each.name == "add" and each.args[0] is phi else None
            for each in phi.args[1:]
        }
        return steps.pop() if len(steps) == 1 and phi.block is self.header else None

    def counter(self) -> tuple[Op, Op] | None:
        """The phi and the bound, if the header goes on while a counter is below an invariant."""
        end = self.header.end
        assert end is not None
        if end.name != "branch" or (test := end.args[0]).name != "icmp slt":
            return None
        inside, outside = (each in self.blocks for each in self.header.successors)
        phi, bound = test.args
        is_counted = inside and not outside and phi.name == "phi" and self.is_invariant(bound)
        return (phi, bound) if is_counted and self.stride(phi) == 1 else None

    def turns(self) -> int | None:
        """If that is a constant."""
        counter = self.counter()
        start, bound = (counter[0].args[0].known, counter[1].known) if counter else (None, None)
        return None if start is None or bound is None else max(int(bound - start), 1)


class Flow:
    def __init__(self, function: Function) -> None:
        self.blocks = blocks = function.blocks()
        place = {block: index for index, block in enumerate(blocks)}
        # The graph is reducible, so forward edges alone decide the dominators.
        parents = {blocks[0]: blocks[0]}
        for block in blocks[1:]:
            first, *others = (each for each in block.predecessors if place[each] < place[block])
            for other in others:
                while first is not other:
                    first, other = sorted((first, other), key=place.__getitem__)
                    other = parents[other]
            parents[block] = first
        sizes = dict.fromkeys(blocks, 1)
        for block in blocks[:0:-1]:
            sizes[parents[block]] += sizes[block]
        self._spans, free = {blocks[0]: range(len(blocks))}, {blocks[0]: 1}
        for block in blocks[1:]:
            start = free[parents[block]]
            self._spans[block], free[block] = range(start, start + sizes[block]), start + 1
            free[parents[block]] += sizes[block]
        self.loops: list[Loop] = []  # Outer ones come first.
        self.loop_of: dict[Block | None, Loop] = {}
        for block in blocks:
            if latches := [each for each in block.predecessors if place[each] >= place[block]]:
                loop = Loop(block, latches)
                loop.parent = self.loop_of.get(block)
                if loop.parent is not None:
                    loop.parent.is_innermost = False
                self.loops.append(loop)
                self.loop_of.update(dict.fromkeys(loop.blocks, loop))

    def dominates(self, first: Block | None, second: Block) -> bool:
        return first is None or self._spans[second].start in self._spans[first]

    def runs_each_turn(self, block: Block, loop: Loop) -> bool:
        return all(self.dominates(block, latch) for latch in loop.latches)


def longest_chain(function: Function) -> int:
    """Of operations that each use the one before, with no loop's back edge among them."""
    lengths: dict[Op, int] = {}
    for block in function.blocks():
        for op in block:
            lengths[op] = 1 + max((lengths.get(each, 0) for each in op.args), default=0)
    return max(lengths.values())
