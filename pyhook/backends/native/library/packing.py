"""Integers as bytes. `pure` has the other formats of `struct`."""

from __future__ import annotations

import re
import struct

from ..ir.graph import FRAMES, Op
from ..specialise.builder import Builder, Unsupported
from ..specialise.guesses import ITEMS, MAX_TUPLE
from ..specialise.registry import function
from ..specialise.values import Value, Virtual
from . import containers, strings

_INTEGERS = re.compile(r"[<>!=]?(\d*[bBhHiIlLqQ])+")


def _format(b: Builder, source: Value) -> Op:
    """The routines read it each time, and fail on any but integers."""
    known = getattr(source, "constant", None)
    if (type(known) is str and not _INTEGERS.fullmatch(known)) or b.has_failed("format"):
        raise Unsupported
    return containers.exact_pointer_to(b, source, getattr(b.callee, "__objclass__", str))


def _data(b: Builder, source: Value) -> Op:
    return containers.exact_pointer_to(b, source, bytes, bytearray)


@function(struct.pack, struct.Struct.pack)
def _pack(b: Builder, source: Value, /, *given: Value) -> Value | None:
    if not 0 < len(given) <= MAX_TUPLE:
        return None
    operands = _format(b, source), b.buffer(*[b.small_int(each) for each in given]), len(given)
    return strings.make(b, "pack_words", *operands, cls=bytes, reason="format")


def _unpacked(b: Builder, source: Value, data: Value, start: Op | int, is_whole: bool) -> Value:
    """The profile says how many fields there are."""
    seen = b.profiled[0] if len(b.profiled) == 1 else None
    if not seen or seen.cls is not tuple or not seen.detail:
        raise Unsupported
    if [each.cls for each in seen.part(ITEMS)] != [int]:
        raise Unsupported
    room = b.emit("buffer", "ptr", detail=seen.detail, writes=FRAMES)
    operands = _format(b, source), _data(b, data), start, int(is_whole), room, seen.detail
    is_read = b.call("unpack_words", "i64", *operands, writes=FRAMES)
    b.check(b.binary("icmp ne", is_read, 0), "format")
    places = (b.offset(room, 8 * index) for index in range(seen.detail))
    return Virtual("tuple", *[b.integer(b.emit("load", "i64", x, writes=FRAMES)) for x in places])


@function(struct.unpack, struct.Struct.unpack)
def _unpack(b: Builder, source: Value, data: Value, /) -> Value:
    return _unpacked(b, source, data, 0, True)


@function(struct.unpack_from, struct.Struct.unpack_from)
def _unpack_from(b: Builder, source: Value, /, buffer: Value, offset: Value | None = None) -> Value:
    return _unpacked(b, source, buffer, b.small_int(offset) if offset else 0, False)


def _is_big(order: Value | None) -> int:
    name = getattr(order, "constant", None) if order else "big"
    if type(name) is not str or name not in ("big", "little"):
        raise Unsupported
    return int(name == "big")


def from_bytes(b: Builder, data: Value, /, byteorder: Value | None = None) -> Value | None:
    if b.has_failed("overflow"):
        return None
    word = b.call("word_of_bytes", "i64", _data(b, data), _is_big(byteorder), writes=FRAMES)
    b.check(b.binary("icmp sge", word, 0), "format")
    return b.integer(word)


@function(int.to_bytes)
def _to_bytes(b: Builder, value: Value, /, length: Value, byteorder: Value | None = None) -> Value:
    if getattr(length, "original", None) not in range(1, 9):
        raise Unsupported
    operands = b.small_int(value), b.index(length), _is_big(byteorder)
    return strings.make(b, "bytes_of_word", *operands, cls=bytes, reason="format")
