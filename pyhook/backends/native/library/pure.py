"""The builtins, methods and operators that are called directly, where no faster form applies."""

from __future__ import annotations

import _thread
import binascii
import cmath
import contextvars
import itertools
import math
import operator
import os
import re
import struct
import sys
import time
import types
from typing import Any

from pyhook.compiler import class_lookup

from ..ir.graph import DATA, FRAMES, STRUCTURE
from ..specialise import boxing, identity
from ..specialise.builder import Builder, class_guess
from ..specialise.guesses import WIDE, is_mutable
from ..specialise.registry import FINDERS, function, instruction, rules_for
from ..specialise.values import Boxed, Scalar, Value, guesses_for, number_guess
from . import adaptors, containers, dicts, direct, methods, packing
from .direct import (
    ANY,
    BYTES,
    CLASS,
    COMPLEX,
    FLOAT,
    HUGE,
    INT,
    LIST,
    NONE,
    SLICE,
    STR,
    SUBSTR,
    TABLE,
    TUPLE,
    Condition,
    Terms,
    allow,
    allow_methods,
)
from .numbers import OPERATORS, RELATIONS
from .wide_ints import are_wide

# Under `-b`, bytes warn when they are compared with other things.
_QUIET_BYTES = 0 if sys.flags.bytes_warning else BYTES
_NUMBER = INT | FLOAT
_ANY_NUMBER = _NUMBER | HUGE
_NUMBERS = _NUMBER | TUPLE | LIST
_PRINTED = STR | _NUMBER | NONE | TUPLE | LIST | _QUIET_BYTES
_COMPARED = STR | _ANY_NUMBER | NONE | TUPLE | _QUIET_BYTES
_MOST_SPLIT = 4
_METHODS = types.MethodDescriptorType, types.WrapperDescriptorType

# Methods of strings and bytes


def _allow_text(cls: Any, kind: int) -> None:
    def terms(result: Any, item: Any = None) -> Terms:
        texts = kind | SUBSTR * (cls is str)
        return Terms(texts, texts | INT | NONE | TUPLE, result, item=item)

    changing = """capitalize center expandtabs ljust lower lstrip removeprefix removesuffix replace
        rjust rstrip strip swapcase title upper zfill"""
    testing = "endswith isalnum isalpha isascii isdigit islower isspace istitle isupper startswith"
    allow_methods(cls, changing, terms(cls))
    allow_methods(cls, testing, terms(bool))
    allow_methods(cls, "count find index rfind rindex", terms(int))
    allow_methods(cls, "rsplit split", terms(list, cls))
    allow(cls.splitlines, terms(list, cls)._replace(rest=INT))  # It tests its operand's truth.
    allow_methods(cls, "partition rpartition", terms(tuple, cls))
    if cls is not str:
        allow(cls.translate, terms(cls))
        allow(cls.hex, Terms(BYTES, STR | BYTES | INT, str))
        allow(cls.decode, Terms(BYTES, STR, str, Condition.CODEC))
        allow(cls.join, Terms(BYTES, BYTES | TUPLE | LIST, cls, Condition.JOIN))
        allow(cls, Terms(BYTES | INT | TUPLE | LIST, 0, cls), Terms(STR, STR, cls, Condition.CODEC))


_allow_text(str, STR)
_allow_text(bytes, BYTES)
_allow_text(bytearray, BYTES)
allow_methods(str, "isdecimal isidentifier isnumeric isprintable", Terms(STR, 0, bool))
allow(str.casefold, Terms(STR, 0, str))
allow(str.encode, Terms(STR | SUBSTR, STR, bytes, Condition.CODEC))
allow(str.format, Terms(STR, _PRINTED, str))
allow(str.translate, Terms(STR, TABLE | STR | INT | NONE, str))
allow(str.join, Terms(STR | SUBSTR, STR | TUPLE | LIST, str))
allow(bytearray.copy, Terms(BYTES, 0, bytearray))

# Conversions

_TO_TEXT, _FORMAT = Terms(_PRINTED, 0, str), Terms(_PRINTED, STR, str)
_CONVERSIONS = {"CONVERT_STR": str, "CONVERT_REPR": repr, "CONVERT_ASCII": ascii}
_any_from_bytes = direct.rule_for(int.from_bytes, Terms(BYTES | INT | TUPLE | LIST, STR | INT, int))


