"""Lowers the operations on numbers that take more than one instruction."""

from __future__ import annotations

from ..ir.emitter import bits_of
from ..ir.graph import Op
from .writer import LIKELY, PREFIX, PURE, Writer


class NumberWriter(Writer):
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

    def _or_pow(self, op: Op) -> str:
        """Takes the base, the exponent, an estimate, two bounds, and whether those hold."""
        estimate, low, high, is_tame = map(self._value, op.args[2:])
        rare, done = self._fresh("b"), self._fresh("b")
        for test in (is_tame, self._let(f"fcmp oeq double {low}, {high}")):
            onward = self._fresh("b")
            self._lines.append(f"br i1 {test}, label %{onward}, label %{rare}{LIKELY}")
            self._start(onward)
        # This spares the usual path the check on the result.
        self._external("llvm.assume", "void", f"i1 {self._is_finite('double', estimate)}")
        self._lines.append(f"br label %{done}")
        self._start(rare)
        operands = map(self._typed, op.args[:2])
        exact = self._external(PREFIX + "pow", "double", *operands, attributes=PURE)
        self._lines.append(f"br label %{done}")
        self._start(done)
        return self._let(f"phi double [{estimate}, %{onward}], [{exact}, %{rare}]")

    def _finite(self, op: Op) -> str:
        return self._is_finite(op.args[0].type, self._value(op.args[0]))

    def _is_finite(self, machine: str, value: str) -> str:
        """By its bits, which raises no flag."""
        word = f"i{bits_of(machine)}"
        bits = self._let(f"bitcast {machine} {value} to {word}")
        limit = -(1 << (53 if machine == "double" else 24))
        return self._let(f"icmp ult {word} {self._let(f'shl {word} {bits}, 1')}, {limit}")

    def _load_unless_kept(self, op: Op) -> str:
        """Takes the address, and a slot that holds an address and the value there."""
        pointer, slot = map(self._value, op.args)
        address = self._let(f"ptrtoint ptr {pointer} to i64")
        is_kept = self._let(f"icmp eq i64 {address}, {self._let(f'load i64, ptr {slot}')}")
        kept = self._let(f"load {op.type}, ptr {self._at(slot, 8)}")
        return self._either(
            is_kept,
            op.type,
            lambda: kept,
            lambda: self._let(f"load {op.type}, ptr {pointer}, align 1"),
        )

    def _call_at(self, op: Op) -> str:
        arguments = ", ".join(map(self._typed, op.args[1:]))
        text = f"call {op.type} {self._value(op.args[0])}({arguments}) nounwind"
        if op.type != "void":
            return self._let(text)
        self._lines.append(text)
        return ""

    def _lanes(self, op: Op) -> str:
        """Behind the fence, LLVM cannot take the vector apart again, and so works it out as one."""
        whole = "poison"
        for lane, each in enumerate(op.args):
            whole = self._let(f"insertelement {op.type} {whole}, {self._typed(each)}, i32 {lane}")
        name = f"llvm.arithmetic.fence.v{len(op.args)}f64"
        self._module.declarations[name] = f"declare {op.type} @{name}({op.type})"
        return self._let(f"call {op.type} @{name}({op.type} {whole})")

    def _pair(self, op: Op) -> str:
        """The same lane of two vectors."""
        lanes = f"<2 x i32> <i32 {op.detail}, i32 {op.detail + 4}>"
        return self._let(f"shufflevector {', '.join(map(self._typed, op.args))}, {lanes}")

    def _add_pairs(self, op: Op) -> str:
        return self._let(f"fadd {self._typed(op.args[0])}, {self._value(op.args[1])}")

    def _lane(self, op: Op) -> str:
        return self._let(f"extractelement {self._typed(op.args[0])}, i32 {op.detail}")
