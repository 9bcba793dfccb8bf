"""Appends operations to a block, and folds those on constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._runtime import OFFSETS
from .graph import FRAMES, Block, Op

_FOLDED: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_,
    "or": operator.or_, "xor": operator.xor, "icmp eq": operator.eq, "icmp ne": operator.ne,
    "icmp slt": operator.lt, "icmp sle": operator.le, "icmp sgt": operator.gt,
    "icmp sge": operator.ge,
}  # fmt: skip
Operand = Op | int | float


def bits_of(machine: str) -> int:
    return {"double": 64, "float": 32, "ptr": 64}.get(machine) or int(machine[1:])


class Emitter:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.size = 0
        self._constants: dict[tuple[str, str, Any], Op] = {}

    def leaf(self, name: str, machine: str, detail: Any = None) -> Op:
        """A value that needs no block."""
        key = name, machine, repr(detail) if type(detail) is float else detail
        if key not in self._constants:
            self._constants[key] = Op(name, machine, [], detail)
        return self._constants[key]

    def const(self, value: Operand, machine: str = "i64") -> Op:
        if isinstance(value, Op):
            return value
        if machine[0] != "i":
            return self.leaf("const", machine, 0 if machine == "ptr" else float(value))
        if machine == "i64" and -(2**63) <= value < 2**63:
            return self.leaf("const", machine, int(value))
        half = 1 << bits_of(machine) - 1
        wrapped = int(value) & 1 if half == 1 else (int(value) + half) % (2 * half) - half
        return self.leaf("const", machine, wrapped)

    def emit(
        self, name: str, machine: str, *args: Operand, detail: Any = None, reads: int = 0,
        writes: int = 0,
    ) -> Op:  # fmt: skip
        op = Op(
            name, machine, [each if type(each) is Op else self.const(each) for each in args], detail
        )
        op.reads, op.writes = reads, writes
        self.size += 1
        return self.block.add(op)

    def binary(self, name: str, left: Operand, right: Operand) -> Op:
        """Arithmetic, or a comparison such as "icmp slt". A number takes the other's type."""
        machine = left.type if type(left) is Op else right.type if type(right) is Op else "i64"
        left, right = self.const(left, machine), self.const(right, machine)
        result = "i1" if "cmp" in name else machine
        if name in _FOLDED and right.known is not None:
            if left.known is not None:
                return self.const(_FOLDED[name](left.known, right.known), result)
            if right.known == (name == "mul") and name in ("add", "sub", "mul", "or", "xor"):
                return left
        if machine == "i1" and name in ("and", "or"):
            for one, other in ((left, right), (right, left)):
                if one.known is not None:
                    return other if one.known == (name == "and") else one
        return self.emit(name, result, left, right)

    def all(self, *conditions: Op) -> Op:
        result = self.const(1, "i1")
        for each in conditions:
            result = self.binary("and", result, each)
        return result

    def any(self, *conditions: Op) -> Op:
        result = self.const(0, "i1")
        for each in conditions:
            result = self.binary("or", result, each)
        return result

    def negate(self, condition: Op) -> Op:
        return self.binary("xor", condition, 1)

    def select(self, condition: Op, one: Operand, other: Operand) -> Op:
        machine = next((each.type for each in (one, other) if isinstance(each, Op)), "i64")
        one, other = self.const(one, machine), self.const(other, machine)
        if condition.known is not None or one is other:
            return one if condition.known else other
        return self.emit("select", machine, condition, one, other)

    def cast(self, name: str, value: Op, machine: str) -> Op:
        if value.type == machine:
            return value
        if value.known is not None and name in ("sext", "trunc", "zext"):
            unsigned = value.known % (1 << bits_of(value.type))
            return self.const(unsigned if name == "zext" else value.known, machine)
        if value.known is not None and (name, machine) == ("sitofp", "double"):
            return self.const(value.known, machine)
        return self.emit(name, machine, value)

    def intrinsic(self, name: str, first: Op, *others: Operand) -> Op:
        rest = (self.const(each, first.type) for each in others)
        return self.emit("intrinsic", first.type, first, *rest, detail=name)

    def call(self, name: str, machine: str, *args: Operand, reads: int = 0, writes: int = 0) -> Op:
        """Of a function in the run-time."""
        return self.emit("call", machine, *args, detail=name, reads=reads, writes=writes)

    def offset(self, pointer: Op, distance: Operand | str) -> Op:
        bytes_ = self.const(OFFSETS[distance] if isinstance(distance, str) else distance)
        return pointer if bytes_.known == 0 else self.emit("offset", "ptr", pointer, bytes_)

    def load(self, machine: str, pointer: Op, distance: Operand | str = 0, reads: int = 0) -> Op:
        return self.emit("load", machine, self.offset(pointer, distance), reads=reads)

    def store(self, value: Op, pointer: Op, distance: Operand | str, writes: int) -> None:
        self.emit("store", "void", value, self.offset(pointer, distance), writes=writes)

    def after(self, check: Op | None, value: Op) -> Op:
        """The same value, but nothing that uses it can move above the check."""
        return value if check is None else self.emit("after", value.type, value, check)

    def here(self, value: Op) -> Op:
        """The same value, but nothing that uses it can move out of this branch."""
        return self.emit("here", value.type, value)

    def buffer(self, *words: Op) -> Op:
        """Room on the C stack that holds these words."""
        return self.emit("buffer", "ptr", *words, writes=FRAMES)

    def jump(self, target: Block) -> None:
        self.block.close(Op("jump", "void", []), target)

    def branch(self, condition: Op, likely: bool | None = None) -> tuple[Block, Block]:
        blocks = Block(), Block()
        self.block.close(Op("branch", "void", [condition], likely), *blocks)
        return blocks

    def repeat(
        self, count: Op, start: Sequence[Op], turn: Callable[[Op, list[Op]], Sequence[Op]]
    ) -> list[Op]:
        """A loop with no exit. `turn` takes the index and what is carried, and gives the next."""
        header = Block()
        self.jump(header)
        self.block = header
        index, *carried = (self.emit("phi", each.type, each) for each in (self.const(0), *start))
        self.block, done = self.branch(self.binary("icmp slt", index, count))
        results = turn(index, carried)
        for phi, result in zip(header.phis, (self.binary("add", index, 1), *results), strict=True):
            phi.args.append(result)
        self.jump(header)
        self.block = done
        return carried
