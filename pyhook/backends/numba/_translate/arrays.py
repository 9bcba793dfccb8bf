"""NumPy arrays: elements, views, attributes and allocation. Buffers, which are like them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from llvmlite import ir

from .. import _kinds as k
from .._abi import ABI
from . import casts, positions, samples, sites, words
from .emitter import Emitter
from .program import number
from .sites import Attempt
from .words import BYTE, WORD, Part, Value

GET, SET = "{0}[{1}]", "{0}[{1}] = {2}"


class Strided:
    """The parts of an array by name."""

    def __init__(self, e: Emitter, array: Value) -> None:
        self.value, self.kind, self._e = array, array.kind, e
        self.element = k.Number(self.kind.dtype)
        self.item_size = np.dtype(self.kind.dtype).itemsize
        self.data, rank = array.parts[ABI.array_data], self.kind.rank
        extents = list(array.parts[ABI.array_sizes :])
        self.sizes, self.strides = extents[:rank], extents[rank:]
        if self.kind.dense:
            self.strides[-1] = WORD(self.item_size)

    def count(self) -> Part:
        total = WORD(1)
        for size in self.sizes:
            total = self._e.builder.mul(total, size)
        return total

    def address(self, indices: Sequence[Part]) -> Part:
        builder = self._e.builder
        pointer = builder.inttoptr(self.data, BYTE.as_pointer())
        if self._has_abutting_rows():
            items = builder.bitcast(pointer, ir.ArrayType(BYTE, self.item_size).as_pointer())
            first = builder.mul(indices[0], self.sizes[1], flags=["nsw"])
            return builder.gep(
                items, [builder.add(first, indices[1], flags=["nsw"])], inbounds=True
            )
        strided = len(indices) - self.kind.dense
        for index, stride in zip(indices[:strided], self.strides, strict=False):
            offset = builder.mul(index, stride, flags=["nsw"])
            pointer = builder.gep(pointer, [offset], inbounds=True)
        if not self.kind.dense:
            return pointer
        items = builder.bitcast(pointer, ir.ArrayType(BYTE, self.item_size).as_pointer())
        return builder.gep(items, [indices[-1]], inbounds=True)

    def _has_abutting_rows(self) -> bool:
        """Knowing it, LLVM can tell that a store to one row leaves the next as it is."""
        precheck = self._e.precheck
        if precheck is None or self.kind.rank != 2 or not self.kind.dense:
            return False
        return precheck.settles_stride(self.strides[0], self.sizes[1], self.item_size)

    def load(self, indices: Sequence[Part]) -> Value:
        return load_element(self._e, self.element, self.address(indices))

    def store(self, indices: Sequence[Part], value: Value) -> None:
        store_element(self._e, value, self.address(indices))

    def view(
        self, data: Part, sizes: Sequence[Part], strides: Sequence[Part], dense: bool
    ) -> Value:
        flags = self._e.builder.or_(self.value.parts[ABI.array_flags], WORD(ABI.array_is_view))
        kind = replace(self.kind, rank=len(sizes), dense=dense)
        return Value(kind, (self.value.part, flags, data, *sizes, *strides))


def load_element(e: Emitter, kind: k.Number, address: Part) -> Value:
    builder, types = e.builder, words.part_types(kind)
    pointer = builder.bitcast(address, (BYTE if kind.family == "b" else types[0]).as_pointer())
    pointers = (builder.gep(pointer, [WORD(index)]) for index in range(len(types)))
    parts = tuple(words.mark(builder.load(each), "element") for each in pointers)
    return Value(
        kind, (builder.icmp_unsigned("!=", *parts, BYTE(0)),) if kind.family == "b" else parts
    )


def store_element(e: Emitter, value: Value, address: Part) -> None:
    builder = e.builder
    for index, part in enumerate(value.parts):
        stored = builder.zext(part, BYTE) if value.is_number("b") else part
        pointer = builder.gep(builder.bitcast(address, stored.type.as_pointer()), [WORD(index)])
        words.mark(builder.store(stored, pointer), "element")


def _as_list(index: Value) -> list[Value]:
    return index.items if index.is_group("tuple") else [index]


def _plain_indices(array: Value, index: Value) -> list[Value] | None:
    """One integer or slice for each leading axis, if that is what the index is."""
    indices = _as_list(index)
    is_plain = all(each.is_number("iu") or positions.is_plain_slice(each) for each in indices)
    return indices if is_plain and 0 < len(indices) <= array.kind.rank else None


def _is_element(array: Value, indices: list[Value]) -> bool:
    return len(indices) == array.kind.rank and all(each.is_number() for each in indices)


def get_item(e: Emitter, array: Value, index: Value) -> Value:
    if _plain_indices(array, index) is None:
        return sites.interpret(e, GET, array, index)
    return select(Attempt(e, GET, array, index), array, index)


def select(attempt: Attempt, array: Value, key: Value) -> Value:
    builder, source, indices = attempt.builder, Strided(attempt.e, array), _as_list(key)
    if _is_element(array, indices):
        return source.load(
            [positions.position(attempt, *p) for p in zip(indices, source.sizes, strict=True)]
        )
    data, sizes, strides, dense = source.data, [], [], array.kind.dense
    for index, size, stride in zip(indices, source.sizes, source.strides, strict=False):
        if index.is_number():
            start, keeps_stride = positions.position(attempt, index, size), False
        else:
            start, step, length, keeps_stride = positions.span(attempt, index, size)
            start = builder.select(builder.icmp_signed("==", length, WORD(0)), WORD(0), start)
            sizes.append(length)
            strides.append(builder.mul(stride, step))
        data = builder.add(data, builder.mul(start, stride))
    rest = len(indices)
    dense = dense and (keeps_stride or rest < array.kind.rank)
    return source.view(data, sizes + source.sizes[rest:], strides + source.strides[rest:], dense)


def row(e: Emitter, array: Value, index: Part) -> Value:
    """`array[index]`, for an index that is in range."""
    source = Strided(e, array)
    if array.kind.rank == 1:
        return source.load([index])
    data = e.builder.add(source.data, e.builder.mul(index, source.strides[0]))
    return source.view(data, source.sizes[1:], source.strides[1:], array.kind.dense)


def selects_a_view(array: Value, index: Value) -> bool:
    indices = _plain_indices(array, index)
    return indices is not None and not _is_element(array, indices)


def rank_of_view(array: Value, index: Value) -> int:
    return int(array.kind.rank - sum(each.is_number() for each in _as_list(index)))


def set_item(e: Emitter, array: Value, index: Value, value: Value) -> Value:
    indices, target = _plain_indices(array, index), Strided(e, array)
    is_native = array.kind.writable and casts.can_store(value.kind, target.element)
    if indices is None or not _is_element(array, indices) or not is_native:
        sites.note_write(e, array)
        return sites.expect(e, SET, (array, index, value), k.NONE)
    attempt = Attempt(e, SET, array, index, value)
    places = [
        positions.position(attempt, *pair) for pair in zip(indices, target.sizes, strict=True)
    ]
    target.store(places, casts.stored(attempt, value, target.element))
    attempt.finish(words.NONE)
    sites.note_write(e, array)
    return words.NONE


def attribute(e: Emitter, array: Value, name: str) -> Value | None:
    source = Strided(e, array)
    if name == "shape":
        return words.group("tuple", map(words.integer, source.sizes))
    if name == "size":
        return words.integer(source.count())
    if name == "T":
        dense = array.kind.dense and array.kind.rank == 1
        return source.view(source.data, source.sizes[::-1], source.strides[::-1], dense)
    if name in ("real", "imag"):
        return sites.interpret(e, f"{{0}}.{name}", array)
    fixed = {
        "ndim": array.kind.rank,
        "itemsize": source.item_size,
        "dtype": np.dtype(array.kind.dtype),
    }
    return words.constant(fixed[name]) if name in fixed else None


def allocate(attempt: Attempt, dtype: str, sizes: Sequence[Part], zeroed: bool) -> Value:
    """A new array in C order. Where NumPy cannot make it, the attempt is deferred."""
    e, builder = attempt.e, attempt.builder
    kind = k.Array(dtype, len(sizes), dense=True)
    shape = e.scratch(len(sizes))
    words.store(builder, words.group("tuple", map(words.integer, sizes)), shape)
    layout = number(e.program.allocated, kind)
    owner = e.external("pyhook_make_array", WORD, e.call, layout, shape, WORD(int(zeroed)))
    attempt.defer_if(builder.icmp_signed("==", owner, WORD(0)))
    fields = builder.inttoptr(owner, words.WORDS)
    data = builder.load(builder.gep(fields, [WORD(ABI.ndarray_data)]))
    strides = [WORD(np.dtype(dtype).itemsize)]
    for size in sizes[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    return e.own(Value(kind, (owner, WORD(0), data, *sizes, *strides)))


def create(
    e: Emitter, name: str, text: str, operands: Sequence[Value], keywords: Any
) -> Value | None:
    """`zeros`, `empty` and their `_like` forms, given a shape and at most a dtype."""
    function, *arguments = operands
    if not 1 <= len(arguments) <= 2 or set(keywords) - {"dtype"} or len(keywords) == len(arguments):
        return None
    first = arguments[0]
    kind = samples.predict(e.program, text, operands).kind
    is_fixed = all(isinstance(each.kind, (k.Constant, k.Outside)) for each in arguments[1:])
    if not isinstance(kind, k.Array) or kind.rank == 0 or not is_fixed:
        return None
    attempt = Attempt(e, text, function, *arguments)
    if name.endswith("_like"):
        if not isinstance(first.kind, k.Array) or kind.rank > 1 + first.kind.dense:
            return None
        sizes = Strided(e, first).sizes
    else:
        given = _as_list(first)
        if not all(each.is_number("iu") for each in given):
            return None
        sizes = [casts.as_index(attempt, each) for each in given]
    return attempt.finish(allocate(attempt, kind.dtype, sizes, zeroed="zeros" in name))


def _buffer_element(kind: k.Buffer) -> k.Number:
    return k.Number(np.dtype(np.dtype(kind.format).str).name)


def buffer_item(e: Emitter, buffer: Value, index: Part) -> Value:
    element = _buffer_element(buffer.kind)
    value = load_element(e, element, _buffer_address(e, buffer, index))
    if element.family == "f":
        return casts.cast(e, value, k.FLOAT)
    if element.dtype == "uint64":
        with e.rarely(e.builder.icmp_signed("<", value.part, WORD(0))):
            sites.give_up(e, "an integer passes 64 bits", OverflowError)
    return casts.cast(e, value, k.INT)


def set_buffer_item(e: Emitter, buffer: Value, index: Value, value: Value) -> Value:
    element = _buffer_element(buffer.kind)
    is_accepted = value.is_number("biuf") if element.family == "f" else casts.is_index(value)
    if buffer.kind.cls is bytes or not is_accepted or not casts.is_index(index):
        sites.expect(e, SET, (buffer, index, value), k.NONE)
    else:
        attempt = Attempt(e, SET, buffer, index, value)
        place = positions.position(attempt, index, buffer.parts[ABI.buffer_length])
        if element.family == "f":
            value = casts.cast(e, value, k.FLOAT)
        else:
            attempt.raise_if(casts.out_of_range(e, value, *casts.limits(element)))
        store_element(e, casts.cast(e, value, element), _buffer_address(e, buffer, place))
    sites.note_write(e, buffer)
    return words.NONE


def _buffer_address(e: Emitter, buffer: Value, index: Part) -> Part:
    (item,) = words.part_types(_buffer_element(buffer.kind))
    data = e.builder.inttoptr(buffer.parts[ABI.buffer_data], item.as_pointer())
    return e.builder.gep(data, [index])
