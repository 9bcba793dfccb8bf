"""Calls of the functions that `functools.lru_cache` makes."""

from __future__ import annotations

from .._runtime import count_cached_call, keep_result, recall_result
from ..frontend import callers
from ..ir.graph import FRAMES, TABLES, Op
from ..specialise import boxing, identity
from ..specialise.builder import Builder, class_guess
from ..specialise.guesses import CACHED, VALUES, WIDE, Guess
from ..specialise.registry import CALLABLES, Inline, function
from ..specialise.values import Boxed, Value, Virtual, guesses_for, has_iterator, sole_guess
from . import containers
from .callbacks import enter, look_up


def _hit(b: Builder, guess: Guess, wrapper: Op, cache: Op, key: Value) -> Value:
    """A miss exits, which spares compiling the function for a cache that seldom misses."""
    found = b.present(containers.value_for(b, cache, key, b.const(0, "ptr")), "uncached")
    if guess.detail == "bounded":
        return containers.take(b, "use_link", wrapper, found, writes=FRAMES, guesses=())
    containers.change(b, "count_call", wrapper, 1, writes=FRAMES)
    return b.boxed(found, guess.part(VALUES))


def _key_with_keywords(
    b: Builder, wrapper: Op, given: list[Value], named: dict[str, Value]
) -> Value:
    """It has a mark after the other arguments, and then each name and its value."""
    mark = Boxed(b.load("ptr", wrapper, "cached.keyword_mark"), (Guess(object),), is_safe=True)
    pairs = (each for name, value in named.items() for each in (b.constant(name), value))
    (key,) = boxing.storable(b, Virtual("tuple", *given, mark, *pairs))
    return key


def _call_cached(
    b: Builder, wrapper: Boxed, given: list[Value], /, **named: Value
) -> Value | Inline | None:
    guess, operands = sole_guess(wrapper), (*given, *named.values())
    first = class_guess(given[0]) if len(given) == 1 and not named else tuple
    if guess is None or first in (None, WIDE.cls) or any(map(has_iterator, operands)):
        return None
    pointer = b.narrow(wrapper, CACHED)
    cache = b.present(b.call(f"{guess.detail}_cache", "ptr", pointer), "element")
    if named:
        return _hit(b, guess, pointer, cache, _key_with_keywords(b, pointer, given, named))
    if len(given) == 1 and type(given[0]) is Boxed:
        b.narrow(given[0], first)
    elif len(given) == 1 and len(guesses_for(given[0])) > 1:
        return None
    (arguments,) = boxing.storable(b, Virtual("tuple", *given))
    key = arguments.children()[0] if first in (int, str) else arguments
    if guess.detail == "bounded" and not b.has_failed("uncached"):
        return _hit(b, guess, pointer, cache, key)
    callee = Boxed(
        b.load("ptr", pointer, "cached.function"), guess.part("__wrapped__"), is_safe=True
    )
    if guess.detail == "bounded":
        # The key is hashed twice, which must not show.
        b.present(containers.value_for(b, cache, key, b.object(containers.ABSENT)), "element")
        return enter(b, callers.call_bounded, wrapper, callee, key, arguments)
    # The cache may still be empty, with no profile to go by.
    found = look_up(b, cache, key, guess.part(VALUES) or [Guess(int)])
    table = Boxed(cache, (Guess(dict),), checked=dict, is_safe=True)
    return enter(b, callers.call_cached, wrapper, table, callee, key, arguments, *found)


@function(count_cached_call)
def _count(b: Builder, wrapper: Value, is_hit: Value, /) -> Value:
    operands = *boxing.lend(b, wrapper), b.cast("zext", b.number(is_hit).part, "i64")
    return containers.change(b, "count_call", *operands, writes=FRAMES)


@function(recall_result)
def _recall(b: Builder, wrapper: Value, key: Value, otherwise: Value, /) -> Value:
    pointers = *boxing.lend(b, wrapper), *containers.key_words(b, key), *boxing.lend(b, otherwise)
    return containers.take(b, "recall_plainly", *pointers, writes=FRAMES, guesses=())


@function(keep_result)
def _keep(b: Builder, wrapper: Value, key: Value, result: Value, /) -> Value:
    operands = boxing.lend(b, wrapper, key, identity.for_storing(b, result))
    return containers.change(b, "keep_plainly", b.run, *operands, writes=TABLES, frees=True)


CALLABLES[CACHED] = _call_cached
