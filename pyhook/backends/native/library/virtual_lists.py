"""Lists that are not allocated: that in which `f(first, *rest)` gathers its arguments, and one
that is written out for a function which only reads its items.
"""

from __future__ import annotations

from typing import Any

from ..specialise import boxing
from ..specialise.builder import Builder
from ..specialise.forms import GATHERED
from ..specialise.registry import INSTRUCTIONS, TAKE_ITEMS, instruction
from ..specialise.values import NULL, Boxed, Value, Virtual, guesses_for, has_iterator, is_virtual

_MOST_ITEMS, _MOST_CONSTANTS = 8, 16


def _is_only_read(b: Builder) -> bool:
    """Whether it goes to such a function, perhaps inside other lists or tuples."""
    script, taker = b.frame.script, b.step
    while taker.name in ("BUILD_LIST", "BUILD_TUPLE"):
        index = script.steps.index(taker)
        # A comprehension and an assignment expression begin with one of these.
        if script.steps[index + 1].name in ("SWAP", "COPY") or not (
            found := script.taker_of(index)
        ):
            return False
        taker = found
    first = script.variables + taker.depth - taker.pops
    callees = b.frame.slots[first : first + 2] if taker.name == "CALL" else []
    callee = next((each for each in callees if each is not NULL), NULL)
    return any(id(each.example) in TAKE_ITEMS for each in guesses_for(callee))


@instruction("BUILD_LIST")
def _start(b: Builder, *items: Value) -> Value | None:
    taker = b.frame.script.taker_of(b.frame.index)
    is_fit = (taker and taker.name == "LIST_TO_TUPLE") or _is_only_read(b)
    is_plain = not any(map(has_iterator, items))
    return Virtual("list", *items, detail=GATHERED) if is_fit and is_plain else None


def _items_of(b: Builder, source: Value) -> tuple[Value, ...] | None:
    if is_virtual(source, "tuple"):
        return source.children()
    known = getattr(source, "constant", None)
    if type(known) is tuple and len(known) <= _MOST_CONSTANTS:
        return tuple(map(b.constant, known))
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
