"""Operations, blocks and frame states. Types and most names are LLVM's."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

# What an operation may read or write. Only Python code changes STRUCTURE: classes, the types of
# objects and the headers of arrays. ATOMS are the numbers and Nones in lists, and LISTS are their
# sizes and other items. TABLES are the contents of dicts, sets and deques. NAMES are attributes,
# globals and cells, which `named` divides further.
STRUCTURE, ATOMS, LISTS, DATA, FRAMES, KEYS, VALUES = 1, 2, 4, 8, 16, 32, 64
TABLES = KEYS | VALUES  # A store into a global's own word changes only the second.
_FIRST_NAME, _NAME_CLASSES = 7, 24
NAMESPACES = 1 << _FIRST_NAME + _NAME_CLASSES  # which names the dicts of modules have
NAMES = (1 << _NAME_CLASSES) - 1 << _FIRST_NAME | NAMESPACES
EVERYTHING = NAMES | (1 << _FIRST_NAME) - 1
ARRAY_DATA = "data"  # the detail of the load that gives the address of a NumPy array's elements


def named(name: str) -> int:
    """The class of memory of the attributes and globals that have this name."""
    return 1 << _FIRST_NAME + zlib.crc32(name.encode(errors="replace")) % _NAME_CLASSES


class Check(NamedTuple):
    """Why an operation may exit. A check that often fails is not made again at its site."""

    site: Any
    reason: str
    origins: tuple[Hashable, ...] = ()  # of the value whose type it tests
    hoisted_from: Any = None


class FrameState:
    """All that an exit needs to give the interpreter its frames."""

    __slots__ = ("args", "frames", "owned")

    def __init__(self, frames: tuple[Any, ...], args: list[Op], owned: Any = None) -> None:
        # For the run-time: the references to let go of, and then each frame's shapes. All refer to
        # `args` by index.
        self.frames = frames
        self.args = args
        self.owned = owned  # those references, as the specialiser has them


class Op:
    __slots__ = (
        "args", "block", "check", "detail", "known", "name", "reads", "replacement", "state",
        "text", "type", "writes",
    )  # fmt: skip

    def __init__(self, name: str, type: str, args: list[Op], detail: Any = None) -> None:
        self.name, self.type, self.args, self.detail = name, type, args, detail
        self.known: Any = detail if name == "const" else None  # the number, if it is a constant one
        self.block: Block | None = None  # A constant has none.
        self.reads = self.writes = 0
        self.check: Check | None = None
        self.state: FrameState | None = None
        self.replacement: Op | None = None
        self.text = ""  # its name in printed or lowered code

    def resolved(self) -> Op:
        op = self
        while op.replacement is not None:
            op = op.replacement
        return op

    @property
    def root(self) -> Op:
        """The same value, without what holds its uses in their place."""
        op = self
        while op.name in ("after", "here"):
            op = op.args[0]
        return op

    def uses(self) -> list[Op]:
        return self.args + self.state.args if self.state else self.args


class Block:
    __slots__ = ("end", "entry", "ops", "phis", "predecessors", "successors", "text")

    def __init__(self) -> None:
        self.phis: list[Op] = []
        self.ops: list[Op] = []
        self.end: Op | None = None  # jump, branch, return or exit
        self.predecessors: list[Block] = []
        self.successors: list[Block] = []
        self.entry: tuple[Any, FrameState] | None = None  # of the loop that follows: site and state
        self.text = ""

    def add(self, op: Op) -> Op:
        op.block = self
        (self.phis if op.name == "phi" else self.ops).append(op)
        return op

    def close(self, end: Op, *successors: Block) -> None:
        self.end, self.successors, end.block = end, list(successors), self
        for each in successors:
            each.predecessors.append(self)

    def __iter__(self) -> Iterator[Op]:
        yield from self.phis
        yield from self.ops
        if self.end is not None:
            yield self.end


class Function:
    """The variant's own function, or a recursive helper that it calls natively."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.start = Block()
        self.parameters: list[Op] = []
        self.is_comparer = False  # Routines call it, and its exits only give up.
        self.results: list[str] | None = None  # a helper's types; the variant's gives an object

    def dismantle(self) -> None:
        """Breaks its cycles, so that it is freed at once."""
        for block in self.blocks():
            for phi in block.phis:
                phi.args = []
            Block.__init__(block)

    def blocks(self) -> list[Block]:
        """In reverse postorder, so that each comes after its dominators."""
        order, seen, path = [], {self.start}, [(self.start, reversed(self.start.successors))]
        while path:
            block = next((each for each in path[-1][1] if each not in seen), None)
            if block is None:
                order.append(path.pop()[0])
            else:
                seen.add(block)
                path.append((block, reversed(block.successors)))
        return order[::-1]
