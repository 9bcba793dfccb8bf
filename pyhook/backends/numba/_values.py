"""The kind of a real value, and the guards that send values of that kind to one entry."""

from __future__ import annotations

import array
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyhook import guards as g
from pyhook.compiler import Refusal

from . import _kinds as k
from ._library import is_generator

_BUFFER_FORMATS = "bBhHiIlLqQfd"
_BOXED = (str, np.float16, np.complex64)


def is_constant(value: Any, depth: int = 0) -> bool:
    """Whether it is immutable all through, and so can be compiled in."""
    cls = type(value)
    if cls in (tuple, frozenset):
        return depth < k.MAX_NESTING and all(is_constant(item, depth + 1) for item in value)
    if issubclass(cls, np.dtype):
        return bool(value.isbuiltin == 1)
    return cls in k.NUMBERS or cls is str or value is None or value is Ellipsis


def is_data(value: object) -> bool:
    """Whether `kind_of` is the way to treat it."""
    cls = type(value)
    containers = (tuple, list, array.array, bytearray, bytes)
    return (
        cls in k.NUMBERS
        or cls in containers
        or issubclass(cls, (np.ndarray, np.generic, str))
        or is_generator(cls)
    )


def kind_of(value: Any, origins: frozenset[k.Path], depth: int = 0) -> k.Kind:
    cls = type(value)
    if depth > k.MAX_NESTING:
        raise Refusal(f"is nested more than {k.MAX_NESTING} deep")
    if cls in k.NUMBERS:
        return k.NUMBERS[cls]
    if value is None:
        return k.NONE
    if cls is np.ndarray:
        return _array_kind(value, origins)
    if cls is tuple:
        if len(value) > k.MAX_WORDS:
            raise Refusal(f"is a tuple of more than {k.MAX_WORDS} items")
        return k.Group("tuple", tuple(kind_of(item, origins, depth + 1) for item in value))
    if cls is list:
        return k.List(k.counted(_item_kind(value, origins, depth + 1)))
    if cls in (bytes, bytearray):
        return k.Buffer(cls, "B", origins)
    if cls is array.array and value.typecode in _BUFFER_FORMATS:
        return k.Buffer(cls, value.typecode, origins)
    if cls in _BOXED or is_generator(cls):
        return k.Boxed(cls)
    raise Refusal(f"is or holds a {cls.__name__}, which cannot be compiled")


def _item_kind(items: list[Any], origins: frozenset[k.Path], depth: int) -> k.Kind:
    # One number stands for all of its type, and a row that is there twice is looked at once.
    distinct = {type(item) if type(item) in k.NUMBERS else id(item): item for item in items}
    kinds = dict.fromkeys(kind_of(item, origins, depth) for item in distinct.values())
    return functools.reduce(k.join, kinds) if kinds else k.NEVER


def _array_kind(value: Any, origins: frozenset[k.Path]) -> k.Array:
    number = k.NUMBERS.get(value.dtype.type)
    if number is None:
        raise Refusal(f"is an array of {value.dtype}, which cannot be compiled")
    if not value.dtype.isnative:
        raise Refusal("is a byte-swapped array")
    if not value.flags.aligned:
        raise Refusal("is a misaligned array")
    dense = value.ndim > 0 and (value.strides[-1] == value.itemsize or value.flags.c_contiguous)
    return k.Array(number.dtype, value.ndim, dense, value.flags.writeable, False, origins)


def checks(value: Any, expr: Any, depth: int = 0) -> Iterator[tuple[Any, Any]]:
    """Pairs of a guard and its expression.

    They only choose the entry. The kernel checks each value again as it unboxes it, so a list's
    first item is enough here.
    """
    cls = type(value)
    if cls is np.ndarray:
        yield g.TensorMatchGuard(value, dims=[None] * value.ndim), expr
        return
    yield g.TypeMatchGuard(cls), expr
    if cls is array.array:
        yield g.ValueMatchGuard(value.typecode), g.AttributeExprNode(expr, "typecode")
    elif (
        cls in (tuple, list)
        and depth <= k.MAX_NESTING
        and len(value[:1] if cls is list else value) <= k.MAX_WORDS
    ):
        if cls is tuple or not value:
            yield g.LengthMatchGuard(len(value)), expr
        for index, item in enumerate(value if cls is tuple else value[:1]):
            yield from checks(item, g.ItemExprNode(expr, g.ConstantExprNode(index)), depth + 1)


def strideless_checks(value: Any, expr: Any) -> Iterator[tuple[Any, Any]]:
    """For views whose strides keep changing, such as the columns of tables of many widths."""
    yield g.TypeMatchGuard(np.ndarray), expr
    yield g.NumPyDtypeMatchGuard(value.dtype), expr
    yield g.NumPyArrayShapeMatchGuard([None] * value.ndim), expr
