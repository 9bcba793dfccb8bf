"""The exact types of unboxed numbers. Python's `int` is not `numpy.int64`."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

from .. import _runtime


class Number(NamedTuple):
    cls: Any
    family: str  # "b", "i", "u", "f" or "c", as `dtype.kind` has it, or "l" for LONG
    bits: int  # of each part
    is_numpy: bool = False
    detail: Any = None  # for an array's elements: a time's unit, or a record's fields

    @property
    def machine(self) -> str:
        if self.family in "fc":
            return "double" if self.bits == 64 else "float"
        return f"i{self.bits}"

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1) * (2 if self.family == "c" else 1)

    @property
    def limits(self) -> tuple[int, int]:
        half = 1 << self.bits - 1
        return (-half, half - 1) if self.family == "i" else (0, 2 * half - 1)


PAIR, QUAD = "<2 x double>", "<4 x double>"  # machine types
BOOL, INT = Number(bool, "b", 1), Number(int, "i", 64)
FLOAT, COMPLEX = Number(float, "f", 64), Number(complex, "c", 64)
# A Python int in three words, the lowest first. `Builder.number` makes an INT of it.
LONG = Number(int, "l", 64)
LONG_BITS = 126  # Objects of up to this size are unboxed.
# The units of a fixed length, each with its number in NumPy's C interface, and its nanoseconds.
TIME_UNITS = {
    "W": (2, 604_800 * 10**9), "D": (4, 86_400 * 10**9), "h": (5, 3600 * 10**9),
    "m": (6, 60 * 10**9), "s": (7, 10**9), "ms": (8, 10**6), "us": (9, 1000), "ns": (10, 1),
}  # fmt: skip
_NUMBERS = {id(each.cls): each for each in (BOOL, INT, FLOAT, COMPLEX)}


@functools.cache
def _adopt(module: Any) -> Any:
    if int(module.__version__.partition(".")[0]) < 2:
        return None
    _runtime.set_numpy(module._core._multiarray_umath._ARRAY_API)
    for dtype in map(module.dtype, "?bhilBHILfdFD"):
        bits = {"b": 1, "c": 4 * dtype.itemsize}.get(dtype.kind, 8 * dtype.itemsize)
        _NUMBERS[id(dtype.type)] = Number(dtype.type, dtype.kind, bits, True)
    return module


def numpy() -> Any:
    """NumPy 2, if the program has imported it. Other versions get the generic forms."""
    module = sys.modules.get("numpy")
    return _adopt(module) if "ndarray" in getattr(module, "__dict__", ()) else None


def number_type(cls: type) -> Number | None:
    return _NUMBERS.get(id(cls))


def element_of(dtype: Any) -> Number | None:
    """Times and records are described like numbers, but are never in a `Scalar`."""
    if not dtype.isnative or dtype.metadata is not None:
        return None
    if dtype.kind in "mM":
        unit, count = numpy().datetime_data(dtype)
        is_even = count == 1 and unit in TIME_UNITS
        return Number(dtype.type, dtype.kind, 64, True, unit) if is_even else None
    if dtype.type is numpy().void and dtype.names:
        fields = tuple((name, element_of(dtype[name])) for name in dtype.names)
        return Number(dtype.type, "V", 0, True, fields)
    return number_type(dtype.type)


def layout_of(array: Any) -> tuple[Number, int, bool] | None:
    """Its elements, its rank, and whether its last axis is dense."""
    element = element_of(array.dtype) if array.flags.aligned else None
    is_dense = array.ndim > 0 and array.strides[-1] == array.itemsize
    return element and (element, array.ndim, is_dense and element.family != "V")
