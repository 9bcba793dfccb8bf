"""Builtins on numbers and classes, identity and truth, and those that consume an iterator."""

from __future__ import annotations

import functools
import operator
from types import GeneratorType
from typing import Any

from pyhook.compiler import MISSING

from ..frontend import folds, protocols
from ..ir.types import BOOL, COMPLEX, FLOAT, INT, number_type, numpy
from ..specialise import references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, Guess, is_mutable
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import (
    MUTABLE,
    Boxed,
    Scalar,
    Union,
    Value,
    Virtual,
    guesses_for,
    is_lazy,
    is_none,
    is_virtual,
    number_guess,
    options_of,
    sole_guess,
)
from . import (
    calls,
    containers,
    direct,
    floats,
    iterators,
    numbers,
    operators,
    real_iterators,
    sequences,
)
from .floats import convert


@instruction("is None")
def _is_omitted(b: Builder, value: Value) -> Value | None:
    """After `if x is None: x = ...`, a parameter that was always None would hide the new type."""
    script = b.frame.script
    load = script.steps[b.frame.index - 1]
    is_parameter = load.name == "LOAD_FAST" and load.argument < script.parameters
    if type(value) is not Boxed or value.checked or not is_parameter:
        return None
    if [each.cls for each in value.guesses] != [type(None)]:
        return None
    b.narrow(value, type(None))
    return b.boolean(True)


@instruction("is None")
def _is_none(b: Builder, value: Value) -> Value | None:
    return _same(b, value, b.constant(None))


def _same(b: Builder, left: Value, right: Value) -> Scalar | None:
    if type(left) is Boxed and type(right) is Boxed:
        if left.constant is not MISSING and right.constant is not MISSING:
            return b.boolean(left.constant is right.constant)
        if left.checked and right.checked and left.checked is not right.checked:
            return b.boolean(False)
        return b.boolean(b.binary("icmp eq", left.pointer, right.pointer))
    if number_guess(left) is INT is number_guess(right):
        # CPython keeps one object for each small int.
        x, y = b.number(left).part, b.number(right).part
        is_equal = b.binary("icmp eq", x, y)
        b.check(b.any(b.negate(is_equal), floats.within(b, x, -5, 256)), "identity")
        return b.boolean(is_equal)
    for one, other in ((left, right), (right, left)):
        if is_virtual(one, *MUTABLE) and type(other) is not Union:
            return b.boolean(one is other)
        is_special = type(other) is Boxed and other.constant is NotImplemented
        if (is_none(other) or is_special) and type(one) in (Scalar, Virtual):
            return b.boolean(False)
        if type(other) is Scalar and other.type is BOOL and type(one) in (Scalar, Boxed):
            if type(one) is Boxed:
                truth = b.select(other.part, b.object(True), b.object(False))
                return b.boolean(b.binary("icmp eq", one.pointer, truth))
            assert type(one) is Scalar
            return b.boolean(one.type is BOOL and b.binary("icmp eq", one.part, other.part))
    for one, other in ((left, right), (right, left)):
        has_no_box = type(one) is Scalar or is_virtual(one, "tuple", "character", "range")
        if has_no_box and type(other) is Boxed:  # Objects of two classes are two objects.
            b.check(b.negate(b.has_class(other.pointer, class_guess(one))), "identity")
            return b.boolean(False)
    are_numbers = type(left) is Scalar and type(right) is Scalar
    return b.boolean(False) if are_numbers and class_guess(left) is not class_guess(right) else None


@instruction("IS_OP")
def _is(b: Builder, left: Value, right: Value) -> Value | None:
    b.expected = [Guess(bool)]
    same = _same(b, left, right)
    return b.boolean(b.negate(same.part)) if same and b.step.argument else same


@instruction("COMPARE_OP")
def _equals_none(b: Builder, left: Value, right: Value) -> Value | None:
    other = left if is_none(right) else right
    if b.step.value not in ("==", "!=") or not (is_none(left) or is_none(right)):
        return None
    if is_none(other) or (type(other) is Scalar and not other.type.is_numpy):
        return b.boolean(is_none(other) == (b.step.value == "=="))
    if type(other) is not Boxed or not containers.is_exactly(other, list, dict, set, frozenset):
        return None
    b.narrow_to_any(other, [each.cls for each in other.guesses])
    is_equal = b.binary("icmp eq", other.pointer, b.object(None))
    return b.boolean(is_equal if b.step.value == "==" else b.negate(is_equal))


