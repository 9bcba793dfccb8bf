"""`choice`, `shuffle` and `permutation` of NumPy's generators, on small populations."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from ..._runtime import SYMBOLS
from ...ir.graph import ATOMS, DATA, FRAMES, LISTS, STRUCTURE, Op
from ...ir.types import INT
from ...specialise.builder import Builder, Unsupported
from ...specialise.values import Scalar, Value, is_none, number_guess
from .. import containers, floats
from . import array_likes, draws, few, fusion, generators
from .arrays import Array, open_array, shape_of
from .expressions import any_expression, expression, is_array, of_array
from .reductions import constant

_MOST_PICKED = 16  # Each costs a pass over the weights, or over those picked before.
_LARGEST = 2**31 - 1
# A little less than NumPy allows the sum to be off, by the bits of the weights.
_TOLERANCES = {64: 1.4e-8, 32: 3.4e-4}


@functools.cache
def _is_as_numpys(cls: Any) -> bool:
    """Whether the run-time's routines, and the ways in which the rules use them, give its picks."""
    ours, theirs, word = generators.fresh(cls), generators.fresh(cls), ctypes.c_int64
    if (state := generators.address_of_bits(ours)) is None:
        return False

    def run(routine: str, size: int, *operands: Any) -> list[int]:
        items = (word * size)(*range(size))
        ctypes.PYFUNCTYPE(None)(SYMBOLS[routine])(state, items, word(size), *operands)
        return list(items)

    weights, is_legacy = [0.1, 0.0, 0.25, 0.65], generators.is_legacy(cls)
    pairs = []
    for _ in range(8):
        picked = run("pick_weighted", 5, word(4), (ctypes.c_double * 4)(*weights))
        pairs.append((picked, theirs.choice(4, 5, p=weights)))
        pairs.append((run("shuffle_words", 9, word(1)), theirs.permutation(9)))
        picked = run("shuffle_words", 7, word(1)) if is_legacy else run("pick_distinct", 4, word(7))
        pairs.append((picked[:4], theirs.choice(7, 4, replace=False)))
        pairs.append(
            ((ours.randint if is_legacy else ours.integers)(9, size=3), theirs.choice(9, 3))
        )
    return all(list(one) == list(other) for one, other in pairs)


@functools.cache
def _gives_a_view(cls: Any) -> bool:
    """Whether distinct picks are one depends on the generator and on NumPy's version."""
    return generators.fresh(cls).choice(2, 1, replace=False).base is not None


def _population(b: Builder, value: Value) -> tuple[Op, Array | None]:
    """Its size, and its items unless they are the numbers below that."""
    if number_guess(value):
        return b.index(value), None
    items = array_likes.operand(b, value)
    line = fusion.materialise(b, any_expression(b, items)) if is_array(items) else None
    if line is None or len(line.sizes) != 1:
        raise Unsupported
    return line.sizes[0], line


def _probabilities(b: Builder, value: Value, population: Op) -> Array:
    """Dense doubles, after a check that NumPy would take them."""
    doubles, tolerance = few.element_for(float), _TOLERANCES[64]
    if is_array(value):
        node = expression(b, value)
        tolerance = _TOLERANCES[node.element.bits] if node.element.family == "f" else tolerance
        weights = few.copy_of(b, node, doubles)
    else:
        weights = array_likes.as_array(b, value, doubles)
    if len(weights.sizes) != 1:
        raise Unsupported
    few.require(b, weights.sizes)
    floats.require_lenient_errors(b)
    operands = weights.data, *weights.sizes, b.const(tolerance, "double")
    are_valid = b.binary("icmp ne", b.call("are_probabilities", "i64", *operands, reads=DATA), 0)
    b.check(b.all(are_valid, b.binary("icmp eq", *weights.sizes, population)), "domain")
    return weights


def _in_order(b: Builder, count: Op) -> Array:
    line = few.allocate(b, few.element_for(int), [count])
    return few.generate(b, line, lambda index: Scalar(line.element, index))


