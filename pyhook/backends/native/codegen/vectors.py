"""Writes the loops of a fused whole-array operation in explicit vector form.

src/native/tiles.cpp calls them. They need none of LLVM's passes, so they compile quickly.
"""

from __future__ import annotations

import ctypes
import functools
import os
import platform
from collections.abc import Callable, Sequence

from .. import _runtime
from ..ir.emitter import bits_of
from ..ir.graph import Function, Op
from ..ir.types import numpy
from ..ir.vectors import Formula
from .lowering import CASTS, ENTRY
from .machine_code import MachineCode
from .writer import PREFIX, SUFFIXES, Shared, Writer

_STRICT, _ROUNDING = 'metadata !"fpexcept.strict"', 'metadata !"round.tonearest"'
_INSTRUCTION_SETS = {64: "e", 32: "d", 16: "b"}  # by bytes, in the names of libmvec's functions
_SLOT = 24  # bytes: an address, the stride of the rows, and a mask for the index


@functools.cache
def vector_bytes() -> int:
    has = numpy()._core._multiarray_umath.__cpu_features__.get
    if all(has(f"AVX512{each}") for each in ("F", "BW", "DQ", "VL")):
        return 64
    return 32 if has("AVX2") and has("FMA3") else 16


@functools.cache
def _has_numpys_routines() -> bool:
    return _runtime.find_vector_math(os.fsencode(numpy()._core._multiarray_umath.__file__))


def _fastest_routine(name: str, machine: str, operands: int, lanes: int) -> str:
    """For these two, libmvec gathers from tables, which is slow on AMD processors."""
    is_numpys = name in ("exp", "pow") and (machine, lanes) == ("double", 8)
    if is_numpys and _has_numpys_routines():
        return f"{PREFIX}numpy_{name}"
    return _routine(name, machine, operands, lanes)


