"""Lowers polls, and what else has to know whether the GIL is held."""

from __future__ import annotations

from ..ir.graph import Op
from .objects import ObjectWriter
from .writer import PREFIX

_COUNTS = 4  # operands of a poll in a stretch, before the words that it borrows


class StretchWriter(ObjectWriter):
    _may_lack_gil = False

    def _poll(self, op: Op) -> str:
        """Only one in a stretch has operands."""
        field = self._at("%run", "run.alarm" if op.args else "run.breaker")
        flag = self._let(f"load volatile i8, ptr {self._let(f'load ptr, ptr {field}')}")
        is_quiet = self._let(f"icmp eq i8 {flag}, 0")
        if not op.args:
            return is_quiet
        self._may_lack_gil = True

        def ask() -> str:
            room = self._fresh()
            self._allocas.append(f"{room} = alloca [{len(op.args) - _COUNTS} x i64]")
            self._spill(op.args[_COUNTS:], room)
            operands = "ptr %run", *map(self._typed, op.args[:_COUNTS]), f"ptr {room}"
            return self._external(PREFIX + "go_on", "i1", *operands, attributes="nounwind cold")

        return self._either(is_quiet, "i1", "1", ask)

    def _count_in_stretch(self, op: Op) -> str:
        """An "incref" or a "release". Without the GIL, it waits for the exit."""
        name, detail = op.detail
        plain, is_new = Op(name, op.type, op.args, detail), name == "incref"

        def put_off() -> str:
            pointer, change = self._value(op.args[0]), f"i64 {1 if is_new else -1}"
            self._external(PREFIX + "count_later", "void", "ptr %run", f"ptr {pointer}", change)
            return pointer if is_new else "1"

        stretch = self._let(f"load ptr, ptr {self._at('%run', 'run.stretch')}")
        count = self._incref if is_new else self._release
        has_gil = self._let(f"icmp eq ptr {stretch}, null")
        return self._either(has_gil, op.type, lambda: count(plain), put_off)
