"""Deques, by way of their own methods' code."""

from __future__ import annotations

from ..ir.graph import STRUCTURE, TABLES, Op
from ..specialise import boxing
from ..specialise.builder import Builder
from ..specialise.comparing import takes_methods
from ..specialise.registry import function, instruction
from ..specialise.values import NULL, Value, guesses_for, is_none
from . import containers, lists, scans, sequences
from .containers import DEQUE, calling, change, exact_pointer_to, items_of, pointer_to

_READ = STRUCTURE | TABLES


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


@function(DEQUE.copy)
def _copy(b: Builder, source: Value, /) -> Value:
    operands = calling(b, DEQUE.copy, exact_pointer_to(b, source, DEQUE))
    return containers.make(b, DEQUE, items_of(source), "call_builtin", *operands)


def _place(b: Builder, source: Value, index: Value) -> tuple[Op, Op]:
    pointer = exact_pointer_to(b, source, DEQUE)
    return pointer, sequences.position_in(b, index, b.load("i64", pointer, "object.size", _READ))


@instruction("BINARY_SUBSCR")
def _get_item(b: Builder, source: Value, index: Value) -> Value:
    found = b.call("deque_item", "ptr", *_place(b, source, index), reads=_READ)
    return b.stored(lambda _: found, items_of(source))


def _assign(b: Builder, target: Value, index: Value, item: Value | None = None) -> Value:
    place = _place(b, target, index)
    pointer = boxing.lend(b, item)[0] if item else b.const(0, "ptr")
    return change(b, "deque_assign", b.run, *place, pointer, writes=TABLES, frees=True)


@instruction("STORE_SUBSCR")
def _set_item(b: Builder, item: Value, target: Value, index: Value) -> Value:
    _assign(b, target, index, item)
    containers.note(target, guesses_for(item))
    return NULL


@instruction("DELETE_SUBSCR")
def _delete_item(b: Builder, target: Value, index: Value) -> Value:
    return _assign(b, target, index) and NULL


@function(DEQUE.remove)
@takes_methods
def _remove(b: Builder, target: Value, item: Value, /) -> Value:
    exact_pointer_to(b, target, DEQUE)
    return _assign(b, target, lists.position_of(b, target, item))
