"""`datetime64` and `timedelta64`, as counts of a unit. NumPy deals with NaT and with overflows."""

from __future__ import annotations

import functools
import struct

import numpy as np

from ...ir.graph import Op
from ...ir.types import INT, TIME_UNITS, Number, element_of, number_type
from ...specialise.builder import Builder, Unsupported, class_guess
from ...specialise.registry import function, instruction
from ...specialise.values import Boxed, Scalar, Value, Virtual, number_guess
from .. import numbers

_NOT_A_TIME = -(2**63)
_COUNT, _UNIT = 16, 24  # offsets in a scalar
_UNIT_NUMBERS = 16
_RESULTS = {"M-M": "m", "M+m": "M", "m+M": "M", "M-m": "M", "m+m": "m", "m-m": "m"}


def time(b: Builder, element: Number, count: Op) -> Value:
    return Virtual("time", b.integer(count), detail=element)


def _element(family: str, unit: str) -> Number:
    element = element_of(np.dtype(f"{family}8[{unit}]"))
    assert element is not None
    return element


@functools.cache
def _factors(unit: str) -> bytes:
    """How many of it each other unit has, by that one's number. Zero if it is the longer one."""
    found = {number: size // TIME_UNITS[unit][1] for number, size in TIME_UNITS.values()}
    return struct.pack(f"{_UNIT_NUMBERS}q", *(found.get(i, 0) for i in range(_UNIT_NUMBERS)))


def _family(value: Value) -> str | None:
    if type(value) is Virtual:
        return value.detail.family if value.kind == "time" else None
    return {np.datetime64: "M", np.timedelta64: "m"}.get(class_guess(value))


def _valid(b: Builder, count: Op) -> Op:
    b.check(b.binary("icmp ne", count, _NOT_A_TIME), "domain")
    return count


def count_of(b: Builder, value: Value, element: Number) -> Op:
    """In the element's unit, which may not be longer than the value's own."""
    if _family(value) != element.family:
        raise Unsupported
    if type(value) is Virtual:
        count = value.items[0].part
        factor = b.const(TIME_UNITS[value.detail.detail][1] // TIME_UNITS[element.detail][1])
    elif type(value) is Boxed:
        pointer = b.narrow(value, element.cls)
        count, unit = b.load("i64", pointer, _COUNT), b.load("i64", pointer, _UNIT)
        number = b.binary("sub", unit, 1 << 32)  # The upper half is the count of units.
        number = b.intrinsic("umin", number, _UNIT_NUMBERS - 1)
        table = b.offset(b.object(_factors(element.detail)), "bytes.items")
        factor = b.load("i64", table, b.binary("mul", number, 8))
    else:
        raise Unsupported
    b.check(b.binary("icmp ne", factor, 0), "unit")
    return _valid(b, b.checked("mul", _valid(b, count), factor))


def _in_one_unit(b: Builder, *values: Value) -> tuple[str, list[Op]]:
    units = [each.detail.detail for each in values if type(each) is Virtual and each.kind == "time"]
    families = list(filter(None, map(_family, values)))
    if not units or len(families) < len(values):
        raise Unsupported
    unit = min(units, key=lambda each: TIME_UNITS[each][1])
    return unit, [
        count_of(b, x, _element(each, unit)) for x, each in zip(values, families, strict=True)
    ]


@instruction("BINARY_OP")
def _arithmetic(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value.removesuffix("=")
    form = f"{_family(left)}{symbol}{_family(right)}"
    if form not in (*_RESULTS, "m/m"):
        return None
    unit, (x, y) = _in_one_unit(b, left, right)
    if symbol != "/":
        count = _valid(b, b.checked(numbers.ARITHMETIC[symbol], x, y))
        return time(b, _element(_RESULTS[form], unit), count)
    b.check(b.binary("icmp ne", y, 0), "zero")
    to = number_type(np.float64)
    return to and Scalar(
        to, b.binary("fdiv", *(b.cast("sitofp", each, "double") for each in (x, y)))
    )


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    if _family(left) != _family(right):
        return None
    test, to = numbers.integer_test(numbers.RELATIONS[b.step.value]), number_type(np.bool_)
    return to and Scalar(to, b.binary(test, *_in_one_unit(b, left, right)[1]))


@function(np.timedelta64)
def _duration(b: Builder, count: Value, unit: Value, /) -> Value | None:
    name = getattr(unit, "constant", None)
    if type(name) is not str or name not in TIME_UNITS or number_guess(count) is not INT:
        return None
    return time(b, _element("m", name), b.index(count))
