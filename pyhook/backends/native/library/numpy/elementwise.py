"""Operators and ufuncs on whole arrays. Each gives an expression, which is worked out later."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...codegen.vectors import has_routine, vector_bytes
from ...ir.graph import Op
from ...ir.types import FLOAT, INT, Number, number_type
from ...ir.vectors import joined, parts_of
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function, instruction, takes_deferred
from ...specialise.values import NULL, Scalar, Value, is_none, number_guess
from .. import floats, maths, numbers
from . import complexes, creation, extents, few, fusion, scalars
from .arrays import open_array, product, select, store_element
from .expressions import (
    any_expression,
    assign,
    combine,
    converted,
    expression,
    identity,
    is_array,
    of_array,
    of_number,
    operands_of,
    require_fit,
    result_type,
)
from .nodes import DIVISION, FUNCTION, Doubts, Node, inputs, operations, stored
from .plans import VectorBuilder

Rule = Callable[..., Node]  # takes the builder, the ufunc and its operands
RULES: dict[Any, Rule] = {}
_OPERATORS = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "//": np.floor_divide,
    "%": np.remainder, "**": np.power, "&": np.bitwise_and, "|": np.bitwise_or,
    "^": np.bitwise_xor, "<<": np.left_shift, ">>": np.right_shift, "<": np.less,
    "<=": np.less_equal, "==": np.equal, "!=": np.not_equal, ">": np.greater,
    ">=": np.greater_equal,
}  # fmt: skip
_SYMBOLS = {ufunc: symbol for symbol, ufunc in _OPERATORS.items()}
_LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor"}
_ROUTINES = scalars.FROM_LIBM | {np.arctan2: "atan2", np.hypot: "hypot", np.power: "pow"}
_ANGLES = np.deg2rad, np.radians, np.rad2deg, np.degrees
# On numbers alone, these give NumPy's result to the last bit.
_EXACT = (
    np.add, np.subtract, np.multiply, np.divide, np.negative, np.square, np.sign, *_ANGLES,
    *_LOGICAL, np.logical_not, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
)  # fmt: skip
_MOST_FOR_LIBM = 64  # elements; NumPy's vector routines win on more
_SCALAR_IN_NUMPY = ("sin", "cos", "hypot")  # For the others it has AVX-512 routines.
_MOST_MULTIPLIED = 6  # the exponent up to which products round no worse than `pow` may


def _rule(*ufuncs: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ufuncs, rule))
        return rule

    return register


def apply(b: Builder, ufunc: Any, *operands: Node) -> Node:
    rules = complexes.RULES if any(x.element.family == "c" for x in operands) else RULES
    if ufunc not in rules:
        raise Unsupported
    return rules[ufunc](b, ufunc, *operands)


def _complex_power(b: Builder, _: Any, base: Node, exponent: Node) -> Node:
    """NumPy squares only for the operator, and only for this very exponent."""
    number = exponent.number
    if not number or (number.type, number.part.known, b.step.name) != (INT, 2, "BINARY_OP"):
        raise Unsupported
    return apply(b, np.square, base)


complexes.RULES[np.power] = _complex_power
complexes.RULES[np.exp] = lambda b, _, source: complexes.exponential(b, source, apply)


def truth() -> Number:
    found = number_type(np.bool)
    assert found is not None
    return found


@_rule(np.add, np.subtract, np.multiply, np.divide, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
def _arithmetic(b: Builder, ufunc: Any, left: Node, right: Node) -> Node:
    to, symbol = result_type(ufunc, left, right), _SYMBOLS[ufunc]
    name = numbers.BITWISE.get(symbol) or numbers.ARITHMETIC.get(symbol, "div")
    if to.family in "fb":
        name = "f" + name if to.family == "f" else {"add": "or", "mul": "and"}.get(name, name)
    pairs, cost = [(left, to), (right, to)], DIVISION if symbol == "/" else 1
    return combine(b, to, pairs, lambda e, _, x, y: e.binary(name, x, y), cost, 2 - (symbol == "/"))


def _divide_reals(b: Builder, ufunc: Any, left: Node, right: Node) -> Node:
    """No vector instruction gives these, so a plain loop works them out at once."""
    routine = "float_remainder" if ufunc is np.remainder else "float_floor_divide"

    def work(e: Builder, doubts: Doubts, x: Op, y: Op) -> Op:
        doubts += (e.negate(floats.finite(e, each)) for each in (x, y))
        return e.call(routine, "double", x, y)

    to = few.element_for(float)
    result = combine(b, to, [(left, to), (right, to)], work, 1, 0)
    for each in inputs(b, [result]):
        creation.require_c_order(b, each)
    return of_array(b, few.copy_of(b, result))


@_rule(np.floor_divide, np.remainder, np.left_shift, np.right_shift)
def _by_integer(b: Builder, ufunc: Any, left: Node, right: Node) -> Node:
    """By a number for which nothing can go wrong. Only a constant divides a vector quickly."""
    to, is_shift = result_type(ufunc, left, right), ufunc in (np.left_shift, np.right_shift)
    if to[1:3] == FLOAT[1:3] and not is_shift:
        return _divide_reals(b, ufunc, converted(b, left, to), converted(b, right, to))
    number = converted(b, right, to).number if right.number and to.family in "iu" else None
    if number is None or (not is_shift and (number.part.known or 0) <= 0):
        raise Unsupported
    if is_shift:
        b.check(floats.within(b, floats.widened(b, number, "i64"), 0, to.bits - 1), "domain")

    def work(e: Builder, _: Doubts, x: Op, y: Op) -> Op:
        if is_shift:
            down = "ashr" if to.family == "i" else "lshr"
            return e.binary("shl" if ufunc is np.left_shift else down, x, y)
        # The complement of a negative number is not negative, and its quotient rounds up.
        sign = e.binary("ashr", x, to.bits - 1) if to.family == "i" else e.const(0, x.type)
        quotient = e.binary("xor", e.binary("udiv", e.binary("xor", x, sign), y), sign)
        is_quotient = ufunc is np.floor_divide
        return quotient if is_quotient else e.binary("sub", x, e.binary("mul", quotient, y))

    return combine(b, to, [(left, to), (of_number(b, number), to)], work, 1 if is_shift else 8)


@_rule(np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal)
def _comparison(b: Builder, ufunc: Any, *operands: Node) -> Node:
    common, name = result_type(np.add, *operands), numbers.RELATIONS[_SYMBOLS[ufunc]]
    if common.family == "f" and not any(each.element.family == "f" for each in operands):
        raise Unsupported
    if common.family == "f":
        test = "fcmp une" if name == "ne" else f"fcmp o{name}"
    else:
        test = f"icmp {'' if name in ('eq', 'ne') else 's' if common.family == 'i' else 'u'}{name}"
    pairs = [(each, common) for each in operands]
    return combine(b, truth(), pairs, lambda e, _, x, y: e.binary(test, x, y))


@_rule(*_LOGICAL, np.logical_not)
def _logical(b: Builder, ufunc: Any, *operands: Node) -> Node:
    if len({bool(each.sizes) for each in operands}) > 1:
        raise Unsupported

    def work(e: Builder, _: Doubts, *parts: Op) -> Op:
        return e.binary(_LOGICAL[ufunc], *parts) if parts[1:] else e.negate(*parts)

    return combine(b, truth(), [(each, truth()) for each in operands], work)


@_rule(np.negative, np.invert, np.absolute, np.fabs, *scalars.ROUNDING)
def _unary(b: Builder, ufunc: Any, source: Node) -> Node:
    to = result_type(ufunc, source)

    def work(e: Builder, _: Doubts, x: Op) -> Op:
        if to.family == "f":
            is_negation = ufunc is np.negative
            return e.emit("fneg", x.type, x) if is_negation else scalars.real_function(e, ufunc, x)
        if ufunc in (np.negative, np.invert):
            return e.binary("xor", x, -1) if ufunc is np.invert else e.binary("sub", 0, x)
        is_signed = to.family == "i" and ufunc is np.absolute
        return e.intrinsic("smax", x, e.binary("sub", 0, x)) if is_signed else x

    return combine(b, to, [(source, to)], work)


@_rule(np.sign)
def _signum(b: Builder, ufunc: Any, source: Node) -> Node:
    to = result_type(ufunc, source)
    prefix = {"f": "fcmp o", "i": "icmp s", "u": "icmp u"}[to.family]

    def work(e: Builder, doubts: Doubts, x: Op) -> Op:
        one, minus_one, zero = (e.const(each, x.type) for each in (1, -1, 0))
        doubts += [e.binary("fcmp uno", x, x)] if to.family == "f" else []
        below = e.select(e.binary(prefix + "lt", x, 0), minus_one, zero)
        return e.select(e.binary(prefix + "gt", x, 0), one, below)

    return combine(b, to, [(source, to)], work, 2)


@_rule(*_ANGLES)
def _angle(b: Builder, ufunc: Any, source: Node) -> Node:
    to, factor = result_type(ufunc, source), float(ufunc(1.0))
    if to.bits != 64:
        raise Unsupported
    return combine(b, to, [(source, to)], lambda e, _, x: e.binary("fmul", x, factor), 1, 1)


@_rule(*scalars.CLASSIFIERS)
def _classify(b: Builder, ufunc: Any, source: Node) -> Node:
    def work(e: Builder, _: Doubts, x: Op) -> Op:
        if source.element.family == "f":
            return maths.classify(e, ufunc.__name__, x)
        return e.const(ufunc is np.isfinite, "i1")

    return combine(b, truth(), [(source, source.element)], work)


@_rule(np.sqrt)
def _root(b: Builder, ufunc: Any, source: Node) -> Node:
    to = result_type(ufunc, source)
    return combine(b, to, [(source, to)], lambda e, _, x: e.intrinsic("sqrt", x), DIVISION, 1)


def _multiplied(e: Builder, x: Op, exponent: int) -> Op:
    name = "mul" if x.type[0] == "i" else "fmul"
    if exponent == 1:
        return x
    half = _multiplied(e, x, exponent // 2)
    square = e.binary(name, half, half)
    return e.binary(name, square, x) if exponent % 2 else square


@_rule(np.square)
def _square(b: Builder, ufunc: Any, source: Node) -> Node:
    to = result_type(ufunc, source)
    return combine(b, to, [(source, to)], lambda e, _, x: _multiplied(e, x, 2), 1, 1)


def _by_root(b: Builder, base: Node, to: Number, exponent: float) -> Node:
    """A small power, or a half more, or the inverse of one. `pow` gets the extreme bases."""
    whole, has_root = int(abs(exponent)), exponent != int(exponent)
    most = 2.0 ** ((1000 if to.bits == 64 else 120) // math.ceil(abs(exponent)))

    def work(e: Builder, doubts: Doubts, x: Op) -> Op:
        factors = [_multiplied(e, x, whole)] if whole else []
        factors += [e.intrinsic("sqrt", e.binary("fadd", x, 0))] if has_root else []
        result = functools.reduce(functools.partial(e.binary, "fmul"), factors)
        size = e.intrinsic("fabs", x)
        is_tiny = e.all(e.binary("fcmp olt", size, 1 / most), e.binary("fcmp une", x, 0))
        doubts.append(e.any(is_tiny, e.binary("fcmp ogt", size, most)))
        result = e.intrinsic("fabs", result) if has_root else result
        return e.binary("fdiv", 1, result) if exponent < 0 else result

    return combine(b, to, [(base, to)], work, 4 + DIVISION * (has_root + (exponent < 0)), 0)


def _power(b: Builder, ufunc: Any, base: Node, exponent: Node) -> Node:
    to, number = result_type(ufunc, base, exponent), exponent.number
    known = number.part.known if number else None
    if base.element.family == "b":
        raise Unsupported
    if known is not None and known in range(1, _MOST_MULTIPLIED + 1):
        return combine(b, to, [(base, to)], lambda e, _, x: _multiplied(e, x, int(known)), 2, 1)
    if to.family != "f":
        raise Unsupported
    if known == -1:
        return apply(b, np.divide, of_number(b, b.integer(1)), converted(b, base, to))
    if known is not None and abs(known) <= 3 and known not in (0, 0.5) and 2 * known % 1 == 0:
        return _by_root(b, base, to, known)
    if known == 0.5 and base.element is to and _is_root_by_half(to):
        return apply(b, np.sqrt, base)
    return _routine(b, ufunc, base, exponent)


RULES[np.power] = _power


@functools.cache
def _is_root_by_half(kind: Number) -> bool:
    """The two differ for -0.0 and for minus infinity."""
    zeros = np.full(20, -0.0, kind.cls)
    return bool(np.signbit([zeros**0.5, np.power(zeros, 0.5)]).all())


@_rule(*(each for each in _ROUTINES if each is not np.power))
def _routine(b: Builder, ufunc: Any, *operands: Node) -> Node:
    to, name = result_type(ufunc, *operands), _ROUTINES[ufunc]
    has_vectors = has_routine(name, len(operands))
    if not has_vectors:
        sizes = max((each.sizes for each in operands), key=len)
        if len(operands) > 1 or extents.expected_count(b, sizes).size > _MOST_FOR_LIBM:
            raise Unsupported
        b.check(floats.within(b, product(b, sizes), 0, _MOST_FOR_LIBM), "size")

    def work(e: Builder, doubts: Doubts, *parts: Op) -> Op:
        if has_vectors and isinstance(e, VectorBuilder):
            result = e.call(name, to.machine, *parts)
        elif isinstance(e, VectorBuilder):
            result = e.emit("each lane", to.machine, *parts, detail=name)
        else:
            wide = e.call(name, "double", *(e.cast("fpext", each, "double") for each in parts))
            result = e.cast("fptrunc", wide, to.machine)
        if isinstance(e, VectorBuilder):
            doubts.append(_is_special(e, result, parts))
        if name == "pow":  # NumPy may take a root instead, which differs for these bases.
            is_zero = e.binary("fcmp oeq", parts[0], 0)
            is_odd = e.any(e.binary("fcmp oeq", parts[0], -math.inf), is_zero)
            is_half = e.binary("fcmp oeq", parts[1], 0.5)
            doubts.append(e.all(is_half, is_odd, floats.has_sign(e, parts[0])))
        return result

    node = combine(b, to, [(each, to) for each in operands], work, FUNCTION, 0)
    node.is_no_gain = vector_bytes() == 64 and name not in _SCALAR_IN_NUMPY
    return node


def _is_special(e: Builder, result: Op, operands: tuple[Op, ...]) -> Op:
    """Whether it is an error, for which a vector library need not raise the flag."""
    had_nan = e.binary("fcmp uno", operands[0], operands[-1])
    return e.negate(e.any(floats.finite(e, result), had_nan))


@functools.cache
def _tie(choose: Any, kind: Number, place: int) -> int | None:
    """The operand that NumPy's routine always gives for 0.0 and -0.0, if there is one.

    A `place` of 1 or 2 is that of a bound of `clip`, which is then a number.
    """
    winners = set()
    for size, step, zero in itertools.product((1, 3, 67), (1, 2), (0.0, -0.0)):
        first, second = np.full(size * step, zero, kind.cls)[::step], kind.cls(-zero)
        if place:
            results = [choose(first, *((second, 1), (-1, second))[place - 1])]
        else:
            others = np.full(size, second)
            results = [choose(first, others), choose(first, second), choose(first[0], others)]
        winners |= {int(x != np.signbit(zero)) for each in results for x in np.signbit(each)}
    return winners.pop() if len(winners) == 1 else None


def _extreme(b: Builder, is_least: bool, to: Number, tie: int | None, *operands: Node) -> Node:
    def work(e: Builder, doubts: Doubts, x: Op, y: Op) -> Op:
        if to.family != "f":
            return scalars.extreme(e, is_least, Scalar(to, x), Scalar(to, y))[0].part
        if tie is None:
            doubts.append(e.any(floats.is_unordered(e, x), floats.is_unordered(e, y)))
        x, y = (y, x) if tie == 0 else (x, y)
        wins = e.binary("fcmp olt" if is_least else "fcmp ogt", x, y)
        return e.select(e.any(wins, e.binary("fcmp uno", x, x)), x, y)

    return combine(b, to, [(each, to) for each in operands], work)


@_rule(np.minimum, np.maximum)
def _minimum(b: Builder, ufunc: Any, *operands: Node) -> Node:
    to = result_type(ufunc, *operands)
    tie = _tie(ufunc, to, 0) if to.family == "f" else None
    return _extreme(b, ufunc is np.minimum, to, tie, *operands)


def _deliver(b: Builder, result: Node, out: Value | None) -> Value:
    """Stores it as `out=` does. An expression that has no memory yet is just replaced."""
    if out is None or is_none(out):
        return result.array.owner if result.array else result
    target = any_expression(b, out)
    if not target.sizes or not np.can_cast(result.element.cls, target.element.cls, "same_kind"):
        raise Unsupported
    if (array := stored(b, target)) is not None:
        assign(b, array, result)
        return array.owner if out is target else out
    if target not in operations(b, [result]):
        raise Unsupported  # Its order in memory would be lost.
    result = converted(b, require_fit(b, result, target.sizes), target.element)
    b.state.rewrite(lambda value: result if value is out else value)
    return result


@instruction("BINARY_OP", "COMPARE_OP")
@takes_deferred
def _operator(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value.removesuffix("=") if b.step.name == "BINARY_OP" else b.step.value
    if symbol not in _OPERATORS:
        return None
    result = apply(b, _OPERATORS[symbol], *operands_of(b, left, right))
    return _deliver(b, result, left if symbol != b.step.value and is_array(left) else None)


@instruction("UNARY_NEGATIVE", "UNARY_INVERT")
@takes_deferred
def _sign(b: Builder, operand: Value) -> Value:
    ufunc = np.invert if b.step.name == "UNARY_INVERT" else np.negative
    return apply(b, ufunc, *operands_of(b, operand))


@function(abs)
@takes_deferred
def _abs(b: Builder, operand: Value, /) -> Value:
    return apply(b, np.absolute, *operands_of(b, operand))


@function(np.ndarray.conj, np.ndarray.conjugate)
@takes_deferred
def _conjugate(b: Builder, operand: Value, /) -> Value:
    return apply(b, np.conjugate, *operands_of(b, operand))


@function(*RULES, np.conjugate)
@takes_deferred
def _ufunc(b: Builder, /, *given: Value, out: Value | None = None) -> Value | None:
    ufunc = b.callee
    if len(given) == ufunc.nin + 1 and out is None:
        given, out = given[:-1], given[-1]
    if len(given) != ufunc.nin:
        return None
    result = apply(b, ufunc, *operands_of(b, *given))
    is_alone = len(operations(b, [result])) == 1 and not isinstance(out, Node)
    if out is not None and is_alone and result.cost >= FUNCTION:
        return None  # NumPy needs no temporary for it, and this would.
    return _deliver(b, result, out)


@function(*_EXACT)
def _on_numbers(b: Builder, /, *given: Value) -> Value | None:
    if len(given) != b.callee.nin or not all(map(number_guess, given)):
        return None
    return apply(b, b.callee, *(expression(b, each) for each in given)).number


@function(np.remainder, np.floor_divide)
def _divide_numbers(b: Builder, left: Value, right: Value, /) -> Value:
    operands = b.number(left), b.number(right)
    to = numbers.result_type(b.callee, *(each.type for each in operands))
    return numbers.arithmetic(b, _SYMBOLS[b.callee], *(floats.convert(b, x, to) for x in operands))


@function(np.clip, np.ndarray.clip)
@takes_deferred
def _clip(
    b: Builder, operand: Value, low: Value, high: Value, /, out: Value | None = None
) -> Value | None:
    source, *bounds = (expression(b, each) for each in (operand, low, high))
    if source.number:
        if any(each.sizes for each in bounds) or out is not None:
            return None
        to = numbers.result_type(np.clip, *(each.element for each in (source, *bounds)))
        given = (floats.convert(b, x.number, to) for x in (source, *bounds) if x.number)
        value, least, most = given
        value, doubt = scalars.extreme(b, False, value, least)
        value, other = scalars.extreme(b, True, value, most)
        b.check(b.negate(b.any(doubt, other)), "domain")
        return value
    to = result_type(np.clip, source, *bounds)
    is_plain = to.family == "f" and all(each.number for each in bounds)
    for place, bound in enumerate(bounds, 1):
        tie = _tie(np.clip, to, place) if is_plain else None
        source = _extreme(b, place == 2, to, tie, source, bound)
    return _deliver(b, source, out)


def choice(b: Builder, to: Number, test: Node, *choices: Node) -> Node:
    pairs = [(test, truth()), *((each, to) for each in choices)]

    def work(e: Builder, _: Doubts, holds: Op, one: Op, other: Op) -> Op:
        return joined(*map(functools.partial(e.select, holds), parts_of(one), parts_of(other)))

    return combine(b, to, pairs, work)


@function(np.where)
@takes_deferred
def _where(b: Builder, condition: Value, one: Value, other: Value, /) -> Value | None:
    test, *choices = operands_of(b, condition, one, other)
    if not test.sizes:
        return None
    return choice(b, result_type(np.where, test, *choices), test, *choices)


@function(np.ndarray.astype)
@takes_deferred
def _astype(b: Builder, operand: Value, /, dtype: Value) -> Value | None:
    to, source = creation.element_type(b, dtype), any_expression(b, operand)
    if source.array:  # Unlike a ufunc, it puts an axis that is broadcast innermost.
        for size, stride in zip(source.sizes, source.array.strides, strict=True):
            if len(source.sizes) > 1 and size.known != 1:
                b.check(b.binary("icmp ne", stride, 0), "order")
    return identity(b, source, to)


@instruction("STORE_SUBSCR")
@takes_deferred
def _set_item(b: Builder, item: Value, container: Value, key: Value) -> Value | None:
    target, is_element = select(b, open_array(b, container), key)
    if is_element:
        store_element(b, target, item)
    else:
        assign(b, target, any_expression(b, item))
    return NULL


@function(np.ndarray.copy, np.ndarray.flatten)
@takes_deferred
def copy(b: Builder, operand: Value, /, is_flat: bool = False) -> Value | None:
    """In C's order, whatever the operand's."""
    if type(is_flat) is not bool:
        return None
    source = any_expression(b, operand)
    is_flat |= b.callee is np.ndarray.flatten
    sizes = source.sizes
    result = creation.allocate(b, source.element, [product(b, sizes)] if is_flat else sizes)
    target = result._replace(sizes=sizes, strides=creation.c_strides(b, source.element, sizes))
    fusion.fill(b, fusion.way_for(b, sizes, [source]), [(source, target)])
    fusion.note_used(b, [source], 1)
    return result.owner
