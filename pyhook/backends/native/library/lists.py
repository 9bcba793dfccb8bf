"""Searching, comparing, joining and building lists and tuples as wholes."""

from __future__ import annotations

import operator
import sys
from typing import Any

from ..ir.graph import ATOMS, FRAMES, LISTS, Op
from ..ir.types import FLOAT, INT
from ..specialise import boxing, comparing
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.comparing import takes_methods
from ..specialise.guesses import Guess
from ..specialise.registry import function, instruction
from ..specialise.values import (
    NULL,
    Boxed,
    Scalar,
    Value,
    Virtual,
    guesses_for,
    is_virtual,
    number_guess,
)
from . import consumers, containers, numbers, scans, sequences
from .containers import DEQUE, calling, change, exact_pointer_to, items_of
from .sequences import as_list, open_sequence

_WRITTEN = LISTS | ATOMS
_SEARCHED: tuple[type, ...] = list, tuple, DEQUE, type({}.values())


def search(
    b: Builder, routine: str, source: Value, item: Value, *names: str, bounds: tuple[Op, ...] = ()
) -> Op:
    if not containers.are_plain((*guesses_for(item), *items_of(source)), "__eq__"):
        raise Unsupported
    source, item = boxing.storable(b, source, item)
    if type(source) is Boxed:
        pointer = containers.pointer_to(b, source, _SEARCHED, "__iter__", "__len__", *names)
    else:
        pointer = exact_pointer_to(b, source, *_SEARCHED)
    return comparing.call(b, routine, "i64", pointer, *boxing.lend(b, item), *bounds, writes=FRAMES)


def _found(b: Builder, word: Op) -> Op:
    return b.after(b.check(b.binary("icmp sge", word, 0), "element"), word)


def position_of(b: Builder, source: Value, item: Value) -> Value:
    """After a check that it is there."""
    return b.integer(_found(b, search(b, "find_element", source, item)))


@instruction("CONTAINS_OP")
@takes_methods
def _contains(b: Builder, item: Value, source: Value) -> Value:
    position = search(b, "find_element", source, item, "__contains__")
    return containers.truth_of(b, b.binary("add", position, 1), b.step.argument)


@function(*(method for cls in (list, tuple, DEQUE) for method in (cls.index, cls.count)))
@takes_methods
def _index(b: Builder, source: Value, item: Value, /) -> Value | None:
    if not containers.is_a(source, b.callee.__objclass__):
        return None
    routine = "find_element" if b.callee.__name__ == "index" else "count_element"
    return b.integer(_found(b, search(b, routine, source, item)))


@function(list.index, tuple.index)
@takes_methods
def _index_from(
    b: Builder, source: Value, item: Value, start: Value, stop: Value | None = None, /
) -> Value | None:
    if not containers.is_exactly(source, b.callee.__objclass__):
        return None
    bounds = [b.integer(b.index(each)) for each in (start, stop or b.constant(sys.maxsize))]
    part = Virtual("slice", *bounds, b.constant(None))
    first, _, count = sequences.slice_bounds(b, part, open_sequence(b, source).size)
    found = search(b, "find_in_part", source, item, bounds=(first, count))
    return b.integer(b.binary("add", first, _found(b, found)))


@function(list.remove)
@takes_methods
def _remove(b: Builder, target: Value, item: Value, /) -> Value:
    as_list(b, target)
    sequences.pop(b, target, position_of(b, target, item))
    return b.constant(None)


def _cut(b: Builder, pointer: Op, start: Op | int, count: Op) -> Value:
    operands = pointer, start, count, b.buffer(), 0
    return change(b, "list_assign", b.run, *operands, writes=_WRITTEN, frees=True)


@instruction("STORE_SUBSCR")
def _fill_slice(b: Builder, source: Value, target: Value, key: Value) -> Value | None:
    """Such as from `reversed`. CPython too makes a list of the items first."""
    is_plain = containers.is_private_iterator(source) or containers.is_exactly(source, tuple)
    if not is_virtual(key, "slice") or not is_plain:
        return None
    items = scans.collect(b, list, source)
    return items and sequences.set_slice(b, items, target, key)


@instruction("DELETE_SUBSCR")
def _delete(b: Builder, target: Value, key: Value) -> Value | None:
    pointer = exact_pointer_to(b, target, list)
    if not is_virtual(key, "slice"):
        return sequences.pop(b, target, key) and NULL
    start, step, count = sequences.slice_bounds(b, key, open_sequence(b, target).size)
    return _cut(b, pointer, start, count) if step.known == 1 else None


@function(list.clear)
def _clear(b: Builder, target: Value, /) -> Value:
    return _cut(b, as_list(b, target), 0, open_sequence(b, target).size)


@function(list.reverse)
def _reverse(b: Builder, target: Value, /) -> Value:
    return change(
        b, "perform_builtin", *calling(b, list.reverse, as_list(b, target)), writes=_WRITTEN
    )


@function(list.extend)
def _extend(b: Builder, target: Value, source: Value, /) -> Value | None:
    containers.note(target, items_of(source))
    return scans.consume(b, list.extend, as_list(b, target), source, _WRITTEN)


@instruction("LIST_EXTEND")
def _extend_literal(b: Builder, target: Value, *rest: Value) -> Value | None:
    return _extend(b, target, rest[-1])


