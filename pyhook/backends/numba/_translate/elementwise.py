"""Array expressions that are not worked out yet, so that one loop can do several operations.

Such a value is a group of its shape and its operands. It lives only until the next statement that
could change them.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from numba.core import cgutils

from .. import _kinds as k
from .._abi import ABI
from . import casts, lanes, ranks, samples, words
from .arithmetic import COMPARISONS
from .arrays import Strided
from .emitter import Emitter
from .lanes import Node
from .sites import Attempt
from .words import FALSE, WORD, Part, Value

TAG = "array expression"
MAX_COSTLY = 64  # elements, where the expression is not cheap
_MAX_RANK = 3
_MAX_LEAVES = 24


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
    return list(value.parts[ABI.array_sizes :][: value.kind.rank]) if is_vector(value) else []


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
    return all(node.is_cheap for node in nodes(value))


def needs_checks(value: Value) -> bool:
    if not is_pending(value):
        return False
    node, operands = value.kind.detail, value.items[1:]
    return node.needs_checks or any(_is_watched(node, x) or needs_checks(x) for x in operands)


def _is_watched(node: Node, operand: Value) -> bool:
    return node.may_skip_operands and is_pending(operand) and operand.kind.detail.dtype[0] == "f"


def spelled(text: str, operands: Sequence[Value]) -> tuple[str, list[Value]]:
    """`text` with its pending operands written out, and the operands that this then has."""
    flat: list[Value] = []

    def spell(value: Value) -> str:
        if is_pending(value):
            return f"({value.kind.detail.text.format(*map(spell, value.items[1:]))})"
        flat.append(value)
        return f"{{{len(flat) - 1}}}"

    return text.format(*map(spell, operands)), flat


def _data(operation: str, operands: Sequence[Value]) -> Sequence[Value]:
    """The operands but for the function, and for a dtype."""
    if operation == "astype":
        return operands[:1]
    return operands[isinstance(operands[0].kind, k.Outside) :]


def make(e: Emitter, text: str, operation: str, operands: Sequence[Value]) -> Value | None:
    """A pending expression, if these operands allow one."""
    data = _data(operation, operands)
    if not any(map(is_vector, data)) or not all(is_vector(x) or x.is_number("biuf") for x in data):
        return None
    stand_ins = list(map(stand_in, operands))
    kind = samples.predict(e.program, text, stand_ins).kind
    if not isinstance(kind, k.Array):
        return None
    if operation == "square" and stand_in(data[0]).kind.dtype == "bool":
        return None  # the dtype depends on the exponent's value
    working: str | None = kind.dtype
    if operation in COMPARISONS:
        working = None
        if any(each.kind.dtype[0] == "f" for each in stand_ins):
            common = samples.predict(e.program, "{0} * {1}", stand_ins).kind
            assert isinstance(common, k.Array)
            working = common.dtype
    node = Node(text, operation, kind.dtype, kind.rank, working)
    whole, flat = spelled(text, operands)
    depth = sum(len(nodes(each)) for each in operands)
    if not node.is_native or len(flat) > _MAX_LEAVES or depth > k.MAX_NESTING - 3:
        return None
    attempt = Attempt(e, whole, *flat)
    if operation in lanes.INTEGER_INSTRUCTIONS and kind.dtype[0] in "iu":
        for each in data:
            attempt.raise_if(ranks.misfit(e, each, k.Number(kind.dtype)))
    sizes = functools.reduce(functools.partial(_broadcast, attempt), map(shape, data))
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


def require_fit(attempt: Attempt, value: Value, sizes: Sequence[Part]) -> None:
    """Defers unless each array has these sizes on its axes, and each number suits its operation."""
    if not is_pending(value):
        for size, wanted in zip(shape(value)[::-1], sizes[::-1], strict=False):
            attempt.defer_if(attempt.builder.icmp_signed("!=", size, wanted))
        return
    working = value.kind.detail.working
    for operand in value.items[1:]:
        require_fit(attempt, operand, sizes)
        if working is not None:
            attempt.defer_if(ranks.misfit(attempt.e, operand, k.Number(working)))


def element(e: Emitter, value: Value, indices: Sequence[Part], doubts: list[Part]) -> Value:
    """One element. `doubts` gets the conditions under which NumPy may have a warning to give."""
    if value.is_number():
        return value
    if not is_pending(value):
        return Strided(e, value).load(indices[-value.kind.rank :])
    node = value.kind.detail
    data = _data(node.operation, value.items[1:])
    operands = [element(e, each, indices, doubts) for each in data]
    for given, operand in zip(data, operands, strict=True):
        if _is_watched(node, given):
            doubts.append(casts.not_finite(e, operand.part))
    return Value(k.Number(node.dtype), (lanes.apply(e, node, operands, doubts),))


def limit_size(attempt: Attempt, sizes: Sequence[Part], most: int) -> Part:
    count = functools.reduce(attempt.builder.mul, sizes)
    attempt.defer_if(attempt.builder.icmp_unsigned(">", count, WORD(most)))
    return count


@contextlib.contextmanager
def loop(attempt: Attempt, sizes: Sequence[Part]) -> Iterator[tuple[Sequence[Part], list[Part]]]:
    """Over all indices. If a doubt comes up for any element, the attempt is deferred after all."""
    builder = attempt.builder
    doubts: list[Part] = []
    builder.store(FALSE, doubted := attempt.e.variable(FALSE))
    with cgutils.loop_nest(builder, sizes, WORD) as indices:
        yield indices, doubts
        for doubt in doubts:
            builder.store(builder.or_(builder.load(doubted), doubt), doubted)
    if doubts:
        attempt.defer_if(builder.load(doubted))


class Sweep(NamedTuple):
    """The items that a reduction or a copy goes through, in C order."""

    attempt: Attempt
    sizes: Sequence[Part]
    item: k.Number
    at: Callable[[Sequence[Part], list[Part]], Value]  # given the indices and the doubts

    def total(self) -> Part:
        return functools.reduce(self.attempt.builder.mul, self.sizes)

    @contextlib.contextmanager
    def each(self) -> Iterator[tuple[Part, Value, list[Part]]]:
        """Gives an item's position, the item, and the doubts."""
        builder = self.attempt.builder
        with loop(self.attempt, self.sizes) as (indices, doubts):
            position = indices[0]
            for size, index in zip(self.sizes[1:], indices[1:], strict=True):
                position = builder.add(builder.mul(position, size), index)
            yield position, self.at(indices, doubts), doubts
