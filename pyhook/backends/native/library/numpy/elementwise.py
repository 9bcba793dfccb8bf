"""Whole-array expressions. Each becomes one loop, when its result is stored, reduced or needed.

A loop notes whether NumPy might have warned, or decided by a NaN or a zero's sign. If so it exits
before anything is stored, and NumPy does the work.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir.graph import Op
from ...ir.types import INT, Number, number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.guesses import Guess
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import NULL, Deferred, Scalar, Value, number_guess
from .. import floats, maths, numbers
from . import creation, scalars
from .arrays import Array, array_guess, example_size, open_array, product, select, store_element

MAX_RANK = 3
_MOST_FOR_LIBM = 64  # elements; NumPy's vector routines win on more
Doubts = list[Op]
Reader = Callable[[Sequence[Op], Doubts], Scalar]


class Expression(Deferred):
    def __init__(
        self, b: Builder, element: Number, sizes: Sequence[Op], read: Reader, *operands: Expression
    ) -> None:
        self.element, self.sizes, self.read, self.site = element, tuple(sizes), read, b.site
        self.arrays: list[Array] = [each for operand in operands for each in operand.arrays]
        self.example: int = max((each.example for each in operands), default=0)
        self.may_overflow = False  # An error has left an infinity or a NaN in its result.

    def guess(self) -> Guess:
        return Guess(np.ndarray, (self.element, len(self.sizes), True))

    def watched(self, b: Builder, indices: Sequence[Op], doubts: Doubts) -> Scalar:
        value = self.read(indices[len(indices) - len(self.sizes) :], doubts)
        if self.may_overflow:
            doubts.append(b.negate(floats.finite(b, value.part)))
        return value

    def force(self, b: Builder) -> Value:
        site, b.site, b.insists = b.site, self.site, True
        for each in self.arrays:
            creation.require_c_order(b, each)
        result = creation.allocate(b, self.element, self.sizes)
        scan(b, self, lambda at, value, _: result.store(b, at, value))
        b.site, b.insists = site, False
        return result.owner


def loop(
    b: Builder, sizes: Sequence[Op], start: Sequence[Op], turn: Callable[..., Sequence[Op]]
) -> tuple[list[Op], Op]:
    """`turn` takes the indices, a list of doubts and what is carried. Gives that, and a doubt."""

    def nest(indices: list[Op], carried: list[Op]) -> Sequence[Op]:
        if len(indices) < len(sizes):
            return b.repeat(sizes[len(indices)], carried, lambda i, rest: nest([*indices, i], rest))
        doubts: Doubts = []
        results = turn(indices, doubts, carried[1:])
        return [b.any(carried[0], *doubts), *results]

    doubt, *results = nest([], [b.const(0, "i1"), *start])
    return results, doubt


def scan(b: Builder, source: Expression, turn: Callable[..., Sequence[Op]]) -> None:
    """Exits after the loop if there is a doubt, so `turn` may store only into a new array."""
    _, doubt = loop(
        b, source.sizes, (), lambda at, doubts, rest: turn(at, source.watched(b, at, doubts), rest)
    )
    b.check(b.negate(doubt), "array")


def is_array(value: Value) -> bool:
    return array_guess(value) is not None


def expression(b: Builder, value: Value) -> Expression:
    """A number is an expression with no axes."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, Deferred) or any(
        map(b.has_failed, ("array", "layout", "memory", "errstate"))
    ):
        raise Unsupported
    b.anchor()
    if not is_array(value):
        number = b.number(value)
        found = Expression(b, number.type, (), lambda *_: number)
    else:
        array = open_array(b, value)
        if not 0 < len(array.sizes) <= MAX_RANK:
            raise Unsupported
        found = Expression(b, array.element, array.sizes, lambda at, _: array.load(b, at))
        found.arrays, found.example = [array], example_size(value)
        if value.children() and (b.state.loops or not b.step.reaches_loop):
            found.example = 0  # A view may be a small part, and an exit here costs little.
    if found.element.family == "c":
        raise Unsupported
    return found


def require_small(b: Builder, source: Expression, limit: int, least: int = 0) -> Op:
    if source.example > limit:
        raise Unsupported
    count = product(b, source.sizes)
    b.check(floats.within(b, count, least, limit), "size")
    return count


