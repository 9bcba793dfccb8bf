"""From arrays and NumPy's scalars to Python's own objects, and questions about their shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir.graph import FRAMES, Op
from ...ir.types import BOOL, COMPLEX, FLOAT, INT
from ...specialise import boxing
from ...specialise.builder import Builder, Unsupported
from ...specialise.guesses import Guess
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import Scalar, Value, Virtual, number_guess
from .. import calls, containers, floats
from . import extents, few, fusion, small
from .arrays import Array, product
from .expressions import any_expression, expression, is_array

_PLAIN = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}
_MOST_UNPACKED = 8


def _array(b: Builder, value: Value) -> Array:
    if not is_array(value):
        raise Unsupported
    return fusion.materialise(b, any_expression(b, value))


def _plain(b: Builder, number: Scalar) -> Scalar:
    return floats.convert(b, number, _PLAIN[number.type.family])


@instruction("LOAD_METHOD")
def _method(b: Builder, owner: Value) -> list[Value] | None:
    kind = number_guess(owner)
    if b.step.value != "item" or kind is None or not kind.is_numpy:
        return None
    return [b.constant(kind.cls.item), b.number(owner)]


@function(np.generic.item)
def _item_of_scalar(b: Builder, number: Value, /) -> Value | None:
    scalar = b.number(number)
    return _plain(b, scalar) if scalar.type.is_numpy else None


@function(np.ndarray.item)
@takes_deferred
def _item(b: Builder, source: Value, /) -> Value:
    array = _array(b, source)
    b.check(b.binary("icmp eq", product(b, array.sizes), 1), "size")
    return _plain(b, array.load(b, ()))


def _new_list(b: Builder, source: Value, is_plain: bool) -> Value:
    line = _array(b, source)
    if len(line.sizes) != 1 or line.element[1:3] == ("u", 64):  # No check may fail in the loop.
        raise Unsupported
    few.require(b, line.sizes, least=0)
    kind = _PLAIN[line.element.family] if is_plain else line.element
    made = containers.make(b, list, [Guess(kind.cls)], "new_list", b.run, line.sizes[0])
    items = b.load("ptr", made.pointer, "list.items")

    def turn(index: Op, _: list[Op]) -> list[Op]:
        item = floats.convert(b, line.load(b, [index]), kind)
        b.store(boxing.own(b, item), items, b.binary("mul", index, 8), FRAMES)
        return []

    b.repeat(line.sizes[0], (), turn)
    return made


@function(np.ndarray.tolist, list)
@takes_deferred
def _to_list(b: Builder, source: Value, /) -> Value:
    return _new_list(b, source, b.callee is not list)


@function(tuple)
@takes_deferred
def _to_tuple(b: Builder, source: Value, /) -> Value | None:
    line = _array(b, source)
    count, is_likely = extents.expected(b, line.sizes[0])
    if len(line.sizes) != 1 or not is_likely or count > _MOST_UNPACKED or b.has_failed("shape"):
        return None
    check = b.check(b.binary("icmp eq", line.sizes[0], count), "shape")
    line = line._replace(data=b.after(check, line.data))
    return Virtual("tuple", *(line.load(b, [b.const(index)]) for index in range(count)))


@function(sorted)
@takes_deferred
def _sorted(b: Builder, source: Value, /) -> Value | None:
    if not is_array(source):
        return None
    return _new_list(b, small.sorted_copy(b, expression(b, source)).owner, False)


@function(set)
@takes_deferred
def _to_set(b: Builder, source: Value, /) -> Any:
    return calls.dispatch(b, b.constant(set), [_new_list(b, source, False)], {})


@function(np.shape, np.ndim, np.size, np.isscalar)
@takes_deferred
def _describe(b: Builder, source: Value, /) -> Value | None:
    if not is_array(source) and not number_guess(source):
        return None
    sizes = any_expression(b, source).sizes
    if b.callee is np.shape:
        return Virtual("tuple", *map(b.integer, sizes))
    if b.callee is np.isscalar:
        return b.boolean(not sizes)
    return b.integer(len(sizes) if b.callee is np.ndim else product(b, sizes))
