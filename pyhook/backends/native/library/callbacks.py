"""Keys for sorting and extremes, `itemgetter` and unbounded caches, with their functions."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from pyhook.compiler import MISSING

from .._runtime import count_cached_call
from ..frontend import callers
from ..ir.graph import ATOMS, FRAMES, LISTS, STRUCTURE, TABLES, Op
from ..ir.types import BOOL
from ..specialise import boxing
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import CACHED, VALUES, WIDE, Guess
from ..specialise.registry import CALLABLES, Inline, function
from ..specialise.values import (
    Boxed,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_none,
    is_virtual,
    number_guess,
    sole_guess,
)
from ..specialise.walk import MAX_DEPTH
from . import calls, containers, iterators, scans, sequences


def enter(b: Builder, original: Any, *arguments: Value) -> Inline | None:
    script = b.task.script_of(original.__code__, "", b.site)
    is_nested = any(frame.script is script for frame in b.state.frames)
    if script is None or is_nested or len(b.state.frames) >= MAX_DEPTH - 4:
        return None
    return calls.entering(b.constant(original), script, list(arguments))


def look_up(b: Builder, table: Op, key: Value, guesses: Sequence[Guess]) -> tuple[Value, Value]:
    """Whether the dict has the key, and the value, which may be used only if it has."""
    operands = table, *containers.key_words(b, key), b.object(MISSING)
    found = b.present(b.call("dict_get", "ptr", *operands, reads=STRUCTURE | TABLES), "element")
    return b.boolean(b.binary("icmp ne", found, b.object(MISSING))), b.boxed(found, guesses)


def _options(b: Builder, key: Value, reverse: Value | None = None) -> tuple[Value, Value]:
    if (
        is_none(key)
        or type(key) not in (Boxed, Virtual)
        or has_iterator(key)
        or (reverse and number_guess(reverse) is not BOOL)
    ):
        raise Unsupported
    if type(key) is Boxed:  # None would stand for the items themselves.
        b.check(b.binary("icmp ne", key.pointer, b.object(None)), "element")
    return key, b.number(reverse) if reverse else b.constant(False)


@function(min, max)
def _extreme(b: Builder, source: Value, /, *, key: Value) -> Inline | None:
    builtin, key = b.constant(b.callee), _options(b, key)[0]
    is_generator = is_virtual(source, "generator")
    return (
        None
        if is_generator
        else enter(b, callers.find_extreme, iterators.iterate(b, source), key, builtin)
    )


@function(sorted)
def _sorted(
    b: Builder, source: Value, /, *, key: Value, reverse: Value | None = None
) -> Inline | None:
    if not scans.is_builtin_iterable(source):
        return None
    return enter(b, callers.sort_copy, source, *_options(b, key, reverse))


@function(list.sort)
def _sort(
    b: Builder, target: Value, /, *, key: Value, reverse: Value | None = None
) -> Inline | None:
    containers.exact_pointer_to(b, target, list)
    return enter(b, callers.sort_in_place, target, *_options(b, key, reverse))


@function(callers.arrange)
def _arrange(b: Builder, items: Value, keys: Value, reverse: Value, /) -> Value | None:
    if not containers.are_plain(containers.items_of(keys), "__lt__", "__eq__"):
        return None
    lists = (sequences.as_list(b, each) for each in (items, keys))
    direction = b.cast("zext", b.number(reverse).part, "i64")
    return containers.change(b, "sort_by_keys", b.run, *lists, direction, writes=LISTS | ATOMS)


@function(list.extend, set.update)
def _add_generated(b: Builder, target: Value, source: Value, /) -> Inline | None:
    if not is_virtual(source, "generator", "suspended", "map"):
        return None
    cls = b.callee.__objclass__
    containers.pointer_to(b, target, cls)
    return enter(
        b, callers.add_each, source, target, b.constant(set.add if cls is set else list.append)
    )


@function(operator.itemgetter)
def _make_getter(b: Builder, index: Value, /) -> Value:
    operands = containers.calling(b, b.callee, *boxing.lend(b, index))
    return containers.make(b, b.callee, guesses_for(index), "call_builtin", *operands)


def _get_item(b: Builder, getter: Boxed, given: list[Value]) -> Inline | None:
    if len(given) != 1 or has_iterator(given[0]):
        return None
    pointer = b.narrow(getter, operator.itemgetter)
    check = b.check(b.binary("icmp eq", b.load("i64", pointer, "getter.count"), 1), "element")
    index = Boxed(
        b.load("ptr", b.after(check, pointer), "getter.index"),
        containers.parts_of(getter),
        is_safe=True,
    )
    return enter(b, callers.get_item, *given, index)


def _call_cached(b: Builder, wrapper: Boxed, given: list[Value]) -> Inline | None:
    guess, first = sole_guess(wrapper), class_guess(given[0]) if len(given) == 1 else tuple
    if (
        guess is None
        or guess.detail != "unbounded"
        or first in (None, WIDE.cls)
        or any(map(has_iterator, given))
    ):
        return None
    pointer = b.narrow(wrapper, CACHED)
    cache = b.present(b.call("unbounded_cache", "ptr", pointer), "element")
    if len(given) == 1 and type(given[0]) is Boxed:
        b.narrow(given[0], first)
    elif len(given) == 1 and len(guesses_for(given[0])) > 1:
        return None
    (arguments,) = boxing.storable(b, Virtual("tuple", *given))
    key = arguments.children()[0] if first in (int, str) else arguments
    callee = Boxed(
        b.load("ptr", pointer, "cached.function"), guess.part("__wrapped__"), is_safe=True
    )
    # The driver does not step through a cached function, so there may be no profile to go by.
    found = look_up(b, cache, key, guess.part(VALUES) or [Guess(int)])
    table = Boxed(cache, (Guess(dict),), checked=dict, is_safe=True)
    return enter(b, callers.call_cached, wrapper, table, callee, key, arguments, *found)


@function(count_cached_call)
def _count(b: Builder, wrapper: Value, is_hit: Value, /) -> Value:
    operands = *boxing.lend(b, wrapper), b.cast("zext", b.number(is_hit).part, "i64")
    return containers.change(b, "count_call", *operands, writes=FRAMES)


CALLABLES.update({operator.itemgetter: _get_item, CACHED: _call_cached})
