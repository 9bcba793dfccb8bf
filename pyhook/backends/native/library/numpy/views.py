"""Other shapes for the same memory, and what is known of an expression that has none yet."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...ir.graph import Op
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import Scalar, Value, Virtual, is_none
from . import complexes, contention, creation, elementwise, extents
from .arrays import Array, array_guess, open_array, product, shape_of
from .nodes import Node
from .reductions import axes_of


def is_dense(b: Builder, array: Array) -> Op:
    """Whether the elements lie in C's order with no gaps. An empty array is left to NumPy."""
    b.check(b.binary("icmp ne", product(b, array.sizes), 0), "size")
    wanted = creation.c_strides(b, array.element, array.sizes)
    return b.all(
        *(
            b.any(b.binary("icmp eq", stride, dense), b.binary("icmp eq", size, 1))
            for size, stride, dense in zip(array.sizes, array.strides, wanted, strict=True)
        )
    )


@function(np.ndarray.ravel, np.ravel)
def _ravel(b: Builder, operand: Value, /) -> Value | None:
    array = open_array(b, operand)
    count = product(b, array.sizes)
    view = array._replace(sizes=(count,), strides=(b.const(array.element.size),)).as_value()
    extent = extents.expected_count(b, array.sizes)
    b.before_effect()
    if contention.is_contended(b):  # A copy that lets other threads run cannot be in a branch.
        b.check(is_dense(b, array), "layout")
        extents.expect(b, count, extent)
        return view
    result = b.choose(
        is_dense(b, array),
        lambda: view,
        lambda: open_array(b, elementwise.copy(b, operand, True) or view).as_value(),
    )
    extents.expect(b, open_array(b, result).sizes[0], extent)
    return result


@function(np.ndarray.reshape, np.reshape)
def _reshape(b: Builder, operand: Value, first: Value, /, *rest: Value) -> Value | None:
    if rest and b.callee is np.reshape:
        return None
    array = open_array(b, operand)
    sizes = list(map(b.index, (first, *rest))) if rest else shape_of(b, first)
    open_axes = [axis for axis, size in enumerate(sizes) if size.known == -1]
    if not sizes or len(open_axes) > 1 or not array.sizes:
        return None
    if len(array.sizes) > 1 and any(x.known == array.element.size for x in array.strides[:-1]):
        return None  # It is transposed, so NumPy is likely to make a copy.
    b.check(is_dense(b, array), "layout")
    count, given = product(b, array.sizes), b.const(1)
    for size in (each for each in sizes if each.known != -1):
        given = b.checked(
            "mul", given, b.after(b.check(b.binary("icmp sgt", size, 0), "size"), size)
        )
    for axis in open_axes:
        whole = extents.expected_count(b, array.sizes)
        others = extents.expected_count(b, sizes[:axis] + sizes[axis + 1 :])
        sizes[axis] = count if given.known == 1 else b.binary("udiv", count, given)
        is_likely = whole.is_likely and others.is_likely
        extents.expect(b, sizes[axis], extents.Extent(whole.size // max(others.size, 1), is_likely))
    b.check(b.binary("icmp eq", product(b, sizes), count), "size")
    strides = creation.c_strides(b, array.element, sizes)
    return array._replace(sizes=tuple(sizes), strides=strides).as_value()


@function(np.ndarray.transpose, np.transpose)
def _transpose(b: Builder, operand: Value, /, *given: Value, **named: Value) -> Value | None:
    if named and (given or list(named) != ["axes"] or b.callee is not np.transpose):
        return None
    given = (*given, *named.values())
    array = open_array(b, operand)
    if not array.sizes or (given[1:] and b.callee is np.transpose):
        raise Unsupported
    wanted = Virtual("tuple", *given) if given[1:] else given[0] if given else None
    axes = axes_of(b, wanted, len(array.sizes))
    if len(axes) != len(array.sizes):
        return None
    return _along(array, axes[::-1] if wanted is None or is_none(wanted) else axes)


def _along(array: Array, axes: Sequence[int]) -> Value:
    sizes, strides = (tuple(each[axis] for axis in axes) for each in (array.sizes, array.strides))
    return array._replace(sizes=sizes, strides=strides).as_value()


@function(np.ndarray.swapaxes, np.swapaxes)
def _swap_axes(b: Builder, operand: Value, first: Value, second: Value, /) -> Value:
    array = open_array(b, operand)
    axes = list(range(len(array.sizes)))
    one, other = axes_of(b, Virtual("tuple", first, second), len(axes))
    axes[one], axes[other] = other, one
    return _along(array, axes)


@function(np.ndarray.squeeze, np.squeeze)
def _squeeze(b: Builder, operand: Value, /, axis: Value | None = None) -> Value | None:
    """With no axis to drop, NumPy gives the array itself."""
    array, is_any = open_array(b, operand), axis is None or is_none(axis)
    asked = axes_of(b, axis, len(array.sizes))
    dropped = [x for x in asked if not is_any or extents.expected(b, array.sizes[x]).size == 1]
    kept = [each for each in range(len(array.sizes)) if each not in dropped]
    if not dropped or not kept:
        return None
    tests = (b.binary("icmp eq" if x in dropped else "icmp ne", array.sizes[x], 1) for x in asked)
    b.check(b.all(*tests), "size")
    return _along(array, kept)


@function(np.expand_dims)
def _expand(b: Builder, operand: Value, /, axis: Value) -> Value | None:
    array = open_array(b, operand)
    if type(axis) is not Scalar or not array.sizes:
        return None
    (place,) = axes_of(b, axis, len(array.sizes) + 1)
    b.check(is_dense(b, array), "layout")
    sizes = (*array.sizes[:place], b.const(1), *array.sizes[place:])
    return array._replace(
        sizes=sizes, strides=creation.c_strides(b, array.element, sizes)
    ).as_value()


@instruction("LOAD_ATTR")
def _half(b: Builder, owner: Value) -> Value | None:
    guess = array_guess(owner)
    if b.step.value not in ("real", "imag") or not guess or guess.detail[0].family != "c":
        return None
    array = open_array(b, owner)
    half = complexes.real_type(array.element)
    data = b.offset(array.data, half.size * (b.step.value == "imag"))
    return array._replace(data=data, element=half).as_value() if array.sizes else None


@instruction("LOAD_ATTR")
@takes_deferred
def _attribute(b: Builder, owner: Value) -> Value | None:
    if not isinstance(owner, Node) or b.step.value not in ("shape", "size", "ndim"):
        return None
    if b.step.value == "shape":
        return Virtual("tuple", *map(b.integer, owner.sizes))
    return b.integer(product(b, owner.sizes) if b.step.value == "size" else len(owner.sizes))


@function(len)
@takes_deferred
def _length(b: Builder, value: Value, /) -> Value | None:
    return b.integer(value.sizes[0]) if isinstance(value, Node) else None