def _none_is_false(b: Builder, value: Value) -> Value | None:
    b.expected = [Guess(bool)]
    is_seen = b.task.runs(b.site[0])[b.site[1]] > 0
    if type(value) is Boxed and is_seen and [x.cls for x in value.guesses] == [type(None)]:
        return b.attempt(b.narrow, value, type(None)) and b.boolean(False)
    return b.boolean(False) if is_none(value) else None


@instruction("TO_BOOL")
@function(bool)
def truth(b: Builder, value: Value, /) -> Any:
    if number_guess(value) and len(guesses_for(value)) == 1:
        return b.boolean(floats.is_nonzero(b, b.number(value)))
    known = _none_is_false(b, value) or sequences.has_items(b, value)
    return known or containers.has_items(b, value) or operators.truth(b, value)


@instruction("TO_BOOL")
@function(bool)
def _truth_of_any(b: Builder, value: Value, /) -> Value | None:
    """It is the slower, so it comes second."""
    return operators.truth_of_any(b, value)


@instruction("UNARY_NOT")
def _not(b: Builder, value: Value) -> Value | None:
    found: Any = b.attempt(truth, b, value) or operators.truth_of_any(b, value)
    return found and b.boolean(b.negate(found.part))


@instruction("CONTAINS_OP")
def _is_among(b: Builder, item: Value, container: Value) -> Value | None:
    b.expected = [Guess(bool)]
    constant = container.constant if type(container) is Boxed else None
    members = container.children() if is_virtual(container, "tuple") else None
    if type(constant) in (tuple, frozenset) and len(constant) <= 16:  # type: ignore[arg-type]
        members = tuple(map(b.constant, constant))  # type: ignore[arg-type]
    if members is None or not all(
        getattr(number_guess(x), "family", "f") in "iu" for x in (item, *members)
    ):
        return None
    found = b.any(*(numbers.compare(b, "==", b.number(item), b.number(x)).part for x in members))
    return b.boolean(b.negate(found) if b.step.argument else found)


def _exact_class(b: Builder, value: Value) -> type:
    cls = class_guess(value)
    if cls is None or len(guesses_for(value)) > 1 or len(options_of(value)) > 1:
        raise Unsupported
    if type(value) is Boxed:
        b.narrow(value, cls)
    return cls  # type: ignore[no-any-return]


@function(type)
def _type(b: Builder, value: Value, /) -> Value:
    return b.constant(_exact_class(b, value))


@function(type)
def _type_of_any(b: Builder, value: Value, /) -> Value | None:
    return b.boxed(b.type_of(value.pointer, True), ()) if type(value) is Boxed else None


@function(isinstance)
def _is_instance(b: Builder, value: Value, classes: Value, /) -> Value | None:
    b.expected = [Guess(bool)]
    given = classes.children() if is_virtual(classes, "tuple") else [classes]
    if not all(type(each) is Boxed and class_guess(each) is type for each in given):
        return None
    if type(value) is Boxed and is_mutable(class_guess(value) or int):
        return None
    cls, wanted = _exact_class(b, value), tuple(map(b.identify, given))  # type: ignore[arg-type]
    # Only these are sure to keep their bases, and not to claim another class, as a proxy does.
    is_fixed = number_type(cls) or cls in (list, tuple, str, dict, range, slice, type(None))
    is_array = cls is getattr(numpy(), "ndarray", None)
    if cls not in wanted and not is_fixed and not is_array:
        return None
    return b.boolean(issubclass(cls, wanted))


@function(float, int)
def _to_number(b: Builder, value: Value, /) -> Value | None:
    b.expected = [Guess(b.callee)]
    return convert(b, b.number(value), FLOAT if b.callee is float else INT)


@function(complex)
def _to_complex(b: Builder, real: Value, imag: Value | None = None) -> Value:
    parts = (convert(b, b.number(each), FLOAT).part for each in (real, imag or b.constant(0.0)))
    return Scalar(COMPLEX, *parts)


