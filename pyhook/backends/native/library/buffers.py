"""Changes to the size of a bytearray or an array, memory views, and files in memory."""

from __future__ import annotations

import array
import io
import operator
import types
from typing import Any

from ..ir.graph import DATA, FRAMES, LISTS, STRUCTURE, Op
from ..specialise.builder import Builder, class_guess
from ..specialise.registry import function, instruction
from ..specialise.values import NULL, Boxed, Value, is_virtual
from . import containers, direct, sequences
from .direct import (
    ANY,
    BYTES,
    FLOAT,
    INT,
    LIST,
    NONE,
    SLICE,
    STR,
    TUPLE,
    Terms,
    allow,
    allow_methods,
)

_RESIZED = LISTS | DATA  # A bytearray's size and address count as a list's do.
_SOURCE = BYTES | INT | TUPLE | LIST
_SHORT_READ = 64


def _bytearray(b: Builder, value: Value) -> Any:
    is_one = type(value) is Boxed and class_guess(value) is bytearray
    return b.narrow(value, bytearray) if is_one else None  # type: ignore[arg-type]


@function(bytearray.append)
def _append(b: Builder, target: Value, item: Value, /) -> Value | None:
    if (pointer := _bytearray(b, target)) is None:
        return None
    byte = b.index(item)
    b.before_effect()
    b.anchor()
    b.succeeded(b.call("bytearray_append", "i64", pointer, byte, writes=_RESIZED), "byte")
    return b.constant(None)


_CHANGE = Terms(BYTES, _SOURCE, types.NoneType, writes=_RESIZED)
allow_methods(bytearray, "append clear extend insert remove reverse", _CHANGE)
allow(array.array.append, Terms(ANY, INT | FLOAT, types.NoneType, writes=_RESIZED))
allow(bytearray.pop, Terms(BYTES, INT, int, writes=_RESIZED))


@instruction("BINARY_OP")
def _in_place(b: Builder, target: Value, other: Value) -> Value | None:
    callee = {"+=": operator.iadd, "*=": operator.imul}.get(b.step.value)
    if callee is None or _bytearray(b, target) is None:
        return None
    terms = Terms(BYTES, BYTES | INT, bytearray, writes=_RESIZED)
    return direct.call(b, callee, terms, [target, other])


@instruction("STORE_SUBSCR", "DELETE_SUBSCR")
def _change_slice(b: Builder, *operands: Value) -> Value | None:
    *item, target, key = operands
    if _bytearray(b, target) is None:
        return None
    callee = operator.setitem if item else operator.delitem
    done = direct.call(b, callee, _CHANGE._replace(rest=_SOURCE | SLICE), [target, key, *item])
    return done and NULL


def _open_view(b: Builder, view: Value, is_written: bool = False) -> tuple[Op, Op]:
    """Its items and their count. Only Python code can release it."""
    pointer = containers.exact_pointer_to(b, view, memoryview)
    size = b.call("size_of_view", "i64", pointer, int(is_written), reads=STRUCTURE)
    check = b.check(b.binary("icmp sge", size, 0), "view")
    return b.load("ptr", b.after(check, pointer), "memoryview.items", STRUCTURE), size


@function(len)
def _length(b: Builder, view: Value, /) -> Value:
    return b.integer(_open_view(b, view)[1])


@instruction("TO_BOOL", "UNARY_NOT")
def _has_items(b: Builder, view: Value) -> Value:
    relation = "icmp eq" if b.step.name == "UNARY_NOT" else "icmp ne"
    return b.boolean(b.binary(relation, _open_view(b, view)[1], 0))


@instruction("BINARY_SUBSCR")
def _get_byte(b: Builder, view: Value, index: Value) -> Value:
    items, size = _open_view(b, view)
    byte = b.load("i8", items, sequences.position_in(b, index, size), DATA)
    return b.integer(b.cast("zext", byte, "i64"))


@instruction("STORE_SUBSCR")
def _set_in_view(b: Builder, item: Value, view: Value, key: Value) -> Value | None:
    items, size = _open_view(b, view, is_written=True)
    if is_virtual(key, "slice"):
        terms = Terms(BYTES, BYTES | SLICE, types.NoneType, writes=DATA)
        return direct.call(b, operator.setitem, terms, [view, key, item]) and NULL
    position, byte = sequences.position_in(b, key, size), b.index(item)
    b.check(b.binary("icmp ult", byte, 256), "byte")
    b.before_effect()
    b.store(b.cast("trunc", byte, "i8"), items, position, DATA)
    b.state.anchor = None
    return NULL


allow(memoryview, Terms(BYTES, 0, memoryview))
allow(memoryview.tobytes, Terms(BYTES, 0, bytes))
allow(memoryview.hex, Terms(BYTES, 0, str))

# Typed code reads no part of these files, so any class of memory would do for their effects.
for _file, _cls, _kind in (io.BytesIO, bytes, BYTES), (io.StringIO, str, STR):
    allow_methods(_file, "getvalue read readline", Terms(ANY, INT | NONE, _cls, writes=DATA))
    allow_methods(_file, "seek write", Terms(ANY, INT | _kind, int, writes=DATA))
    allow(_file.tell, Terms(ANY, 0, int))


@function(io.BufferedReader.read)
def _read(b: Builder, file: Value, size: Value, /) -> Value | None:
    """The interpreter fills the buffer, which short reads seldom need."""
    if type(file) is not Boxed or class_guess(file) is not io.BufferedReader:
        return None
    count = b.index(size)
    left = b.call("buffered_bytes", "i64", b.narrow(file, io.BufferedReader), writes=FRAMES)
    b.check(b.all(b.binary("icmp sge", left, 0), b.binary("icmp ule", count, _SHORT_READ)), "file")
    b.check(b.binary("icmp sle", count, left), "refill")
    terms = Terms(ANY, INT, bytes, writes=DATA)
    return direct.call(b, io.BufferedReader.read, terms, [file, b.integer(count)])
