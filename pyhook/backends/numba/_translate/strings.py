"""The characters of a string. Compiled code has one as its code point, until it is handed out."""

from __future__ import annotations

import array
import functools

from llvmlite import ir

from .. import _kinds as k
from . import words
from .emitter import Emitter
from .words import BYTE, I32, WORD, Part, Value

TAG = "character"
_MAX_SEARCHED = 128


def _text(value: Value) -> str | None:
    kind = value.kind
    return kind.value if isinstance(kind, k.Constant) and type(kind.value) is str else None


def is_string(value: Value) -> bool:
    return value.kind == k.Boxed(str) or _text(value) is not None


def length(e: Emitter, string: Value) -> Part:
    if (text := _text(string)) is not None:
        return WORD(len(text))
    return e.external("PyUnicode_GetLength", WORD, string.part, traits=["readonly"])


def item(e: Emitter, string: Value, index: Part) -> Value:
    """For an index that is in range."""
    builder, module = e.builder, e.program.module
    if (text := _text(string)) is None:
        code = e.external("PyUnicode_ReadChar", I32, string.part, index, traits=["readonly"])
    else:
        data = bytearray(array.array("I", map(ord, text)))
        contents = ir.ArrayType(BYTE, len(data))(data)
        table = ir.GlobalVariable(module, contents.type, module.get_unique_name("text"))
        table.linkage, table.global_constant, table.initializer = "private", True, contents
        table.align = 4
        code = builder.load(builder.gep(builder.bitcast(table, I32.as_pointer()), [index]))
    return words.group(TAG, [words.integer(builder.zext(code, WORD))])


def code_point(value: Value) -> Part | None:
    """If the value is sure to be a string of one character."""
    if value.is_group(TAG):
        return value.part
    text = _text(value)
    return WORD(ord(text)) if text is not None and len(text) == 1 else None


def compare(e: Emitter, symbol: str, left: Value, right: Value) -> Value | None:
    first, second = code_point(left), code_point(right)
    if first is None or second is None:
        return None
    return words.boolean(e.builder.icmp_signed(symbol, first, second))


def contains(e: Emitter, container: Value, needle: Value) -> Value | None:
    text = _text(container)
    if text is None or len(text) > _MAX_SEARCHED or not needle.is_group(TAG):
        return None
    tests = (e.builder.icmp_signed("==", needle.part, WORD(ord(each))) for each in text)
    return words.boolean(functools.reduce(e.builder.or_, tests, words.FALSE))