def _shuffle_words(b: Builder, bits: Op, items: Op, count: Op, step: Op | int, writes: int) -> None:
    b.call("shuffle_words", "void", bits, items, count, step, reads=writes, writes=writes | FRAMES)


def _choice(
    cls: Any,
    b: Builder,
    generator: Value,
    /,
    a: Value,
    size: Value | None = None,
    replace: Value | None = None,
    p: Value | None = None,
) -> Value | None:
    size, p = (None if each is None or is_none(each) else each for each in (size, p))
    is_distinct = replace is not None and not constant(replace, bool)
    sizes = shape_of(b, size) if size else [b.const(1)]
    if not _is_as_numpys(cls) or len(sizes) != 1 or (is_distinct and (p or not size)):
        return None
    (count,) = sizes
    population, items = _population(b, a)
    b.check(floats.within(b, population, 1, _LARGEST), "domain")
    few.expect_result(b, [count] if size else [])
    few.require(b, [count], _MOST_PICKED if p or is_distinct else few.FEW)
    weights = _probabilities(b, p, population) if p else None
    if is_distinct:
        b.check(b.binary("icmp sle", count, population), "domain")
    is_shuffled = is_distinct and generators.is_legacy(cls)
    picked = (
        _in_order(b, population)
        if is_shuffled
        else few.allocate_any(b, few.element_for(int), [count])
    )
    result = few.allocate_any(b, items.element, [count]) if items and size else None
    bits = generators.begin_drawing(b, cls, generator)
    operands = bits, picked.data, count, population
    if weights:
        b.call("pick_weighted", "void", *operands, weights.data, reads=DATA, writes=DATA | FRAMES)
    elif is_shuffled:
        _shuffle_words(b, bits, picked.data, population, 1, DATA)
    elif is_distinct:
        b.call("pick_distinct", "void", *operands, writes=DATA | FRAMES)
    else:
        draw = draws.below(b, cls, bits, population)
        few.generate(b, picked, lambda _: Scalar(picked.element, draw()))

    def item(index: Op) -> Scalar:
        position = picked.load(b, [index]).part
        return items.load(b, [position]) if items else Scalar(INT, position)

    if not size:
        return item(b.const(0))
    if result:
        return few.generate(b, result, item).owner
    is_view = is_distinct and _gives_a_view(cls)
    return picked._replace(sizes=(count,)).as_value() if is_view else picked.owner


def _shuffle(cls: Any, b: Builder, generator: Value, /, x: Value) -> Value | None:
    if not _is_as_numpys(cls):
        return None
    if not is_array(x):
        pointer, memory = containers.exact_pointer_to(b, x, list), STRUCTURE | LISTS
        count = b.load("i64", pointer, "object.size", memory)
        b.check(b.binary("icmp sle", count, _LARGEST), "size")
        items = b.load("ptr", pointer, "list.items", memory)
        _shuffle_words(
            b, generators.begin_drawing(b, cls, generator), items, count, 1, LISTS | ATOMS
        )
        return b.constant(None)
    line = open_array(b, x)
    if len(line.sizes) != 1 or line.element.size != 8 or line.element.family == "c":
        return None
    few.require(b, line.sizes)
    line.require_writable(b)
    step = b.binary("ashr", line.strides[0], 3)
    _shuffle_words(
        b, generators.begin_drawing(b, cls, generator), line.data, *line.sizes, step, DATA
    )
    return b.constant(None)


def _permutation(cls: Any, b: Builder, generator: Value, x: Value, /) -> Value | None:
    kind = number_guess(x)
    if not _is_as_numpys(cls) or (kind and kind.cls not in (int, np.int64)):
        return None
    population, items = _population(b, x)
    few.expect_result(b, [population])
    if items and (items.element.size != 8 or items.element.family == "c"):
        return None
    line = few.copy_of(b, of_array(b, items)) if items else _in_order(b, population)
    _shuffle_words(b, generators.begin_drawing(b, cls, generator), line.data, population, 1, DATA)
    return line.owner


generators.METHODS |= {"choice": _choice, "shuffle": _shuffle, "permutation": _permutation}
