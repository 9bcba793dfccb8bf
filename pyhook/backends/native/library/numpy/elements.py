"""Arrays of which only single elements are typed: memory maps, and those of times or records."""

from __future__ import annotations

import numpy as np

from ...ir.graph import STRUCTURE, Op
from ...ir.types import INT, number_type
from ...specialise import classes
from ...specialise.builder import Builder, Unsupported
from ...specialise.guesses import Guess
from ...specialise.registry import function, instruction
from ...specialise.values import NULL, Boxed, Raw, Value, Virtual, is_record
from .. import sequences
from . import arrays, times
from .arrays import Array

_FIELDS = 96  # an offset in a dtype
_INHERITED = "__setitem__", "__len__", "__iter__", "__getattribute__", "shape"


def _open(b: Builder, value: Value) -> Array:
    guess = arrays.layout_guess(value)
    if guess is None or arrays.array_guess(value) or type(value) is not Boxed:
        raise Unsupported
    if guess.cls is np.memmap:  # It is a class like any other, whose methods may be replaced.
        space = getattr(classes.lookup(b, np.memmap, "__getitem__"), "__globals__", {})
        is_intact = classes.inherits(b, np.memmap, np.ndarray, *_INHERITED)
        if not is_intact or space.get("__name__") != "numpy._core.memmap":
            raise Unsupported
    if guess.detail[1] == 0:
        raise Unsupported
    return arrays.open_array(b, value, guess)


def _field(b: Builder, array: Array, key: Value) -> Array:
    """The dtype is read each time, since programs make equal ones anew and may rename fields."""
    name = getattr(key, "constant", None)
    element = dict(array.element.detail).get(name) if type(name) is str else None
    if element is None or element.family == "V":
        raise Unsupported
    dtype = b.load("ptr", array.owner.pointer, "array.dtype", STRUCTURE)
    fields = b.narrow(Boxed(b.present(b.load("ptr", dtype, _FIELDS, STRUCTURE))), dict)
    entry = b.present(b.call("find_field", "ptr", fields, b.object(name), reads=STRUCTURE))
    kind, place = (b.load("ptr", b.offset(entry, "tuple.items"), 8 * i) for i in range(2))
    data = b.after(arrays.require_dtype(b, kind, element, None), array.data)
    offset = b.unboxed(Boxed(place, (Guess(int),), checked=int), INT).part
    return array._replace(data=b.offset(data, offset), element=element)


def _pick(b: Builder, container: Value, key: Value) -> Array:
    if type(container) is Virtual and is_record(container):
        owner, _, flags, data = container.items
        return _field(b, Array(owner, flags.part, data.part, (), (), container.detail), key)
    array = _open(b, container)
    if array.element.family == "V":
        return _field(b, array, key)
    picked, is_element = arrays.select(b, array, key)
    if not is_element:
        raise Unsupported
    return picked


def _load(b: Builder, array: Array, index: Op | None = None) -> Value:
    indices, element = [index] if index else [], array.element
    if element.family == "V":
        assert index is not None
        words = array.flags, array.address(b, indices)
        return Virtual("view", array.owner, b.integer(index), *map(Raw, words), detail=element)
    scalar = array.load(b, indices)
    return scalar if number_type(element.cls) else times.time(b, element, scalar.part)


@instruction("BINARY_SUBSCR")
def _get_item(b: Builder, container: Value, key: Value) -> Value | None:
    picked = _pick(b, container, key)
    if not picked.sizes:
        return _load(b, picked)
    is_plain = picked.owner.checked is np.ndarray and number_type(picked.element.cls)
    return picked.as_value() if is_plain else None


@instruction("STORE_SUBSCR")
def _set_item(b: Builder, item: Value, container: Value, key: Value) -> Value | None:
    picked = _pick(b, container, key)
    if picked.sizes:
        return None
    if picked.element.family in "mM":
        item, picked = (
            b.integer(times.count_of(b, item, picked.element)),
            picked._replace(element=INT),
        )
    arrays.store_element(b, picked, item)
    return NULL


def _open_sequence(b: Builder, value: Value) -> sequences.Sequence:
    if arrays.array_guess(value):
        return arrays.open_rows(b, value)
    array = _open(b, value)
    if len(array.sizes) != 1:
        raise Unsupported
    return sequences.Sequence(array.sizes[0], lambda index: _load(b, array, index))


sequences.OPENERS.update(dict.fromkeys((np.ndarray, np.memmap), _open_sequence))


@function(len)
def _length(b: Builder, value: Value, /) -> Value | None:
    return b.integer(_open(b, value).sizes[0])


@instruction("LOAD_ATTR")
def _shape(b: Builder, owner: Value) -> Value | None:
    if b.step.value != "shape":
        return None
    return Virtual("tuple", *map(b.integer, _open(b, owner).sizes))
