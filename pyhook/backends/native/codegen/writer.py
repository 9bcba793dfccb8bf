"""What every operation's lowering writes with: names, blocks, calls and the ways to an exit."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from .._runtime import OFFSETS
from ..ir.graph import Block, Check, FrameState, Function, Op

PREFIX = "pyhook_"
SUFFIXES = {"double": "f64", "float": "f32"}
LIKELY, UNLIKELY = ", !prof !0", ", !prof !1"
PURE = "nounwind willreturn memory(none)"
Way = Callable[[], str] | str  # what writes a branch and gives its value, or only the value


def struct_of(machines: list[str]) -> str:
    return "{" + ", ".join(["i1", *machines]) + "}"


def _as_float(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


class Shared:
    """Among the functions of a module."""

    def __init__(self, forces_exits: bool) -> None:
        self.forces_exits = forces_exits
        self.checks: list[Check] = []
        self.exits: list[Any] = []  # for each check, its frames
        self.declarations: dict[str, str] = {}


class Writer:
    def __init__(self, module: Shared, function: Function) -> None:
        self._module, self._function = module, function
        self._lines: list[Any] = []
        self._allocas: list[str] = []
        self._count = 0
        self._label = ""
        self._ends: dict[Block, str] = {}  # the label under which each block ends
        self._exits: dict[FrameState, tuple[str, list[tuple[int, str, str]]]] = {}
        results = function.results
        self._result = "ptr" if results is None else struct_of(results)

    def _fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _let(self, text: str) -> str:
        name = self._fresh()
        self._lines.append(f"{name} = {text}")
        return name

    def _start(self, label: str) -> None:
        self._label = label
        self._lines.append(f"{label}:")

    def _at(self, pointer: str, offset: int | str) -> str:
        distance = OFFSETS[offset] if isinstance(offset, str) else offset
        return (
            self._let(f"getelementptr i8, ptr {pointer}, i64 {distance}") if distance else pointer
        )

    def _value(self, op: Op) -> str:
        if op.block is not None:
            return op.text
        if op.name == "const":
            if op.type in SUFFIXES:
                exact = op.detail if op.type == "double" else _as_float(op.detail)
                return "0x" + struct.pack(">d", exact).hex()
            return "null" if op.type == "ptr" else str(op.detail)
        if op.name == "parameter":
            return f"%p{op.detail}"
        if op.name in ("run", "inputs", "left"):
            return f"%{op.name}"
        index, offset = op.detail if op.name == "step" else (op.detail, 0)
        address = self._at("%table", 8 * index)
        if op.name == "table":
            return address
        return self._at(self._let(f"load ptr, ptr {address}, !invariant.load !2"), offset)

    def _typed(self, op: Op) -> str:
        return f"{op.type} {self._value(op)}"

    def _external(
        self, name: str, result: str, *arguments: str, attributes: str = "nounwind"
    ) -> str:
        types = ", ".join(each.split()[0] for each in arguments)
        binding = " nonlazybind" * name.startswith(PREFIX)  # This spares each call a jump.
        self._module.declarations[name] = f"declare {result} @{name}({types}) {attributes}{binding}"
        return self._result_of(f"call {result} @{name}({', '.join(arguments)})", result)

    def _result_of(self, text: str, result: str) -> str:
        """Writes a call, and gives the name of its result if it has one."""
        if result != "void":
            return self._let(text)
        self._lines.append(text)
        return ""

    def _exit_label(self, op: Op, witness: str) -> str:
        assert op.state is not None and op.check is not None
        module = self._module
        if op.state not in self._exits:
            self._exits[op.state] = self._fresh("exit"), []
        label, ways = self._exits[op.state]
        if op.check.site is None and ways:
            number = ways[0][0]
        else:
            number = len(module.checks)
            module.checks.append(op.check)
            module.exits.append(op.state.frames)
        ways.append((number, witness, self._label))
        return label

    def _require(self, op: Op, holds: str, witness: str = "null", is_forced: bool = True) -> None:
        if self._module.forces_exits and is_forced and not op.writes:
            forced = self._external(PREFIX + "is_exit_forced", "i64")
            holds = self._let(f"and i1 {holds}, {self._let(f'icmp eq i64 {forced}, 0')}")
        onward = self._fresh("b")
        label = self._exit_label(op, witness)
        self._lines.append(f"br i1 {holds}, label %{onward}, label %{label}{LIKELY}")
        self._start(onward)

    def _spill(self, words: list[Op], room: str, first: int = 0) -> None:
        for place, op in enumerate(words, first):
            text = self._typed(op)
            if op.type[0] == "i" and op.type != "i64":
                text = "i64 " + self._let(f"zext {text} to i64")
            self._lines.append(f"store {text}, ptr {self._at(room, 8 * place)}")

    def _either(self, is_usual: str, machine: str, usual: Way, rare: Way) -> str:
        """A way that is only a value gets no block, and a value that both give needs no phi."""
        join, ways, here = self._fresh("b"), [], self._label
        labels = [join if type(each) is str else self._fresh("b") for each in (usual, rare)]
        self._lines.append(f"br i1 {is_usual}, label %{labels[0]}, label %{labels[1]}{LIKELY}")
        for label, way in zip(labels, (usual, rare), strict=True):
            if isinstance(way, str):
                ways.append((way, here))
                continue
            self._start(label)
            ways.append((way(), self._label))
            self._lines.append(f"br label %{join}")
        self._start(join)
        if ways[0][0] == ways[1][0]:
            return ways[0][0]
        return self._let(f"phi {machine} {', '.join(f'[{x}, %{end}]' for x, end in ways)}")

    def _require_unless(
        self, op: Op, is_usual: str, holds: Callable[[], str], witness: str
    ) -> None:
        def check() -> str:
            self._require(op, holds(), witness)
            return ""

        if self._module.forces_exits:
            self._require(op, self._either(is_usual, "i1", "1", holds), witness)
        else:
            self._either(is_usual, "void", "", check)
