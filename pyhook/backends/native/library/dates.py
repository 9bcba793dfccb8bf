"""`datetime` and `decimal`, whose own C code is called directly."""

from __future__ import annotations

import operator
import re
import types
from typing import Any

from ..specialise.builder import Builder
from ..specialise.registry import FINDERS, function, instruction
from ..specialise.values import Value, guesses_for
from . import containers, direct, floats
from .direct import DATE, DECIMAL, FLOAT, INT, NONE, STR, Terms
from .numbers import OPERATORS, RELATIONS

_PARTS = DATE | INT | FLOAT | NONE
_DECIMALS = DECIMAL | INT
_METHODS = {
    DATE: [
        "date",
        "isoformat",
        "isoweekday",
        "replace",
        "time",
        "toordinal",
        "total_seconds",
        "utcoffset",
        "weekday",
    ],
    DECIMAL: [
        "adjusted",
        "compare",
        "copy_abs",
        "copy_negate",
        "copy_sign",
        "is_finite",
        "is_infinite",
        "is_nan",
        "is_signed",
        "is_zero",
        "normalize",
        "quantize",
        "remainder_near",
        "scaleb",
        "sqrt",
        "to_integral_value",
    ],
}
_MAKERS = "combine", "fromisocalendar", "fromisoformat", "fromordinal"
_MICROSECONDS = {
    "days": 86_400 * 10**6, "seconds": 10**6, "microseconds": 1, "milliseconds": 1000,
    "minutes": 60 * 10**6, "hours": 3600 * 10**6, "weeks": 7 * 86_400 * 10**6,
}  # fmt: skip
_PLAIN = re.compile(r"[<>^]?\d{0,2},?(\.\d\d?)?[efg%]?", re.ASCII)
_UNARY = {"UNARY_NEGATIVE": operator.neg, "TO_BOOL": operator.truth}


def _kind_among(*values: Value) -> int:
    """DATE or DECIMAL, if one of them is sure to be guessed as that."""
    rows = [{direct.kind_of(each.cls) for each in guesses_for(value)} for value in values]
    return next((each for each in (DATE, DECIMAL) if {each} in rows), 0)


def _call(b: Builder, callee: Any, result: Any, *operands: Value) -> Value | None:
    kind = _kind_among(*operands)
    kinds = _DECIMALS if kind == DECIMAL else DATE | INT | FLOAT
    return direct.call(b, callee, Terms(kinds, kinds, result), operands) if kind else None


def _whole_duration(b: Builder, cls: type, parts: dict[str, Value]) -> Value | None:
    """From ints, whose microseconds fit in a word."""
    if not parts.keys() <= _MICROSECONDS.keys():
        return None
    total = b.const(0)
    for name, value in parts.items():
        total = b.checked("add", total, b.checked("mul", b.small_int(value), _MICROSECONDS[name]))
    return containers.make(b, cls, (), "new_duration", b.object(cls), total)


def _new_duration(b: Builder, /, *given: Value, **named: Value) -> Any:
    cls, parts = b.callee, dict(zip(_MICROSECONDS, given, strict=False)) | named
    made = len(parts) == len(given) + len(named) and b.attempt(_whole_duration, b, cls, parts)
    return made or direct.rule_for(cls, Terms(_PARTS, _PARTS, cls))(b, *given, **named)


def _total_seconds(b: Builder, duration: Value, /) -> Any:
    def divide() -> Value:
        pointer = containers.exact_pointer_to(b, duration, b.callee.__objclass__)
        total = b.call("microseconds_in", "i64", pointer)
        b.check(floats.within(b, total, -floats.EXACT_INTS, floats.EXACT_INTS), "overflow")
        return b.real(b.binary("fdiv", b.cast("sitofp", total, "double"), 1e6))

    return b.attempt(divide) or direct.call(b, b.callee, Terms(DATE, 0, float), [duration])


@FINDERS.append
def _constructor_or_method(callee: Any) -> Any:
    is_method = type(callee) is types.MethodDescriptorType
    cls = callee.__objclass__ if is_method else callee
    kind = direct.kind_of(cls) if type(cls) is type else 0
    if kind not in _METHODS or (is_method and callee.__name__ not in _METHODS[kind]):
        return None
    if is_method and callee.__name__ == "total_seconds":
        return _total_seconds
    if is_method:
        return direct.rule_for(callee, Terms(kind, _PARTS if kind == DATE else _DECIMALS | STR))
    if cls.__name__ == "timedelta":
        return _new_duration
    parts = _PARTS if kind == DATE else _DECIMALS | FLOAT | STR
    return direct.rule_for(callee, Terms(parts, parts & ~STR, cls))


@FINDERS.append
def _class_method(callee: Any) -> Any:
    cls = callee.__self__ if type(callee) is types.BuiltinFunctionType else None
    if type(cls) is not type or direct.kind_of(cls) != DATE or callee.__name__ not in _MAKERS:
        return None
    return direct.rule_for(callee, Terms(_PARTS | STR, _PARTS, cls))


@instruction("BINARY_OP")
def _binary(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value.removesuffix("=")
    is_quick = symbol in ("+", "-", "*", "/", "//", "%")
    return _call(b, OPERATORS[symbol], None, left, right) if is_quick else None


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    return _call(b, getattr(operator, RELATIONS[b.step.value]), bool, left, right)


@instruction(*_UNARY)
def _unary(b: Builder, value: Value) -> Value | None:
    callee = _UNARY.get(b.step.name, operator.truth)  # A jump uses the rules of TO_BOOL.
    b.profiled = b.profile()
    return _call(b, callee, bool if callee is operator.truth else None, value)


@function(min, max, round)
def _of_two(b: Builder, first: Value, second: Value, /) -> Value | None:
    return _call(b, b.callee, None, first, second)


@instruction("CONVERT_STR")
def _in_text(b: Builder, value: Value) -> Value | None:
    return _call(b, str, str, value)


@instruction("FORMAT")
@function(format)
def _format(b: Builder, value: Value, layout: Value | None = None, /) -> Value | None:
    """For other layouts, CPython may turn to a module that is written in Python."""
    known = getattr(layout, "constant", None) if layout else ""
    if _kind_among(value) != DECIMAL or type(known) is not str or not _PLAIN.fullmatch(known):
        return None
    return direct.call(b, format, Terms(DECIMAL, STR, str), [value, b.constant(known)])


@function(abs, float, int, str)
def _convert(b: Builder, value: Value, /) -> Value | None:
    return _call(b, b.callee, None if b.callee is abs else b.callee, value)
