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
        """Takes the base, the exponent, an estimate, and the tests under which that is right."""
        operands, estimate = [self._typed(each) for each in op.args[:2]], self._value(op.args[2])
        rare, done = self._fresh("b"), self._fresh("b")
        for test in map(self._value, op.args[3:]):
            onward = self._fresh("b")
            self._lines.append(f"br i1 {test}, label %{onward}, label %{rare}{LIKELY}")
            self._start(onward)
        self._lines.append(f"br label %{done}")
        self._start(rare)
        exact = self._external(PREFIX + "pow", "double", *operands, attributes=PURE)
        self._lines.append(f"br label %{done}")
        self._start(done)
        return self._let(f"phi double [{estimate}, %{onward}], [{exact}, %{rare}]")

    def _finite(self, op: Op) -> str:
        """By its bits, which raises no flag."""
        machine = op.args[0].type
        word = f"i{bits_of(machine)}"
        bits = self._let(f"bitcast {self._typed(op.args[0])} to {word}")
        limit = -(1 << (53 if machine == "double" else 24))
        return self._let(f"icmp ult {word} {self._let(f'shl {word} {bits}, 1')}, {limit}")
