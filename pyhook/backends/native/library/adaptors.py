"""The iterators of `itertools` whose turns run Python code: making them, and their fields."""

from __future__ import annotations

import itertools
from typing import Any

from .._runtime import OFFSETS, field_is, get_count, get_field, set_count, set_field
from ..frontend.adaptors import ADAPTORS, GROUP
from ..ir.graph import FRAMES, Op
from ..specialise import boxing, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import function
from ..specialise.values import Boxed, Value, has_iterator, is_none, is_virtual
from . import containers, real_iterators, scans

_INITIAL = 3  # the field of an `accumulate`


def _real(b: Builder, *values: Value) -> list[Value]:
    if any(is_virtual(each, "suspended") for each in values):
        raise Unsupported
    return boxing.with_real_iterators(b, *values)


def _operands(b: Builder, source: Value, *others: Value) -> list[Op]:
    """Asking the source for an iterator runs no Python."""
    real, *rest = _real(b, source, *others)
    first = real.pointer if has_iterator(source) else real_iterators.source_of(b, real)[0]  # type: ignore[attr-defined]
    return [first, *boxing.lend(b, *rest)]


@function(itertools.chain)
def _chain(b: Builder, /, *iterables: Value) -> Value:
    return scans.new_real(b, itertools.chain, *boxing.lend(b, *_real(b, *iterables)))


def chain_items(b: Builder, source: Value, /) -> Value:
    return scans.new_real(b, b.callee, *_operands(b, source), cls=itertools.chain)


@function(itertools.islice)
def _slice(b: Builder, source: Value, /, *bounds: Value) -> Value:
    numbers = [x if is_none(x) else b.integer(b.index(x)) for x in bounds]
    return scans.over(scans.new_real(b, itertools.islice, *_operands(b, source, *numbers)), source)


@function(itertools.takewhile, itertools.dropwhile, itertools.filterfalse, itertools.starmap)
def _test_or_map(b: Builder, callee: Value, source: Value, /) -> Value:
    return scans.new_real(b, b.callee, *reversed(_operands(b, source, callee)))


@function(itertools.groupby)
def _group(b: Builder, iterable: Value, key: Value | None = None) -> Value:
    return scans.new_real(b, itertools.groupby, *_operands(b, iterable, key or b.constant(None)))


@function(itertools.accumulate)
def _accumulate(
    b: Builder, iterable: Value, func: Value | None = None, *, initial: Value | None = None
) -> Value:
    *operands, first = _operands(b, iterable, *(x or b.constant(None) for x in (func, initial)))
    made = scans.new_real(b, itertools.accumulate, *operands)
    _set_field(b, made, b.constant(_INITIAL), Boxed(first))
    return made


@function(GROUP)
def _new_group(b: Builder, groups: Value, key: Value, /) -> Value:
    """It becomes the present group of the `groupby`."""
    pointer = containers.exact_pointer_to(b, groups, itertools.groupby)
    made = scans.new_real(b, GROUP, pointer, *boxing.lend(b, key))
    b.state.anchor = None
    return made


def _field(b: Builder, adaptor: Value, index: Value) -> Op:
    place = b.binary("add", b.binary("mul", b.index(index), 8), OFFSETS["object.end"])
    return b.offset(containers.exact_pointer_to(b, adaptor, *ADAPTORS), place)


def _load(b: Builder, machine: str, place: Op) -> Op:
    return b.emit("load", machine, place, writes=FRAMES)


@function(get_field)
def _get_field(b: Builder, adaptor: Value, index: Value, /) -> Value:
    return b.boxed(b.present(_load(b, "ptr", _field(b, adaptor, index)), "element"), ())


@function(field_is)
def _field_is(b: Builder, adaptor: Value, index: Value, value: Value | None = None, /) -> Value:
    place = _field(b, adaptor, index)
    wanted = boxing.lend(b, value)[0] if value else b.const(0, "ptr")
    return b.boolean(b.binary("icmp eq", _load(b, "ptr", place), wanted))


@function(set_field)
def _set_field(b: Builder, adaptor: Value, index: Value, value: Any = None, /) -> Value:
    place = _field(b, adaptor, index)
    stored = boxing.storable(b, *_real(b, value)) if value else []
    b.before_effect()
    references.secure(b)
    old = _load(b, "ptr", place)
    b.store(boxing.own(b, *stored) if stored else b.const(0, "ptr"), place, 0, FRAMES)
    references.adopt(b, old, True)
    b.state.anchor = None
    return b.constant(None)


@function(get_count)
def _get_count(b: Builder, adaptor: Value, index: Value, /) -> Value:
    return b.integer(_load(b, "i64", _field(b, adaptor, index)))


@function(set_count)
def _set_count(b: Builder, adaptor: Value, index: Value, count: Value, /) -> Value:
    place, word = _field(b, adaptor, index), b.index(count)
    b.before_effect()
    b.store(word, place, 0, FRAMES)
    b.state.anchor = None
    return b.constant(None)
