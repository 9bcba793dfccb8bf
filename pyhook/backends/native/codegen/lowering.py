"""Writes the SSA form as LLVM's text, with one block for each frame state that checks exit to."""

from __future__ import annotations

import struct
import sys
from typing import Any

from .._runtime import OFFSETS
from ..ir.emitter import bits_of
from ..ir.graph import Block, Check, FrameState, Function, Op

ENTRY = "entry"
PREFIX = "pyhook_"
_CASTS = {
    "sext", "zext", "trunc", "sitofp", "uitofp", "fptosi", "fptoui", "fpext", "fptrunc", "bitcast",
    "ptrtoint",
}  # fmt: skip
_SUFFIXES = {"double": "f64", "float": "f32"}
_LIKELY, _UNLIKELY = ", !prof !0", ", !prof !1"
_METADATA = """
!0 = !{!"branch_weights", i32 100000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 100000}
!2 = !{}
!3 = distinct !{!3, !4}
!4 = !{!"llvm.loop.unroll.full"}
"""


class Module:
    def __init__(self, functions: list[Function], forces_exits: bool) -> None:
        self.forces_exits = forces_exits
        self.checks: list[Check] = []
        self.exits: list[Any] = []  # for each check, its frames
        self.declarations: dict[str, str] = {}
        bodies = [_Writer(self, each).write() for each in functions]
        self.text = "\n".join([*bodies, *self.declarations.values(), _METADATA])