def _from_bytes(b: Builder, /, *given: Value, **named: Value) -> Any:
    is_plain = named.keys() <= {"byteorder"} and len(given) == 2 - len(named)
    word = is_plain and b.attempt(packing.from_bytes, b, *given, **named)
    return word or _any_from_bytes(b, *given, **named)


# Each lookup of one of these makes another object, which is equal to the first.
_CLASS_METHODS: dict[Any, Any] = {
    int.from_bytes: _from_bytes,
    bytes.fromhex: direct.rule_for(bytes.fromhex, Terms(STR, 0, bytes)),
    bytearray.fromhex: direct.rule_for(bytearray.fromhex, Terms(STR, 0, bytearray)),
    dict.fromkeys: dicts.from_keys,
    itertools.chain.from_iterable: adaptors.chain_items,
}
allow(str, _TO_TEXT, Terms(_QUIET_BYTES, STR, str, Condition.CODEC))
allow(repr, _TO_TEXT)
allow(ascii, _TO_TEXT)
allow(format, _FORMAT)
allow(bin, Terms(INT | HUGE, 0, str))
allow(oct, Terms(INT | HUGE, 0, str))
allow(hex, Terms(INT | HUGE, 0, str))
allow(int, Terms(STR | BYTES, INT, int, Condition.DIGITS))
allow(float, Terms(STR | BYTES, 0, float))
allow(hash, Terms(_COMPARED | BYTES, 0, int))
allow(operator.index, Terms(INT | HUGE))
allow(issubclass, Terms(CLASS, CLASS | TUPLE, bool))
allow(int.to_bytes, Terms(INT | HUGE, INT | STR, bytes))
allow(float.is_integer, Terms(FLOAT, 0, bool))
allow_methods(time, "monotonic perf_counter process_time time", Terms(0, 0, float))
allow_methods(math, "dist fsum ldexp log", Terms(_NUMBERS, _NUMBERS, float))
allow_methods(math, "frexp modf", Terms(_NUMBER, 0, tuple))
allow_methods(math, "nextafter remainder ulp", Terms(_NUMBER, _NUMBER, float))
allow(float.as_integer_ratio, Terms(FLOAT, 0, tuple, item=int))
allow_methods(binascii, "a2b_hex b2a_hex hexlify unhexlify", Terms(STR | BYTES, 0, bytes))
allow_methods(math, "hypot", Terms(_NUMBER, _NUMBER, float))
allow_methods(math, "gcd lcm", Terms(INT, INT, int))
allow_methods(math, "comb factorial perm", Terms(INT, INT, int, Condition.COUNT))
allow_methods(time, "monotonic_ns perf_counter_ns time_ns", Terms(0, 0, int))
for _result, _names in {
    complex: "acos acosh asin asinh atan atanh cos cosh exp log log10 rect sin sinh sqrt tan tanh",
    float: "phase",
    tuple: "polar",
    bool: "isclose isfinite isinf isnan",
}.items():
    allow_methods(cmath, _names, Terms(_NUMBER | COMPLEX, _NUMBER | COMPLEX, _result))
allow(_thread.get_ident, Terms(0, 0, int))
allow(sys.intern, Terms(STR, 0, str))
allow(os.fspath, Terms(STR, 0, str))
allow(contextvars.ContextVar.get, Terms(ANY))
allow(math.isclose, Terms(_NUMBER, _NUMBER, bool))
allow(min, Terms(STR, STR))
allow(max, Terms(STR, STR))
allow_methods(re.Match, "group", Terms(ANY, INT | STR, None, Condition.MATCH))
allow_methods(re.Match, "groups", Terms(ANY, STR | NONE, tuple, Condition.MATCH))
allow_methods(re.Match, "groupdict", Terms(ANY, STR | NONE, dict, Condition.MATCH))