@functools.cache
def _result_type(function: Any, *operands: tuple[Number, bool]) -> Number:
    samples = (np.ones(1, each.cls) if is_whole else each.cls(1) for each, is_whole in operands)
    try:
        found = number_type(function(*samples).dtype.type)
    except TypeError:
        found = None
    if found is None:
        raise Unsupported
    return found


def result_type(function: Any, *operands: Expression) -> Number:
    return _result_type(function, *((each.element, bool(each.sizes)) for each in operands))


def cast(b: Builder, value: Scalar, to: Number, doubts: Doubts) -> Scalar:
    """As `astype` does. An integer wraps."""
    source, part = value.type, value.part
    if to.family == "b" or source[1:3] == to[1:3]:
        return floats.convert(b, value, to)
    if source.family != "f" and to.family == "f":
        return Scalar(to, b.cast("sitofp" if source.family == "i" else "uitofp", part, to.machine))
    if source.family != "f":
        is_narrower = to.bits < source.bits
        return Scalar(
            to,
            b.cast("trunc", part, to.machine)
            if is_narrower
            else floats.widened(b, value, to.machine),
        )
    if to.family == "f":
        result = b.cast("fpext" if to.bits == 64 else "fptrunc", part, to.machine)
        doubts += [b.negate(floats.finite(b, result))] * (to.bits < 64)
        return Scalar(to, result)
    wide, (low, high) = b.cast("fpext", part, "double"), to.limits
    fits = b.all(b.binary("fcmp ogt", wide, low - 1), b.binary("fcmp olt", wide, high + 1))
    doubts.append(b.negate(fits))
    return Scalar(
        to, b.cast("fptosi" if to.family == "i" else "fptoui", b.select(fits, wide, 0), to.machine)
    )


def combine(
    b: Builder,
    to: Number,
    operands: Sequence[tuple[Expression, Number]],
    apply: Callable[..., Op],
    passes_on: int = 0,
) -> Expression:
    """Each operand comes with the type that it is worked on in. `apply` takes doubts and parts.

    An infinity or a NaN in one of the first `passes_on` operands is sure to show in the result.
    """
    sizes = max((each.sizes for each, _ in operands), key=len)
    for each, _ in operands:
        pairs = zip(each.sizes[::-1], sizes[::-1], strict=False)
        b.check(
            b.all(*(b.binary("icmp eq", *pair) for pair in pairs if pair[0] is not pair[1])),
            "shape",
        )
    numbers_ = [
        None if each.sizes else floats.convert(b, each.read((), []), kind)
        for each, kind in operands
    ]

    def read(at: Sequence[Op], doubts: Doubts) -> Scalar:
        parts = []
        for place, ((each, kind), number) in enumerate(zip(operands, numbers_, strict=True)):
            if number is None and place < passes_on:
                number = cast(b, each.read(at[len(at) - len(each.sizes) :], doubts), kind, doubts)
            parts.append((number or cast(b, each.watched(b, at, doubts), kind, doubts)).part)
        return Scalar(to, apply(doubts, *parts))

    result = Expression(b, to, sizes, read, *(each for each, _ in operands))
    if passes_on and to.family == "f":
        floats.require_lenient_errors(b)
        result.may_overflow = True
    return result


def arithmetic(b: Builder, symbol: str, left: Expression, right: Expression) -> Expression:
    if (
        symbol == "**"
        and not right.sizes
        and right.element is INT
        and right.read((), []).part.known == 2
    ):
        to = result_type(np.square, left)
        if left.element.family == "b":
            raise Unsupported
        name = "fmul" if to.family == "f" else "mul"
        return combine(b, to, [(left, to)], lambda _, x: b.binary(name, x, x), 1)
    if symbol not in ("+", "-", "*", "/", *numbers.BITWISE):
        raise Unsupported
    to = result_type(numbers.OPERATORS[symbol], left, right)
    name = numbers.BITWISE.get(symbol) or numbers.ARITHMETIC.get(symbol, "div")
    name = (
        "f" + name
        if to.family == "f"
        else {"add": "or", "mul": "and"}.get(name, name)
        if to.family == "b"
        else name
    )
    return combine(
        b, to, [(left, to), (right, to)], lambda _, x, y: b.binary(name, x, y), 2 - (symbol == "/")
    )


