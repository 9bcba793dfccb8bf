"""Writes the SSA form as LLVM's text, with one block for each frame state that checks exit to."""

from __future__ import annotations

from typing import Any

from .._runtime import OFFSETS
from ..ir.graph import Block, Function, Op
from .numbers import NumberWriter
from .stretches import StretchWriter
from .strings import StringWriter
from .writer import LIKELY, PREFIX, PURE, SUFFIXES, UNLIKELY, Shared, struct_of

ENTRY = "entry"
CASTS = {
    "sext", "zext", "trunc", "sitofp", "uitofp", "fptosi", "fptoui", "fpext", "fptrunc", "bitcast",
    "ptrtoint", "inttoptr",
}  # fmt: skip
_METADATA = """
!0 = !{!"branch_weights", i32 100000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 100000}
!2 = !{}
!3 = distinct !{!3, !4}
!4 = !{!"llvm.loop.unroll.full"}
"""


class Module(Shared):
    def __init__(self, function: Function, forces_exits: bool) -> None:
        super().__init__(forces_exits)
        body = _FunctionWriter(self, function).write()
        self.text = "\n".join([body, *self.declarations.values(), _METADATA])
        self.lines = self.text.count("\n")


class _FunctionWriter(NumberWriter, StretchWriter, StringWriter):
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
            convention = "ccc" if function.is_comparer else "fastcc"
            head = f"define {convention} {self._result} @{ENTRY}"
            head += f"(ptr %run, ptr %table, i64 %left{parameters}) nounwind"
        return "\n".join([head + " {", self._lines[0], *self._allocas, *self._lines[1:], "}"])

    def _end(self, block: Block, op: Op) -> None:
        labels = [f"label %{each.text}" for each in block.successors]
        if op.name == "jump":
            self._lines.append(f"br {labels[0]}" + ", !llvm.loop !3" * (op.detail == "unroll"))
        elif op.name == "branch":
            weights = {None: "", True: LIKELY, False: UNLIKELY}[op.detail]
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

    def _write_exits(self) -> None:
        """Frame states that start with the same words share the stores of those."""
        most = max((len(state.args) for state in self._exits), default=0)
        self._allocas.append(f"%spill = alloca [{most} x i64]")
        states = []
        for state, (label, ways) in self._exits.items():
            self._start(label)
            size = len(state.args) << 32
            pairs = ", ".join(f"[{size | number}, %{way}]" for number, _, way in ways)
            number = self._let(f"phi i64 {pairs}")
            if any(witness != "null" for _, witness, _ in ways):
                seen = self._let("phi ptr " + ", ".join(f"[{w}, %{way}]" for _, w, way in ways))
                self._lines.append(f"store ptr {seen}, ptr {self._at('%run', 'run.witness')}")
            self._lines.append(f"store i64 {number}, ptr {self._at('%run', 'run.exit')}")
            states.append((state.args, len(self._lines)))
            self._lines.append("")
        pending = [(states, 0, "leave")] if states else []
        while pending:
            self._spill_shared(*pending.pop(), pending)
        self._start("leave")
        if self._may_lack_gil:
            self._external(PREFIX + "retake_gil", "void", "ptr %run", attributes="nounwind cold")
        routine = PREFIX + ("abandon" if self._function.is_comparer else "leave")
        arguments = ["ptr %run", "ptr %spill"] + ["ptr %table"] * (not self._function.is_comparer)
        self._external(routine, "void", *arguments, attributes="nounwind cold")
        self._lines.append(f"ret {self._result} zeroinitializer")

    def _spill_shared(self, states: list[Any], start: int, after: str, pending: list[Any]) -> None:
        """Each state has its words, and the line at which it jumps to their stores."""
        first = states[0][0]
        end = start
        while all(end < len(words) and words[end] is first[end] for words, _ in states):
            end += 1
        if end > start:
            label = self._fresh("exit")
            self._start(label)
            self._spill(first[start:end], "%spill", start)
            self._lines.append(f"br label %{after}")
            after = label
        groups: dict[Op, list[Any]] = {}
        for words, line in states:
            if len(words) == end:
                self._lines[line] = f"br label %{after}"
            else:
                groups.setdefault(words[end], []).append((words, line))
        pending += [(group, end, after) for group in groups.values()]

    def _check(self, op: Op) -> str:
        # A routine that has succeeded has had its effect, so its check cannot be made to fail.
        source = op.args[0].args[0] if op.args[0].args else op
        holds, witness, *_ = *map(self._value, op.args), "null"
        self._require(op, holds, witness, is_forced=not source.writes)
        return ""

    def _has_room(self, _: Op) -> str:
        limit = self._let(
            f"load ptr, ptr {self._at('%run', 'run.stack_limit')}, !invariant.load !2"
        )
        tests = self._let(f"icmp ugt ptr %spill, {limit}"), self._let("icmp sgt i64 %left, 0")
        return self._let(f"and i1 {', '.join(tests)}")

    def _invoke(self, op: Op) -> str:
        (link, *words), (machines, depth) = op.args, op.detail
        code, table = f"@{ENTRY}", "%table"
        if link.known != 0:  # Otherwise it calls itself.
            address = self._value(link)
            code, table = (self._let(f"load ptr, ptr {self._at(address, x)}") for x in (0, 8))
        left = self._let(f"sub i64 %left, {depth}")
        arguments = "".join(f", {self._typed(each)}" for each in words)
        whole = struct_of(machines)
        results = self._let(
            f"call fastcc {whole} {code}(ptr %run, ptr {table}, i64 {left}{arguments})"
        )
        self._require(op, self._let(f"extractvalue {whole} {results}, 0"))
        return results

    def _part(self, op: Op) -> str:
        whole = f"{struct_of(op.args[0].detail[0])} {op.args[0].text}"
        return self._let(f"extractvalue {whole}, {op.detail + 1}")

    def _buffer(self, op: Op) -> str:
        room = self._fresh()
        self._allocas.append(f"{room} = alloca [{op.detail or len(op.args)} x i64]")
        self._spill(op.args, room)
        return room

    def _plain(self, op: Op) -> str:
        name, arguments = op.name, op.args
        if name in ("after", "here"):
            return self._value(arguments[0])
        if name in ("proved", "barrier"):
            return ""
        typed = list(map(self._typed, arguments))
        if name == "call":
            is_pure = not op.reads and not op.writes and all(x.type != "ptr" for x in arguments)
            attributes = PURE if is_pure else "nounwind"
            if op.detail in ("exp", "log"):  # LLVM folds these with this process's own C library.
                return self._external(f"llvm.{op.detail}.f64", op.type, *typed)
            return self._external(PREFIX + op.detail, op.type, *typed, attributes=attributes)
        if name == "intrinsic":
            return self._external(
                f"llvm.{op.detail}.{SUFFIXES.get(op.type, op.type)}", op.type, *typed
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
        if name in CASTS:
            return self._let(f"{name} {typed[0]} to {op.type}")
        if name in ("select", "fneg"):
            return self._let(f"{name} {', '.join(typed)}")
        flags = f" {op.detail}" if op.detail in ("nsw", "reassoc") else ""
        return self._let(f"{name}{flags} {typed[0]}, {typed[1].split()[1]}")