# The module keeps its formats in a dict, where bytes may meet a string.
for _owner, _first in (struct, _QUIET_BYTES and STR | BYTES), (struct.Struct, ANY):
    allow(_owner.pack, Terms(_first, BYTES | _NUMBER, bytes))
    allow(_owner.pack_into, Terms(_first, BYTES | _NUMBER, types.NoneType, writes=DATA))
    allow_methods(_owner, "unpack unpack_from", Terms(_first, BYTES | INT, tuple))
allow(struct.calcsize, Terms(_QUIET_BYTES and STR | BYTES, 0, int))


@function(round)
def _round(b: Builder, number: Value, ndigits: Value) -> Value | None:
    return direct.call(b, round, Terms(FLOAT, INT, float), [number, ndigits])


@instruction(*_CONVERSIONS)
def _convert(b: Builder, value: Value) -> Value | None:
    return direct.call(b, _CONVERSIONS[b.step.name], _TO_TEXT, [value])


@instruction("FORMAT")
def _format(b: Builder, *operands: Value) -> Value | None:
    return direct.call(b, format, _FORMAT, operands)


@FINDERS.append
def _class_method(callee: Any) -> Any:
    return _CLASS_METHODS.get(callee) if type(callee) is types.BuiltinFunctionType else None


@FINDERS.append
def _unicode_property(callee: Any) -> Any:
    module = sys.modules.get("unicodedata")
    is_one = module and type(callee) is types.BuiltinFunctionType and callee.__self__ is module
    return direct.rule_for(callee, Terms(STR, STR | INT | NONE)) if is_one else None


@instruction("LOAD_METHOD")
def _method(b: Builder, owner: Value) -> list[Value] | None:
    """Of a number, or of a builtin class."""
    name, cls = b.step.value, int if direct.is_huge(owner) else class_guess(owner)
    if cls in (int, float, complex) and type(vars(cls).get(name)) in _METHODS:
        if type(owner) is Boxed:
            b.narrow(owner, cls)
        return [b.constant(vars(cls)[name]), owner] if type(owner) in (Boxed, Scalar) else None
    if cls is not type or type(owner) is not Boxed or is_mutable(builtin := b.identify(owner)):
        return None
    if type(class_lookup(builtin, name)) is not types.ClassMethodDescriptorType:
        return None
    method = getattr(builtin, name)
    return methods.call_slots(b.constant(method)) if rules_for(method) else None


@function(callable)
def _is_callable(b: Builder, value: Value, /) -> Value | None:
    if type(value) is not Boxed:
        return None
    answer = b.call("is_callable", "i64", value.pointer, reads=STRUCTURE)
    return b.boolean(b.binary("icmp ne", answer, 0))


@function(id)
def _identity(b: Builder, value: Value, /) -> Value | None:
    (value,) = boxing.escape(b, identity.make_real(b, value))
    if type(value) is not Boxed:
        return None
    direct.require_no_audit(b)
    return b.integer(b.cast("ptrtoint", value.pointer, "i64"))


# Operators

_ON_TEXT = {
    "+": [Terms(BYTES, BYTES)],
    "*": [Terms(STR, INT, str), Terms(INT, STR, str), Terms(BYTES, INT), Terms(INT, BYTES)],
    "%": [Terms(STR, _PRINTED | TABLE, str), Terms(BYTES, _PRINTED | BYTES)],
}
_LIMITS = {
    "*": Condition.PRODUCT, "//": Condition.QUOTIENT, "%": Condition.QUOTIENT,
    "**": Condition.POWER,
}  # fmt: skip
_UNARY: dict[str, Any] = {
    "UNARY_NEGATIVE": operator.neg, "UNARY_POSITIVE": operator.pos, "UNARY_NOT": operator.not_,
    "UNARY_INVERT": operator.invert, "TO_BOOL": operator.truth,
}  # fmt: skip


def _will_be_split(b: Builder, *values: Value) -> bool:
    """The walk then tries each class in turn, which may have a faster form."""
    rows = [guesses for guesses in map(guesses_for, values) if WIDE not in guesses]
    is_mixed = any(1 < len({id(x.cls) for x in row}) == len(row) <= _MOST_SPLIT for row in rows)
    return is_mixed and not b.has_failed("type") and b.site not in b.task.unsplit


