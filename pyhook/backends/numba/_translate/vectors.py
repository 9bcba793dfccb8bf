"""Whole-array operations as native loops, where NumPy's cost per call would be most of the time.

Each is an attempt: odd shapes, overlap, large sizes and anything to warn of go to NumPy.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from .. import _kinds as k
from . import arrays, casts, copies, elementwise, lanes, maths, reductions, sites, words
from .arithmetic import COMPARISONS, FLOAT_INSTRUCTIONS
from .arrays import Strided
from .elementwise import element, is_pending, is_vector, leaves, shape, spelled
from .emitter import Emitter
from .integers import BITWISE
from .sites import Attempt
from .words import FALSE, WORD, Part, Value

FUSED_METHODS = reductions.METHODS | {"astype", "clip"}


def operator(e: Emitter, symbol: str, left: Value, right: Value) -> Value | None:
    text = f"{{0}} {symbol} {{1}}"
    if isinstance(left.kind, k.Outside):
        return None
    if symbol == "@":
        return reductions.reduce(e, "dot", text, [left, right])
    if symbol == "**" and right.known == 2:
        return elementwise.make(e, text, "square", [left, right])
    if symbol in (*FLOAT_INSTRUCTIONS, *COMPARISONS, *BITWISE):
        return elementwise.make(e, text, symbol, [left, right])
    return None


def call(
    e: Emitter, function: Value, arguments: Sequence[Value], axis: Value | None = None
) -> Value | None:
    """Of a library function or a method, if it changes nothing. `axis` is that keyword's value."""
    fields = [f"{{{index + 1}}}" for index in range(len(arguments))]
    if axis is not None:
        fields, arguments = [*fields, f"axis={{{len(fields) + 1}}}"], [*arguments, axis]
    listed = ", ".join(fields)
    if function.is_group("method"):
        name, (owner,) = function.kind.detail, function.items
        return _method(e, name, f"{{0}}.{name}({listed})", [owner, *arguments], axis)
    name, text, operands = function.kind.name, f"{{0}}({listed})", [function, *arguments]
    if name in reductions.FUNCTIONS:
        return reductions.reduce(e, reductions.FUNCTIONS[name], text, operands, axis)
    if axis is not None:
        return None
    if name == "numpy.sort" and len(arguments) == 1 and len(shape(arguments[0])) == 1:
        return copies.sorted_copy(e, text, operands)
    short = "absolute" if name == "builtins.abs" else name.removeprefix("numpy.")
    operation, count = maths.FLOAT_FUNCTIONS.get(short, (short, lanes.FUNCTIONS.get(short)))
    if count != len(arguments) or operation == "llvm.pow":  # NumPy has shortcuts for some powers
        return None
    return elementwise.make(e, text, operation, operands)


def _method(
    e: Emitter, name: str, text: str, operands: Sequence[Value], axis: Value | None
) -> Value | None:
    owner, *arguments = operands
    if not is_vector(owner):
        return None
    if name in reductions.METHODS:
        return reductions.reduce(e, name, text, operands, axis)
    if axis is not None:
        return None
    is_dtype = len(arguments) == 1 and isinstance(arguments[0].kind, (k.Constant, k.Outside))
    if (name == "astype" and is_dtype) or (name == "clip" and len(arguments) == 2):
        return elementwise.make(e, text, name, operands)
    if name in ("copy", "flatten") and not arguments:
        return copies.copy(e, name, owner)
    if name == "ravel" and not arguments and owner.kind.writable:
        return copies.ravel(e, owner)
    return None


def force(e: Emitter, value: Value) -> Value:
    """The array that a pending expression stands for. Any other value is left as it is."""
    if value.is_group("method") and is_pending(value.items[0]):
        return words.group("method", [force(e, value.items[0])], value.kind.detail)
    if not is_pending(value):
        return value
    text, flat = spelled("{0}", [value])
    if any(is_vector(each) and each.kind.rank > 1 and not each.kind.dense for each in flat):
        # NumPy picks the result's memory order.
        kind = replace(elementwise.stand_in(value).kind, dense=False)
        return sites.expect(e, text, flat, kind)
    attempt, sizes = Attempt(e, text, *flat), shape(value)
    elementwise.require_fit(attempt, value, sizes)
    for leaf in filter(is_vector, flat):
        _require_c_order(attempt, Strided(e, leaf))
    if not elementwise.is_cheap(value):
        elementwise.limit_size(attempt, sizes, elementwise.MAX_COSTLY)
    result = arrays.allocate(attempt, value.kind.detail.dtype, sizes, zeroed=False)
    with elementwise.loop(attempt, sizes) as (indices, doubts):
        Strided(e, result).store(indices, element(e, value, indices, doubts))
    return attempt.finish(result)


def _require_c_order(attempt: Attempt, array: Strided) -> None:
    """NumPy lays a result out as its operands are, with the longest stride first."""
    e = attempt.e
    lengths = (e.external("llvm.abs.i64", WORD, each, FALSE) for each in array.strides)
    for outer, inner in itertools.pairwise(lengths):
        attempt.defer_if(e.builder.icmp_signed("<", outer, inner))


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
    elementwise.require_fit(attempt, source, target.sizes)
    for leaf in filter(is_vector, leaves(source)):
        attempt.defer_if(_overlap(e, target, Strided(e, leaf)))
    for size, stride in zip(target.sizes, target.strides, strict=True):
        repeats = e.builder.icmp_signed("==", stride, WORD(0))
        attempt.defer_if(e.builder.and_(repeats, e.builder.icmp_signed(">", size, WORD(1))))
    if source.is_number():
        source = casts.stored(attempt, source, target.element)
    with elementwise.loop(attempt, target.sizes) as (indices, doubts):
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
