"""Formats that are known at compile time, for the commonest layouts of strings and numbers."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from pyhook.compiler import class_lookup

from ..ir.types import FLOAT, INT
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Value, is_virtual, number_guess
from . import containers, strings
from .characters import is_text

_ZEROS, _CAPITALS, _PREFIX = 1, 2, 4  # as src/native/formatting.cpp has them
_BASES = {"": 10, "d": 10, "b": 2, "o": 8, "x": 16, "X": 16}
_PREFIXED: dict[Any, int] = {bin: 2, oct: 8, hex: 16}
_LAYOUT = re.compile(r"(0?)([1-5]?[0-9]|6[0-4])?(?:([dboxX]?)|\.(1?[0-9])f)")
_CONVERSION = re.compile(r"%([0-9.]*)(.?)", re.DOTALL)
_MOST_PARTS = 24


def _digits(b: Builder, value: Value, *layout: int) -> Value:
    return strings.make(b, "text_of_digits", b.small_int(value), *layout)


def _text_of_error(b: Builder, error: Value, method: str) -> Value | None:
    if type(error) is not Boxed or not containers.is_a(error, BaseException):
        return None
    if any(type(class_lookup(each.cls, method)) is FunctionType for each in error.guesses):
        return None
    operands = b.run, error.pointer, int(method == "__repr__")
    return strings.make(b, "text_of_error", *operands, reason="operands")


def _formatted(b: Builder, value: Value, layout: str) -> Value:
    """As `format`."""
    if not layout and number_guess(value) is FLOAT:
        return strings.make(b, "text_of_float", b.number(value).part)
    if not layout and (text := strings.as_text(b, value) or _text_of_error(b, value, "__str__")):
        return text
    if not layout or not (found := _LAYOUT.fullmatch(layout)):
        raise Unsupported
    zeros, width, kind, places = found.groups()
    style = _ZEROS * bool(zeros) + _CAPITALS * (kind == "X")
    if places is None:
        return _digits(b, value, _BASES[kind], int(width or 0), style)
    if number_guess(value) is not FLOAT:
        raise Unsupported
    operands = b.number(value).part, int(places), int(width or 0), style
    return strings.make(b, "text_of_fixed", *operands, reason="domain")


def _known(text: Value) -> str:
    if type(constant := getattr(text, "constant", None)) is not str:
        raise Unsupported
    return constant


def _joined(b: Builder, parts: Sequence[tuple[str, Value | None, str]]) -> Value | None:
    """Each part is a text, and then perhaps a value with its layout."""
    if len(parts) > _MOST_PARTS:
        return None
    texts: list[Value] = []
    for text, value, layout in parts:
        texts += [b.constant(text)] * bool(text)
        texts += [_formatted(b, value, layout)] if value else []
    return texts[0] if len(texts) == 1 else strings.build(b, *texts)


@instruction("FORMAT")
@function(format)
def _format(b: Builder, value: Value, layout: Value | None = None, /) -> Value:
    return _formatted(b, value, _known(layout) if layout else "")


@instruction("CONVERT_STR", "CONVERT_REPR")
@function(str, repr)
def _convert(b: Builder, value: Value, /) -> Value | None:
    if number_guess(value) in (INT, FLOAT):
        return _formatted(b, value, "")
    is_repr = b.step.name == "CONVERT_REPR" or (b.step.name != "CONVERT_STR" and b.callee is repr)
    return _text_of_error(b, value, "__repr__" if is_repr else "__str__")


@function(*_PREFIXED)
def _with_prefix(b: Builder, value: Value, /) -> Value:
    return _digits(b, value, _PREFIXED[b.callee], 0, _PREFIX)


@instruction("BINARY_OP")
def _interpolate(b: Builder, template: Value, given: Value) -> Value | None:
    if b.step.value != "%" or not (
        is_virtual(given, "tuple") or is_text(given) or number_guess(given)
    ):
        return None
    *pieces, rest = _CONVERSION.split(_known(template))
    values = given.children() if is_virtual(given, "tuple") else (given,)
    if len(pieces) != 3 * len(values):
        return None
    parts: list[tuple[str, Value | None, str]] = []
    for index, value in enumerate(values):
        text, options, kind = pieces[3 * index : 3 * index + 3]
        if kind not in ("s", "d", "x", "X", "o", "f") or (kind == "s" and options):
            return None
        parts.append((text, value, options + kind.replace("s", "")))
    return _joined(b, [*parts, (rest, None, "")])


@function(str.format)
def _fill_in(b: Builder, template: Value, /, *given: Value, **named: Value) -> Value | None:
    try:
        fields = list(string.Formatter().parse(_known(template)))
    except ValueError:
        return None
    names = [name for _, name, _, _ in fields if name is not None]
    is_counted = "" in names
    if any(each.isdigit() for each in [*named, *names * is_counted]):
        return None
    values = {str(index): each for index, each in enumerate(given)} | named
    counter = map(str, range(len(names)))
    parts: list[tuple[str, Value | None, str]] = []
    for text, name, layout, conversion in fields:
        value = None if name is None else values.get(name or next(counter))
        if conversion or (name is not None and (value is None or {*".["} & {*name})):
            return None
        parts.append((text, value, layout or ""))
    return _joined(b, parts)


@function(round)
def _round(b: Builder, number: Value, ndigits: Value) -> Value | None:
    if number_guess(number) is not FLOAT or number_guess(ndigits) is not INT:
        return None
    rounded = b.call("round_to_places", "double", b.number(number).part, b.index(ndigits))
    b.check(b.binary("fcmp ord", rounded, rounded), "domain")
    return b.real(rounded)


@function(float)
def _read_constant(b: Builder, text: Value, /) -> Value | None:
    is_infinite = _known(text).lower() in ("inf", "+inf", "-inf", "infinity", "-infinity")
    return b.real(b.const(float(_known(text)), "double")) if is_infinite else None
