"""Evenly spaced numbers: `arange`, `mgrid` and `ogrid`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...ir.graph import Op
from ...ir.types import COMPLEX, FLOAT, INT, Number, number_type
from ...specialise.builder import Builder, Unsupported, class_guess
from ...specialise.registry import function, instruction
from ...specialise.values import Boxed, Scalar, Value, Virtual, is_none, is_virtual
from .. import floats, sequences
from . import creation, extents, fusion, plans
from .arrays import Array, keys_of
from .expressions import of_array

_EXACT = 2**40  # Within it, NumPy's true division counts the steps exactly.


class _Axis(NamedTuple):
    start: Scalar
    step: Scalar
    size: Op


def _bound(b: Builder, value: Value, default: int | None = None) -> Scalar:
    number = b.integer(default) if default is not None and is_none(value) else b.number(value)
    if number.type is INT:
        b.check(floats.within(b, number.part, -_EXACT, _EXACT), "size")
    elif number.type not in (FLOAT, COMPLEX):
        raise Unsupported
    return number


def _axis(b: Builder, first: Value, last: Value, stride: Value) -> _Axis:
    start, stop, step = _bound(b, first, 0), _bound(b, last), _bound(b, stride, 1)
    if COMPLEX in (start.type, stop.type):
        raise Unsupported
    if start.type is stop.type is step.type is INT:
        stepping = b.after(b.check(b.binary("icmp ne", step.part, 0), "zero"), step.part)
        count = sequences.count_steps(b, start.part, stop.part, stepping)
        if step.part.known == 1:
            extents.expect(b, count, extents.expected(b, b.binary("sub", stop.part, start.part)))
        b.check(b.binary("icmp sgt", count, 0), "size")
        return _Axis(start, step, count)
    span = b.binary("fsub", *(floats.convert(b, each, FLOAT).part for each in (stop, start)))
    if step.type is COMPLEX:  # Its size is the count, and the end is included.
        b.check(b.binary("fcmp oeq", step.parts[0], 0), "size")
        wanted = b.intrinsic("trunc", b.intrinsic("fabs", step.parts[1]))
        step = b.real(b.binary("fdiv", span, b.binary("fsub", wanted, 1)))
    else:
        wanted = b.intrinsic("ceil", b.binary("fdiv", span, floats.convert(b, step, FLOAT).part))
    floats.require_lenient_errors(b)
    sizes = (b.intrinsic("fabs", floats.convert(b, x, FLOAT).part) for x in (start, stop, step))
    is_tame = b.all(
        b.binary("fcmp ogt", wanted, 1), *(b.binary("fcmp olt", x, 1e300) for x in sizes)
    )
    wanted = b.after(b.check(b.all(is_tame, b.binary("fcmp olt", wanted, _EXACT)), "size"), wanted)
    return _Axis(
        b.real(floats.convert(b, start, FLOAT).part), step, b.cast("fptosi", wanted, "i64")
    )


def _element(axes: list[_Axis]) -> Number:
    found = number_type(np.int64 if all(each.start.type is INT for each in axes) else np.float64)
    assert found is not None
    return found


def _line(b: Builder, axis: _Axis, to: Number) -> Array:
    line, prefix = creation.allocate(b, to, [axis.size]), "f" * (to.family == "f")
    start, step = (floats.convert(b, each, to).part for each in (axis.start, axis.step))

    def turn(index: Op, _: list[Op]) -> list[Op]:
        distance = b.binary(prefix + "mul", b.cast("sitofp", index, to.machine), step)
        return line.store(b, [index], Scalar(to, b.binary(prefix + "add", distance, start)))

    b.repeat(axis.size, (), turn)
    fusion.note_used(b, (), 1)
    return line


@function(np.arange)
def _arange(b: Builder, first: Value, /, *rest: Value) -> Value | None:
    if len(rest) > 2 or not all(class_guess(each) is int for each in (first, *rest)):
        return None
    none = b.constant(None)
    axis = _axis(b, *(first, *rest, none)[:3]) if rest else _axis(b, none, first, none)
    return _line(b, axis, _element([axis])).owner


@instruction("BINARY_SUBSCR")
def _grid(b: Builder, container: Value, key: Value) -> Value | None:
    grid = next((x for x in (np.mgrid, np.ogrid) if class_guess(container) is type(x)), None)
    if grid is None or type(container) is not Boxed:
        return None
    keys = keys_of(b, key)
    if not 0 < len(keys) < plans.MOST_AXES or not all(is_virtual(x, "slice") for x in keys):
        return None
    b.check(b.binary("icmp eq", container.pointer, b.object(grid)), "type", container)
    axes = [_axis(b, *each.children()) for each in keys]
    to, sizes, views = _element(axes), [each.size for each in axes], []
    if keys[0] is key:  # For other floats, NumPy takes the steps of `arange`.
        is_plain = to.family == "i" or class_guess(key.children()[2]) is complex
        return _line(b, axes[0], to).owner if is_plain else None
    for place, axis in enumerate(axes):
        line, others = _line(b, axis, to), [x is not axis for x in axes]
        shape = tuple(b.const(1) if is_other else sizes[place] for is_other in others)
        strides = tuple(b.const(0) if is_other else line.strides[0] for is_other in others)
        views.append(line._replace(sizes=shape, strides=strides))
    if grid is np.ogrid:
        return Virtual("tuple", *(each.as_value() for each in views))
    result = creation.allocate(b, to, [b.const(len(axes)), *sizes])
    for place, view in enumerate(views):
        target = result.inner(b, [b.const(place)])
        source = of_array(b, view._replace(sizes=target.sizes))
        fusion.fill(b, fusion.way_for(b, sizes, [source]), [(source, target)])
    return result.owner
