"""Orders numbers through integers, so that a NaN never sets the processor's invalid flag."""

from __future__ import annotations

from llvmlite import ir

from .. import _kinds as k
from . import casts, words
from .emitter import Emitter
from .words import FALSE, WORD, Part, Value


def is_nan(e: Emitter, value: Value) -> Part:
    return (
        e.builder.fcmp_unordered("uno", value.part, value.part) if value.is_number("f") else FALSE
    )


def _bits(e: Emitter, value: Value) -> Part:
    return e.builder.bitcast(value.part, ir.IntType(value.kind.bits))


def _sign(kind: k.Number) -> Part:
    return ir.IntType(kind.bits)(-(2 ** (kind.bits - 1)))


def is_negative_zero(e: Emitter, value: Value) -> Part:
    if not value.is_number("f"):
        return FALSE
    return e.builder.icmp_signed("==", _bits(e, value), _sign(value.kind))


def _reflect(e: Emitter, bits: Part, kind: k.Number) -> Part:
    """From sign and magnitude to two's complement, or back."""
    is_negative = e.builder.icmp_signed("<", bits, bits.type(0))
    return e.builder.select(is_negative, e.builder.sub(_sign(kind), bits), bits)


def rank(e: Emitter, value: Value) -> Part:
    """A signed integer that is ordered as the numbers of this kind are. Both zeros give 0."""
    if value.is_number("f"):
        return _reflect(e, _bits(e, value), value.kind)
    if value.kind.dtype == "uint64":
        return e.builder.xor(value.part, _sign(value.kind))
    return casts.resize(e, value, WORD)


def from_rank(e: Emitter, word: Part, kind: k.Number) -> Value:
    part = e.builder.trunc(word, ir.IntType(kind.bits))
    if kind.family == "f":
        part = e.builder.bitcast(_reflect(e, part, kind), words.part_types(kind)[0])
    elif kind.dtype == "uint64":
        part = e.builder.xor(part, _sign(kind))
    return Value(kind, (part,))


def compare(e: Emitter, symbol: str, left: Value, right: Value) -> Part:
    """Of two floats of one width, or of any two integers."""
    builder = e.builder
    if not left.is_number("f"):
        wide = ir.IntType(128) if "uint64" in (left.kind.dtype, right.kind.dtype) else WORD
        return builder.icmp_signed(symbol, *(casts.resize(e, x, wide) for x in (left, right)))
    holds = builder.icmp_signed(symbol, rank(e, left), rank(e, right))
    unordered = builder.fcmp_unordered("uno", left.part, right.part)
    return builder.select(unordered, words.BIT(int(symbol == "!=")), holds)


def pick(e: Emitter, name: str, operands: list[Value], doubts: list[Part]) -> Value:
    """`minimum`, `maximum` or `clip`, of numbers of one kind."""
    if name == "clip":
        raised = pick(e, "maximum", operands[:2], doubts)
        return pick(e, "minimum", [raised, operands[2]], doubts)
    left, right = operands
    if left.is_number("f"):  # which NaN or which zero NumPy picks depends on the processor
        doubts += [test(e, each) for each in operands for test in (is_nan, is_negative_zero)]
    wins = e.builder.icmp_signed("<" if name == "minimum" else ">", rank(e, left), rank(e, right))
    return Value(left.kind, (e.builder.select(wins, left.part, right.part),))


def misfit(e: Emitter, value: Value, kind: k.Number) -> Part:
    """Whether NumPy may do more with a Python number than to cast it to `kind`."""
    if value.kind == k.INT and kind.family in "iu":
        return casts.out_of_range(e, value, *casts.limits(kind))
    if value.kind == k.INT and kind.dtype == "float32":
        return casts.out_of_range(e, value, -casts.EXACT_IN_FLOAT, casts.EXACT_IN_FLOAT)
    if value.kind == k.FLOAT and kind.dtype == "float32":
        size = Value(k.FLOAT, (casts.float_function(e, "llvm.fabs", value.part),))
        is_large = compare(e, ">", size, words.constant(3e38))
        return e.builder.and_(is_large, e.builder.not_(casts.not_finite(e, value.part)))
    return FALSE
