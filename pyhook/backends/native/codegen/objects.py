"""Lowers the operations that know how CPython lays out and counts objects."""

from __future__ import annotations

import sys

from .._runtime import OFFSETS
from ..ir.graph import Op
from .writer import PREFIX, Writer

_COUNT = "i64" if sys.version_info < (3, 12) else "i32"


class ObjectWriter(Writer):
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

        if op.detail == "short":
            self._require(op, is_small)
            return small()
        return self._either(is_small, "i64", small, wide)

    def _store_atom(self, slot: str, atom: str) -> str:
        return self._external(PREFIX + "store_atom", "i64", f"ptr {slot}", f"ptr {atom}")

    def _old_value(self, slot: str, cls: str, relation: str) -> tuple[str, str, str]:
        """It, its count, and whether it has the class and a count in this relation to one."""
        old = self._let(f"load ptr, ptr {slot}")
        count = self._let(f"load {_COUNT}, ptr {old}")
        actual = self._let(f"load ptr, ptr {self._at(old, 'object.type')}")
        is_related = self._let(f"icmp {relation} {_COUNT} {count}, 1")
        has_class = self._let(f"icmp eq ptr {actual}, {cls}")
        return old, count, self._let(f"and i1 {is_related}, {has_class}")

    def _store_float(self, op: Op) -> str:
        """Changes a float in place, if the slot has the only reference to it."""
        slot, number, cls = map(self._value, op.args)
        old, _, fits = self._old_value(slot, cls, "eq")

        def in_place() -> str:
            self._lines.append(f"store double {number}, ptr {self._at(old, 'object.end')}")
            return "1"

        def replace() -> str:
            box = self._external(PREFIX + "box_float", "ptr", "ptr %run", f"double {number}")
            return self._store_atom(slot, box)

        return self._either(fits, "i64", in_place, replace)

    def _store_shared(self, op: Op) -> str:
        """Replaces an atom of the same class, if something else keeps that alive."""
        slot, atom, cls = map(self._value, op.args)
        old, count, fits = self._old_value(slot, cls, "ne")

        def in_place() -> str:
            self._lines.append(f"store ptr {atom}, ptr {slot}")
            self._count_reference(old, count, "sub")
            return "1"

        def replace() -> str:
            return self._store_atom(slot, atom)

        return self._either(fits, "i64", in_place, replace)

    def _store_int(self, op: Op) -> str:
        """Puts one of the ints that CPython shares in the place of another int that lives on."""
        slot, number, cls, zero = map(self._value, op.args)
        old, count, fits = self._old_value(slot, cls, "ne")
        is_shared = self._let(f"icmp ule i64 {self._let(f'add i64 {number}, 5')}, 261")
        holds = self._let(f"and i1 {is_shared}, {fits}")

        def in_place() -> str:
            new = self._let(f"getelementptr [{OFFSETS['int.end']} x i8], ptr {zero}, i64 {number}")
            self._lines.append(f"store ptr {new}, ptr {slot}")
            self._count_reference(old, count, "sub")
            if _COUNT == "i64":  # From 3.12, these are immortal.
                self._count_reference(new, self._let(f"load i64, ptr {new}"), "add")
            return "1"

        def replace() -> str:
            return self._external(PREFIX + "store_int", "i64", f"ptr {slot}", f"i64 {number}")

        return self._either(holds, "i64", in_place, replace)

    def _count_reference(self, pointer: str, count: str, change: str) -> None:
        step = "1"
        if _COUNT == "i32":  # From 3.12, a negative count marks an immortal object.
            step = self._let(f"zext i1 {self._let(f'icmp sge i32 {count}, 0')} to i32")
        changed = self._let(f"{change} {_COUNT} {count}, {step}")
        self._lines.append(f"store {_COUNT} {changed}, ptr {pointer}")

    def _incref(self, op: Op) -> str:
        pointer = self._value(op.args[0])

        def count() -> str:
            self._count_reference(pointer, self._let(f"load {_COUNT}, ptr {pointer}"), "add")
            return pointer

        if op.detail is None:
            return count()
        return self._either(self._let(f"icmp ne ptr {pointer}, null"), "ptr", count, "null")

    def _release(self, op: Op) -> str:
        """False if that leaves a finaliser to be run."""
        pointer = self._value(op.args[0])

        def release() -> str:
            count = self._let(f"load {_COUNT}, ptr {pointer}")

            def decrease() -> str:
                self._count_reference(pointer, count, "sub")
                return "1"

            def destroy() -> str:
                return self._external(PREFIX + "destroy", "i1", "ptr %run", f"ptr {pointer}")

            return self._either(self._let(f"icmp ne {_COUNT} {count}, 1"), "i1", decrease, destroy)

        if op.detail is None:
            return release()
        return self._either(self._let(f"icmp ne ptr {pointer}, null"), "i1", release, "1")

    def _inline_values(self, op: Op) -> str:
        """Where an instance keeps its attributes, or null if it has a dict of its own."""
        pointer = self._value(op.args[0])
        if sys.version_info < (3, 12):
            return self._let(f"load ptr, ptr {self._at(pointer, -32)}")
        word = self._let(f"load ptr, ptr {self._at(pointer, -24)}")
        if sys.version_info < (3, 13):
            is_inline = self._let(f"trunc i64 {self._let(f'ptrtoint ptr {word} to i64')} to i1")
            return self._let(f"select i1 {is_inline}, ptr {self._at(word, 1)}, ptr null")
        valid = self._let(f"load i8, ptr {self._at(pointer, OFFSETS['object.end'] + 3)}")
        tests = self._let(f"icmp eq ptr {word}, null"), self._let(f"icmp ne i8 {valid}, 0")
        values = self._at(pointer, OFFSETS["object.end"] + 8)
        return self._let(
            f"select i1 {self._let(f'and i1 {tests[0]}, {tests[1]}')}, ptr {values}, ptr null"
        )

    def _values_anywhere(self, op: Op) -> str:
        inline = self._inline_values(op)

        def in_dict() -> str:
            return self._external(PREFIX + "values_in_dict", "ptr", *map(self._typed, op.args))

        return self._either(self._let(f"icmp ne ptr {inline}, null"), "ptr", inline, in_dict)

    def _store_each(self, op: Op) -> str:
        pointer, base = map(self._value, op.args)
        for distance in op.detail:
            self._lines.append(f"store ptr {pointer}, ptr {self._at(base, distance)}")
        return ""

    def _namespace_keys(self, op: Op) -> str:
        """It exits unless all that the record assumes of them holds."""
        record, space = map(self._value, op.args)
        keys = self._let(f"load ptr, ptr {self._at(space, 'dict.keys')}")
        version = self._let(f"load i32, ptr {self._at(keys, 'keys.version')}")
        actual, known = (
            self._let(f"zext i32 {version} to i64"),
            self._let(f"load i64, ptr {record}"),
        )

        def check_again() -> str:
            return self._external(PREFIX + "check_namespace_again", "i1", f"ptr {record}")

        is_same = self._let(f"icmp eq i64 {actual}, {known}")
        self._require_unless(op, is_same, check_again, space)
        return keys

    def _class_holds(self, op: Op) -> str:
        """It exits unless all the facts hold. The record is a `ClassRecord`."""
        record = self._value(op.args[0])
        cls, version, names, place = (
            self._let(f"load {machine}, ptr {self._at(record, 8 * index)}")
            for machine, index in (("ptr", 0), ("i64", 2), ("i64", 3), ("ptr", 4))
        )
        tag = self._let(f"load i32, ptr {self._at(cls, 'type.version')}")
        changes = (
            self._let(f"xor i64 {version}, {self._let(f'zext i32 {tag} to i64')}"),
            self._let(f"xor i64 {names}, {self._let(f'load i64, ptr {place}')}"),
        )
        is_same = self._let(f"icmp eq i64 {self._let(f'or i64 {changes[0]}, {changes[1]}')}, 0")

        def check_again() -> str:
            arguments = PREFIX + "check_class_again", "i1", f"ptr {record}"
            return self._external(*arguments, attributes="nounwind cold")

        self._require_unless(op, is_same, check_again, cls)
        return ""

    def _fill(self, op: Op) -> str:
        """Puts None in a slot that is empty."""
        operands = list(map(self._typed, op.args))

        def fill() -> str:
            self._external(PREFIX + "fill_slot", "void", *operands, attributes="nounwind cold")
            return "1"

        old = self._let(f"load ptr, {operands[0]}")
        return self._either(self._let(f"icmp ne ptr {old}, null"), "i1", "1", fill)

    def _untag(self, op: Op) -> str:
        if sys.version_info < (3, 14):
            return self._value(op.args[0])
        return self._external("llvm.ptrmask.p0.i64", "ptr", self._typed(op.args[0]), "i64 -2")