@function(abs)
def absolute(b: Builder, operand: Value, /) -> Value | None:
    value = b.number(operand)
    to = numbers.result_type(abs, value.type)
    if value.type.family == "c":
        # With this check on the parts, a comparison may do without the call.
        most = 1e150 if to.bits == 64 else 1e38
        are_tame = (b.binary("fcmp olt", b.intrinsic("fabs", each), most) for each in value.parts)
        b.check(b.all(*are_tame), "domain")
        return Scalar(to, b.call("hypot" + "f" * (to.bits < 64), to.machine, *value.parts))
    part = convert(b, value, to).part
    if to.family == "i":
        part = b.intrinsic("smax", part, b.checked("sub", b.const(0, part.type), part))
    return Scalar(to, b.intrinsic("fabs", part) if to.family == "f" else part)


@function(round)
def _round(b: Builder, operand: Value, /) -> Value:
    value = b.number(operand)
    if value.type.family == "f":
        value = Scalar(value.type, b.intrinsic("roundeven", value.part))
    elif value.type.family != "i":
        raise Unsupported
    return convert(b, value, INT)


@function(divmod)
def _divmod(b: Builder, left: Value, right: Value, /) -> Value:
    operands = b.number(left), b.number(right)
    return Virtual("tuple", *(numbers.arithmetic(b, each, *operands) for each in ("//", "%")))


_ARITHMETIC = {each: symbol for symbol, each in numbers.OPERATORS.items()}
_RELATIONS = {getattr(operator, name): symbol for symbol, name in protocols.COMPARISONS.items()}


@function(*_ARITHMETIC, *_RELATIONS)
def _operate(b: Builder, left: Value, right: Value, /) -> Value:
    operands = b.number(left), b.number(right)
    if b.callee in _RELATIONS:
        return numbers.compare(b, _RELATIONS[b.callee], *operands)
    return numbers.arithmetic(b, _ARITHMETIC[b.callee], *operands)


@function(pow)
def _pow(b: Builder, left: Value, right: Value, /) -> Value:
    return numbers.arithmetic(b, "**", b.number(left), b.number(right))


@function(min, max)
def _extreme_box(b: Builder, first: Value, second: Value, /, *others: Value) -> Value | None:
    """Of numbers that have kept their boxes, for a result that is passed on."""
    boxes = [each for each in (first, second, *others) if type(each) is Boxed]
    if len(boxes) < 2 + len(others) or b.frame.index not in b.frame.script.opaque.steps:
        return None
    best, pointer = b.number(first), boxes[0].pointer
    for box in boxes[1:]:
        if (item := b.number(box)).type is not best.type:
            return None
        wins = numbers.compare(b, "<" if b.callee is min else ">", item, best).part
        best = Scalar(best.type, b.select(wins, item.part, best.part))
        pointer = b.select(wins, box.pointer, pointer)
    pointer = references.adopt(b, references.share(b, pointer))
    return Boxed(pointer, guesses_for(best), checked=best.type.cls)


@function(min, max)
def _extreme(b: Builder, first: Value, second: Value, /, *others: Value) -> Value:
    symbol = "<" if b.callee is min else ">"

    def better(best: Any, item: Scalar, tag: int = 0) -> Value:
        options: Any = options_of(best)
        if tag < len(options) - 1:
            is_this = b.binary("icmp eq", best.tag, tag)
            return b.choose(
                is_this, lambda: better(options[tag], item), lambda: better(best, item, tag + 1)
            )
        old = options[tag]
        if old.type is INT is item.type:
            return b.integer(b.intrinsic("smin" if symbol == "<" else "smax", old.part, item.part))
        wins = numbers.compare(b, symbol, item, old).part
        if old.type is item.type:
            return Scalar(old.type, b.select(wins, item.part, old.part))
        return b.choose(wins, lambda: item, lambda: old)

    start, *rest = map(b.number, (first, second, *others))
    return functools.reduce(better, rest, start)  # type: ignore[arg-type]


@function(folds.FITS)
def _fits(b: Builder, value: Value, /) -> Value | None:
    return b.boolean(True) if b.number(value).type in (INT, BOOL) else None


def _folded(b: Builder, source: Value, name: str) -> Inline | None:
    """For a generator or a map."""
    if is_virtual(source, "generator"):
        function, iterator = source.children()
    elif is_virtual(source, "suspended", "map"):
        function, iterator = b.constant(folds.EACH), source
    elif type(source) is Boxed and (
        containers.is_exactly(source, GeneratorType) or real_iterators.is_followed(source)
    ):
        function, iterator = b.constant(folds.EACH), source
        b.narrow_to_any(source, [each.cls for each in containers.guesses_of(source)])
    else:
        return None
    script = b.task.script_of(guesses_for(function)[0].detail, name, b.site)
    return calls.entering(function, script, [iterator]) if script else None