def _operate(b: Builder, callee: Any, choices: Any, *operands: Value) -> Any:
    return None if _will_be_split(b, *operands) else direct.rule_for(callee, *choices)(b, *operands)


@instruction("BINARY_OP")
def _binary(b: Builder, left: Value, right: Value) -> Any:
    symbol = b.step.value.removesuffix("=")
    choices = _ON_TEXT.get(symbol, [])
    if symbol != b.step.value and class_guess(left) is bytes and type(left) is Boxed:
        b.narrow(left, bytes)
    elif symbol != b.step.value:  # A bytearray would change in place.
        choices = [each for each in choices if each.first != BYTES]
    if symbol in OPERATORS and are_wide(b, left, right):
        limit = _LIMITS.get(symbol, Condition.NONE)
        choices = [*choices, Terms(_ANY_NUMBER, _ANY_NUMBER, None, limit)]
    return _operate(b, OPERATORS.get(symbol), choices, left, right)


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Any:
    if number_guess(left) and number_guess(right) and not are_wide(b, left, right):
        return None
    compare = getattr(operator, RELATIONS[b.step.value])
    return _operate(b, compare, [Terms(_COMPARED, _COMPARED, bool)], left, right)


@instruction("COMPARE_OP")
def _equal(b: Builder, left: Value, right: Value) -> Value | None:
    """Of any classes that compare without running Python."""
    guesses = [each for each in guesses_for(left) + guesses_for(right) if each is not WIDE]
    if b.step.value not in ("==", "!=") or b.is_unseen or _will_be_split(b, left, right):
        return None
    if [x.cls for x in b.profile()] != [bool] or not containers.are_plain(
        guesses, "__eq__", "__ne__"
    ):
        return None
    answer = b.call("operator_equal", "i64", *boxing.lend(b, left, right), writes=FRAMES)
    return containers.truth_of(b, answer, b.step.value == "!=")


@instruction("CONTAINS_OP")
def _contains(b: Builder, item: Value, container: Value) -> Value | None:
    choices = Terms(BYTES, BYTES | INT, bool), Terms(_COMPARED, _COMPARED, bool)
    found = _operate(b, operator.contains, choices, container, item)
    return b.boolean(b.negate(found.part)) if found and b.step.argument else found


@instruction("BINARY_SUBSCR")
def _slice(b: Builder, text: Value, key: Value) -> Any:
    return _operate(b, operator.getitem, [Terms(STR, SLICE, str), Terms(BYTES, SLICE)], text, key)


@instruction(*_UNARY)
def _unary(b: Builder, value: Value) -> Value | None:
    callee = _UNARY.get(b.step.name, operator.truth)  # A jump uses the rules of TO_BOOL.
    if type(value) is not Boxed or not are_wide(b, value):
        return None
    result = bool if callee in (operator.truth, operator.not_) else None
    b.narrow(value, int)  # To invert a bool warns.
    return direct.call(b, callee, Terms(INT | HUGE, 0, result), [value])


_ON_WIDE_INTS: dict[Any, Terms] = {
    abs: Terms(_ANY_NUMBER),
    bool: Terms(_ANY_NUMBER, 0, bool),
    int: Terms(_ANY_NUMBER, 0, int),
    float: Terms(_ANY_NUMBER, 0, float),
    min: Terms(_ANY_NUMBER, _ANY_NUMBER),
    max: Terms(_ANY_NUMBER, _ANY_NUMBER),
    divmod: Terms(_ANY_NUMBER, _ANY_NUMBER, tuple, Condition.QUOTIENT),
    pow: Terms(_NUMBER, _NUMBER, None, Condition.POWER),
    math.gcd: Terms(INT, INT, int),
    math.isqrt: Terms(INT, 0, int),
    math.log: Terms(_ANY_NUMBER, _ANY_NUMBER, float),
    int.bit_length: Terms(INT | HUGE, 0, int),
    int.bit_count: Terms(INT | HUGE, 0, int),
}


@function(*_ON_WIDE_INTS)
def _on_wide_ints(b: Builder, /, *given: Value) -> Value | None:
    terms = _ON_WIDE_INTS[b.callee]
    return direct.call(b, b.callee, terms, given) if are_wide(b, *given) else None
