"""Tests and conversions of one character, which is unboxed as its code point."""

from __future__ import annotations

from collections.abc import Iterable

from pyhook.compiler import MISSING

from ..ir.graph import Op
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import Guess
from ..specialise.registry import function
from ..specialise.values import Boxed, Value, Virtual, guesses_for, is_virtual
from .sequences import OPENERS, Sequence, open_sequence

_ASCII = 128
_MOST_COMPARED = 8
# src/native/strings.cpp has the same order.
_TESTS = (
    str.isalnum, str.isalpha, str.isdecimal, str.isdigit, str.islower, str.isnumeric, str.isspace,
    str.isupper,
)  # fmt: skip


def is_text(*values: Value) -> bool:
    return all(
        class_guess(x) is str and type(x) in (Boxed, Virtual) and len(guesses_for(x)) == 1
        for x in values
    )


def character(b: Builder, code: Op) -> Value:
    return Virtual("character", b.integer(code))


def _read(b: Builder, text: Op, index: Op) -> Op:
    """The index may be the length, where a zero stands."""
    if b.has_failed("compact"):
        return b.call("text_character", "i64", text, index)
    state = b.load("i8", text, "str.state")
    return b.exiting(b.emit("character", "i64", text, state, index), "compact")


def _open(b: Builder, value: Value) -> Sequence:
    if type(value) is not Boxed:
        return Sequence(b.const(1), lambda _: value)
    text = b.narrow(value, str)
    return Sequence(b.load("i64", text, "str.size"), lambda i: character(b, _read(b, text, i)))


OPENERS[str] = _open


def is_character(value: Value) -> bool:
    constant = getattr(value, "constant", None)
    return is_virtual(value, "character") or (type(constant) is str and len(constant) == 1)


def code_point(b: Builder, value: Value) -> Op:
    """Of a string, or -1 if its length is not one."""
    if type(value) is Virtual:
        return value.items[0].part  # type: ignore[no-any-return]
    assert type(value) is Boxed
    if value.constant is not MISSING:
        return b.const(ord(value.constant) if len(value.constant) == 1 else -1)
    text = b.narrow(value, str)
    is_one = b.binary("icmp eq", b.load("i64", text, "str.size"), 1)
    return b.select(is_one, _read(b, text, b.const(0)), -1)


def is_among(b: Builder, code: Op, members: Iterable[str]) -> Op:
    codes = sorted(set(map(ord, members)))
    plain = [each for each in codes if each < _ASCII]
    plain = plain if len(plain) > 2 else []
    if len(codes) - len(plain) > _MOST_COMPARED:
        raise Unsupported
    tests = [b.binary("icmp eq", code, each) for each in codes[len(plain) :]]
    if plain:
        mask = sum(1 << each for each in plain)
        half = b.select(b.binary("icmp ult", code, 64), mask % 2**64, mask >> 64)
        bit = b.cast("trunc", b.binary("lshr", half, b.binary("and", code, 63)), "i1")
        tests.append(b.all(b.binary("icmp ult", code, _ASCII), bit))
    return b.any(*tests)


def _unboxed(b: Builder, value: Value) -> Op:
    if not is_virtual(value, "character"):
        raise Unsupported
    return code_point(b, value)


@function(ord)
def _ord(b: Builder, value: Value, /) -> Value | None:
    b.expected = [Guess(int)]
    if class_guess(value) in (bytes, bytearray):
        sequence = open_sequence(b, value)
        check = b.check(b.binary("icmp eq", sequence.size, 1), "length")
        return sequence.get(b.after(check, b.const(0)))
    if not is_text(value):
        return None
    code = code_point(b, value)
    if type(value) is Boxed:
        b.check(b.binary("icmp sge", code, 0), "length")
    return b.integer(code)


@function(chr)
def _chr(b: Builder, value: Value, /) -> Value:
    code = b.index(value)
    return character(b, b.after(b.check(b.binary("icmp ule", code, 0x10FFFF), "domain"), code))


@function(int)
def _digit(b: Builder, value: Value, /) -> Value:
    digit = b.binary("sub", _unboxed(b, value), ord("0"))
    b.check(b.binary("icmp ult", digit, 10), "digit")
    return b.integer(digit)


@function(*_TESTS)
def _test(b: Builder, value: Value, /) -> Value:
    code, test = _unboxed(b, value), b.callee

    def plain() -> Value:
        return b.boolean(is_among(b, code, filter(test, map(chr, range(_ASCII)))))

    def other() -> Value:
        answer = b.call("character_is", "i64", b.here(code), _TESTS.index(test))
        return b.boolean(b.binary("icmp ne", answer, 0))

    return b.choose(b.binary("icmp ult", code, _ASCII), plain, other)


@function(str.lower, str.upper)
def _change_case(b: Builder, value: Value, /) -> Value:
    """Beyond ASCII, the result may be longer."""
    code, first = _unboxed(b, value), ord("A" if b.callee is str.lower else "a")
    b.check(b.binary("icmp ult", code, _ASCII), "ascii")
    changes = b.binary("icmp ult", b.binary("sub", code, first), 26)
    return character(b, b.select(changes, b.binary("xor", code, 32), code))