def _operands(b: Builder, *values: Value) -> list[Expression]:
    if not any(map(is_array, values)) or not all(is_array(x) or number_guess(x) for x in values):
        raise Unsupported
    return [expression(b, each) for each in values]


@instruction("BINARY_OP")
@takes_deferred
def _binary(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value.removesuffix("=")
    result = arithmetic(b, symbol, *_operands(b, left, right))
    if symbol == b.step.value or not is_array(left):
        return result
    target = open_array(b, left)
    if result.element is not target.element:
        return None
    assign(b, target, result)
    return left


@instruction("COMPARE_OP")
@takes_deferred
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    operands, name = _operands(b, left, right), numbers.RELATIONS[b.step.value]
    common = result_type(np.add, *operands)
    if common.family == "f" and not any(each.element.family == "f" for each in operands):
        return None
    sign = "" if name in ("eq", "ne") else "s" if common.family == "i" else "u"
    test = (
        ("fcmp une" if name == "ne" else f"fcmp o{name}")
        if common.family == "f"
        else f"icmp {sign}{name}"
    )
    pairs = [(each, common) for each in operands]
    return combine(b, result_type(np.equal, *operands), pairs, lambda _, x, y: b.binary(test, x, y))


@instruction("UNARY_NEGATIVE", "UNARY_INVERT")
@takes_deferred
def _unary(b: Builder, operand: Value) -> Value:
    (source,), is_inversion = _operands(b, operand), b.step.name == "UNARY_INVERT"
    to = result_type(operator.invert if is_inversion else operator.neg, source)

    def apply(_: Doubts, x: Op) -> Op:
        if to.family == "f":
            return b.emit("fneg", x.type, x)
        return b.binary("xor", x, -1) if is_inversion else b.binary("sub", 0, x)

    return combine(b, to, [(source, to)], apply)


@function(
    abs, np.abs, np.fabs, np.sqrt, *scalars.ROUNDING, *scalars.FROM_LIBM, *scalars.CLASSIFIERS
)
@takes_deferred
def _ufunc(b: Builder, operand: Value, /) -> Value | None:
    (source,), ufunc = _operands(b, operand), np.abs if b.callee is abs else b.callee
    to = result_type(np.sqrt if ufunc in scalars.FROM_LIBM else ufunc, source)
    if ufunc in scalars.CLASSIFIERS:
        if source.element.family != "f":
            return combine(
                b, to, [(source, source.element)], lambda *_: b.const(ufunc is np.isfinite, "i1")
            )
        return combine(
            b, to, [(source, source.element)], lambda _, x: maths.classify(b, ufunc.__name__, x)
        )
    if to.family != "f":
        is_signed = to.family == "i" and ufunc is np.abs
        return combine(
            b,
            to,
            [(source, to)],
            lambda _, x: b.intrinsic("smax", x, b.binary("sub", 0, x)) if is_signed else x,
        )
    if ufunc in scalars.FROM_LIBM:
        require_small(b, source, _MOST_FOR_LIBM)
    result = combine(b, to, [(source, to)], lambda _, x: scalars.real_function(b, ufunc, x))
    if ufunc is np.sqrt or ufunc in scalars.FROM_LIBM:
        floats.require_lenient_errors(b)
        result.may_overflow = True
    return result


def _extreme(b: Builder, is_least: bool, *operands: Expression) -> Expression:
    to = result_type(np.minimum, *operands)

    def apply(doubts: Doubts, x: Op, y: Op) -> Op:
        result, doubt = scalars.extreme(b, is_least, Scalar(to, x), Scalar(to, y))
        doubts.append(doubt)
        return result.part

    return combine(b, to, [(each, to) for each in operands], apply)


@function(np.minimum, np.maximum)
@takes_deferred
def _minimum(b: Builder, left: Value, right: Value, /) -> Value:
    return _extreme(b, b.callee is np.minimum, *_operands(b, left, right))


@function(np.clip, np.ndarray.clip)
@takes_deferred
def _clip(b: Builder, operand: Value, low: Value, high: Value, /) -> Value | None:
    source, *bounds = (expression(b, each) for each in (operand, low, high))
    if not source.sizes:
        if any(each.sizes for each in bounds):
            return None
        to = numbers.result_type(np.clip, *(each.element for each in (source, *bounds)))
        value, least, most = (floats.convert(b, x.read((), []), to) for x in (source, *bounds))
        value, doubt = scalars.extreme(b, False, value, least)
        value, other = scalars.extreme(b, True, value, most)
        b.check(b.negate(b.any(doubt, other)), "domain")
        return value
    result = _extreme(b, True, _extreme(b, False, source, bounds[0]), bounds[1])
    return result if result.element is result_type(np.clip, source, *bounds) else None


@function(np.where)
@takes_deferred
def _where(b: Builder, condition: Value, one: Value, other: Value, /) -> Value:
    test, *choices = _operands(b, condition, one, other)
    to, truth = result_type(np.where, test, *choices), result_type(np.isnan, test)
    pairs = [(test, truth), *((each, to) for each in choices)]
    return combine(b, to, pairs, lambda _, *parts: b.select(*parts))


@function(np.ndarray.astype)
@takes_deferred
def _astype(b: Builder, operand: Value, /, dtype: Value) -> Value | None:
    to = creation.element_type(b, dtype)
    if to.family == "c":
        return None
    floats.require_lenient_errors(b)
    return combine(b, to, [(expression(b, operand), to)], lambda _, x: x)


def _extent(b: Builder, array: Array) -> tuple[Op, Op]:
    low = b.cast("ptrtoint", array.data, "i64")
    high = b.binary("add", low, array.element.size)
    for size, stride in zip(array.sizes, array.strides, strict=True):
        reach = b.binary("mul", b.binary("sub", size, 1), stride)
        low = b.binary("add", low, b.intrinsic("smin", reach, 0))
        high = b.binary("add", high, b.intrinsic("smax", reach, 0))
    return low, high


def _is_same(b: Builder, one: Array, other: Array) -> Op:
    if len(one.sizes) != len(other.sizes) or one.element is not other.element:
        return b.const(0, "i1")
    pairs = zip((one.data, *one.strides), (other.data, *other.strides), strict=True)
    return b.all(*(b.binary("icmp eq", x, y) for x, y in pairs if x is not y))


def assign(b: Builder, target: Array, source: Expression) -> None:
    if not len(source.sizes) <= len(target.sizes) <= MAX_RANK:
        raise Unsupported
    pairs = zip(source.sizes[::-1], target.sizes[::-1], strict=False)
    b.check(b.all(*(b.binary("icmp eq", x, y) for x, y in pairs if x is not y)), "shape")
    target.require_writable(b)
    if source.arrays:  # No element may be read after it has been written.
        reach = b.const(target.element.size)
        for size, stride in zip(target.sizes[::-1], target.strides[::-1], strict=True):
            step = (
                stride if stride.known else b.intrinsic("smax", stride, b.binary("sub", 0, stride))
            )
            b.check(
                b.any(b.binary("icmp sge", step, reach), b.binary("icmp sle", size, 1)), "overlap"
            )
            reach = b.intrinsic("smax", reach, b.binary("mul", step, size))
        low, high = _extent(b, target)
        for each in source.arrays:
            start, end = _extent(b, each)
            is_apart = b.any(b.binary("icmp sle", end, low), b.binary("icmp sle", high, start))
            b.check(b.any(is_apart, _is_same(b, each, target)), "overlap")
    final = combine(b, target.element, [(source, target.element)], lambda _, x: x)
    if source.element.bits > target.element.bits:
        floats.require_lenient_errors(b)
    scan(b, final, lambda *_: [])
    b.before_effect()
    loop(
        b,
        target.sizes,
        (),
        lambda at, doubts, _: target.store(b, at, final.watched(b, at, doubts)),
    )
    b.state.anchor = None


@instruction("STORE_SUBSCR")
@takes_deferred
def _set_item(b: Builder, item: Value, container: Value, key: Value) -> Value | None:
    target, is_element = select(b, open_array(b, container), key)
    if is_element:
        store_element(b, target, item)
    elif target.element.family == "c":
        return None
    else:
        assign(b, target, expression(b, item))
    return NULL