def _routine(name: str, machine: str, operands: int, lanes: int) -> str:
    letter = _INSTRUCTION_SETS[lanes * bits_of(machine) // 8]
    return f"_ZGV{letter}N{lanes}{'v' * operands}_{name}{'f' * (machine == 'float')}"


@functools.cache
def has_routine(name: str, operands: int) -> bool:
    """Whether glibc's libmvec has this function for the processor at hand."""
    if platform.machine() != "x86_64" or vector_bytes() < 32:
        return False
    try:
        library = ctypes.CDLL("libmvec.so.1", os.RTLD_GLOBAL)
    except OSError:
        return False
    return hasattr(library, _routine(name, "double", operands, vector_bytes() // 8))


def lanes_of(formula: Formula) -> int:
    values = *formula.ops, *(value for _, value in formula.stores)
    return vector_bytes() * 8 // max(8, *(bits_of(op.type) for op in values))


@functools.lru_cache(512)
def _compiled(text: str) -> MachineCode:
    return MachineCode(text, 1)


def link(
    formulas: dict[int, Formula], functions: list[Function], table: list[int], kept: list[object]
) -> None:
    """Gives each plan in the table its loop along rows and that across them, if it needs them."""
    ops = (op for each in functions if formulas for block in each.blocks() for op in block.ops)
    used = {each.detail for op in ops for each in op.args if each.name == "table"}
    for index in used.intersection(formulas):
        formula = formulas[index]
        for is_across in [False] * (not formula.is_whole) + [True] * bool(formula.fold):
            code = _compiled(_LoopWriter(formula, is_across).write())
            table[index + is_across] = code.address
            kept.append(code)


class _LoopWriter(Writer):
    def __init__(self, formula: Formula, is_across: bool) -> None:
        super().__init__(Shared(False), Function(ENTRY))
        self._formula, self._is_across, self._lanes = formula, is_across, lanes_of(formula)
        self._texts: dict[Op, str] = {}
        self._rows: dict[int, str] = {}  # for each slot, the address of the row
        self._masks: dict[int, str] = {}
        self._index, self._active = "", ""  # The second is set in a row's last, partial vector.

    def _vector(self, machine: str) -> str:
        return f"<{self._lanes} x {machine}>"

    def _suffix(self, machine: str) -> str:
        return f"v{self._lanes}{SUFFIXES.get(machine, machine)}"

    def _whole(self, op: Op) -> str:
        text = f"splat ({self._typed(op)})" if op.name == "const" else self._texts[op]
        return f"{self._vector(op.type)} {text}"

    def _intrinsic(self, name: str, result: str, *arguments: str, flags: str = "") -> str:
        """LLVM declares it from its use."""
        text = f"call {flags} {result} @llvm.{name}({', '.join(arguments)})"
        return self._result_of(text, result)

    def _splat(self, machine: str, scalar: str) -> str:
        kind = self._vector(machine)
        first = self._let(f"insertelement {kind} poison, {machine} {scalar}, i64 0")
        zeros = f"{self._vector('i32')} zeroinitializer"
        return self._let(f"shufflevector {kind} {first}, {kind} poison, {zeros}")

    def _address(self, slot: int, machine: str) -> str:
        index = self._index
        if slot in self._masks:
            index = self._let(f"and i64 {index}, {self._masks[slot]}")
        return self._let(f"getelementptr {machine}, ptr {self._rows[slot]}, i64 {index}")

    def _load(self, slot: int, machine: str) -> str:
        """The unused lanes repeat the first, so that they raise no error of their own."""
        kind, at = self._vector(machine), self._address(slot, machine)
        if not self._active:
            return self._let(f"load {kind}, ptr {at}, align 1")
        first = self._splat(machine, self._let(f"load {machine}, ptr {at}, align 1"))
        name = f"masked.load.{self._suffix(machine)}.p0"
        return self._intrinsic(name, kind, f"ptr {at}", "i32 1", self._active, f"{kind} {first}")

    def _store(self, slot: int, machine: str, value: str) -> None:
        at = self._address(slot, machine)
        if not self._active:
            self._lines.append(f"store {value}, ptr {at}, align 1")
            return
        name = f"masked.store.{self._suffix(machine)}.p0"
        self._intrinsic(name, "void", value, f"ptr {at}", "i32 1", self._active)

    def _shuffle(self, one: str, other: str, lanes: Sequence[int]) -> str:
        places = ", ".join(f"i32 {each}" for each in lanes)
        return self._let(f"shufflevector {one}, {other}, <{len(lanes)} x i32> <{places}>")

    def _pairs(self, slot: int, machine: str) -> tuple[str, str, str]:
        """For complex elements: their type as a vector of parts, their address, and its suffix."""
        count = 2 * self._lanes
        at = self._address(slot, f"[2 x {machine}]")
        return f"<{count} x {machine}>", at, f"v{count}{SUFFIXES[machine]}.p0"

    def _load_half(self, slot: int, place: int, machine: str) -> str:
        (kind, at, suffix), count = self._pairs(slot, machine), 2 * self._lanes
        if not self._active:
            both = self._let(f"load {kind}, ptr {at}, align 1")
            return self._shuffle(f"{kind} {both}", f"{kind} poison", range(place, count, 2))
        rest = "i32 1", f"<{count} x i1> %active_pairs", f"{kind} zeroinitializer"
        both = self._intrinsic(f"masked.load.{suffix}", kind, f"ptr {at}", *rest)
        choices = (
            f"{self._vector(machine)} {self._shuffle(f'{kind} {both}', f'{kind} poison', lanes)}"
            for lanes in (range(place, count, 2), [place] * self._lanes)
        )
        return self._let(f"select {self._active}, {', '.join(choices)}")

    def _store_pairs(self, slot: int, real: Op, imaginary: Op) -> None:
        (kind, at, suffix), count = self._pairs(slot, real.type), 2 * self._lanes
        lanes = [each // 2 + each % 2 * self._lanes for each in range(count)]
        both = f"{kind} {self._shuffle(self._whole(real), self._whole(imaginary), lanes)}"
        if self._active:
            rest = "i32 1", f"<{count} x i1> %active_pairs"
            self._intrinsic(f"masked.store.{suffix}", "void", both, f"ptr {at}", *rest)
        else:
            self._lines.append(f"store {both}, ptr {at}, align 1")

    def _operation(self, op: Op) -> str:
        """Strict forms raise just the errors that the operation has, as NumPy's loops do."""
        name, kind, typed = op.name, self._vector(op.type), list(map(self._whole, op.args))
        if name == "element":
            return self._load(op.detail, op.type)
        if name == "half":
            return self._load_half(op.detail[0], op.detail[1], op.type)
        source, strict = op.args[0].type, "experimental.constrained"
        if name in ("fadd", "fsub", "fmul", "fdiv") or op.detail in ("sqrt", "fma"):
            full = f"{strict}.{op.detail or name}.{self._suffix(source)}"
            return self._intrinsic(full, kind, *typed, _ROUNDING, _STRICT)
        if name == "fptrunc":
            full = f"{strict}.{name}.{self._suffix(op.type)}.{self._suffix(source)}"
            return self._intrinsic(full, kind, *typed, _ROUNDING, _STRICT)
        if name.startswith("fcmp"):
            test = f'metadata !"{name.split()[1]}"'
            full = f"{strict}.fcmp.{self._suffix(source)}"
            return self._intrinsic(full, kind, *typed, test, _STRICT)
        if name == "intrinsic":
            return self._intrinsic(f"{op.detail}.{self._suffix(source)}", kind, *typed)
        if name == "finite":
            return self._intrinsic(f"is.fpclass.{self._suffix(source)}", kind, *typed, "i32 504")
        if name == "call":
            routine = _fastest_routine(op.detail, source, len(typed), self._lanes)
            declaration = f"declare {kind} @{routine}({', '.join([kind] * len(typed))})"
            self._module.declarations[routine] = f"{declaration} nounwind nonlazybind"
            return self._let(f"call {kind} @{routine}({', '.join(typed)})")
        if name == "gather":
            pointers = self._vector("ptr")
            places = f"{pointers} {self._let(f'inttoptr {typed[0]} to {pointers}')}"
            rest = "i32 1", f"{self._vector('i1')} splat (i1 true)", f"{kind} poison"
            full = f"masked.gather.{self._suffix(op.type)}.v{self._lanes}p0"
            return self._intrinsic(full, kind, places, *rest)
        if name == "each lane":
            return self._lane_by_lane(op.detail, op.type, typed[0])
        if name in CASTS:
            return self._let(f"{name} {typed[0]} to {kind}")
        if name in ("select", "fneg"):
            return self._let(f"{name} {', '.join(typed)}")
        return self._let(f"{name} {typed[0]}, {typed[1].partition('> ')[2]}")

    def _lane_by_lane(self, name: str, machine: str, operand: str) -> str:
        """For a function that no vector library has."""
        result = "poison"
        for lane in range(self._lanes):
            part = self._let(f"extractelement {operand}, i64 {lane}")
            part = self._let(f"fpext float {part} to double") if machine == "float" else part
            part = self._external(PREFIX + name, "double", f"double {part}")
            part = self._let(f"fptrunc double {part} to float") if machine == "float" else part
            vector = f"{self._vector(machine)} {result}"
            result = self._let(f"insertelement {vector}, {machine} {part}, i64 {lane}")
        return result

    def _fold(self, machine: str, one: str, other: str) -> str:
        assert self._formula.fold is not None
        name, kind = self._formula.fold.name, self._vector(machine)
        if name.endswith("add"):
            return self._let(f"{name} {kind} {one}, {other}")
        pair = f"{kind} {one}", f"{kind} {other}"
        if name[0] != "f":
            return self._intrinsic(f"{name}.{self._suffix(machine)}", kind, *pair)
        wins = self._let(f"fcmp {'olt' if name == 'fmin' else 'ogt'} {kind} {one}, {other}")
        return self._let(f"select {self._vector('i1')} {wins}, {', '.join(pair)}")

    def _totals(self) -> list[tuple[str, str]]:
        """The type and the start of each vector in which a row is folded."""
        fold = self._formula.fold
        if fold is None or not self._is_across:
            return []
        if fold.name == "fadd":  # Floats are added as doubles, and doubles with their errors.
            return [("double", "zeroinitializer")] * (1 + (fold.term.type == "double"))
        return [(fold.term.type, f"splat ({self._typed(fold.identity)})")]

    def _add_term(self, totals: list[str]) -> list[str]:
        fold = self._formula.fold
        assert fold is not None
        machine, term = fold.term.type, self._whole(fold.term).partition("> ")[2]
        if not self._is_across:
            folded = self._fold(machine, self._load(fold.slot, machine), term)
            self._store(fold.slot, machine, f"{self._vector(machine)} {folded}")
            return []
        if self._active:
            choices = self._whole(fold.term), self._whole(fold.identity)
            term = self._let(f"select {self._active}, {', '.join(choices)}")
        if fold.name != "fadd":
            return [self._fold(machine, totals[0], term)]
        kind = self._vector("double")
        if machine == "float":
            wide = self._let(f"fpext {self._vector(machine)} {term} to {kind}")
            return [self._fold("double", totals[0], wide)]

        def minus(one: str, other: str) -> str:
            return self._let(f"fsub {kind} {one}, {other}")

        total = self._fold(machine, totals[0], term)
        taken = minus(total, totals[0])
        lost = self._fold(machine, minus(totals[0], minus(total, taken)), minus(term, taken))
        return [total, self._fold(machine, totals[1], lost)]

    def _finish_row(self, totals: list[str]) -> None:
        fold, machine = self._formula.fold, self._totals()[0][0]
        assert fold is not None
        kind, total = self._vector(machine), totals[0]
        if totals[1:]:  # The error of an infinite sum is a NaN.
            name, tests = f"is.fpclass.{self._suffix(machine)}", self._vector("i1")
            is_finite = self._intrinsic(name, tests, f"{kind} {total}", "i32 504")
            exact = self._fold(machine, *totals)
            total = self._let(f"select {tests} {is_finite}, {kind} {exact}, {kind} {total}")
        start = ["double -0.0"] * (fold.name == "fadd")
        flags = {"fadd": "reassoc", "fmin": "nnan", "fmax": "nnan"}.get(fold.name, "")
        name = f"vector.reduce.{fold.name}.{self._suffix(machine)}"
        result = self._intrinsic(name, machine, *start, f"{kind} {total}", flags=flags)
        self._lines.append(f"store {machine} {result}, ptr {self._rows[fold.slot]}")

    def _body(self, doubt: str, totals: list[str]) -> list[str]:
        formula = self._formula
        for op in formula.ops:
            if op.name != "number":
                self._texts[op] = self._operation(op)
        for slot, value in formula.stores:
            if value.name == "complex":
                self._store_pairs(slot, *value.args)
            else:
                self._store(slot, value.type, self._whole(value))
        doubt = self._let(f"or {self._whole(formula.doubt)}, {doubt}")
        return [doubt, *(self._add_term(totals) if formula.fold else ())]

    def _repeat(
        self,
        end: str,
        step: int,
        carried: list[tuple[str, str]],
        turn: Callable[[str, list[str]], list[str]],
    ) -> list[str]:
        """What is carried comes with its type, and is given as it is after the loop."""
        before, (header, body, done) = self._label, (self._fresh("b") for _ in range(3))
        carried = [("i64", "0"), *carried]
        index, *rest = names = [self._fresh() for _ in carried]
        self._lines.append(f"br label %{header}")
        self._start(header)
        place = len(self._lines)
        goes_on = self._let(f"icmp ult i64 {index}, {end}")
        self._lines.append(f"br i1 {goes_on}, label %{body}, label %{done}")
        self._start(body)
        results = [*turn(index, rest)]
        results.insert(0, self._let(f"add nuw i64 {index}, {step}"))
        self._lines.append(f"br label %{header}")
        self._lines[place:place] = [
            f"{name} = phi {kind} [{start}, %{before}], [{result}, %{self._label}]"
            for name, (kind, start), result in zip(names, carried, results, strict=True)
        ]
        self._start(done)
        return rest

    def _row(self, row: str, outer: list[str]) -> list[str]:
        for slot in range(self._formula.slots):
            data = self._let(f"load ptr, ptr {self._at('%slots', _SLOT * slot)}")
            stride = self._let(f"load i64, ptr {self._at('%slots', _SLOT * slot + 8)}")
            distance = self._let(f"mul i64 {row}, {stride}")
            self._rows[slot] = self._let(f"getelementptr i8, ptr {data}, i64 {distance}")
        carried = [(self._vector(x), start) for x, start in (("i1", outer[0]), *self._totals())]

        def turn(index: str, values: list[str]) -> list[str]:
            self._index, self._active = index, ""
            return self._body(values[0], values[1:])

        values = self._repeat("%full", self._lanes, carried, turn)
        before, tail, done = self._label, self._fresh("b"), self._fresh("b")
        self._lines.append(f"br i1 %has_rest, label %{tail}, label %{done}")
        self._start(tail)
        self._index, self._active = "%full", f"{self._vector('i1')} %active"
        last = self._body(values[0], values[1:])
        self._lines.append(f"br label %{done}")
        self._start(done)
        doubt, *totals = (
            self._let(f"phi {kind} [{one}, %{before}], [{other}, %{tail}]")
            for (kind, _), one, other in zip(carried, values, last, strict=True)
        )
        if totals:
            self._finish_row(totals)
        return [doubt]

    def write(self) -> str:
        formula, lanes, tests = self._formula, self._lanes, self._vector("i1")
        self._start("start")
        self._lines += [
            f"%full = and i64 %count, {-lanes}",
            "%has_rest = icmp ne i64 %full, %count",
        ]
        # LLVM 22 would widen a mask that comes from a comparison with lanes that are set.
        rest = self._let("sub i64 %count, %full")
        for name, parts in ("%active", 1), ("%active_pairs", 2):
            if (count := parts * lanes) <= 64:
                bit = self._let(f"shl i64 1, {self._let(f'mul i64 {rest}, {parts}')}")
                bits = self._let(f"sub i64 {bit}, 1")
                bits = self._let(f"trunc i64 {bits} to i{count}") if count < 64 else bits
                self._lines.append(f"{name} = bitcast i{count} {bits} to <{count} x i1>")
        for op in formula.ops:
            if op.name == "number":
                scalar = self._let(f"load {op.type}, ptr {self._at('%numbers', 8 * op.detail)}")
                self._texts[op] = self._splat(op.type, scalar)
        for slot in formula.repeating:
            self._masks[slot] = self._let(f"load i64, ptr {self._at('%slots', _SLOT * slot + 16)}")
        (doubt,) = self._repeat("%rows", 1, [(tests, "zeroinitializer")], self._row)
        found = self._intrinsic(f"vector.reduce.or.v{lanes}i1", "i1", f"{tests} {doubt}")
        self._lines.append(f"ret i64 {self._let(f'zext i1 {found} to i64')}")
        head = f"define i64 @{ENTRY}(ptr noalias %slots, ptr %numbers, i64 %rows, i64 %count)"
        lines = head + " nounwind strictfp {", *self._lines, "}"
        return "\n".join([*lines, *self._module.declarations.values()])
