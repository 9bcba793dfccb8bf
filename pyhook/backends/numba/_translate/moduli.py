"""`abs` of a Python complex, and its comparison with a constant, which seldom needs `hypot`."""

from __future__ import annotations

from llvmlite import ir

from .. import _kinds as k
from . import casts, ranks, words
from .emitter import Emitter
from .sites import Attempt
from .words import F64, WORD, Part, Value

_TAME = 1e100  # its square and its inverse's neither overflow nor underflow
_MARGIN = 1e-12  # far more than the rounding of `hypot`, or of a sum of squares


def _magnitude(e: Emitter, part: Part) -> Part:
    """As an integer of the same order, in which a NaN is the greatest."""
    return e.builder.and_(e.builder.bitcast(part, WORD), WORD(2**63 - 1))


def _is_wild(e: Emitter, parts: tuple[Part, ...]) -> Part:
    larger = e.external("llvm.smax.i64", WORD, *(_magnitude(e, each) for each in parts))
    return e.builder.icmp_signed(">", larger, _magnitude(e, F64(_TAME)))


def modulus(attempt: Attempt, number: Value) -> Value:
    e, builder = attempt.e, attempt.builder
    with e.rarely(_is_wild(e, number.parts)):
        overflows = casts.not_finite(e, casts.float_function(e, "hypot", *number.parts))
        was_not_finite = builder.or_(*(casts.not_finite(e, each) for each in number.parts))
        attempt.raise_if(builder.and_(overflows, builder.not_(was_not_finite)))
    size = casts.float_function(e, "hypot", *number.parts)
    # With this, LLVM drops the call if `compare` does without it. llvmlite does not know the name.
    set.add(size.callee.attributes, "willreturn")
    return Value(k.FLOAT, (size,))


def compare(e: Emitter, symbol: str, left: Value, right: Value) -> Part | None:
    """If `left` comes straight from `hypot`. Near the limit, `hypot` itself decides."""
    builder, call, limit = e.builder, left.part, right.known
    if not isinstance(call, ir.CallInstr) or call.callee.name != "hypot":
        return None
    if limit is None or not 1e-9 < limit < 1e9 or left.kind != k.FLOAT:
        return None
    parts = tuple(call.args)

    def exactly() -> Value:
        size = Value(k.FLOAT, (casts.float_function(e, "hypot", *parts),))
        return words.boolean(ranks.compare(e, symbol, size, casts.cast(e, right, k.FLOAT)))

    def square(part: Part) -> Part:
        bits = e.external("llvm.smax.i64", WORD, _magnitude(e, part), _magnitude(e, F64(1 / _TAME)))
        return builder.fmul(*[builder.bitcast(bits, F64)] * 2)

    def by_squares() -> Value:
        gap = builder.fsub(builder.fadd(*map(square, parts)), F64(float(limit) ** 2))
        distance = casts.float_function(e, "llvm.fabs", gap)
        is_near = builder.fcmp_ordered("<", distance, F64(_MARGIN * float(limit) ** 2))
        clear = words.boolean(builder.fcmp_ordered(symbol, gap, F64(0.0)))
        return e.choose((is_near, exactly), (None, lambda: clear))

    return e.choose((_is_wild(e, parts), exactly), (None, by_squares)).part
