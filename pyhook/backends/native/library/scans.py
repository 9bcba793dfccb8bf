"""Iterating over dicts and sets, which takes no real iterator, and over real builtin iterators."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Callable
from typing import Any

from ..frontend.adaptors import ADAPTORS
from ..ir.graph import FRAMES, STRUCTURE, TABLES, Op
from ..ir.types import INT
from ..specialise import boxing, references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, RANGE_ITERATOR, SECOND, SOURCE, VALUES, Guess, is_mutable
from ..specialise.registry import function
from ..specialise.values import (
    Boxed,
    Value,
    Virtual,
    guesses_for,
    is_virtual,
    number_guess,
)
from . import containers
from .containers import DEQUE, SETS, VIEWS, is_a, parts_of, pointer_to

Turn = tuple[Op, Callable[[], list[Value]]]  # whether there is more; the next iterator and item
_MEMORY = STRUCTURE | TABLES
_END = object()
_MOST_REPEATS = 8
# src/native/combinations.cpp has the same order.
_COMBINING = (
    itertools.product, itertools.permutations, itertools.combinations,
    itertools.combinations_with_replacement,
)  # fmt: skip
_GIVING_TUPLES = zip, itertools.zip_longest, itertools.pairwise, *_COMBINING
_SOURCES: tuple[Any, ...] = (
    [],
    (),
    "",
    "é",
    b"",
    range(0),
    set(),
    {},
    DEQUE(),
    *(f({}) for f in VIEWS.values()),
)
OVER_CONTAINERS = {type(iter(each)) for each in _SOURCES}
REVERSED_REALLY = DEQUE, dict, *VIEWS  # `reversed` has no virtual form for these.
CALLING = type(iter(int, 0))  # Of these, only `finditer`'s can be advanced.
ORDERED: type = type(iter(collections.OrderedDict()))
# Nothing can tell beforehand that all their turns will do without the interpreter.
STEPWISE = CALLING, ORDERED
# src/native/iterators.cpp has the same list.
_REAL: set[type] = {
    *STEPWISE,
    *OVER_CONTAINERS, type(reversed([])), reversed,
    *(type(reversed(each)) for each in _SOURCES if type(each) in REVERSED_REALLY),
    enumerate, zip, itertools.chain, itertools.islice, *_COMBINING, itertools.count,
    itertools.repeat, itertools.cycle, itertools.zip_longest, itertools.pairwise,
}  # fmt: skip
_PASSING_ON = {
    *(type(make(cls())) for make in (iter, reversed) for cls in (list, tuple, DEQUE)),
    itertools.islice, itertools.cycle,
}  # fmt: skip
_INNER: dict[type, tuple[Any, ...]] = {enumerate: (ITEMS,), zip: (SOURCE, SECOND)}


def _table(b: Builder, value: Value, bases: Any, *names: str) -> Boxed:
    """From here on it passes for the builtin, whatever becomes of its class."""
    pointer = pointer_to(b, value, bases, *names)
    assert type(value) is Boxed
    return Boxed(pointer, value.guesses, value.origins, value.checked, is_safe=True)


@function(*VIEWS.values())
def _view(b: Builder, table: Value, /) -> Value:
    return Virtual("entries", _table(b, table, dict), detail=b.callee)


def start(b: Builder, value: Value) -> Value | None:
    """The iterator over something that is not a sequence."""
    if is_real(value):
        assert type(value) is Boxed
        b.narrow_to_any(value, [each.cls for each in value.guesses])
        return value
    if class_guess(value) is DEQUE:
        return make_real(b, iter, value)
    if type(value) is Virtual and value.kind == "entries":
        table, view = value.items[0], value.detail
    elif view := VIEWS.get(class_guess(value)):
        pointer = b.load("ptr", pointer_to(b, value, class_guess(value)), "object.end")
        table = Boxed(pointer, (Guess(dict),), is_safe=True)
    elif is_a(value, dict):
        table, view = _table(b, value, dict, "__iter__"), dict.keys
    else:
        table = _table(b, value, SETS, "__iter__")
    size = b.integer(_size(b, table.pointer, view))
    return Virtual("scanning", table, size, b.integer(0), size, detail=view)


def _size(b: Builder, table: Op, view: Any) -> Op:
    return b.load("i64", table, "object.size" if view else "set.size", _MEMORY)


def turn(b: Builder, iterator: Virtual) -> Turn:
    (table, size, position, left), view = iterator.items, iterator.detail
    kind = "dict" if view else "set"
    b.check(b.binary("icmp eq", _size(b, table.pointer, view), size.part), "changed")
    after = b.call(f"{kind}_advance", "i64", table.pointer, position.part, reads=_MEMORY)

    def read(part: Any) -> Value:
        routine = f"{kind}_{'key' if part is ITEMS else 'value'}_before"
        found = b.call(routine, "ptr", table.pointer, b.here(after), reads=_MEMORY)
        return b.stored(lambda _: found, parts_of(table, part), routine)

    def read_pair() -> Value:
        script, index, pair = b.frame.script, b.frame.index + 1, []
        is_unpacked = (
            b.frame.slots[-1] is iterator and script.steps[index].name == "UNPACK_SEQUENCE"
        )
        for place, part in (1, ITEMS), (0, VALUES):
            b.profiled = script.profile.get((index, place), ()) if is_unpacked else ()
            pair.append(read(part))
        return Virtual("tuple", *pair)

    def take() -> list[Value]:
        if view:
            b.check(b.binary("icmp ne", left.part, 0), "changed")
        item = read_pair() if view is dict.items else read(VALUES if view is dict.values else ITEMS)
        rest = b.integer(after), b.integer(b.binary("sub", left.part, 1))
        return [Virtual("scanning", table, size, *rest, detail=view), item]

    return b.binary("icmp ne", after, 0), take


# Real iterators


def are_real(guesses: tuple[Guess, ...]) -> bool:
    return all(
        each.cls in _REAL
        and not each.detail
        and all(are_real(each.part(key)) for key in _INNER.get(each.cls, ()))
        for each in guesses
    )


def iterator_over(value: Value) -> tuple[Guess, ...]:
    """The guess at what `iter` gives for a builtin."""
    if is_real(value):
        return guesses_for(value)
    return tuple(Guess(type(iter(x))) for x in _SOURCES if type(x) is class_guess(value))[:1]


def is_real(value: Value) -> bool:
    return type(value) is Boxed and bool(value.guesses) and are_real(value.guesses)


def has_real(iterator: Value) -> bool:
    return (
        has_real(iterator.children()[0])
        if is_virtual(iterator, "enumerate")
        else type(iterator) is Boxed
    )


def is_builtin_iterable(value: Value) -> bool:
    if is_virtual(value, "enumerate"):
        return is_builtin_iterable(value.children()[0])
    if class_guess(value) in STEPWISE:
        return False
    return containers.is_container(value) or containers.is_private_iterator(value) or is_real(value)


def turn_of_real(b: Builder, iterator: Boxed) -> Turn:
    ways = b.frame.index + 1, b.step.target
    if not is_real(iterator) or any(b.task.is_cold(b.frame.script, each) for each in ways):
        raise Unsupported
    return advance_real(b, iterator)


def _items_under(guesses: tuple[Guess, ...], depth: int = 4) -> list[Guess]:
    """The guesses at the items of the containers that these iterators only pass on."""
    found: list[Guess] = []
    for each in guesses:
        if each.cls in (list, tuple, DEQUE):
            found += each.part(ITEMS)
        elif depth and each.cls in _PASSING_ON:
            found += _items_under(each.part(ITEMS), depth - 1)
    return found


def over(made: Value, source: Value) -> Value:
    """Notes what a new iterator takes its items from."""
    if class_guess(made) in _PASSING_ON:
        guesses_for(made)[0].parts[ITEMS] = guesses_for(source)
    return made


def advance_real(b: Builder, iterator: Boxed) -> Turn:
    """The item is taken at once, so nothing may exit until it is on the stack."""
    if class_guess(iterator) is RANGE_ITERATOR:
        return _advance_in_range(b, iterator)
    end = b.object(_END)
    if (cls := class_guess(iterator)) in _COMBINING:
        pointer, following = b.narrow(iterator, cls), b.frame.script.steps[b.frame.index + 1]
        options = _COMBINING.index(cls), int(following.name != "UNPACK_SEQUENCE")
        b.before_effect()
        b.anchor()
        item = b.call("next_combination", "ptr", b.run, pointer, end, *options, writes=FRAMES)
    else:
        references.before_freeing(b)
        b.anchor()
        item = b.call("iterator_next", "ptr", b.run, iterator.pointer, end, writes=FRAMES)
    b.succeeded(item, "iterator")

    def take() -> list[Value]:
        b.state.anchor = None
        guesses = _items_under(iterator.guesses)
        guesses += [Guess(re.Match)] * (class_guess(iterator) is CALLING)
        guesses = [Guess(tuple)] if class_guess(iterator) in _GIVING_TUPLES else guesses
        return [iterator, b.boxed(references.adopt(b, item), guesses)]

    return b.binary("icmp ne", item, end), take


def _advance_in_range(b: Builder, iterator: Boxed) -> Turn:
    """Its item needs no box."""
    pointer = b.narrow(iterator, RANGE_ITERATOR)
    b.before_effect()
    left = b.call("range_field", "i64", pointer, 2, writes=FRAMES)

    def take() -> list[Value]:
        b.state.anchor = None
        return [iterator, b.integer(b.call("take_from_range", "i64", pointer, writes=FRAMES))]

    return b.binary("icmp sgt", left, 0), take


def next_of(b: Builder, iterator: Boxed, default: Value | None) -> Value | None:
    if not is_real(iterator):
        return None
    operands = iterator.pointer, boxing.lend(b, default)[0] if default else b.const(0, "ptr")
    return containers.take(
        b, "iterator_next_or", b.run, *operands, writes=FRAMES, guesses=(), frees=True
    )


def checked_iterable(b: Builder, value: Value) -> Op:
    """Asking it for an iterator runs no Python."""
    if not is_builtin_iterable(value):
        raise Unsupported
    if type(value) is Boxed:
        classes = [each.cls for each in containers.guesses_of(value)]
        bases = [next(x for x in cls.__mro__ if not is_mutable(x)) for cls in classes]
        return pointer_to(b, value, bases, "__iter__", "__len__")
    return containers.lend_iterable(b, value)


def new_real(b: Builder, maker: Any, *pointers: Op, cls: type | None = None) -> Value:
    made = b.call("call_builtin", "ptr", *containers.calling(b, maker, *pointers), writes=FRAMES)
    return adopted(b, made, cls or maker)


def adopted(b: Builder, made: Op, cls: Any) -> Value:
    pointer = references.adopt(b, b.present(made, "element"))
    guess = Guess(cls)
    if cls in ADAPTORS:
        guess.detail = cls not in _REAL or any(x.detail for x in b.profile() if x.cls is cls)
    return Boxed(pointer, (guess,), ((b.context, None),), is_safe=True)


def make_real(b: Builder, maker: Any, *sources: Value) -> Value:
    """For `iter`, `reversed` or `zip`."""
    pointers = [checked_iterable(b, each) for each in sources]
    examples: list[Any] = [each for each in _SOURCES if type(each) is class_guess(sources[0])]
    if maker is not zip and not examples:
        raise Unsupported
    cls = zip if maker is zip else type(maker(examples[0]))
    return over(new_real(b, maker, *pointers, cls=cls), sources[0])


def over_all(b: Builder, callee: Value, sources: Value) -> Value | None:
    """Such as `zip(*rows)`."""
    maker = b.identify(callee) if type(callee) is Boxed else None
    if not any(maker is each for each in (zip, itertools.chain, itertools.product)):
        return None
    if not all(map(containers.holds_its_items, parts_of(sources))):
        return None
    operands = b.object(maker), containers.exact_pointer_to(b, sources, list, tuple)
    return adopted(b, b.call("iterate_over_all", "ptr", b.run, *operands, writes=FRAMES), maker)


def consume(b: Builder, method: Any, target: Op, source: Value, writes: int) -> Value | None:
    """Calls a method that adds the source's items, and lets go of nothing."""
    if not is_builtin_iterable(source):
        return None
    operands = containers.calling(b, method, target, containers.lend_iterable(b, source))
    return containers.change(
        b, "perform_consuming", *operands, writes=writes, frees=_may_free(b, source)
    )


