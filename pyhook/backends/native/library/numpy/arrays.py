"""An array's header, elements and views. A view is only a few words until something needs it."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Hashable
from collections.abc import Sequence as Row
from typing import Any, NamedTuple

import numpy as np

from ...ir.graph import ARRAY_DATA, DATA, STRUCTURE, Op
from ...ir.types import TIME_UNITS, Number, number_type
from ...specialise.builder import Builder, Unsupported, class_guess
from ...specialise.guesses import Guess, guess_of
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import (
    Boxed,
    Raw,
    Scalar,
    Value,
    Virtual,
    is_none,
    is_virtual,
    options_of,
    sole_guess,
)
from .. import iterators, sequences
from ..floats import convert
from . import extents

_C_ORDER, _ALIGNED, _WRITABLE, _WARNS_ON_WRITE = 0x1, 0x100, 0x400, -(2**31)
_SCALAR_CLASS, _BYTE_ORDER, _METADATA, _TIME_METADATA = 16, 26, 56, 112  # offsets in a dtype
_TIME_UNIT = 32  # an offset in that metadata


class Array(NamedTuple):
    owner: Boxed
    flags: Op
    data: Op
    sizes: tuple[Op, ...]
    strides: tuple[Op, ...]
    element: Number

    @property
    def key(self) -> Hashable:
        """Equal for two that are sure to be the same elements."""
        return self.data, self.sizes, self.strides, self.element

    def as_value(self) -> Virtual:
        is_dense = bool(self.sizes) and self.strides[-1].known == self.element.size
        words = map(Raw, (self.flags, self.data, *self.sizes, *self.strides))
        return Virtual("view", self.owner, *words, detail=(self.element, len(self.sizes), is_dense))

    def address(self, b: Builder, indices: Row[Op]) -> Op:
        pointer = self.data
        for index, stride in zip(indices, self.strides, strict=False):
            if index.known != 0:
                pointer = b.offset(pointer, b.binary("mul", index, stride))
        return pointer

    def inner(self, b: Builder, indices: Row[Op]) -> Array:
        """What these indices pick on the first axes."""
        rest = slice(len(indices), None)
        data = self.address(b, indices)
        return self._replace(data=data, sizes=self.sizes[rest], strides=self.strides[rest])

    def part(self, b: Builder, axis: int, start: Op, count: Op) -> Array:
        data = b.offset(self.data, b.binary("mul", start, self.strides[axis]))
        return self._replace(data=data, sizes=(*self.sizes[:axis], count, *self.sizes[axis + 1 :]))

    def with_axis(self, b: Builder, axis: int) -> Array:
        """The new one has one element."""
        return self._replace(
            sizes=(*self.sizes[:axis], b.const(1), *self.sizes[axis:]),
            strides=(*self.strides[:axis], b.const(0), *self.strides[axis:]),
        )

    def transposed(self) -> Array:
        return self._replace(sizes=self.sizes[::-1], strides=self.strides[::-1])

    def load(self, b: Builder, indices: Row[Op]) -> Scalar:
        at, element = self.address(b, indices), self.element
        if element.family == "b":
            return Scalar(element, b.binary("icmp ne", b.load("i8", at, 0, DATA), 0))
        offsets = (0, element.size // 2) if element.family == "c" else (0,)
        return Scalar(element, *(b.load(element.machine, at, each, DATA) for each in offsets))

    def store(self, b: Builder, indices: Row[Op], value: Scalar) -> list[Op]:
        """Gives what a loop that only stores carries from turn to turn."""
        at = self.address(b, indices)
        for offset, part in zip((0, self.element.size // 2), value.parts, strict=False):
            b.store(b.cast("zext", part, "i8") if part.type == "i1" else part, at, offset, DATA)
        return []

    def require_writable(self, b: Builder) -> None:
        b.check(b.binary("icmp ne", self.flags, 0), "layout")


def layout_guess(value: Value) -> Guess | None:
    guess = sole_guess(value) if len(options_of(value)) == 1 else None
    return guess if guess and guess.cls in (np.ndarray, np.memmap) and guess.detail else None


def array_guess(value: Value) -> Guess | None:
    """Of a plain array of numbers."""
    guess = layout_guess(value)
    return guess if guess and guess.cls is np.ndarray and number_type(guess.detail[0].cls) else None


def product(b: Builder, sizes: Row[Op]) -> Op:
    return functools.reduce(functools.partial(b.binary, "mul"), sizes, b.const(1))


def open_array(b: Builder, value: Value, guess: Guess | None = None) -> Array:
    guess = guess or array_guess(value)
    if guess is None or type(value) not in (Boxed, Virtual):
        raise Unsupported
    element, rank, is_dense = guess.detail
    if type(value) is Virtual:
        flags, data, *words = (each.part for each in value.items[1:])
        owner = value.items[0]
    else:
        assert type(value) is Boxed
        if (known := b.state.memo.get((value.pointer, guess.detail))) is not None:
            return known  # type: ignore[no-any-return]
        owner, flags, data, *words = _read_header(b, value, guess)
    if is_dense:
        words[-1] = b.const(element.size)
    array = Array(owner, flags, data, tuple(words[:rank]), tuple(words[rank:]), element)
    for size, seen in zip(array.sizes, guess.shape, strict=False):
        extents.expect(b, size, extents.Extent(seen, True))
    if type(value) is Boxed:
        b.state.memo = {**b.state.memo, (value.pointer, guess.detail): array}
    return array


def require_dtype(
    b: Builder, dtype: Op, element: Number, about: Boxed | None, *others: Op
) -> Op | None:
    """Gives the check, which the other conditions share."""
    fits = b.all(
        b.binary("icmp eq", b.load("ptr", dtype, _SCALAR_CLASS), b.object(element.cls)),
        b.binary("icmp eq", b.load("ptr", dtype, _METADATA), 0),
        b.binary("icmp ne", b.load("i8", dtype, _BYTE_ORDER), ord(">")),
        *others,
    )
    check = b.check(fits, "type", about)
    if element.family not in "mM":
        return check
    unit = b.load("i64", b.load("ptr", b.after(check, dtype), _TIME_METADATA), _TIME_UNIT)
    wanted = TIME_UNITS[element.detail][0] | 1 << 32  # The upper half is the count of units.
    return b.check(b.binary("icmp eq", unit, wanted), "type", about)


def data_of(b: Builder, array: Op) -> Op:
    return b.emit("load", "ptr", b.offset(array, "array.data"), detail=ARRAY_DATA, reads=STRUCTURE)


def _read_header(b: Builder, value: Boxed, guess: Guess) -> list[Any]:
    pointer, (element, rank, is_dense) = b.narrow(value, guess.cls), guess.detail
    dtype, flags = (
        b.load("ptr", pointer, "array.dtype", STRUCTURE),
        b.load("i32", pointer, "array.flags", STRUCTURE),
    )
    fits = (
        b.binary("icmp eq", b.load("i32", pointer, "array.rank", STRUCTURE), rank),
        b.binary("icmp eq", b.binary("and", flags, _ALIGNED | _WARNS_ON_WRITE), _ALIGNED),
    )
    pointer = b.after(require_dtype(b, dtype, element, value, *fits), pointer)
    rows = [b.load("ptr", pointer, f"array.{name}", STRUCTURE) for name in ("sizes", "strides")]
    words = [b.load("i64", row, 8 * axis, STRUCTURE) for row in rows for axis in range(rank)]
    if is_dense:
        is_c_order = b.binary("icmp ne", b.binary("and", flags, _C_ORDER), 0)
        b.check(b.any(is_c_order, b.binary("icmp eq", words[-1], element.size)), "type", value)
    owner = Boxed(pointer, value.guesses, checked=np.ndarray if guess.cls is np.ndarray else None)
    writable = b.cast("zext", b.binary("and", flags, _WRITABLE), "i64")
    return [owner, writable, data_of(b, pointer), *words]


def _is_new_axis(b: Builder, key: Value) -> bool:
    if type(key) is not Boxed or class_guess(key) is not type(None):
        return False
    b.narrow(key, type(None))
    return True


def keys_of(b: Builder, key: Value) -> list[Value]:
    guess = sole_guess(key)
    if type(known := getattr(key, "constant", None)) is tuple:
        return list(map(b.constant, known))
    is_tuple = guess is not None and guess.cls is tuple and guess.detail is not None
    return sequences.tuple_items(b, key, guess.detail) if guess and is_tuple else [key]


def _slice(b: Builder, key: Value, size: Op) -> tuple[Op, Op, Op]:
    """The first position, the step and the count. Equal slices share them."""
    if all(map(is_none, key.children())):
        return b.const(0), b.const(1), size
    bounds = ((x.type, x.parts) if type(x) is Scalar else is_none(x) or x for x in key.children())
    name = "slice", extents.canonical(b, size), *bounds
    if name not in b.state.memo:
        start, step, count = sequences.slice_bounds(b, key, size)
        is_empty = b.binary("icmp eq", count, 0)
        extents.expect(b, count, extents.of_slice(b, key, size))
        b.remember(name, (b.select(is_empty, 0, start), b.select(is_empty, 1, step), count))
    return b.state.memo[name]  # type: ignore[no-any-return]


def select(b: Builder, array: Array, key: Value) -> tuple[Array, bool]:
    """What an index picks, and whether that is one element."""
    if (known := b.state.memo.get((array.key, key))) is not None:
        return array._replace(**known), False
    keys = keys_of(b, key)
    gaps = [each for each in keys if getattr(each, "constant", None) is ...]
    added = [each for each in keys if _is_new_axis(b, each)]
    skipped = len(array.sizes) - (len(keys) - len(gaps) - len(added))
    if skipped < 0 or len(gaps) > 1:
        raise Unsupported
    axes = zip(array.sizes, array.strides, strict=True)
    starts: list[Op] = []
    kept: list[tuple[Op, Op]] = []
    for each in keys:
        if each in added:
            kept.append((b.const(1), b.const(0)))
        elif each in gaps:
            kept += itertools.islice(axes, skipped)
            starts += [b.const(0)] * skipped
        elif is_virtual(each, "slice"):
            size, stride = next(axes)
            start, step, count = _slice(b, each, size)
            starts.append(start)
            kept.append((count, b.binary("mul", stride, step)))
        else:
            starts.append(b.position(b.index(each), next(axes)[0]))
    kept += axes
    if gaps and not kept:
        raise Unsupported  # It gives an array with no axes.
    sizes, strides = (tuple(each[place] for each in kept) for place in range(2))
    parts = {"data": array.address(b, starts), "sizes": sizes, "strides": strides}
    if kept:
        b.remember((array.key, key), parts)
    return array._replace(**parts), not kept  # type: ignore[arg-type]


@instruction("BINARY_SUBSCR")
def _get_item(b: Builder, container: Value, key: Value) -> Value | None:
    picked, is_element = select(b, open_array(b, container), key)
    return picked.load(b, ()) if is_element else picked.as_value()


def open_rows(b: Builder, value: Value) -> sequences.Sequence:
    array = open_array(b, value)
    if not array.sizes:
        raise Unsupported

    def get(index: Op) -> Value:
        if len(array.sizes) == 1:
            return array.load(b, [index])
        return array.inner(b, [index]).as_value()

    return sequences.Sequence(array.sizes[0], get)


def store_element(b: Builder, element: Array, item: Value) -> None:
    value = convert(b, b.unboxed(item), element.element)
    element.require_writable(b)
    b.before_effect()
    element.store(b, (), value)
    b.state.anchor = None


def require_usual_dtype(b: Builder, array: Array) -> Value:
    """An equal one may be another object, as after unpickling."""
    dtype = b.constant(np.dtype(array.element.cls))
    assert type(dtype) is Boxed
    actual = b.load("ptr", array.owner.pointer, "array.dtype", STRUCTURE)
    b.check(b.binary("icmp eq", actual, dtype.pointer), "dtype")
    return dtype


@instruction("LOAD_ATTR")
def _attribute(b: Builder, owner: Value) -> Value | None:
    name = b.step.value
    if name not in ("shape", "size", "ndim", "T", "flat", "dtype") or not array_guess(owner):
        return None
    array = open_array(b, owner)
    if name == "shape":
        return Virtual("tuple", *map(b.integer, array.sizes))
    if name == "T":
        return array.transposed().as_value()
    if name == "flat":
        return _grid(b, _FLAT, array.sizes, array.as_value())
    if name == "dtype":
        b.expected = [guess_of(np.dtype(array.element.cls))]
        return require_usual_dtype(b, array)
    return b.integer(product(b, array.sizes) if name == "size" else len(array.sizes))


_FLAT = operator.attrgetter("flat")


def _grid(b: Builder, maker: Any, sizes: Row[Op], *arguments: Value) -> Value | None:
    """After an exit it is another iterator with the same items, so only a loop may have it."""
    if b.frame.script.steps[b.frame.index + 1].name != "GET_ITER":
        return None
    total = b.const(1)
    for size in sizes:
        b.check(b.binary("icmp sge", size, 0), "domain")
        total = b.checked("mul", total, size)
    return Virtual("grid", b.integer(0), b.integer(total), *arguments, detail=maker)


def items_of(b: Builder, value: Value) -> list[Value] | None:
    """Of a tuple, or of a list that has just been written out."""
    if is_virtual(value, "list"):
        return list(value.children())
    guess, made = sole_guess(value), value.pointer.root if type(value) is Boxed else None
    if guess is not None and guess.cls is tuple and guess.detail is not None:
        return sequences.tuple_items(b, value, guess.detail)
    if made is not None and made.detail == "new_list" and made.args[1].known:
        return sequences.tuple_items(b, value, made.args[1].known)
    return None


def shape_of(b: Builder, shape: Value) -> list[Op]:
    sizes = items_of(b, shape)
    return list(map(b.index, [shape] if sizes is None else sizes))


@function(np.ndindex)
def _ndindex(b: Builder, *shape: Value) -> Value | None:
    sizes = shape_of(b, shape[0]) if len(shape) == 1 else list(map(b.index, shape))
    return _grid(b, np.ndindex, sizes, *map(b.integer, sizes))


@function(np.ndenumerate)
def _ndenumerate(b: Builder, operand: Value, /) -> Value | None:
    array = open_array(b, operand)
    return _grid(b, np.ndenumerate, array.sizes, array.as_value())


def unravel(b: Builder, count: Op, sizes: Row[Op]) -> list[Op]:
    indices = []
    for size in sizes[:0:-1]:
        indices.append(b.binary("urem", count, size))
        count = b.binary("udiv", count, size)
    return [count, *indices[::-1]][: len(sizes)]


def _flat_item(b: Builder, count: Op, view: Value) -> Value:
    array = open_array(b, view)
    return array.load(b, unravel(b, count, array.sizes))


def _index_item(b: Builder, count: Op, *sizes: Any) -> Value:
    return Virtual("tuple", *map(b.integer, unravel(b, count, [each.part for each in sizes])))


def _pair_item(b: Builder, count: Op, view: Value) -> Value:
    sizes = map(b.integer, open_array(b, view).sizes)
    return Virtual("tuple", _index_item(b, count, *sizes), _flat_item(b, count, view))


iterators.GRIDS.update({_FLAT: _flat_item, np.ndindex: _index_item, np.ndenumerate: _pair_item})


@instruction("LOAD_METHOD")
@takes_deferred
def _method(b: Builder, owner: Value) -> list[Value] | None:
    method = vars(np.ndarray).get(b.step.value)
    if type(method) is not type(np.ndarray.sum) or not array_guess(owner):
        return None
    if type(owner) is Boxed:
        b.narrow(owner, np.ndarray)
    return [b.constant(method), owner]
