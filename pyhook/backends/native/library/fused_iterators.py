"""Iterators of `itertools` that are consumed where they are made, and so are never allocated."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from .._runtime import column_of
from ..frontend import sequences as stand_ins
from ..frontend.steps import CALLABLE_FIRST
from ..ir.graph import FRAMES
from ..ir.types import INT
from ..specialise import boxing, references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, Guess
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import NULL, Boxed, Value, Virtual, guesses_for, has_iterator, is_none
from . import callbacks, containers, scans
from .floats import within
from .sequences import open_sequence

_UNCHANGING = tuple, str, bytes, range
_CONSUMERS = list, tuple, set, sorted, sum, min, max, any, all
_LONGEST = 2**40  # Past this, the real iterator would fail to copy its items.


def _is_consumed(b: Builder) -> bool:
    """Whether a loop, an unpacking or one of those builtins takes the step's result."""
    script = b.frame.script
    following, *later = script.steps[b.frame.index + 1 : b.frame.index + 3]
    if following.name != "CALL" or following.pops != 3:
        return following.name in ("GET_ITER", "UNPACK_SEQUENCE")
    first = script.variables + following.depth - following.pops
    pair = b.frame.slots[first : first + 2]
    callee = getattr(pair[not CALLABLE_FIRST], "constant", None)
    takers = (*_CONSUMERS, enumerate) if later[0].name == "GET_ITER" else _CONSUMERS
    return pair[CALLABLE_FIRST] is NULL and any(callee is each for each in takers)


def _start(b: Builder, stand_in: Any, *arguments: Value) -> Inline | None:
    if not _is_consumed(b) or b.inlined > b.task.inlining_budget:
        return None
    b.profiled = ()
    return callbacks.enter(b, stand_in, *arguments)


def _sequence(b: Builder, value: Value) -> Value:
    """Its class is certain from here on."""
    cls = class_guess(value)
    if cls not in (list, *_UNCHANGING) or len(guesses_for(value)) > 1:
        raise Unsupported
    (value,) = boxing.escape(b, value)
    if type(value) is Boxed:
        value = Boxed(b.narrow(value, cls), value.guesses, value.origins, cls)
    elif type(value) is not Virtual or value.kind == "character" or has_iterator(value):
        raise Unsupported
    b.check(within(b, open_sequence(b, value).size, 0, _LONGEST), "overflow")
    return value


def _pool(b: Builder, value: Value) -> Value:
    """These iterators copy their items at once."""
    if class_guess(value) in _UNCHANGING:
        return _sequence(b, value)
    if not containers.is_container(value) or (copy := scans.collect(b, tuple, value)) is None:
        raise Unsupported
    guess = Guess(tuple)  # The step's profile is that of the iterator.
    guess.parts[ITEMS] = containers.items_of(value)
    return copy.expecting((guess,))  # type: ignore[attr-defined,no-any-return]


def _small_constant(value: Value | None) -> int | None:
    known = getattr(value, "original", None)
    return known if type(known) is int and 0 < known < 4 else None


def _count(b: Builder, value: Value, least: int = 0) -> Value:
    word = b.index(value)
    b.check(within(b, word, least, 2**61), "domain")
    return b.integer(word)


@function(itertools.product)
def _product(b: Builder, /, *given: Value, repeat: Value | None = None) -> Inline | None:
    times = _small_constant(repeat) or 0 if repeat else 1
    stand_in = {2: stand_ins.product_of_two, 3: stand_ins.product_of_three}.get(len(given) * times)
    if stand_in is None or not _is_consumed(b):
        return None
    return _start(b, stand_in, *[_pool(b, each) for each in given] * times)


@function(itertools.combinations, itertools.combinations_with_replacement)
def _combinations(b: Builder, iterable: Value, r: Value) -> Inline | None:
    stand_in = {2: stand_ins.pairs, 3: stand_ins.triples}.get(_small_constant(r) or 0)
    gap = b.constant(int(b.callee is itertools.combinations))
    return _start(b, stand_in, _pool(b, iterable), gap) if stand_in and _is_consumed(b) else None


@function(itertools.permutations)
def _permutations(b: Builder, iterable: Value, r: Value) -> Inline | None:
    is_fit = _small_constant(r) == 2 and _is_consumed(b)
    return _start(b, stand_ins.ordered_pairs, _pool(b, iterable)) if is_fit else None


@function(itertools.pairwise)
def _pairwise(b: Builder, source: Value, /) -> Inline | None:
    return _start(b, stand_ins.neighbours, _sequence(b, source))


@function(itertools.chain)
def _chain(b: Builder, first: Value, second: Value, /) -> Inline | None:
    return _start(b, stand_ins.chain_of_two, _sequence(b, first), _sequence(b, second))


@function(itertools.islice)
def _slice(b: Builder, source: Value, first: Value, /, *rest: Value) -> Inline | None:
    none = b.constant(None)
    start, stop, step, *_ = (first, *rest, none) if rest else (none, first, none)
    bounds = (
        b.constant(default) if is_none(each) else _count(b, each, least)
        for each, default, least in ((start, 0, 0), (stop, sys.maxsize, 0), (step, 1, 1))
    )
    return _start(b, stand_ins.part_of, _sequence(b, source), *bounds) if len(rest) < 3 else None


@function(itertools.zip_longest)
def _zip_longest(
    b: Builder, first: Value, second: Value, /, *, fillvalue: Value | None = None
) -> Inline | None:
    (filler,) = boxing.storable(b, fillvalue or b.constant(None))
    return _start(b, stand_ins.longest_of_two, _sequence(b, first), _sequence(b, second), filler)


@function(itertools.count)
def _endless(b: Builder, start: Value | None = None, step: Value | None = None) -> Inline | None:
    numbers = [b.number(each) for each in (start or b.constant(0), step or b.constant(1))]
    is_fit = all(each.type is INT for each in numbers)
    return _start(b, stand_ins.counted, *numbers) if is_fit else None


@function(itertools.repeat)
def _repeat(b: Builder, item: Value, times: Value, /) -> Inline | None:
    return _start(b, stand_ins.repeated, *boxing.storable(b, item), b.integer(b.index(times)))


@instruction("CALL_FUNCTION_EX")
def _transpose(
    b: Builder, first: Value, second: Value, rows: Value, named: Value = NULL
) -> Inline | None:
    """`zip(*rows)`"""
    if (
        getattr(first if CALLABLE_FIRST else second, "constant", None) is not zip
        or named is not NULL
    ):
        return None
    kinds = containers.items_of(rows)
    is_fit = containers.is_exactly(rows, list, tuple) and _is_consumed(b)
    if not is_fit or not all(each.cls in (list, tuple) for each in kinds):
        return None
    pool: Any = _pool(b, *boxing.storable(b, rows))
    containers.require(b, "has_only_sequences", *boxing.lend(b, pool))
    return _start(b, stand_ins.columns, pool)


@function(column_of)
def _column(b: Builder, rows: Value, index: Value, /) -> Value:
    operands = b.run, *boxing.lend(b, rows), b.index(index)
    made = b.present(b.call("take_column", "ptr", *operands, writes=FRAMES), "element")
    guess = Guess(tuple)
    guess.parts[ITEMS] = tuple(x for row in containers.items_of(rows) for x in row.part(ITEMS))
    return Boxed(references.adopt(b, made), (guess, Guess(type(None))), is_safe=True)
