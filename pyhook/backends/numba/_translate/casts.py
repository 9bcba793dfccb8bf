"""Conversions among numbers, and the tests that tell when one is exact."""

from __future__ import annotations

from llvmlite import ir

from .. import _kinds as k
from . import words
from .emitter import Emitter
from .sites import Attempt
from .words import F32, F64, FALSE, WORD, Part, Value

EXACT_IN_FLOAT = 2**53


def limits(kind: k.Number) -> tuple[int, int]:
    if kind.family == "i":
        return -(2 ** (kind.bits - 1)), 2 ** (kind.bits - 1) - 1
    return 0, 2**kind.bits - 1


def resize(e: Emitter, value: Value, target: ir.IntType) -> Part:
    """An integer or a bool in more or fewer bits."""
    if value.known is not None and -(2 ** (target.width - 1)) <= value.known < 2**target.width:
        return target(int(value.known))
    if value.kind.bits > target.width:
        return e.builder.trunc(value.part, target)
    extend = e.builder.sext if value.kind.family == "i" else e.builder.zext
    return extend(value.part, target)


def out_of_range(e: Emitter, value: Value, lowest: int, highest: int) -> Part:
    if value.known is not None:
        return FALSE if lowest <= value.known <= highest else words.TRUE
    compare = e.builder.icmp_signed if value.kind.family == "i" else e.builder.icmp_unsigned
    least, most = limits(value.kind)
    tests = []
    if least < lowest:
        tests.append(compare("<", value.part, value.part.type(lowest)))
    if most > highest:
        tests.append(compare(">", value.part, value.part.type(highest)))
    return e.builder.or_(*tests) if len(tests) == 2 else tests[0] if tests else FALSE


def cast(e: Emitter, value: Value, kind: k.Number) -> Value:
    """As C would convert it. The caller has ruled out the values for which that is wrong."""
    builder, source = e.builder, value.kind
    target = words.part_types(kind)[0]
    if source.dtype == kind.dtype:
        return Value(kind, value.parts)
    if kind.family == "b":
        return Value(kind, (is_nonzero(e, value),))
    if kind.family == "c":
        return Value(kind, (cast(e, value, k.FLOAT).part, F64(0.0)))
    if kind.family == "f" and source.family == "f":
        part = (builder.fptrunc if target == F32 else builder.fpext)(value.part, target)
    elif kind.family == "f":
        part = (builder.sitofp if source.family == "i" else builder.uitofp)(value.part, target)
    elif source.family == "f":
        part = (builder.fptosi if kind.family == "i" else builder.fptoui)(value.part, target)
    else:
        part = resize(e, value, target)
    return Value(kind, (part,))


def can_store(source: k.Kind, target: k.Number) -> bool:
    return isinstance(source, k.Number) and (source.family != "c" or target.family in "bc")


def stored(attempt: Attempt, value: Value, kind: k.Number) -> Value:
    """What NumPy makes of a number for an element or a scalar of this kind."""
    e, source = attempt.e, value.kind
    if kind.family in "iu" and source.family == "f":
        attempt.defer_if(float_out_of_range(e, value, kind))
    elif kind.family in "iu":
        leave = attempt.defer_if if source.numpy else attempt.raise_if
        leave(out_of_range(e, value, *limits(kind)))
    elif kind.dtype == "float32" and source.dtype == "float64":
        e.program.does_numpy_floats = True
    return cast(e, value, kind)


def float_out_of_range(e: Emitter, value: Value, kind: k.Number) -> Part:
    """Also true of a NaN."""
    lowest, highest = limits(kind)
    part = cast(e, value, k.FLOAT).part
    below = e.builder.fcmp_unordered("<", part, F64(float(lowest)))
    return e.builder.or_(below, e.builder.fcmp_unordered(">=", part, F64(float(highest + 1))))


def is_nonzero(e: Emitter, value: Value) -> Part:
    if value.known is not None:
        return words.BIT(int(bool(value.known)))
    if not value.is_number("fc"):
        return e.builder.icmp_unsigned("!=", value.part, value.part.type(0))
    tests = [e.builder.fcmp_unordered("!=", part, part.type(0.0)) for part in value.parts]
    return e.builder.or_(*tests) if len(tests) == 2 else tests[0]


def as_index(attempt: Attempt, value: Value) -> Part:
    """An integer in a word. One that is too large for it is no valid index or size."""
    attempt.give_up_if(out_of_range(attempt.e, value, *limits(k.INT)))
    return resize(attempt.e, value, WORD)


def is_index(value: Value) -> bool:
    """Whether Python takes it as an integer. `numpy.bool` has no `__index__`."""
    return value.is_number("iu") or value.kind == k.BOOL


def float_function(e: Emitter, name: str, *parts: Part) -> Part:
    """A function of the C library, or with "llvm." an intrinsic, in the operands' precision."""
    is_single = parts[0].type == F32
    if name.startswith("llvm."):
        return e.external(f"{name}.f{32 if is_single else 64}", parts[0].type, *parts)
    return e.external(name + "f" * is_single, parts[0].type, *parts, traits=["readnone"])


def not_finite(e: Emitter, part: Part) -> Part:
    size = float_function(e, "llvm.fabs", part)
    return e.builder.fcmp_unordered("==", size, part.type(float("inf")))
