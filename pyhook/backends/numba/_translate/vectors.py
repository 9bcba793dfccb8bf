"""Whole-array operations as native loops, where NumPy's cost per call would be most of the time.

Each is an attempt: odd shapes, overlap, large sizes and anything to warn of go to NumPy.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from numba.core import cgutils

from .. import _kinds as k
from . import arrays, casts, elementwise, maths, samples, sites, words
from .arithmetic import FLOAT_INSTRUCTIONS
from .arrays import Strided
from .elementwise import element, is_pending, is_vector, leaves, shape, spelled
from .emitter import Emitter
from .sites import Attempt
from .words import FALSE, WORD, Part, Value

_MAX_SUMMED = 2048  # past this, NumPy's pairwise sum is more exact, and about as fast
_MAX_COSTLY = 64
_REDUCTIONS = {
    "numpy.sum": "sum", "numpy.mean": "mean", "numpy.dot": "dot", "numpy.linalg.norm": "norm",
    "numpy.min": "min", "numpy.amin": "min", "numpy.max": "max", "numpy.amax": "max",
}  # fmt: skip


def operator(e: Emitter, symbol: str, left: Value, right: Value) -> Value | None:
    text = f"{{0}} {symbol} {{1}}"
    if symbol == "@":
        return reduce(e, "dot", text, [left, right])
    if symbol == "**" and right.known == 2:
        return elementwise.make(e, text, "square", [left, right])
    return (
        elementwise.make(e, text, symbol, [left, right]) if symbol in FLOAT_INSTRUCTIONS else None
    )


def call(e: Emitter, function: Value, arguments: Sequence[Value]) -> Value | None:
    name = function.kind.name
    text = f"{{0}}({', '.join(f'{{{index + 1}}}' for index in range(len(arguments)))})"
    if name in _REDUCTIONS:
        return reduce(e, _REDUCTIONS[name], text, [function, *arguments])
    short = "absolute" if name == "builtins.abs" else name.removeprefix("numpy.")
    operation, count = maths.FLOAT_FUNCTIONS.get(short, (short, int(short == "square")))
    if count != len(arguments) or operation == "llvm.pow":  # NumPy has shortcuts for some powers
        return None
    return elementwise.make(e, text, operation, [function, *arguments])


def _limit_size(attempt: Attempt, sizes: Sequence[Part], most: int) -> Part:
    count = sizes[0]
    for size in sizes[1:]:
        count = attempt.builder.mul(count, size)
    attempt.defer_if(attempt.builder.icmp_unsigned(">", count, WORD(most)))
    return count


@contextlib.contextmanager
def _loop(attempt: Attempt, sizes: Sequence[Part]) -> Iterator[tuple[Sequence[Part], list[Part]]]:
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


def force(e: Emitter, value: Value) -> Value:
    """The array that a pending expression stands for. Any other value is left as it is."""
    if value.is_group("method") and is_pending(value.items[0]):
        return words.group("method", [force(e, value.items[0])], value.kind.detail)
    if not is_pending(value):
        return value
    text, flat = spelled("{0}", [value])
    if any(is_vector(each) and each.kind.rank > 1 and not each.kind.dense for each in flat):
        return sites.interpret(e, text, *flat)  # NumPy picks the result's memory order
    attempt, sizes = Attempt(e, text, *flat), shape(value)
    elementwise.require_shape(attempt, value, sizes)
    if not elementwise.is_cheap(value):
        _limit_size(attempt, sizes, _MAX_COSTLY)
    result = arrays.allocate(attempt, value.kind.detail.dtype, sizes, zeroed=False)
    with _loop(attempt, sizes) as (indices, doubts):
        Strided(e, result).store(indices, element(e, value, indices, doubts))
    return attempt.finish(result)


def reduce(e: Emitter, name: str, text: str, operands: Sequence[Value]) -> Value | None:
    """A reduction over all axes, as a function or as a method."""
    data = [each for each in operands if not isinstance(each.kind, k.Outside)]
    if name not in _REDUCTIONS.values() or len(data) != 1 + (name == "dot"):
        return None
    if not all(map(is_vector, data)) or (name == "dot" and any(len(shape(x)) > 1 for x in data)):
        return None
    kind = samples.predict(e.program, text, list(map(elementwise.stand_in, operands))).kind
    if not isinstance(kind, k.Number) or kind.family == "b":
        return None
    whole, flat = spelled(text, operands)
    attempt, builder, sizes = Attempt(e, whole, *flat), e.builder, shape(data[0])
    most = _MAX_SUMMED if all(map(elementwise.is_cheap, data)) else _MAX_COSTLY
    count = _limit_size(attempt, sizes, most)
    attempt.defer_if(builder.icmp_signed("==", count, WORD(0)))
    for each in data:
        elementwise.require_shape(attempt, each, sizes)

    def term(indices: Sequence[Part], doubts: list[Part]) -> Part:
        parts = [casts.cast(e, element(e, each, indices, doubts), kind).part for each in data]
        multiply = builder.fmul if kind.family == "f" else builder.mul
        return multiply(parts[0], parts[-1]) if name in ("dot", "norm") else parts[0]

    zero = words.zeroed(kind).part
    running = e.variable(zero)
    builder.store(term([WORD(0)] * len(sizes), []) if name in ("min", "max") else zero, running)
    with _loop(attempt, sizes) as (indices, doubts):
        new = term(indices, doubts)
        builder.store(_combine(e, name, kind, builder.load(running), new, doubts), running)
    return attempt.finish(
        Value(kind, (_conclude(attempt, name, kind, builder.load(running), count),))
    )


def _combine(
    e: Emitter, name: str, kind: k.Number, old: Part, new: Part, doubts: list[Part]
) -> Part:
    builder, is_float = e.builder, kind.family == "f"
    e.program.does_numpy_floats |= is_float
    if name not in ("min", "max"):
        return builder.fadd(old, new, flags=["reassoc"]) if is_float else builder.add(old, new)
    compare = {"f": builder.fcmp_ordered, "i": builder.icmp_signed, "u": builder.icmp_unsigned}
    if is_float:
        e.program.compares_floats = True
        doubts.append(builder.fcmp_unordered("uno", new, new))
    return builder.select(compare[kind.family]("<" if name == "min" else ">", new, old), new, old)


def _conclude(attempt: Attempt, name: str, kind: k.Number, total: Part, count: Part) -> Part:
    e = attempt.e
    if kind.family == "f" and name not in ("min", "max"):
        attempt.defer_if(casts.not_finite(e, total))
    if name == "mean":
        return e.builder.fdiv(total, casts.cast(e, words.integer(count), kind).part)
    return casts.float_function(e, "llvm.sqrt", total) if name == "norm" else total


def assign(e: Emitter, array: Value, index: Value, source: Value) -> bool:
    """`array[index] = source`, for an index with slices. False if there is no native form."""
    if not arrays.selects_a_view(array, index) or not _can_fill(array, source):
        return False
    if len(shape(source)) > arrays.rank_of_view(array, index):
        return False
    text, flat = spelled(arrays.SET, [array, index, source])
    attempt = Attempt(e, text, *flat)
    target = arrays.select(attempt, array, index)
    _fill(attempt, target, source, None)
    return True


def update(e: Emitter, symbol: str, array: Value, source: Value) -> bool:
    """`array += source` and the like. False if there is no native form."""
    if symbol not in ("+", "-", "*") or not _can_fill(array, source) or array.kind.dtype[0] != "f":
        return False
    if len(shape(source)) > array.kind.rank:
        return False
    text, flat = spelled(f"{{0}} {symbol}= {{1}}", [array, source])
    _fill(Attempt(e, text, *flat), array, source, FLOAT_INSTRUCTIONS[symbol])
    return True


def _can_fill(array: Value, source: Value) -> bool:
    """A store cannot be tried first and deferred later, so the source must need no checks."""
    if not is_vector(array) or not array.kind.writable:
        return False
    if source.is_number():
        kind = source.kind
        return kind.dtype == array.kind.dtype or (not kind.numpy and kind.family != "c")
    is_alike = is_vector(source) and elementwise.stand_in(source).kind.dtype == array.kind.dtype
    return is_alike and not elementwise.needs_checks(source)


def _fill(attempt: Attempt, array: Value, source: Value, instruction: str | None) -> None:
    e, target = attempt.e, Strided(attempt.e, array)
    elementwise.require_shape(attempt, source, target.sizes)
    for leaf in filter(is_vector, leaves(source)):
        attempt.defer_if(_overlap(e, target, Strided(e, leaf)))
    for size, stride in zip(target.sizes, target.strides, strict=True):
        repeats = e.builder.icmp_signed("==", stride, WORD(0))
        attempt.defer_if(e.builder.and_(repeats, e.builder.icmp_signed(">", size, WORD(1))))
    if source.is_number():
        source = casts.stored(attempt, source, target.element)
    with _loop(attempt, target.sizes) as (indices, doubts):
        value = element(e, source, indices, doubts)
        if instruction is not None:
            e.program.does_numpy_floats = True
            part = getattr(e.builder, instruction)(target.load(indices).part, value.part)
            value = Value(value.kind, (part,))
        target.store(indices, value)
    attempt.finish(words.NONE)
    sites.note_write(e, array)


def _overlap(e: Emitter, one: Strided, other: Strided) -> Part:
    """Whether they may share memory, other than element for element."""
    builder = e.builder
    (low, high), (other_low, other_high) = _extent(e, one), _extent(e, other)
    meet = builder.and_(
        builder.icmp_signed("<", low, other_high), builder.icmp_signed("<", other_low, high)
    )
    if (one.kind.rank, one.kind.dtype) != (other.kind.rank, other.kind.dtype):
        return meet
    differ = FALSE
    for pair in zip((one.data, *one.strides), (other.data, *other.strides), strict=True):
        differ = builder.or_(differ, builder.icmp_signed("!=", *pair))
    return builder.and_(meet, differ)


def _extent(e: Emitter, array: Strided) -> tuple[Part, Part]:
    builder = e.builder
    low, high = array.data, builder.add(array.data, WORD(array.item_size))
    for size, stride in zip(array.sizes, array.strides, strict=True):
        reach = builder.mul(builder.sub(size, WORD(1)), stride)
        low = builder.add(low, e.external("llvm.smin.i64", WORD, reach, WORD(0)))
        high = builder.add(high, e.external("llvm.smax.i64", WORD, reach, WORD(0)))
    return low, high
