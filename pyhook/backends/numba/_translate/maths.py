"""Functions of numbers: `math`, NumPy's ufuncs on scalars, and the number types themselves."""

from __future__ import annotations

from collections.abc import Sequence

from .. import _kinds as k
from .._library import names
from . import arithmetic, casts, ranks, samples, words
from .casts import cast, float_function, not_finite
from .emitter import Emitter
from .sites import Attempt
from .words import F64, Part, Value

_ONE_OPERAND = names(
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p"
    " log2 sin sinh tan tanh"
)
# The C function behind each name that `math` or NumPy has, and its number of operands.
FLOAT_FUNCTIONS: dict[str, tuple[str, int]] = {
    **{name: (name, 1) for name in _ONE_OPERAND},
    **{f"arc{name[1:]}": (name, 1) for name in _ONE_OPERAND if name.startswith("a")},
    **{name: (f"llvm.{name}", 1) for name in ("sqrt", "fabs", "floor", "ceil", "trunc")},
    **{name: (name, 2) for name in ("atan2", "hypot", "fmod")},
    "absolute": ("llvm.fabs", 1),
    "rint": ("llvm.rint", 1),
    "arctan2": ("atan2", 2),
    "copysign": ("llvm.copysign", 2),
    "pow": ("llvm.pow", 2),
    "power": ("llvm.pow", 2),
}
NEVER_FAIL = ("llvm.fabs", "llvm.floor", "llvm.ceil", "llvm.trunc", "llvm.rint", "llvm.copysign")
_ROUNDINGS = {
    "builtins.int": "llvm.trunc",
    "builtins.round": "llvm.rint",
    "math.floor": "llvm.floor",
    "math.ceil": "llvm.ceil",
    "math.trunc": "llvm.trunc",
}
_TYPES = {f"{kind.cls.__module__}.{kind.cls.__name__}": kind for kind in k.NUMBERS.values()}


def call(e: Emitter, function: Value, text: str, operands: Sequence[Value]) -> Value | None:
    """The native form of a call on numbers, or None if it has none."""
    name = function.kind.name
    module, _, short = name.rpartition(".")
    if name == "builtins.abs" and len(operands) == 1:
        return arithmetic.unary(e, "abs({0})", *operands)
    if not operands or any(each.is_number("c") for each in operands):
        return None
    kind = samples.predict(e.program, text, (function, *operands)).kind
    if not isinstance(kind, k.Number):
        return None
    attempt = Attempt(e, text, function, *operands)
    first = operands[0]
    if name in _ROUNDINGS and len(operands) == 1 and kind == k.INT:
        return _to_int(attempt, name, first)
    if name == "builtins.complex" and len(operands) == 2:
        return Value(kind, tuple(cast(e, each, k.FLOAT).part for each in operands))
    if name in _TYPES and len(operands) == 1:
        return attempt.finish(casts.stored(attempt, first, kind))
    if module not in ("math", "numpy"):
        return None
    if short in ("isnan", "isinf", "isfinite"):
        return Value(kind, (_classify(e, short, cast(e, first, k.FLOAT).part),))
    if short in ("maximum", "minimum") and kind.family != "b":
        return _extreme(attempt, short, operands, kind)
    if short == "clip" and len(operands) == 3 and kind.family != "b":
        return _clip(attempt, operands, kind)
    if kind.family == "f" and FLOAT_FUNCTIONS.get(short, ("", 0))[1] == len(operands):
        return _float_function(attempt, FLOAT_FUNCTIONS[short][0], operands, kind)
    return None


def _to_int(attempt: Attempt, name: str, value: Value) -> Value | None:
    e = attempt.e
    if value.is_number("f"):
        whole = (
            value.part
            if name == "builtins.int"
            else float_function(e, _ROUNDINGS[name], value.part)
        )
        value = Value(value.kind, (whole,))
        attempt.give_up_if(casts.float_out_of_range(e, value, k.INT))
    elif value.kind.numpy and name != "builtins.int":
        return None  # these go through a float
    else:
        attempt.give_up_if(casts.out_of_range(e, value, *casts.limits(k.INT)))
    return cast(e, value, k.INT)


def _classify(e: Emitter, name: str, part: Part) -> Part:
    e.program.compares_floats = True
    if name == "isnan":
        return e.builder.fcmp_unordered("uno", part, part)
    if name == "isfinite":
        return e.builder.not_(not_finite(e, part))
    return e.builder.fcmp_ordered("==", float_function(e, "llvm.fabs", part), F64(float("inf")))


def _extreme(attempt: Attempt, name: str, operands: Sequence[Value], kind: k.Number) -> Value:
    e, builder = attempt.e, attempt.builder
    left, right = (casts.stored(attempt, each, kind) for each in operands)
    if kind.family == "f":
        attempt.defer_if(builder.fcmp_unordered("uno", left.part, right.part))
        # Which of two zeros NumPy picks depends on the processor.
        signs = (words.repack(builder, each.part, words.WORD) for each in (left, right))
        are_equal = builder.fcmp_ordered("==", left.part, right.part)
        attempt.defer_if(builder.and_(are_equal, builder.icmp_signed("!=", *signs)))
    keeps_left = arithmetic.binary(e, ">" if name == "maximum" else "<", left, right).part
    return attempt.finish(Value(kind, (builder.select(keeps_left, left.part, right.part),)))


def _clip(attempt: Attempt, operands: Sequence[Value], kind: k.Number) -> Value:
    e = attempt.e
    for each in operands:
        attempt.defer_if(ranks.misfit(e, each, kind))
    doubts: list[Part] = []
    result = ranks.pick(e, "clip", [cast(e, each, kind) for each in operands], doubts)
    for doubt in doubts:
        attempt.defer_if(doubt)
    return attempt.finish(result)


def _float_function(
    attempt: Attempt, name: str, operands: Sequence[Value], kind: k.Number
) -> Value:
    e = attempt.e
    parts = [casts.stored(attempt, each, kind).part for each in operands]
    if name == "llvm.sqrt":
        leave = attempt.defer_if if kind.numpy else attempt.raise_if
        leave(e.builder.fcmp_ordered("<", parts[0], parts[0].type(0.0)))
    if name == "llvm.pow" and kind.numpy:  # NumPy's shortcuts change the sign of a zero
        attempt.defer_if(e.builder.fcmp_ordered("==", parts[0], parts[0].type(0.0)))
    result = float_function(e, name, *parts)
    if name not in (*NEVER_FAIL, "llvm.sqrt"):
        e.program.does_numpy_floats |= kind.numpy
        attempt.defer_if(not_finite(e, result))
    return attempt.finish(Value(kind, (result,)))
