"""Special methods of builtins, where a subclass inherits them or calls them by name."""

from __future__ import annotations

import sys
from typing import Any

from ..frontend.protocols import BINARY, COMPARISONS
from ..ir.graph import Op
from ..specialise import boxing, classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import Guess
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Value, is_none, is_virtual
from . import (
    calls,
    characters,
    containers,
    derived,
    int_subclasses,
    iterators,
    numbers,
    sequences,
    strings,
)

_CONTAINERS: tuple[Any, ...] = (
    list, tuple, str, bytes, dict, *containers.SETS, containers.DEQUE, *containers.VIEWS,
)  # fmt: skip
_ON_INTS = {getattr(int, f"__{v}__"): k for k, v in BINARY.items() if k not in ("@", "**")}
_RELATIONS = {
    getattr(cls, f"__{name}__"): symbol
    for symbol, name in COMPARISONS.items()
    for cls in (int, str)
}


def _as_base(b: Builder, value: Value) -> Value:
    """It passes for an instance of the callee's class. The result is only for a rule's own use."""
    base, cls = b.callee.__objclass__, class_guess(value)
    if cls is base and type(value) is not Boxed:
        return value
    if type(value) is not Boxed or cls is None or not classes.derives(cls, base):
        raise Unsupported
    guesses = tuple(containers.guesses_of(value))
    return Boxed(
        b.narrow(value, cls), guesses if cls is base else (Guess(base),), value.origins, base
    )


@function(*(each.__len__ for each in _CONTAINERS))
def _length(b: Builder, value: Value, /) -> Any:
    return calls.dispatch(b, b.constant(len), [_as_base(b, value)], {})


@function(*(each.__iter__ for each in _CONTAINERS))
def _iterate(b: Builder, value: Value, /) -> Value | None:
    """An exit makes the iterator with the builtin's own method only for these four."""
    base = b.callee.__objclass__
    if class_guess(value) is not base and base not in (list, tuple, dict, set):
        return None
    return iterators.iterate(b, _as_base(b, value))


@function(*(each.__hash__ for each in (int, float, str, bytes, tuple)))
def _hash(b: Builder, value: Value, /) -> Any:
    base = b.callee.__objclass__
    if class_guess(value) is not base:
        return None
    return calls.dispatch(b, b.constant(hash), [_as_base(b, value)], {})


@function(list.__getitem__, tuple.__getitem__)
def _get_item(b: Builder, source: Value, key: Value, /) -> Value | None:
    return sequences.get_item(b, _as_base(b, source), key)


@function(list.__setitem__)
def _set_item(b: Builder, target: Value, key: Value, item: Value, /) -> Value | None:
    return sequences.set_item(b, item, _as_base(b, target), key) and b.constant(None)


@function(*_ON_INTS)
def _on_ints(b: Builder, left: Value, right: Value, /) -> Value:
    symbol = _ON_INTS[b.callee]
    return numbers.arithmetic(b, symbol, *(_as_int(b, each) for each in (left, right)))


def _as_int(b: Builder, value: Value) -> Any:
    """The methods of `int` decline a float, and give no bool."""
    if class_guess(value) in (float, bool):
        raise Unsupported
    return int_subclasses.as_number(b, value)


@function(*_RELATIONS)
def _compare(b: Builder, left: Value, right: Value, /) -> Value:
    symbol = _RELATIONS[b.callee]
    if b.callee.__objclass__ is int:
        return numbers.compare(b, symbol, *(_as_int(b, each) for each in (left, right)))
    order = b.call("text_compare", "i64", *(_any_text(b, each) for each in (left, right)))
    relation = COMPARISONS[symbol]
    return b.boolean(b.binary(f"icmp {'s' * (relation not in ('eq', 'ne'))}{relation}", order, 0))


def _any_text(b: Builder, value: Value, *inherited: str) -> Op:
    return derived.pointer_to(b, value, str, *inherited)


def _is_subclass_of_str(value: Value) -> bool:
    return derived.has_subclass(value, str)


@function(len)
def _length_of_text(b: Builder, text: Value, /) -> Value | None:
    if not _is_subclass_of_str(text):
        return None
    return b.integer(b.load("i64", _any_text(b, text, "__len__"), "str.size"))


@instruction("CONVERT_STR")
@function(str)
def _as_exact_text(b: Builder, text: Value, /) -> Value | None:
    if not _is_subclass_of_str(text):
        return None
    return strings.make(b, "text_slice", _any_text(b, text, "__str__"), 0, sys.maxsize)


@instruction("FORMAT")
def _formatted(b: Builder, text: Value, *layout: Value) -> Value | None:
    if layout or not _is_subclass_of_str(text):
        return None
    _any_text(b, text, "__format__")
    return _as_exact_text(b, text)


@instruction("BINARY_OP")
def _concatenate(b: Builder, left: Value, right: Value) -> Value | None:
    if b.step.value not in ("+", "+=") or not any(map(_is_subclass_of_str, (left, right))):
        return None
    texts = [
        boxing.lend(b, each)[0]
        if is_virtual(each, "character")
        else _any_text(b, each, "__add__", "__radd__", "__iadd__")
        for each in (left, right)
    ]
    return strings.make(b, "text_concatenate", *texts)


@instruction("CONTAINS_OP")
def _has_part(b: Builder, part: Value, text: Value) -> Value | None:
    if not _is_subclass_of_str(text) or class_guess(part) is not str:
        return None
    operands = _any_text(b, text, "__contains__"), containers.exact_pointer_to(b, part, str)
    answer = b.call("text_has_part", "i64", *operands)
    return b.boolean(b.binary("icmp eq" if b.step.argument else "icmp ne", answer, 0))


@instruction("BINARY_SUBSCR")
def _in_text(b: Builder, text: Value, key: Value) -> Value | None:
    if not _is_subclass_of_str(text):
        return None
    pointer = _any_text(b, text, "__getitem__")
    if not is_virtual(key, "slice"):
        index = sequences.position_in(b, key, b.load("i64", pointer, "str.size"))
        return characters.character(b, b.call("text_character", "i64", pointer, index))
    start, stop, step = key.children()
    bounds = strings.slice_bounds(b, start, stop)
    return strings.make(b, "text_slice", pointer, *bounds) if is_none(step) else None
