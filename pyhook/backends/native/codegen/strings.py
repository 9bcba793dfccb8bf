"""Lowers the operations that know how CPython lays out a string."""

from __future__ import annotations

from .._runtime import OFFSETS
from ..ir.graph import Op
from .writer import PREFIX, Writer

_KIND_SHIFT, _COMPACT, _ASCII = 2, 32, 64  # in the first byte of the state


class StringWriter(Writer):
    def _character(self, op: Op) -> str:
        """Reads the four bytes that end with it, so that no width needs a branch."""
        text, state, index = map(self._value, op.args)
        flags = self._let(f"zext i8 {state} to i64")

        def has(flag: int) -> str:
            return self._let(f"icmp ne i64 {self._let(f'and i64 {flags}, {flag}')}, 0")

        self._require(op, has(_COMPACT))
        width = self._let(f"and i64 {self._let(f'lshr i64 {flags}, {_KIND_SHIFT}')}, 7")
        starts = (f"i64 {OFFSETS[f'str.{each}_items'] - 4}" for each in ("ascii", "other"))
        start = self._let(f"select i1 {has(_ASCII)}, {', '.join(starts)}")
        for distance in f"add i64 {start}, {width}", f"mul i64 {index}, {width}":
            text = self._let(f"getelementptr i8, ptr {text}, i64 {self._let(distance)}")
        word = self._let(f"zext i32 {self._let(f'load i32, ptr {text}, align 1')} to i64")
        spare = self._let(f"sub i64 32, {self._let(f'shl i64 {width}, 3')}")
        return self._let(f"lshr i64 {word}, {spare}")

    def _same_text(self, op: Op) -> str:
        left, right = map(self._value, op.args)
        sizes = [self._let(f"load i64, ptr {self._at(each, 'str.size')}") for each in (left, right)]
        is_same = self._let(f"icmp eq ptr {left}, {right}")
        differ = self._let(f"icmp ne i64 {', '.join(sizes)}")

        def compare() -> str:
            return self._external(PREFIX + "text_equal", "i1", f"ptr {left}", f"ptr {right}")

        return self._either(self._let(f"or i1 {is_same}, {differ}"), "i1", is_same, compare)
