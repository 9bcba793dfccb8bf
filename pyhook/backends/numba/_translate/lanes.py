"""What each operation of an array expression does to one element."""

from __future__ import annotations

from typing import NamedTuple

from .. import _kinds as k
from . import casts, maths, ranks
from .arithmetic import COMPARISONS, FLOAT_INSTRUCTIONS
from .emitter import Emitter
from .integers import BITWISE
from .words import Part, Value

# An array of integers wraps in silence, unlike a scalar.
INTEGER_INSTRUCTIONS = {"+": "add", "-": "sub", "*": "mul", **BITWISE}
_PICKS = ("minimum", "maximum", "clip")
_CLASSES = ("isnan", "isinf", "isfinite")
_FOR_ANY_KIND = ("where", "astype", *COMPARISONS)
_FOR_INTEGERS = (*INTEGER_INSTRUCTIONS, *_PICKS, "square", "negative", "invert", "llvm.fabs")
_SILENT = (*INTEGER_INSTRUCTIONS, *COMPARISONS, *_CLASSES, *maths.NEVER_FAIL)
# The number of operands of each NumPy function that is not in `maths.FLOAT_FUNCTIONS`.
FUNCTIONS = {
    "square": 1, "minimum": 2, "maximum": 2, "clip": 3, "where": 3, **dict.fromkeys(_CLASSES, 1)
}  # fmt: skip


class Node(NamedTuple):
    text: str  # as a site has it
    operation: str  # an operator, a function of NumPy, or a C function
    dtype: str
    rank: int
    working: str | None  # the dtype that the operands are cast to; None for compared integers

    @property
    def is_native(self) -> bool:
        if self.dtype == "complex128":
            return False
        if self.operation in (*_FOR_ANY_KIND, *_CLASSES) or self.dtype[0] == "f":
            return True
        return self.operation in ((*BITWISE, "invert") if self.dtype == "bool" else _FOR_INTEGERS)

    @property
    def is_cheap(self) -> bool:
        """NumPy's own loops for the other functions are faster on all but small arrays."""
        return self.operation in (*_SILENT, *_FOR_ANY_KIND, *_FOR_INTEGERS, "/", "llvm.sqrt")

    @property
    def may_skip_operands(self) -> bool:
        """Whether LLVM may find the result without working out an operand, and its overflow."""
        return self.operation in (*_FOR_ANY_KIND, *_CLASSES)

    @property
    def needs_checks(self) -> bool:
        """Whether an element can call for NumPy in a way that the overflow flag does not show."""
        if self.operation == "astype":
            return self.dtype[0] in "iu"
        is_silent = self.operation in (*_SILENT, "square", "negative")
        return self.dtype[0] == "f" and not is_silent


def apply(e: Emitter, node: Node, operands: list[Value], doubts: list[Part]) -> Part:
    """`doubts` gets the conditions under which NumPy may warn, or give something else."""
    operation, kind = node.operation, k.Number(node.dtype)
    e.program.does_numpy_floats |= any(each.is_number("f") for each in operands)
    if operation == "astype":
        return _convert(e, operands[0], kind, doubts)
    if operation == "where":
        choices = (casts.cast(e, each, kind).part for each in operands[1:])
        return e.builder.select(casts.is_nonzero(e, operands[0]), *choices)
    if operation in _CLASSES:
        return _classify(e, operation, casts.cast(e, operands[0], k.FLOAT))
    if node.working is not None:
        operands = [casts.cast(e, each, k.Number(node.working)) for each in operands]
    if operation in COMPARISONS:
        return ranks.compare(e, operation, *operands)
    if operation in _PICKS:
        return ranks.pick(e, operation, operands, doubts).part
    parts = [each.part for each in operands]
    if operation == "square":
        operation, parts = "*", parts[:1] * 2
    if kind.family != "f":
        return _integers(e, operation, parts, kind)
    e.program.does_numpy_floats = True
    if operation in FLOAT_INSTRUCTIONS:
        result = getattr(e.builder, FLOAT_INSTRUCTIONS[operation])(*parts)
    elif operation == "negative":
        result = e.builder.fneg(*parts)
    else:
        result = casts.float_function(e, operation, *parts)
    if node.needs_checks:
        doubts.append(casts.not_finite(e, result))
    return result


def _integers(e: Emitter, operation: str, parts: list[Part], kind: k.Number) -> Part:
    builder, first = e.builder, parts[0]
    if operation in INTEGER_INSTRUCTIONS:
        return getattr(builder, INTEGER_INSTRUCTIONS[operation])(*parts)
    if operation == "invert":
        return builder.not_(first)
    if operation == "negative":
        return builder.neg(first)
    if kind.family == "u":
        return first
    return builder.select(builder.icmp_signed("<", first, first.type(0)), builder.neg(first), first)


def _classify(e: Emitter, name: str, value: Value) -> Part:
    is_nan, not_finite = ranks.is_nan(e, value), casts.not_finite(e, value.part)
    if name == "isnan":
        return is_nan
    return e.builder.not_(not_finite) if name == "isfinite" else e.builder.xor(not_finite, is_nan)


def _convert(e: Emitter, value: Value, kind: k.Number, doubts: list[Part]) -> Part:
    if value.is_number("f") and kind.family in "iu":
        lowest, highest = (value.part.type(float(each)) for each in casts.limits(kind))
        # A wide type's highest value rounds up, and a narrow one's is exact.
        below = "<=" if kind.bits < 32 else "<"
        fits = e.builder.and_(
            ranks.compare(e, ">=", value, Value(value.kind, (lowest,))),
            ranks.compare(e, below, value, Value(value.kind, (highest,))),
        )
        doubts.append(e.builder.not_(fits))
        value = Value(value.kind, (e.builder.select(fits, value.part, value.part.type(0.0)),))
    return casts.cast(e, value, kind).part