def collect(b: Builder, cls: type, source: Value) -> Value | None:
    """A new list, tuple or deque of the source's items."""
    if not is_builtin_iterable(source):
        return None
    is_effect = _may_free(b, source)
    operands = containers.calling(b, cls, containers.lend_iterable(b, source))
    if not is_effect:
        return containers.make(b, cls, containers.items_of(source), "call_consuming", *operands)
    made: Any = containers.take(
        b, "call_consuming", *operands, writes=FRAMES, guesses=(), frees=True
    )
    return containers.fresh(b, made.pointer, cls, ())


def _may_free(b: Builder, source: Value) -> bool:
    """Whether it may be a real iterator, after a check where it is likely not to be one."""
    if type(source) is Boxed and containers.is_container(source):
        checked_iterable(b, source)
    return not containers.is_container(source) and not containers.is_private_iterator(source)


@function(itertools.count)
def _count(b: Builder, /, *given: Value) -> Value | None:
    return new_real(b, b.callee, *boxing.lend(b, *(_plain_int(b, each) for each in given)))


@function(itertools.repeat)
def _repeat(b: Builder, item: Value, /, *times: Value) -> Value:
    return new_real(b, b.callee, *boxing.lend(b, item, *(_plain_int(b, each) for each in times)))


def _plain_int(b: Builder, value: Value) -> Value:
    if number_guess(value) is not INT:
        raise Unsupported
    return b.number(value)


@function(itertools.cycle, itertools.pairwise, itertools.zip_longest)
def _wrap(b: Builder, /, *sources: Value) -> Value:
    callee = b.callee
    made = new_real(b, callee, *(checked_iterable(b, x) for x in boxing.escape(b, *sources)))
    return over(made, sources[0]) if sources else made


@function(*_COMBINING)
def _combine(b: Builder, /, *given: Value, repeat: Value | None = None) -> Value | None:
    """These copy their items at once."""
    if repeat is not None:
        times = getattr(repeat, "original", None)
        if (
            b.callee is not itertools.product
            or type(times) is not int
            or not 0 <= times <= _MOST_REPEATS
        ):
            return None
        given *= times
    count = len(given) if b.callee is itertools.product else 1
    if not all(map(containers.is_container, given[:count])):
        return None
    pools = [checked_iterable(b, each) for each in given[:count]]
    return new_real(
        b, b.callee, *pools, *boxing.lend(b, *(b.integer(b.index(x)) for x in given[count:]))
    )
