"""New arrays. They are among the call's temporaries until a frame takes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.graph import DATA, FRAMES, STRUCTURE, Op
from ...ir.types import Number, number_type
from ...specialise import frames
from ...specialise.builder import Builder, Unsupported
from ...specialise.guesses import Guess
from ...specialise.registry import function
from ...specialise.values import Boxed, Value
from . import extents
from .arrays import Array, data_of, open_array, product, shape_of

_MOST_ZEROED = 1 << 17  # elements; NumPy gets more of them from the system, untouched


def allocate(b: Builder, element: Number, sizes: Sequence[Op], is_zeroed: bool = False) -> Array:
    frames.allocate(b)
    dtype, rank = b.object(np.dtype(element.cls)), len(sizes)
    made = b.call(
        "new_array",
        "ptr",
        b.run,
        dtype,
        rank,
        b.buffer(*sizes),
        int(is_zeroed),
        writes=FRAMES | DATA,
    )
    pointer = b.present(made, "memory")
    return _described(b, pointer, element, sizes, c_strides(b, element, sizes))


def c_strides(b: Builder, element: Number, sizes: Sequence[Op]) -> tuple[Op, ...]:
    strides = [b.const(element.size)]
    for size in sizes[:0:-1]:
        strides.insert(0, b.binary("mul", strides[0], size))
    return tuple(strides[: len(sizes)])


def _described(
    b: Builder, pointer: Op, element: Number, sizes: Sequence[Op], strides: Sequence[Op]
) -> Array:
    guess = Guess(np.ndarray, (element, len(sizes), strides[-1].known == element.size))
    if extents.expected_count(b, sizes).is_likely:
        guess.shape = tuple(extents.expected(b, each).size for each in sizes)
    owner, data = Boxed(pointer, (guess,), checked=np.ndarray), data_of(b, pointer)
    array = Array(owner, b.const(0x400), data, tuple(sizes), tuple(strides), element)
    b.remember((pointer, guess.detail), array)
    return array


def arrange(b: Builder, array: Array, order: Op, rank: int, axes: Sequence[int]) -> Array:
    """Gives a new array the order in memory of these of its operands' axes."""
    kept = sum(1 << each for each in axes)
    pointer = b.call("arrange", "ptr", array.owner.pointer, order, rank, kept, writes=FRAMES)
    row = b.load("ptr", pointer, "array.strides", STRUCTURE)
    strides = [b.load("i64", row, 8 * axis, STRUCTURE) for axis in range(len(axes))]
    return _described(b, pointer, array.element, array.sizes, strides)


def element_type(b: Builder, dtype: Value | None, default: Any = np.float64) -> Number:
    given = b.identify(dtype) if type(dtype) is Boxed else default if dtype is None else 0
    is_plain = isinstance(given, np.dtype) and given.isnative and given.metadata is None
    is_known = type(given) is str or (type(given) is type and number_type(given))
    try:
        found = number_type(np.dtype(given).type) if is_plain or is_known else None
    except TypeError:
        found = None
    if found is None or not np.dtype(given).isnative:
        raise Unsupported
    return found


def require_c_order(b: Builder, array: Array) -> None:
    """NumPy lays a result out as its operands are."""
    moving = (x for x, size in zip(array.strides, array.sizes, strict=True) if size.known != 1)
    strides = [b.intrinsic("smax", each, b.binary("sub", 0, each)) for each in moving]
    for outer, inner in zip(strides, strides[1:], strict=False):  # noqa: RUF007
        b.check(b.all(b.binary("icmp sge", outer, inner), b.binary("icmp ne", inner, 0)), "layout")


def _make(b: Builder, element: Number, sizes: Sequence[Op]) -> Value | None:
    b.expected = [Guess(np.ndarray, (element, len(sizes), bool(sizes)))]
    for size, seen in zip(sizes, b.profiled[0].shape if b.profiled else (), strict=False):
        extents.expect(b, size, extents.Extent(seen, True))
    count = extents.expected_count(b, sizes)
    if count.is_likely:
        b.expected[0].shape = tuple(extents.expected(b, each).size for each in sizes)
    is_zeroed = "zeros" in b.callee.__name__
    is_large = count.is_likely and count.size > _MOST_ZEROED
    if not sizes or (is_zeroed and (is_large or not (b.state.loops or count.is_likely))):
        return None
    if is_zeroed:
        b.check(b.binary("icmp ule", product(b, sizes), _MOST_ZEROED), "size")
    return allocate(b, element, sizes, is_zeroed).owner


@function(np.zeros, np.empty, np.ndarray)
def _new(b: Builder, shape: Value, dtype: Value | None = None) -> Value | None:
    return _make(b, element_type(b, dtype), shape_of(b, shape))


@function(np.zeros_like, np.empty_like)
def _like(b: Builder, model: Value, /, dtype: Value | None = None) -> Value | None:
    array = open_array(b, model)
    require_c_order(b, array)
    return _make(b, element_type(b, dtype, array.element.cls), array.sizes)
