"""Deques, by way of their own methods' code."""

from __future__ import annotations

from ..ir.graph import STRUCTURE, TABLES
from ..specialise import boxing
from ..specialise.builder import Builder
from ..specialise.registry import function, instruction
from ..specialise.values import Value, guesses_for, is_none
from . import containers, scans, sequences
from .containers import DEQUE, calling, change, exact_pointer_to, items_of, pointer_to


@function(DEQUE)
def _construct(
    b: Builder, iterable: Value | None = None, maxlen: Value | None = None
) -> Value | None:
    if maxlen is None and iterable is not None:
        return scans.collect(b, DEQUE, iterable)
    source = iterable or b.constant(())
    pointers = [exact_pointer_to(b, source, list, tuple)]
    if maxlen is not None and not is_none(maxlen):
        pointers += boxing.lend(b, b.integer(b.index(maxlen)))
    return containers.make(
        b, DEQUE, items_of(source), "call_builtin", *calling(b, DEQUE, *pointers)
    )


@function(DEQUE.append, DEQUE.appendleft)
def _append(b: Builder, target: Value, item: Value, /) -> Value:
    containers.note(target, guesses_for(item))
    operands = b.object(b.callee), pointer_to(b, target, DEQUE), *boxing.lend(b, item)
    is_left = int(b.callee is DEQUE.appendleft)
    return change(b, "deque_add", b.run, *operands, is_left, writes=TABLES, frees=True)


@function(DEQUE.pop, DEQUE.popleft)
def _pop(b: Builder, target: Value, /) -> Value:
    operands = b.object(b.callee), pointer_to(b, target, DEQUE)
    return containers.take(b, "deque_take", *operands, writes=TABLES, guesses=items_of(target))


@function(DEQUE.extend, DEQUE.extendleft)
def _extend(b: Builder, target: Value, source: Value, /) -> Value | None:
    """An iterator might be over the same deque, and raise half way."""
    containers.note(target, items_of(source))
    pointer = exact_pointer_to(b, target, DEQUE)
    containers.require(b, "deque_is_unbounded", pointer)
    if not containers.is_container(source) and not containers.is_private_iterator(source):
        return None
    return scans.consume(b, b.callee, pointer, source, TABLES)


@function(DEQUE.clear)
def _clear(b: Builder, target: Value, /) -> Value:
    operands = calling(b, DEQUE.clear, exact_pointer_to(b, target, DEQUE))
    return change(b, "perform_dropping", *operands, writes=TABLES, frees=True)


@function(DEQUE.rotate)
def _rotate(b: Builder, target: Value, count: Value | None = None, /) -> Value:
    lent = boxing.lend(b, b.integer(b.index(count))) if count else []
    operands = calling(b, DEQUE.rotate, pointer_to(b, target, DEQUE), *lent)
    return change(b, "perform_builtin", *operands, writes=TABLES)


@instruction("BINARY_SUBSCR")
def _get_item(b: Builder, source: Value, index: Value) -> Value:
    pointer, memory = exact_pointer_to(b, source, DEQUE), STRUCTURE | TABLES
    position = sequences.position_in(b, index, b.load("i64", pointer, "object.size", memory))
    found = b.call("deque_item", "ptr", pointer, position, reads=memory)
    return b.stored(lambda _: found, items_of(source))