class _Writer:
    def __init__(self, module: Module, function: Function) -> None:
        self._module, self._function = module, function
        self._lines: list[Any] = []
        self._allocas: list[str] = []
        self._count = 0
        self._label = ""
        self._ends: dict[Block, str] = {}  # the label under which each block ends
        self._exits: dict[FrameState, tuple[str, list[tuple[int, str, str]]]] = {}
        results = function.results
        self._result = "ptr" if results is None else _struct(results)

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
            if op.type in _SUFFIXES:
                exact = op.detail if op.type == "double" else _as_float(op.detail)
                return "0x" + struct.pack(">d", exact).hex()
            return "null" if op.type == "ptr" else str(op.detail)
        if op.name == "parameter":
            return f"%p{op.detail}"
        if op.name in ("run", "inputs"):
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
        self._module.declarations[name] = f"declare {result} @{name}({types}) {attributes}"
        text = f"call {result} @{name}({', '.join(arguments)})"
        if result != "void":
            return self._let(text)
        self._lines.append(text)
        return ""

    def write(self) -> str:
        function, blocks = self._function, self._function.blocks()
        for block in blocks:
            block.text = self._fresh("b")
            for phi in block.phis:
                phi.text = self._fresh()
        inputs: dict[tuple[Op, Block], str] = {}
        for block in blocks:
            self._start(block.text)
            self._lines += block.phis
            for op in block.ops:
                op.text = getattr(self, f"_{op.name}", self._plain)(op)
            for after in block.successors:
                for phi in after.phis:
                    inputs[phi, block] = self._value(phi.args[after.predecessors.index(block)])
            assert block.end is not None
            self._end(block, block.end)
            self._ends[block] = self._label
        self._write_exits()
        for index, phi in enumerate(self._lines):
            if type(phi) is Op and phi.block is not None:
                pairs = (f"[{inputs[phi, x]}, %{self._ends[x]}]" for x in phi.block.predecessors)
                self._lines[index] = f"{phi.text} = phi {phi.type} {', '.join(pairs)}"
        if function.results is None:
            head = f"define ptr @{ENTRY}(ptr %run, ptr noalias %table, ptr %inputs) nounwind"
            left = [f"%at = getelementptr i8, ptr %run, i64 {OFFSETS['run.calls_left']}"]
            self._allocas += [*left, "%left = load i64, ptr %at"]
        else:
            parameters = "".join(f", {self._typed(each)}" for each in function.parameters)
            head = f"define internal fastcc {self._result} @{function.name}"
            head += f"(ptr %run, ptr %table, i64 %left{parameters}) nounwind"
        return "\n".join([head + " {", self._lines[0], *self._allocas, *self._lines[1:], "}"])

    def _end(self, block: Block, op: Op) -> None:
        labels = [f"label %{each.text}" for each in block.successors]
        if op.name == "jump":
            self._lines.append(f"br {labels[0]}" + ", !llvm.loop !3" * (op.detail == "unroll"))
        elif op.name == "branch":
            weights = {None: "", True: _LIKELY, False: _UNLIKELY}[op.detail]
            self._lines.append(f"br {self._typed(op.args[0])}, {', '.join(labels)}{weights}")
        elif op.name == "exit":
            self._lines.append(f"br label %{self._exit_label(op, 'null')}")
        elif self._function.results is None:
            self._lines.append(f"ret {self._typed(op.args[0])}")
        else:
            whole = self._let(f"insertvalue {self._result} undef, i1 1, 0")
            for place, each in enumerate(op.args, 1):
                whole = self._let(
                    f"insertvalue {self._result} {whole}, {self._typed(each)}, {place}"
                )
            self._lines.append(f"ret {self._result} {whole}")

    # Exits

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
        self._lines.append(f"br i1 {holds}, label %{onward}, label %{label}{_LIKELY}")
        self._start(onward)

    def _spill(self, words: list[Op], room: str) -> None:
        for place, op in enumerate(words):
            text = self._typed(op)
            if op.type[0] == "i" and op.type != "i64":
                text = "i64 " + self._let(f"zext {text} to i64")
            self._lines.append(f"store {text}, ptr {self._at(room, 8 * place)}")

    def _write_exits(self) -> None:
        most = max((len(state.args) for state in self._exits), default=0)
        self._allocas.append(f"%spill = alloca [{most} x i64]")
        for state, (label, ways) in self._exits.items():
            self._start(label)
            number = self._let("phi i64 " + ", ".join(f"[{n}, %{way}]" for n, _, way in ways))
            if any(witness != "null" for _, witness, _ in ways):
                seen = self._let("phi ptr " + ", ".join(f"[{w}, %{way}]" for _, w, way in ways))
                self._lines.append(f"store ptr {seen}, ptr {self._at('%run', 'run.witness')}")
            self._spill(state.args, "%spill")
            arguments = "ptr %run", f"i64 {number}", "ptr %spill", f"i64 {len(state.args)}"
            self._external(PREFIX + "leave", "void", *arguments, attributes="nounwind cold")
            self._lines.append(f"ret {self._result} zeroinitializer")

    def _check(self, op: Op) -> str:
        # A routine that has succeeded has had its effect, so its check cannot be made to fail.
        source = op.args[0].args[0] if op.args[0].args else op
        holds, witness, *_ = *map(self._value, op.args), "null"
        self._require(op, holds, witness, is_forced=not source.writes)
        return ""

    def _with_overflow(self, op: Op) -> tuple[str, str]:
        machine = op.args[0].type
        pair = f"{{{machine}, i1}}"
        name = f"llvm.{op.detail}.with.overflow.{machine}"
        both = self._external(name, pair, *map(self._typed, op.args))
        return self._let(f"extractvalue {pair} {both}, 0"), self._let(
            f"extractvalue {pair} {both}, 1"
        )

    def _overflows(self, op: Op) -> str:
        return self._with_overflow(op)[1]

    def _checked(self, op: Op) -> str:
        result, overflowed = self._with_overflow(op)
        self._require(op, self._let(f"xor i1 {overflowed}, 1"))
        return result

    def _either(self, is_usual: str, machine: str, usual: Any, rare: Any) -> str:
        labels, ways = [self._fresh("b") for _ in range(3)], []
        self._lines.append(f"br i1 {is_usual}, label %{labels[0]}, label %{labels[1]}{_LIKELY}")
        for label, write in zip(labels, (usual, rare), strict=False):
            self._start(label)
            ways.append(f"[{write()}, %{self._label}]")
            self._lines.append(f"br label %{labels[2]}")
        self._start(labels[2])
        return self._let(f"phi {machine} {', '.join(ways)}")

    def _position(self, op: Op) -> str:
        index, size = map(self._value, op.args)

        def from_end() -> str:
            wrapped = self._let(f"add i64 {index}, {size}")
            self._require(op, self._let(f"icmp ult i64 {wrapped}, {size}"))
            return wrapped

        if self._module.forces_exits:
            self._require(op, "1")
        return self._either(
            self._let(f"icmp ult i64 {index}, {size}"), "i64", lambda: index, from_end
        )

    def _unbox_int(self, op: Op) -> str:
        pointer = self._value(op.args[0])
        head = self._let(f"load i64, ptr {self._at(pointer, 'object.size')}")
        if sys.version_info < (3, 12):  # The count of digits has the sign.
            sign, is_small = head, self._let(f"icmp ult i64 {self._let(f'add i64 {head}, 1')}, 3")
        else:
            sign = self._let(f"sub i64 1, {self._let(f'and i64 {head}, 3')}")
            is_small = self._let(f"icmp ult i64 {head}, 16")

        def small() -> str:
            digit = self._let(f"load i32, ptr {self._at(pointer, OFFSETS['object.size'] + 8)}")
            return self._let(f"mul i64 {sign}, {self._let(f'zext i32 {digit} to i64')}")

        def wide() -> str:
            result = self._external(PREFIX + "wide_int", "i64", f"ptr {pointer}")
            self._require(op, self._let(f"icmp ne i64 {result}, {-(2**63)}"))
            return result

        return self._either(is_small, "i64", small, wide)

    def _store_float(self, op: Op) -> str:
        """Changes a float in place, if the slot has the only reference to it."""
        slot, number, cls = map(self._value, op.args)
        old = self._let(f"load ptr, ptr {slot}")
        count = self._let(f"load {_COUNT}, ptr {old}")
        actual = self._let(f"load ptr, ptr {self._at(old, 'object.type')}")
        tests = self._let(f"icmp eq {_COUNT} {count}, 1"), self._let(f"icmp eq ptr {actual}, {cls}")

        def in_place() -> str:
            self._lines.append(f"store double {number}, ptr {self._at(old, 'object.end')}")
            return "1"

        def replace() -> str:
            box = self._external(PREFIX + "box_float", "ptr", "ptr %run", f"double {number}")
            return self._external(PREFIX + "store_atom", "i64", f"ptr {slot}", f"ptr {box}")

        return self._either(self._let(f"and i1 {', '.join(tests)}"), "i64", in_place, replace)

    def _store_shared(self, op: Op) -> str:
        """Replaces an atom of the same class, if something else keeps that alive."""
        slot, atom, cls = map(self._value, op.args)
        old = self._let(f"load ptr, ptr {slot}")
        count = self._let(f"load {_COUNT}, ptr {old}")
        actual = self._let(f"load ptr, ptr {self._at(old, 'object.type')}")
        tests = self._let(f"icmp ne {_COUNT} {count}, 1"), self._let(f"icmp eq ptr {actual}, {cls}")

        def in_place() -> str:
            self._lines.append(f"store ptr {atom}, ptr {slot}")
            self._count_reference(old, count, "sub")
            return "1"

        def replace() -> str:
            return self._external(PREFIX + "store_atom", "i64", f"ptr {slot}", f"ptr {atom}")

        return self._either(self._let(f"and i1 {', '.join(tests)}"), "i64", in_place, replace)

    def _count_reference(self, pointer: str, count: str, change: str) -> None:
        step = "1"
        if _COUNT == "i32":  # From 3.12, a negative count marks an immortal object.
            step = self._let(f"zext i1 {self._let(f'icmp sge i32 {count}, 0')} to i32")
        changed = self._let(f"{change} {_COUNT} {count}, {step}")
        self._lines.append(f"store {_COUNT} {changed}, ptr {pointer}")

    def _or_pow(self, op: Op) -> str:
        """Takes the base, the exponent, an estimate, and the tests under which that is right."""
        operands, estimate = [self._typed(each) for each in op.args[:2]], self._value(op.args[2])
        rare, done = self._fresh("b"), self._fresh("b")
        for test in map(self._value, op.args[3:]):
            onward = self._fresh("b")
            self._lines.append(f"br i1 {test}, label %{onward}, label %{rare}{_LIKELY}")
            self._start(onward)
        self._lines.append(f"br label %{done}")
        self._start(rare)
        exact = self._external(PREFIX + "pow", "double", *operands, attributes=_PURE)
        self._lines.append(f"br label %{done}")
        self._start(done)
        return self._let(f"phi double [{estimate}, %{onward}], [{exact}, %{rare}]")

    def _incref(self, op: Op) -> str:
        pointer = self._value(op.args[0])

        def count() -> str:
            self._count_reference(pointer, self._let(f"load {_COUNT}, ptr {pointer}"), "add")
            return pointer

        if op.detail is None:
            return count()
        return self._either(self._let(f"icmp ne ptr {pointer}, null"), "ptr", count, lambda: "null")

    def _untag(self, op: Op) -> str:
        if sys.version_info < (3, 14):
            return self._value(op.args[0])
        return self._external("llvm.ptrmask.p0.i64", "ptr", self._typed(op.args[0]), "i64 -2")

    def _poll(self, _: Op) -> str:
        breaker = self._let(f"load ptr, ptr {self._at('%run', 'run.breaker')}, !invariant.load !2")
        return self._let(f"icmp eq i8 {self._let(f'load volatile i8, ptr {breaker}')}, 0")

    def _has_room(self, _: Op) -> str:
        limit = self._let(
            f"load ptr, ptr {self._at('%run', 'run.stack_limit')}, !invariant.load !2"
        )
        tests = self._let(f"icmp ugt ptr %spill, {limit}"), self._let("icmp sgt i64 %left, 0")
        return self._let(f"and i1 {', '.join(tests)}")

    def _invoke(self, op: Op) -> str:
        name, machines, depth = op.detail
        left = self._let(f"sub i64 %left, {depth}")
        arguments = "".join(f", {self._typed(each)}" for each in op.args)
        call = (
            f"call fastcc {_struct(machines)} @{name}(ptr %run, ptr %table, i64 {left}{arguments})"
        )
        results = self._let(call)
        self._require(op, self._let(f"extractvalue {_struct(machines)} {results}, 0"))
        return results

    def _part(self, op: Op) -> str:
        invoke = op.args[0]
        return self._let(f"extractvalue {_struct(invoke.detail[1])} {invoke.text}, {op.detail + 1}")

    def _buffer(self, op: Op) -> str:
        room = self._fresh()
        self._allocas.append(f"{room} = alloca [{op.detail or len(op.args)} x i64]")
        self._spill(op.args, room)
        return room

    def _finite(self, op: Op) -> str:
        """By its bits, which raises no flag."""
        machine = op.args[0].type
        word = f"i{bits_of(machine)}"
        bits = self._let(f"bitcast {self._typed(op.args[0])} to {word}")
        limit = -(1 << (53 if machine == "double" else 24))
        return self._let(f"icmp ult {word} {self._let(f'shl {word} {bits}, 1')}, {limit}")

    def _plain(self, op: Op) -> str:
        name, arguments = op.name, op.args
        if name in ("after", "here"):
            return self._value(arguments[0])
        if name in ("proved", "barrier"):
            return ""
        typed = list(map(self._typed, arguments))
        if name == "call":
            is_pure = not op.reads and not op.writes and all(x.type != "ptr" for x in arguments)
            attributes = _PURE if is_pure else "nounwind"
            if op.detail in ("exp", "log"):  # LLVM folds these with this process's own C library.
                return self._external(f"llvm.{op.detail}.f64", op.type, *typed)
            return self._external(PREFIX + op.detail, op.type, *typed, attributes=attributes)
        if name == "intrinsic":
            return self._external(
                f"llvm.{op.detail}.{_SUFFIXES.get(op.type, op.type)}", op.type, *typed
            )
        if name == "store":
            self._lines.append(f"store {typed[0]}, {typed[1]}, align 1")
            return ""
        if name == "load":
            return self._let(f"load {op.type}, {typed[0]}, align 1")
        if name == "offset":
            scale = arguments[1].args[1].known if arguments[1].name == "mul" else None
            if scale and scale > 0:  # In this form, LLVM sees which elements are the same.
                index = self._typed(arguments[1].args[0])
                return self._let(f"getelementptr inbounds [{scale} x i8], {typed[0]}, {index}")
            return self._let(f"getelementptr i8, {typed[0]}, {typed[1]}")
        if name in _CASTS:
            return self._let(f"{name} {typed[0]} to {op.type}")
        if name in ("select", "fneg"):
            return self._let(f"{name} {', '.join(typed)}")
        flags = f" {op.detail}" if op.detail in ("nsw", "reassoc") else ""
        return self._let(f"{name}{flags} {typed[0]}, {typed[1].split()[1]}")


_COUNT = "i64" if sys.version_info < (3, 12) else "i32"
_PURE = "nounwind willreturn memory(none)"


def _struct(machines: list[str]) -> str:
    return "{" + ", ".join(["i1", *machines]) + "}"


def _as_float(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])
