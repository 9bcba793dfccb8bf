"""Lists and tuples that NumPy takes for arrays, and the functions that make arrays of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...ir.graph import DATA, FRAMES, Op
from ...ir.types import Number, number_type
from ...specialise import boxing
from ...specialise.builder import Builder, Unsupported
from ...specialise.guesses import ITEMS, Guess
from ...specialise.registry import (
    INSTRUCTIONS,
    TAKE_ITEMS,
    function,
    instruction,
    takes_deferred,
)
from ...specialise.values import Boxed, Value, is_none, is_virtual, number_guess
from .. import calls, containers
from . import creation, elementwise, extents, few, fusion, reductions, scalars, views
from .arrays import Array, open_array, product, require_usual_dtype
from .expressions import any_expression, is_array, of_array
from .nodes import Node, inputs

_MOST_AXES, _MOST_WRITTEN_OUT = 4, 32
_MOST_READ = 1 << 20  # elements, since nothing can interrupt the routine
# Each with how many of its first arguments it makes arrays of.
_TAKERS: dict[Any, int] = {
    **{each: each.nin for each in (*elementwise.RULES, *scalars.CLASSIFIERS)},
    **{each: 1 for each in reductions.FUNCTIONS if type(each) is type(np.sum)},
    **dict.fromkeys((np.linalg.norm, np.linalg.inv, np.linalg.det, np.cumsum, np.cumprod), 1),
    **dict.fromkeys((np.sort, np.argsort, np.unique, np.bincount, np.diff, np.roll, np.diag), 1),
    **dict.fromkeys((np.percentile, np.quantile, np.round, np.ptp, np.average, np.tile), 1),
    **dict.fromkeys((np.repeat, np.nonzero, np.flatnonzero, np.searchsorted, np.trace), 1),
    **dict.fromkeys((np.dot, np.ndarray.dot, np.matmul, np.inner, np.outer, np.cross), 2),
    **dict.fromkeys((np.linalg.solve, np.isclose, np.allclose, np.array_equal, np.append), 2),
    **dict.fromkeys((np.polyval, np.digitize), 2),
    **dict.fromkeys((np.where, np.clip, np.interp), 3),
}
TAKE_ITEMS.update(map(id, (*_TAKERS, np.array, np.asarray)))


def is_array_like(value: Value) -> bool:
    return containers.is_exactly(value, list, tuple)


def written_out(b: Builder, value: Value) -> Sequence[Value] | None:
    """The items of a list or a tuple that is not allocated, or of a constant."""
    if is_virtual(value, "list", "tuple"):
        return value.children()
    known = getattr(value, "constant", None)
    is_short = type(known) is tuple and len(known) <= _MOST_WRITTEN_OUT
    return list(map(b.constant, known)) if is_short and known is not None else None


def _leaves(b: Builder, value: Value, at: tuple[int, ...] = ()) -> Iterator[tuple[Any, Node]]:
    """Each number or array, with its position and the lengths of the sequences around it."""
    items = written_out(b, value)
    if items is None and (is_array(value) or number_guess(value)):
        yield at, any_expression(b, value)
    elif not items or len(at) == 2 * _MOST_AXES:
        raise Unsupported
    else:
        for index, item in enumerate(items):
            yield from _leaves(b, item, (*at, index, len(items)))


def _from_leaves(b: Builder, value: Value, given: Number | None) -> Array:
    leaves = list(_leaves(b, value))
    shapes = [(*map(b.const, at[1::2]), *node.sizes) for at, node in leaves]
    if len(leaves) > _MOST_WRITTEN_OUT or len(set(map(len, shapes))) > 1:
        raise Unsupported
    for shape in shapes[1:]:
        for pair in zip(shapes[0], shape, strict=True):
            extents.require_equal(b, *pair)
    element = given or few.element_for(*(node.element.cls for _, node in leaves))
    made = few.allocate(b, element, shapes[0])
    for at, node in leaves:
        few.copy_into(b, made.inner(b, list(map(b.const, at[::2]))), node)
    return made


def _layout(guesses: Sequence[Guess], depth: int = 0) -> tuple[set[type], int]:
    """The classes of the numbers, and the rank."""
    found = []
    for guess in guesses:
        if guess.cls in (list, tuple) and depth < _MOST_AXES:
            classes, rank = _layout(guess.part(ITEMS), depth + 1)
            found.append((classes, rank + 1))
        elif guess.cls is np.ndarray and guess.detail and number_type(guess.detail[0].cls):
            found.append(({guess.detail[0].cls}, guess.detail[1]))
        elif number_type(guess.cls):
            found.append(({guess.cls}, 0))
        else:
            raise Unsupported
    if len({rank for _, rank in found}) != 1:
        raise Unsupported
    return set().union(*(classes for classes, _ in found)), found[0][1]


def _read(b: Builder, value: Value, given: Number | None, seen: Sequence[Guess]) -> Array:
    """The run-time looks at each item."""
    classes, rank = _layout(seen or containers.guesses_of(value))
    element = few.element_for(*classes)
    if given and given.family == "f" and element.family != "c":
        element = few.element_for(float)  # NumPy too takes each number by way of a double.
    elif given not in (None, element):
        raise Unsupported
    (items,) = boxing.lend(b, value)
    memory = containers.CONTENTS
    sizes: list[Op] = [b.call("size_of_items", "i64", items, x, reads=memory) for x in range(rank)]
    length = containers.guesses_of(value)[0].length
    for size, count in zip(sizes, seen[0].shape if seen else [length], strict=False):
        if count:
            extents.expect(b, size, extents.Extent(count, True))
    bounded = (b.binary("icmp ule", each, _MOST_READ) for each in (*sizes, product(b, sizes)))
    b.check(b.all(*bounded), "items")
    made = few.allocate_any(b, element, sizes)
    operands = made.owner.pointer, items, int(given is not None)
    status = b.call("fill_from_items", "i64", *operands, reads=memory | DATA, writes=FRAMES | DATA)
    b.check(b.binary("icmp ne", status, 0), "items")
    return made if given in (None, element) else few.copy_of(b, of_array(b, made), given)


def as_array(
    b: Builder, value: Value, given: Number | None = None, seen: Sequence[Guess] = ()
) -> Array:
    """A new one. `seen` is what the profile has of it."""
    if not is_array_like(value):
        raise Unsupported
    b.anchor()
    made: Array | None = b.attempt(_from_leaves, b, value, given) if written_out(b, value) else None
    return made or _read(b, value, given, seen)


def operand(b: Builder, value: Value) -> Value:
    """An array in the place of a list or a tuple."""
    return as_array(b, value).owner if is_array_like(value) else value


@function(*_TAKERS)
@takes_deferred
def _call_with_arrays(b: Builder, /, *given: Value, **named: Value) -> Any:
    callee, count = b.callee, _TAKERS[b.callee]
    if not any(map(is_array_like, given[:count])):
        return None
    if callee is np.ndarray.dot and not is_array(given[0]):
        return None
    arrays = [operand(b, each) for each in given[:count]]
    return calls.dispatch(b, b.constant(callee), [*arrays, *given[count:]], named)


@instruction("BINARY_OP", "COMPARE_OP")
@takes_deferred
def _operator(b: Builder, left: Value, right: Value) -> Any:
    is_in_place = b.step.name == "BINARY_OP" and b.step.value.endswith("=")
    is_reflected = is_array_like(left) and is_array(right) and not is_in_place
    if not (is_reflected or (is_array(left) and is_array_like(right))):
        return None
    return _again(b, operand(b, left), operand(b, right))


def _again(b: Builder, *operands: Value) -> Any:
    rules = INSTRUCTIONS[b.step.kind]
    return b.first_of((x for x in rules if x.__module__.startswith(__package__)), *operands)


@instruction("STORE_SUBSCR")
def _set_items(b: Builder, item: Value, container: Value, key: Value) -> Any:
    if not is_array(container) or not is_array_like(item):
        return None
    # NumPy converts each number straight to the target's type. It would also store rows one by
    # one, which shows if they are the target's own.
    line = as_array(b, item, open_array(b, container).element)
    return _again(b, line.owner, container, key) if len(line.sizes) == 1 else None


@instruction("BINARY_SUBSCR", "STORE_SUBSCR")
@takes_deferred
def _index_by_list(b: Builder, *operands: Value) -> Any:
    *others, key = operands
    is_fit = is_array(others[-1]) and containers.is_exactly(key, list)
    if not is_fit or type(key) is not Boxed:
        return None
    b.narrow(key, list)  # A tuple has an index for each axis.
    return _again(b, *others, operand(b, key))


def _given_type(b: Builder, dtype: Value | None) -> Number | None:
    return None if dtype is None or is_none(dtype) else creation.element_type(b, dtype)


@function(np.array, np.copy)
@takes_deferred
def _new(b: Builder, source: Value, /, dtype: Value | None = None) -> Value | None:
    if dtype is not None and b.callee is np.copy:
        return None
    given = _given_type(b, dtype)
    if not is_array(source):
        return as_array(b, source, given, () if given else b.profile()).owner
    node = any_expression(b, source)
    for each in inputs(b, [node]):
        creation.require_c_order(b, each)
    return few.copy_of(b, node, given).owner


@function(np.asarray, np.asanyarray, np.ascontiguousarray, np.atleast_1d)
@takes_deferred
def _convert(b: Builder, source: Value, /, dtype: Value | None = None) -> Value | None:
    if dtype is not None and b.callee is np.atleast_1d:
        return None
    given = _given_type(b, dtype)
    if not is_array(source):
        return _new(b, source, dtype)
    node = any_expression(b, source)
    if given not in (None, node.element):
        return _new(b, source, dtype) if given[1:3] != node.element[1:3] else None
    if b.callee is np.ascontiguousarray:
        b.check(views.is_dense(b, fusion.materialise(b, node)), "layout")
    if given and node.array:
        require_usual_dtype(b, node.array)
    return source if node.array else node
