"""A value in registers, and its trip to and from 8-byte words in memory."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from llvmlite import ir

from .. import _kinds as k
from .._abi import ABI

Part = Any  # an LLVM value

BIT, BYTE, I32, WORD = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
F32, F64 = ir.FloatType(), ir.DoubleType()
WORDS = WORD.as_pointer()
TRUE, FALSE = BIT(1), BIT(0)


class Value(NamedTuple):
    kind: Any
    parts: tuple[Part, ...] = ()

    @property
    def part(self) -> Part:
        return self.parts[0]

    @property
    def known(self) -> Any:
        """The Python number that it is sure to be, or None."""
        is_known = isinstance(self.kind, k.Number) and len(self.parts) == 1
        return self.part.constant if is_known and isinstance(self.part, ir.Constant) else None

    @property
    def items(self) -> list[Value]:
        items, start = [], 0
        for kind in self.kind.items:
            items.append(Value(kind, self.parts[start : (start := start + k.width(kind))]))
        return items

    def is_group(self, *tags: str) -> bool:
        return isinstance(self.kind, k.Group) and self.kind.tag in tags

    def is_number(self, families: str = "biufc") -> bool:
        return isinstance(self.kind, k.Number) and self.kind.family in families


NONE = Value(k.NONE)


def group(tag: str, items: Iterable[Value], detail: object = None) -> Value:
    items = list(items)
    kind = k.Group(tag, tuple(item.kind for item in items), detail)
    return Value(kind, tuple(part for item in items for part in item.parts))


def integer(part: Part | int) -> Value:
    return Value(k.INT, (WORD(part) if isinstance(part, int) else part,))


def boolean(part: Part | bool) -> Value:
    return Value(k.BOOL, (BIT(int(part)) if isinstance(part, bool) else part,))


def constant(value: Any) -> Value:
    kind = k.NUMBERS.get(type(value))
    if type(value) is tuple:
        return group("tuple", map(constant, value))
    if type(value) is slice:
        return group("slice", map(constant, (value.start, value.stop, value.step)))
    if kind is None or (kind == k.INT and not -(2**63) <= value < 2**63):
        return Value(k.Constant(value))
    if kind.family == "c":
        return Value(kind, (F64(float(value.real)), F64(float(value.imag))))
    return Value(kind, (part_types(kind)[0](float(value) if kind.family == "f" else int(value)),))


def zeroed(kind: k.Kind) -> Value:
    return Value(kind, tuple(each(0) for each in part_types(kind)))


@functools.lru_cache(maxsize=1024)
def part_types(kind: k.Kind) -> tuple[Any, ...]:
    if isinstance(kind, k.Number):
        if kind.family in "fc":
            return (F32 if kind.bits == 32 else F64,) * k.width(kind)
        return (ir.IntType(kind.bits),)
    if isinstance(kind, k.Group):
        return tuple(each for item in kind.items for each in part_types(item))
    if isinstance(kind, k.Union):
        # A sum that starts as the int 0 then stays in a float register.
        rows = [part_types(option) for option in kind.options]
        columns = [[row[i] for row in rows if i < len(row)] for i in range(k.width(kind) - 1)]
        return (WORD, *(F64 if F64 in column else WORD for column in columns))
    return (WORD,) * k.width(kind)


def repack(builder: Any, part: Part, target: Any) -> Part:
    """The same low bits in another type."""
    if part.type == target:
        return part
    bits, wanted = _as_integer(part.type), _as_integer(target)
    part = builder.bitcast(part, bits)
    part = builder.zext(part, wanted) if bits.width < wanted.width else builder.trunc(part, wanted)
    return builder.bitcast(part, target)


def _as_integer(part_type: Any) -> Any:
    return WORD if part_type == F64 else I32 if part_type == F32 else part_type


def option_of(builder: Any, union: Value, kind: k.Kind) -> Value:
    """Valid only where the union's tag says that it holds this option."""
    pairs = zip(union.parts[1:], part_types(kind), strict=False)
    return Value(kind, tuple(repack(builder, part, target) for part, target in pairs))


def into_union(builder: Any, value: Value, union: k.Union) -> Value:
    types = part_types(union)[1:]
    parts = [repack(builder, *pair) for pair in zip(value.parts, types, strict=False)]
    padding = (each(0) for each in types[len(parts) :])
    return Value(union, (WORD(union.options.index(value.kind)), *parts, *padding))


def mark(access: Any, region: str | None) -> Any:
    """Tells LLVM that loads and stores in different regions never overlap."""
    if region is not None:
        module = access.module
        root = module.add_metadata(["pyhook"])
        node = module.add_metadata([region, root, WORD(0)])
        access.set_metadata("tbaa", module.add_metadata([node, node, WORD(0)]))
    return access


def load(builder: Any, kind: k.Kind, words: Part, region: str | None = None) -> Value:
    parts = []
    for index, target in enumerate(part_types(kind)):
        stored = F64 if target == F64 else WORD
        pointer = builder.bitcast(builder.gep(words, [WORD(index)]), stored.as_pointer())
        word = mark(builder.load(pointer), region)
        if isinstance(kind, k.Array) and 0 <= index - ABI.array_sizes < kind.rank:
            limit_size(word)
        parts.append(repack(builder, word, target))
    return Value(kind, tuple(parts))


def limit_size(loaded: Any) -> Any:
    """With this, LLVM drops the overflow checks of arithmetic on sizes."""
    loaded.set_metadata("range", loaded.module.add_metadata([WORD(0), WORD(2**63 - 1)]))
    return loaded


def store(builder: Any, value: Value, words: Part, region: str | None = None) -> None:
    for index, part in enumerate(value.parts):
        word = part if part.type == F64 else repack(builder, part, WORD)
        pointer = builder.bitcast(builder.gep(words, [WORD(index)]), word.type.as_pointer())
        mark(builder.store(word, pointer), region)


@functools.lru_cache(maxsize=1024)
def holds_references(kind: k.Kind) -> bool:
    return any(
        isinstance(each, (k.OpenList, k.Boxed)) or (isinstance(each, k.Array) and each.counted)
        for each in k.walk(kind)
    )
