"""Array expressions that are not worked out yet, so that one loop can do several operations.

Such a value is a group of its shape and its operands. It lives only until the next statement that
could change them.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import _kinds as k
from . import casts, maths, samples, words
from .arithmetic import FLOAT_INSTRUCTIONS
from .arrays import Strided
from .emitter import Emitter
from .sites import Attempt
from .words import WORD, Part, Value

TAG = "array expression"
_MAX_RANK = 3
_MAX_LEAVES = 24
_CHEAP = (*FLOAT_INSTRUCTIONS, *maths.NEVER_FAIL, "llvm.sqrt", "square", "negative")


class Node(NamedTuple):
    text: str  # as a site has it
    operation: str  # an operator, or a C function
    dtype: str
    rank: int


def is_pending(value: Value) -> bool:
    return value.is_group(TAG)


def is_vector(value: Value) -> bool:
    kind = value.kind
    is_array = isinstance(kind, k.Array) and 1 <= kind.rank <= _MAX_RANK
    return is_pending(value) or (is_array and kind.dtype != "complex128")


def stand_in(value: Value) -> Value:
    """Something of the same kind to the interpreter, for predictions."""
    if not is_pending(value):
        return value
    return Value(k.Array(value.kind.detail.dtype, value.kind.detail.rank, dense=True))


def shape(value: Value) -> list[Part]:
    if is_pending(value):
        return list(value.items[0].parts)
    return list(value.parts[3 : 3 + value.kind.rank]) if is_vector(value) else []


def leaves(value: Value) -> Iterator[Value]:
    if is_pending(value):
        for operand in value.items[1:]:
            yield from leaves(operand)
    else:
        yield value


def nodes(value: Value) -> list[Node]:
    return [
        each.detail for each in k.walk(value.kind) if isinstance(each, k.Group) and each.tag == TAG
    ]


def is_cheap(value: Value) -> bool:
    """NumPy's own loops for the other functions are faster on all but small arrays."""
    return all(node.operation in _CHEAP for node in nodes(value))


def needs_checks(value: Value) -> bool:
    return any(map(_can_warn, nodes(value)))


def _can_warn(node: Node) -> bool:
    """In a way that the processor's overflow flag does not show."""
    return node.operation not in ("+", "-", "*", "square", "negative", *maths.NEVER_FAIL)


def spelled(text: str, operands: Sequence[Value]) -> tuple[str, list[Value]]:
    """`text` with its pending operands written out, and the operands that this then has."""
    flat: list[Value] = []

    def spell(value: Value) -> str:
        if is_pending(value):
            return f"({value.kind.detail.text.format(*map(spell, value.items[1:]))})"
        flat.append(value)
        return f"{{{len(flat) - 1}}}"

    return text.format(*map(spell, operands)), flat


def make(e: Emitter, text: str, operation: str, operands: Sequence[Value]) -> Value | None:
    """A pending float expression, if these operands allow one."""
    data = [each for each in operands if not isinstance(each.kind, k.Outside)]
    if not any(map(is_vector, data)) or not all(is_vector(x) or x.is_number("biuf") for x in data):
        return None
    kind = samples.predict(e.program, text, list(map(stand_in, operands))).kind
    if not isinstance(kind, k.Array) or kind.dtype[0] != "f":
        return None
    whole, flat = spelled(text, operands)
    if len(flat) > _MAX_LEAVES or sum(len(nodes(each)) for each in operands) > k.MAX_NESTING - 3:
        return None
    broadcast = functools.partial(_broadcast, Attempt(e, whole, *flat))
    sizes = functools.reduce(broadcast, map(shape, data))
    node = Node(text, operation, kind.dtype, kind.rank)
    return words.group(TAG, (words.group("tuple", map(words.integer, sizes)), *operands), node)


def _broadcast(attempt: Attempt, left: list[Part], right: list[Part]) -> list[Part]:
    builder = attempt.builder
    sizes, others = sorted((list(left), list(right)), key=len, reverse=True)
    for axis in range(-len(others), 0):
        size, other = sizes[axis], others[axis]
        ones = [builder.icmp_signed("==", each, WORD(1)) for each in (size, other)]
        differ = builder.icmp_signed("!=", size, other)
        attempt.raise_if(builder.and_(differ, builder.not_(builder.or_(*ones))))
        sizes[axis] = builder.select(ones[0], other, size)
    return sizes


def require_shape(attempt: Attempt, value: Value, sizes: Sequence[Part]) -> None:
    """Defers unless each array in the expression has these sizes on the axes that it has."""
    for leaf in leaves(value):
        for size, wanted in zip(shape(leaf)[::-1], sizes[::-1], strict=False):
            attempt.defer_if(attempt.builder.icmp_signed("!=", size, wanted))


def element(e: Emitter, value: Value, indices: Sequence[Part], doubts: list[Part]) -> Value:
    """One element. `doubts` gets the conditions under which NumPy may have a warning to give."""
    if value.is_number():
        return value
    if not is_pending(value):
        return Strided(e, value).load(indices[-value.kind.rank :])
    node, builder = value.kind.detail, e.builder
    kind = k.Number(node.dtype)
    data = [each for each in value.items[1:] if not isinstance(each.kind, k.Outside)]
    parts = [casts.cast(e, element(e, each, indices, doubts), kind).part for each in data]
    e.program.does_numpy_floats = True
    if node.operation in FLOAT_INSTRUCTIONS:
        result = getattr(builder, FLOAT_INSTRUCTIONS[node.operation])(*parts)
    elif node.operation == "square":
        result = builder.fmul(parts[0], parts[0])
    elif node.operation == "negative":
        result = builder.fneg(*parts)
    else:
        result = casts.float_function(e, node.operation, *parts)
    if _can_warn(node):
        doubts.append(casts.not_finite(e, result))
    return Value(kind, (result,))
