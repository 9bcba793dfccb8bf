"""The list in which `f(first, *rest)` gathers its arguments. No program can see it."""

from __future__ import annotations

from typing import Any

from ..specialise import boxing
from ..specialise.builder import Builder
from ..specialise.forms import GATHERED
from ..specialise.registry import INSTRUCTIONS, instruction
from ..specialise.values import NULL, Boxed, Value, Virtual, guesses_for, has_iterator, is_virtual

_MOST_ITEMS = 8


@instruction("BUILD_LIST")
def _start(b: Builder, *items: Value) -> Value | None:
    taker = b.frame.script.taker_of(b.frame.index)
    is_fit = taker and taker.name == "LIST_TO_TUPLE" and not any(map(has_iterator, items))
    return Virtual("list", *items, detail=GATHERED) if is_fit else None


def _items_of(b: Builder, source: Value) -> tuple[Value, ...] | None:
    if is_virtual(source, "tuple"):
        return source.children()
    guess, *others = guesses_for(source) or [None]
    if type(source) is not Boxed or guess is None or others or guess.cls is not tuple:
        return None
    if guess.detail is None or guess.detail > _MOST_ITEMS:
        return None
    pointer = b.narrow(source, tuple)
    is_as_long = b.binary("icmp eq", b.load("i64", pointer, "object.size"), guess.detail)
    first = b.offset(b.after(b.check(is_as_long, "length"), pointer), "tuple.items")
    return tuple(
        b.boxed(b.load("ptr", first, 8 * index), guess.part(index), index, is_safe=True)
        for index in range(guess.detail)
    )


@instruction("LIST_APPEND", "LIST_EXTEND")
def _add(b: Builder, target: Value, *rest: Value) -> Any:
    if not is_virtual(target, "list"):
        return None
    added = rest[-1:] if b.step.name == "LIST_APPEND" else b.attempt(_items_of, b, rest[-1])
    if added is None or has_iterator(rest[-1]):
        boxing.escape(b, target)
        return b.first_of(INSTRUCTIONS[b.step.kind], *b.operands)
    boxing.replace(b, target, Virtual("list", *target.children(), *added, detail=GATHERED))
    return NULL


@instruction("LIST_TO_TUPLE")
def _finish(b: Builder, source: Value) -> Value | None:
    return Virtual("tuple", *source.children()) if is_virtual(source, "list") else None
