"""Iterators that are never allocated. An exit turns their few words into the real ones."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import GeneratorType
from typing import Any

from pyhook.compiler import MISSING

from ..frontend import protocols
from ..ir.graph import FRAMES, STRUCTURE, Op
from ..ir.types import INT, numpy
from ..specialise import boxing, classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import (
    ITEMS,
    LIST_ITERATOR,
    RANGE_ITERATOR,
    REVERSE_ITERATOR,
    TEXT_ITERATORS,
    TUPLE_ITERATOR,
    Guess,
    guess_of,
    is_mutable,
)
from ..specialise.registry import FINDERS, function, instruction
from ..specialise.values import (
    ITERATORS,
    MUTABLE,
    Boxed,
    Union,
    Value,
    Virtual,
    is_lazy,
    is_none,
    is_virtual,
    number_guess,
)
from . import calls, containers, scans
from .floats import within
from .scans import Turn
from .sequences import OPENERS, Sequence, as_builtin, count_steps, open_sequence, slice_ends

GRIDS: dict[Any, Callable[..., Value]] = {}  # for each of NumPy's iterators, its item at a count
_TAME = 2**61
_ADDING = list.append, containers.DEQUE.append, containers.DEQUE.appendleft
_SCANS: dict[type, Any] = {type(iter(each({}))): each for each in containers.VIEWS.values()}
_SCANS[type(iter(set()))] = None


@function(range)
def _range(b: Builder, *bounds: Value) -> Value | None:
    if not 1 <= len(bounds) <= 3:
        return None
    words = [b.index(each) for each in bounds]
    start, stop, step = [b.const(0), *words, b.const(1)][len(words) > 1 :][:3]
    step = b.after(b.check(b.binary("icmp ne", step, 0), "zero"), step)
    return Virtual("range", *map(b.integer, (start, stop, step)))


@FINDERS.append
def _parallel_range(callee: Any) -> Any:
    """In the interpreter, `numba.prange` is `range`."""
    return _range if callee is getattr(sys.modules.get("numba"), "prange", _range) else None


def _over_range(b: Builder, start: Op, stop: Op, step: Op) -> Virtual:
    if step.known == 1:
        return Virtual("counting", b.integer(start), b.integer(stop))
    b.check(b.all(*(within(b, each, -_TAME, _TAME) for each in (start, stop, step))), "overflow")
    words = b.const(0), count_steps(b, start, stop, step), start, stop, step
    return Virtual("stepping", *map(b.integer, words), detail=step.known)


def _bounds(b: Builder, value: Value) -> list[Op]:
    """The start, the stop and the step of a range."""
    if type(value) is not Boxed:
        return [b.index(each) for each in value.children()]
    pointer = b.narrow(value, range)
    fields = (Boxed(b.load("ptr", pointer, 16 + 8 * i), (Guess(int),)) for i in range(3))
    return list(map(b.index, fields))


def _open_range(b: Builder, value: Value) -> Sequence:
    start, stop, step = _bounds(b, value)
    size = count_steps(b, start, stop, step)
    b.check(b.binary("icmp sge", size, 0), "overflow")
    return Sequence(
        size, lambda index: b.integer(b.binary("add", start, b.binary("mul", index, step)))
    )


OPENERS[range] = _open_range


@instruction("BINARY_SUBSCR")
def _slice_of_range(b: Builder, span: Value, key: Value) -> Value | None:
    if class_guess(span) is not range or not is_virtual(key, "slice"):
        return None
    first, last, stride = slice_ends(b, key, open_sequence(b, span).size)
    start, _, step = _bounds(b, span)
    ends = (b.checked("add", start, b.checked("mul", each, step)) for each in (first, last))
    return Virtual("range", *map(b.integer, (*ends, b.checked("mul", step, stride))))


@instruction("CONTAINS_OP")
def _is_in_range(b: Builder, item: Value, span: Value) -> Value | None:
    if type(span) is not Virtual or span.kind != "range" or span.items[2].part.known != 1:
        return None
    if is_none(item):
        return b.boolean(bool(b.step.argument))
    if number_guess(item) is not INT:
        return None
    word, (start, stop, _) = b.number(item).part, (each.part for each in span.items)
    found = b.all(b.binary("icmp sle", start, word), b.binary("icmp slt", word, stop))
    return b.boolean(b.negate(found) if b.step.argument else found)


@instruction("GET_ITER")
def _by_python(b: Builder, value: Value) -> Any:
    return calls.start_generator(b, value) or _iter_by_python(b, value)


@function(protocols.as_iterator)
def _as_iterator(b: Builder, value: Value, /) -> Any:
    if is_virtual(value, "instance"):
        return value if classes.lookup(b, class_guess(value), "__next__") is not MISSING else None
    if type(value) is Boxed:
        is_one = b.call("is_iterator", "i64", value.pointer, reads=STRUCTURE)
        b.check(b.binary("icmp ne", is_one, 0), "rare")
        return value
    return calls.start_generator(b, value) or (value if is_virtual(value, *ITERATORS) else None)


@instruction("GET_ITER")
def iterate(b: Builder, value: Value, /) -> Value:
    if is_virtual(value, *ITERATORS):
        return value
    if (other := b.attempt(scans.start, b, value)) is not None:
        return other  # type: ignore[no-any-return]
    if class_guess(value) is range and type(value) is not Union:
        return _over_range(b, *_bounds(b, value))
    if is_virtual(value, "character"):
        raise Unsupported
    (value,) = boxing.escape(b, as_builtin(b, value, "__iter__"), kinds=MUTABLE)
    open_sequence(b, value)
    if type(value) is Boxed:  # Its class is certain from here on.
        cls = class_guess(value)
        fixed = Boxed(b.narrow(value, cls), value.guesses, value.origins, cls)
        fixed.constant = value.constant
        value = fixed
    return Virtual("indexing", value, b.integer(0))


def _is_stored(b: Builder) -> bool:
    if (taker := b.frame.script.taker_of(b.frame.index)) is None:
        return False
    if taker.name != "CALL":
        return taker.name.startswith(("STORE_", "BUILD_", "LIST_APPEND"))
    callee = b.frame.slots[b.frame.script.variables + taker.depth - taker.pops]
    return type(callee) is Boxed and any(callee.constant is each for each in _ADDING)


@function(iter)
def _iter(b: Builder, value: Value, /) -> Value:
    """A virtual iterator cannot be stored."""
    return (_is_stored(b) and b.attempt(scans.make_real, b, iter, value)) or iterate(b, value)


@function(iter)
def _iter_by_python(b: Builder, value: Value, /) -> Any:
    if type(value) is Boxed and containers.is_exactly(value, GeneratorType):
        b.narrow(value, GeneratorType)
        return value
    made = calls.special(b, "__iter__", value)
    return made if type(made) is Boxed else calls.within(b, protocols.iterate, [], made)


@function(next)
def _next(b: Builder, iterator: Value, default: Value | None = None, /) -> Value | None:
    if type(iterator) is Boxed:
        return scans.next_of(b, iterator, default)
    if scans.has_real(iterator) or (default and boxing.identities_in(default)):
        return None
    has_more, take = _turn(b, iterator)
    if default is not None:
        return b.choose(has_more, lambda: take()[1], lambda: default)
    b.check(has_more, "empty")  # What is taken cannot move, so it stays after this.
    return take()[1]


@function(reversed)
def _reversed(b: Builder, value: Value, /) -> Value | None:
    if class_guess(value) in scans.REVERSED_REALLY:
        return scans.make_real(b, reversed, value)
    if is_mutable(class_guess(value) or list):
        return None
    size = open_sequence(b, value).size
    if class_guess(value) is range:
        start, _, step = _bounds(b, value)
        last = b.checked("add", start, b.checked("mul", b.binary("sub", size, 1), step))
        return _over_range(
            b, last, b.checked("sub", start, step), b.checked("sub", b.const(0), step)
        )
    return Virtual(
        "reversing", iterate(b, value).children()[0], b.integer(b.binary("sub", size, 1))
    )


def _inner(b: Builder, value: Value) -> Value:
    if is_lazy(value):
        raise Unsupported
    return iterate(b, value)


@function(enumerate)
def _enumerate(b: Builder, iterable: Value, start: Value | None = None) -> Any:
    first = b.index(start) if start else b.const(0)
    if is_virtual(iterable, "generator"):
        started = calls.start_generator(b, iterable)
        return calls.within(b, protocols.number, [b.integer(first)], started)
    return numbered(
        b, iterable if is_virtual(iterable, "suspended") else _inner(b, iterable), first
    )


def numbered(b: Builder, iterator: Value, first: Op) -> Value:
    b.check(within(b, first, -_TAME, _TAME), "overflow")
    return Virtual("enumerate", iterator, b.integer(first))


@function(zip)
def _zip(b: Builder, first: Value, /, *others: Value, strict: Any = None) -> Value | None:
    if type(is_strict := getattr(strict, "original", strict is not None and MISSING)) is not bool:
        return None
    inner = [_inner(b, x) for x in boxing.escape(b, first, *others, kinds=MUTABLE)]
    # A real iterator cannot give its item back, if the next one has to exit.
    if any(map(scans.has_real, inner)):
        return None if is_strict else scans.make_real(b, zip, *inner)
    return Virtual("zip", *inner, detail=is_strict or None)


@instruction("FOR_ITER")
def _turn(b: Builder, iterator: Any) -> Turn:
    if type(iterator) is Boxed:
        return scans.turn_of_real(b, iterator)
    if is_virtual(iterator, "scanning"):
        return scans.turn(b, iterator)
    if not is_virtual(iterator, *ITERATORS) or is_lazy(iterator):
        raise Unsupported
    kind, items = iterator.kind, iterator.items

    def advanced(*changed: Value, at: int = 0) -> Virtual:
        rest = items[at + len(changed) :]
        return Virtual(kind, *items[:at], *changed, *rest, detail=iterator.detail)

    def plus(word: Op, amount: int = 1) -> Value:
        return b.integer(b.emit("add", "i64", word, amount, detail="nsw"))

    if kind == "zip":
        turns = [_turn(b, each) for each in items]

        def take_all() -> list[Value]:
            iterators, values = zip(*(take() for _, take in turns), strict=True)
            return [advanced(*iterators), Virtual("tuple", *values)]

        flags = [has_more for has_more, _ in turns]
        if iterator.detail:  # It is strict.
            b.check(b.all(*(b.binary("icmp eq", flags[0], each) for each in flags[1:])), "raise")
        return b.all(*flags), take_all
    if kind == "enumerate":
        has_more, take_inner = _turn(b, items[0])

        def take_pair() -> list[Value]:
            inner, item = take_inner()
            return [advanced(inner, plus(items[1].part)), Virtual("tuple", items[1], item)]

        return has_more, take_pair
    if kind in ("indexing", "reversing"):
        sequence, index, step = (
            open_sequence(b, items[0]),
            items[1].part,
            1 if kind == "indexing" else -1,
        )
        has_more = b.binary("icmp slt" if step == 1 else "icmp ult", index, sequence.size)
        return has_more, lambda: [advanced(plus(index, step), at=1), sequence.get(b.here(index))]
    count = items[0].part

    def item() -> Value:
        if kind == "counting":
            return items[0]  # type: ignore[no-any-return]
        if kind == "grid":
            return GRIDS[iterator.detail](b, b.here(count), *items[2:])
        step = items[4].part if iterator.detail is None else iterator.detail
        return b.integer(b.binary("add", items[2].part, b.binary("mul", count, step)))

    return b.binary("icmp slt", count, items[1].part), lambda: [advanced(plus(count)), item()]


@instruction("GET_YIELD_FROM_ITER")
def _delegate(b: Builder, value: Value) -> Value | None:
    if type(value) is Boxed and containers.is_exactly(value, GeneratorType):
        b.narrow(value, GeneratorType)
        return value
    return None if is_lazy(value) else iterate(b, value)


@instruction("SEND")
def _send(b: Builder, delegate: Value, sent: Value) -> Turn:
    """To an iterator that is no generator, sending None is a turn."""
    if type(sent) is not Boxed or not (type(delegate) is Virtual or scans.is_real(delegate)):
        raise Unsupported
    b.narrow(sent, type(None))
    return _turn(b, delegate)


def take_over(b: Builder, value: Boxed, guess: Guess, holders: Op | int = 1) -> Value:
    """The virtual form of a real iterator that only so many slots refer to."""
    np = numpy()
    is_array = np is not None and guess.cls is type(iter(np.empty(0)))
    known = (
        RANGE_ITERATOR,
        LIST_ITERATOR,
        TUPLE_ITERATOR,
        REVERSE_ITERATOR,
        *TEXT_ITERATORS,
        enumerate,
        zip,
    )
    if guess.cls not in (*known, *_SCANS) and not is_array:
        raise Unsupported
    pointer = b.narrow(value, guess.cls)

    def field(machine: str, name: str | int) -> Op:
        return b.emit("load", machine, b.offset(pointer, name), writes=FRAMES)

    b.check(b.binary("icmp eq", field("i32", "object.count"), holders), "shared")
    if guess.cls in _SCANS:  # `TableIterator` in src/cpython/tables.h has the fields.
        view = _SCANS[guess.cls]
        table = Boxed(b.present(field("ptr", 16)), (Guess(dict if view else set),), is_safe=True)
        words = (b.integer(field("i64", each)) for each in (24, 32, 48 if view else 40))
        if view is dict.items:
            b.call("empty_result", "void", field("ptr", 40), writes=FRAMES)
        return Virtual("scanning", table, *words, detail=view)
    if guess.cls is zip:  # `Zip` in src/native/objects.h has the fields.
        _, examples, *strictness = guess.example.__reduce__()
        sources = list(map(guess_of, examples))
        is_as_wide = b.binary("icmp eq", field("i64", 16), len(sources))
        is_as_strict = b.binary("icmp eq", field("i32", 40), len(strictness))
        check = b.check(b.all(is_as_wide, is_as_strict), "shared")
        first = b.offset(b.after(check, field("ptr", 24)), "tuple.items")
        found = (
            b.emit("load", "ptr", b.offset(first, 8 * i), writes=FRAMES)
            for i in range(len(sources))
        )
        taken = [
            take_over(b, Boxed(x, (each,)), each) for x, each in zip(found, sources, strict=True)
        ]
        b.call("empty_result", "void", field("ptr", 32), writes=FRAMES)
        return Virtual("zip", *taken, detail=bool(strictness) or None) if taken else value
    if guess.cls is RANGE_ITERATOR:
        start, step, count = (
            b.call("range_field", "i64", pointer, i, writes=FRAMES) for i in range(3)
        )
        stop = b.checked("add", start, b.checked("mul", step, count))
        if guess.example.__reduce__()[1][0].step == 1 and not b.has_failed("step"):
            b.check(b.binary("icmp eq", step, 1), "step")
            step = b.const(1)
        return _over_range(b, start, stop, step)
    name = "enumerate.iterator" if guess.cls is enumerate else "iterator.sequence"
    inner, index = (
        Boxed(b.present(field("ptr", name)), guess.part(ITEMS)),
        field("i64", "iterator.index"),
    )
    if len(inner.guesses) != 1:
        raise Unsupported
    is_reversed = guess.cls is REVERSE_ITERATOR
    b.check(within(b, index, -is_reversed, _TAME), "overflow")
    if guess.cls is enumerate:
        return Virtual("enumerate", take_over(b, inner, inner.guesses[0]), b.integer(index))
    kind = "reversing" if is_reversed else "indexing"
    return Virtual(kind, iterate(b, inner).children()[0], b.integer(index))
