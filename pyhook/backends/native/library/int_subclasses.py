"""Instances of subclasses of `int`, such as an `IntEnum`'s members, where they act as ints."""

from __future__ import annotations

import array

from ..frontend.protocols import BINARY, COMPARISONS
from ..ir.types import BOOL, FLOAT, INT
from ..specialise import classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import Guess, is_mutable
from ..specialise.registry import instruction
from ..specialise.values import Boxed, Scalar, Value, number_guess
from . import containers, numbers, sequences

_INDEXED = list, tuple, str, bytes, bytearray, array.array


def _is_one(value: Value) -> bool:
    cls = class_guess(value)
    return (
        type(value) is Boxed and cls is not None and is_mutable(cls) and classes.derives(cls, int)
    )


def as_number(b: Builder, value: Value, *methods: str) -> Scalar:
    if number_guess(value) in (BOOL, INT, FLOAT):
        return b.number(value)
    if not _is_one(value) or not classes.inherits(b, class_guess(value), int, *methods):
        raise Unsupported
    assert type(value) is Boxed
    return b.number(Boxed(b.narrow(value, class_guess(value)), (Guess(int),), value.origins, int))


@instruction("BINARY_OP")
def _binary(b: Builder, left: Value, right: Value) -> Value | None:
    if not _is_one(left) and not _is_one(right):
        return None
    symbol = b.step.value.removesuffix("=")
    methods = [f"__{kind}{BINARY[symbol]}__" for kind in ("", "r", "i")]
    return numbers.arithmetic(b, symbol, *(as_number(b, each, *methods) for each in (left, right)))


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    if not _is_one(left) and not _is_one(right):
        return None
    methods = [f"__{name}__" for name in COMPARISONS.values()]
    return numbers.compare(b, b.step.value, *(as_number(b, x, *methods) for x in (left, right)))


@instruction("BINARY_SUBSCR")
def _get_item(b: Builder, source: Value, index: Value) -> Value | None:
    if not _is_one(index) or not containers.is_exactly(source, *_INDEXED):
        return None
    sequence = sequences.open_sequence(b, source)
    return sequence.get(sequences.position_in(b, as_number(b, index), sequence.size))


@instruction("STORE_SUBSCR")
def _set_item(b: Builder, item: Value, target: Value, index: Value) -> Value | None:
    is_fit = _is_one(index) and containers.is_exactly(target, list)
    return sequences.set_item(b, item, target, as_number(b, index)) if is_fit else None