@function(sum, min, max, any, all, list, set, bytes, bytearray)
def _fold_generator(b: Builder, source: Value, /) -> Inline | None:
    return _folded(b, source, b.callee.__name__)


@function(tuple)
def _gather(b: Builder, source: Value, /) -> Inline | None:
    return calls.within(b, protocols.to_tuple, [], _folded(b, source, "list"))


@function(frozenset)
def _gather_and_freeze(b: Builder, source: Value, /) -> Inline | None:
    return calls.within(b, protocols.to_frozenset, [], _folded(b, source, "set"))


@function(str.join, bytes.join)
def _gather_and_join(b: Builder, separator: Value, source: Value, /) -> Inline | None:
    if type(separator) is not Boxed:
        return None
    b.narrow(separator, b.callee.__objclass__)
    return calls.within(b, protocols.join, [separator], _folded(b, source, "list"))


@function(str.join)
def _reverse_text(b: Builder, separator: Value, source: Value, /) -> Value | None:
    known = getattr(separator, "constant", None)
    if not is_virtual(source, "reversing") or type(known) is not str or known:
        return None
    operands = source.children()[0], b.constant(slice(None, None, -1))
    return direct.call(b, operator.getitem, direct.Terms(direct.STR, direct.SLICE, str), operands)


@function(str.join, bytes.join, bytes, bytearray)
def _from_iterator(b: Builder, /, *given: Value) -> Any:
    """Such as `reversed(text)`. A list of its items does as well."""
    callee = b.callee
    if len(given) != 2 - isinstance(callee, type) or not containers.is_private_iterator(given[-1]):
        return None
    pointer = containers.source_of(b, given[-1])
    items = containers.fresh(b, pointer, list, containers.items_of(given[-1]))
    return calls.dispatch(b, b.constant(callee), [*given[:-1], items], {})


@function(sorted)
def _gather_and_sort(
    b: Builder, source: Value, /, *, key: Value | None = None, reverse: Value | None = None
) -> Inline | None:
    options = [key or b.constant(None), reverse or b.constant(False)]
    return calls.within(b, protocols.sort, options, _folded(b, source, "list"))


@function(sum, min, max, any, all, list)
def _fold(b: Builder, source: Value, /) -> Value | Inline | None:
    name, guess = b.callee.__name__, sole_guess(source)
    if name == "list" and guess and guess.cls is list:
        return sequences.copy_list(b, source)
    if is_lazy(source):
        return None
    if name == "list":  # The builtin sizes its list exactly.
        np_items = guess and type(guess.detail) is tuple and guess.detail[1] == 1
        item = guess and (
            guess.detail[0].cls if np_items else {range: int, str: str}.get(guess.cls)
        )
        b.expected = [Guess(list)]
        b.expected[0].parts[ITEMS] = (Guess(item),) if item else guess.part(ITEMS) if guess else ()
        return None
    items = guess.part(ITEMS) if guess and issubclass(guess.cls, (list, tuple)) else [Guess(int)]
    if not items or not all(number_type(each.cls) for each in items):
        return None
    function, iterator = b.constant(folds.EACH), iterators.iterate(b, source)
    script = b.task.script_of(guesses_for(function)[0].detail, name, b.site)
    return calls.entering(function, script, [iterator]) if script else None


@instruction("LOAD_ATTR")
def _part_of_number(b: Builder, owner: Value) -> Value | None:
    if b.step.value in ("numerator", "denominator") and number_guess(owner) is INT:
        whole = b.number(owner)
        return whole if b.step.value == "numerator" else b.constant(1)
    if b.step.value not in ("real", "imag") or not number_guess(owner):
        return None
    return half_of(b, b.number(owner), b.step.value)


def half_of(b: Builder, value: Scalar, name: str) -> Value:
    to = numbers.result_type(_real_of, value.type)
    if value.type.family == "c":
        return Scalar(to, value.parts[name == "imag"])
    return convert(b, value, to) if name == "real" else Scalar(to, b.const(0, to.machine))


@function(complex.conjugate)
def _conjugate(b: Builder, number: Value, /) -> Value | None:
    value = b.number(number)
    if value.type is not COMPLEX:
        return None
    return Scalar(COMPLEX, value.parts[0], b.emit("fneg", "double", value.parts[1]))


def _real_of(number: Any) -> Any:
    return number.real