@function(list, tuple)
def _construct(b: Builder, source: Value | None = None, /) -> Value | None:
    if source is None:
        is_list = b.callee is list
        return containers.make(b, list, (), "new_list", b.run, 0) if is_list else b.constant(())
    if (
        b.callee is list
        and b.task.runs(b.frame.script)[0]
        and (loop := b.attempt(consumers.collect_pairs, b, source))
    ):
        return loop  # type: ignore[no-any-return]
    return (
        source
        if b.callee is tuple and is_virtual(source, "tuple")
        else scans.collect(b, b.callee, source)
    )


@instruction("LIST_TO_TUPLE")
def _to_tuple(b: Builder, source: Value) -> Value | None:
    return scans.collect(b, tuple, source)


@instruction("BINARY_OP")
def _join(b: Builder, left: Value, right: Value) -> Value | None:
    symbol, cls = b.step.value, class_guess(left)
    operands: tuple[Any, ...]
    if symbol == "+=" and cls is list:
        # An iterable's own `__radd__` would come first, and no builtin one has that.
        is_builtin = type(right) is not Boxed or scans.checked_iterable(b, right)
        return left if is_builtin and _extend(b, left, right) else None
    if symbol in ("+", "+=") and cls is tuple is class_guess(right):
        left, right = boxing.storable(b, left, right)
        operands = operator.add, exact_pointer_to(b, left, tuple), exact_pointer_to(b, right, tuple)
    elif symbol in ("*", "*=") and cls is tuple and number_guess(right) is INT:
        operands = operator.mul, exact_pointer_to(b, left, tuple), *boxing.lend(b, b.number(right))
    else:
        return None
    return containers.make(
        b, tuple, items_of(left) + items_of(right), "call_builtin", *calling(b, *operands)
    )


@instruction("BINARY_SUBSCR")
def _slice_of_tuple(b: Builder, source: Value, key: Value) -> Value | None:
    if not is_virtual(key, "slice") or not containers.is_a(source, tuple):
        return None
    if type(source) is Boxed:
        containers.pointer_to(b, source, tuple, "__getitem__")
    operands = calling(b, operator.getitem, *boxing.lend(b, source, key))
    return containers.make(b, tuple, items_of(source), "call_builtin", *operands)


def _equal_items(b: Builder, left: Value, right: Value) -> Op:
    """Of two virtual tuples. The first pair that is not known to be equal gives the answer."""
    left, right = boxing.storable(b, left, right)
    if not all(containers.are_plain(guesses_for(x), "__eq__") for x in left.children()[:1]):
        raise Unsupported
    answer = b.const(1)
    for pair in zip(left.children(), right.children(), strict=True):
        words = [each.part for each in pair if type(each) is Scalar and each.type is INT]
        if len(words) == 2:
            same = b.cast("zext", b.binary("icmp eq", *words), "i64")
            answer = b.select(b.binary("icmp eq", answer, 1), same, answer)
        else:
            answer = comparing.call(
                b, "still_equal", "i64", answer, *boxing.lend(b, *pair), writes=FRAMES
            )
    return answer


def _order_of_numbers(b: Builder, symbol: str, left: Value, right: Value) -> Value | None:
    """Of two virtual tuples. The first pair that differs decides."""
    holds = b.const("=" in symbol, "i1")
    for pair in reversed(list(zip(left.children(), right.children(), strict=True))):
        one, other = (b.without_identity(each) for each in pair)
        if type(one) is not Scalar or type(other) is not Scalar:
            return None
        if one.type not in (INT, FLOAT) or other.type is not one.type:
            return None
        is_same, own = (numbers.compare(b, each, one, other).part for each in ("==", symbol))
        holds = b.select(is_same, holds, own)
    return b.boolean(holds)


def _may_order_by_methods(b: Builder, items: tuple[Guess, ...]) -> bool:
    """A compiled `__lt__` gives only the truth of its result, so no more may be used."""
    takers = ("JUMP_IF", "TO_BOOL", *["RETURN_VALUE"] * b.function.is_comparer)
    is_tested = b.frame.script.steps[b.frame.index + 1].name in takers
    if comparing.is_needed():
        return is_tested and b.step.value == "<" and containers.are_plain(items, "__lt__")
    return is_tested or not b.function.is_comparer


@instruction("COMPARE_OP")
@takes_methods
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    symbol, base = b.step.value, tuple if containers.is_a(left, tuple) else list
    if not all(
        containers.is_a(x, base) and len(containers.guesses_of(x)) == len(guesses_for(x))
        for x in (left, right)
    ):
        return None
    is_equality = symbol in ("==", "!=")
    are_virtual = is_virtual(left, "tuple") and is_virtual(right, "tuple")
    if is_equality and are_virtual and len(left.children()) == len(right.children()):
        return containers.truth_of(b, _equal_items(b, left, right), symbol == "!=")
    is_as_long = are_virtual and len(left.children()) == len(right.children()) > 0
    if is_as_long and (order := b.attempt(_order_of_numbers, b, symbol, left, right)):
        return order  # type: ignore[no-any-return]
    if not containers.are_plain(guesses_for(left) + items_of(left) + items_of(right), "__eq__"):
        return None
    if not is_equality and not _may_order_by_methods(b, items_of(left) + items_of(right)):
        return None
    for each in (left, right):
        if type(each) is Boxed:
            containers.pointer_to(
                b, each, base, "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"
            )
    operands = *boxing.lend(b, left, right), b.const(containers.RELATIONS.index(symbol))
    return containers.truth_of(
        b, comparing.call(b, "compare_sequences", "i64", *operands, writes=FRAMES)
    )
