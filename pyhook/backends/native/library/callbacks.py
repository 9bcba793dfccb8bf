"""The builtins that call a function or run a generator, which is compiled in with them."""

from __future__ import annotations

import bisect
import functools
import operator
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType
from typing import Any

from pyhook.compiler import class_lookup, unwrap

from .._runtime import begin_sort, end_sort
from ..frontend import callers, folds
from ..frontend.operator_functions import STAND_INS, UNARY_STAND_INS
from ..ir.graph import ATOMS, LISTS, STRUCTURE, Op
from ..ir.types import BOOL
from ..specialise import boxing, catching, generators
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.comparing import takes_methods
from ..specialise.guesses import Guess, is_mutable
from ..specialise.registry import CALLABLES, Inline, function, rules_for
from ..specialise.state import MAX_DEPTH
from ..specialise.values import (
    Boxed,
    Scalar,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_none,
    is_virtual,
    number_guess,
    sole_guess,
)
from . import calls, containers, iterators, keywords, scans, sequences
from .containers import items_of
from .floats import within

_OPERANDS = bool, int, float, str, bytes, tuple, list, dict, *containers.SETS
_GETTERS = {1: callers.get_item, 2: callers.get_two, 3: callers.get_three}


def enter(b: Builder, original: Any, *arguments: Value) -> Inline | None:
    script = b.task.script_of(original.__code__, "", b.site)
    is_nested = any(frame.script is script for frame in b.state.frames)
    if script is None or is_nested or len(b.state.frames) >= MAX_DEPTH - 4:
        return None
    return calls.entering(b.constant(original), script, list(arguments))


def look_up(b: Builder, table: Op, key: Value, guesses: Sequence[Guess]) -> tuple[Scalar, Value]:
    """Whether the dict has the key, and the value, which may be used only if it has."""
    is_there, found = containers.find(b, table, key)
    return b.boolean(is_there), b.boxed(found, guesses)


def _may_be_typed(callee: Guess) -> bool:
    is_bound = callee.cls is BuiltinFunctionType and type(callee.detail) is tuple
    target = class_lookup(*callee.detail) if is_bound else callee.example
    is_python = callee.cls in (FunctionType, MethodType) or is_mutable(callee.cls)
    is_class = issubclass(type(target), type) and is_mutable(target)
    is_decorated = unwrap(target) is not target
    return (
        is_python or is_class or is_decorated or callee.cls in CALLABLES or bool(rules_for(target))
    )


def _options(b: Builder, key: Value, reverse: Value | None = None) -> tuple[Value, Value]:
    if (
        is_none(key)
        or type(key) not in (Boxed, Virtual)
        or has_iterator(key)
        or (reverse and number_guess(reverse) is not BOOL)
    ):
        raise Unsupported
    if not all(
        map(_may_be_typed, containers.guesses_of(key))
    ):  # The builtin makes its calls faster then.
        raise Unsupported
    if type(key) is Boxed:  # None would stand for the items themselves.
        b.check(b.binary("icmp ne", key.pointer, b.object(None)), "element")
    return key, b.number(reverse) if reverse else b.constant(False)


def _source(b: Builder, value: Value) -> Value:
    """The loop that takes a generator expression starts it."""
    if type(value) is Boxed and class_guess(value) in (GeneratorType, map, filter):
        b.narrow(value, class_guess(value))
        return value
    return value if is_virtual(value, "generator") else iterators.iterate(b, value)


def _optional(value: Value | None) -> Value:
    if value is not None and has_iterator(value):
        raise Unsupported
    return Virtual("tuple", *filter(None, [value]))


@function(min, max)
def _extreme(
    b: Builder, /, *given: Value, key: Value | None = None, default: Value | None = None
) -> Inline | None:
    builtin, are_several = b.constant(b.callee), len(given) > 1
    are_tuples = are_several and all(containers.is_exactly(each, tuple) for each in given)
    compared = [x for each in given for x in (guesses_for if are_several else items_of)(each)]
    are_instances = bool(compared) and all(calls.is_plain_class(x.cls) for x in compared)
    if not given or not (key or default or are_tuples or are_instances):
        return None
    if are_several and (default or any(map(has_iterator, given))):
        return None
    source = _source(b, Virtual("tuple", *given) if are_several else given[0])
    keyed = _options(b, key)[0] if key else b.constant(None), b.constant(key is not None)
    return enter(b, callers.find_extreme, source, *keyed, builtin, _optional(default))


@function(next)
def _first(b: Builder, source: Value, default: Value | None = None, /) -> Inline | None:
    is_real = generators.stops_to_inline(b, source)
    if not is_real and not is_virtual(source, "generator"):
        return None
    if is_real and default is None and catching.may_raise_virtually(b):
        return enter(b, callers.take_next, source)
    return enter(b, callers.find_first, source, _optional(default))


@function(functools.reduce)
def _reduce(b: Builder, callee: Value, source: Value, start: Value | None = None, /) -> Any:
    if any(map(has_iterator, (callee, _optional(start)))):
        return None
    if start is None:
        return enter(b, callers.reduce, _source(b, source), callee)
    return enter(b, callers.accumulate, _source(b, source), callee, start, b.constant(None))


@function(sum)
def _sum_from(b: Builder, source: Value, /, start: Value) -> Inline | None:
    cls, fold = class_guess(start), folds.FOLDS["sum"]
    is_known = cls in (int, float, list, tuple) or (cls and calls.is_plain_class(cls))
    if not is_known or len(guesses_for(start)) > 1:
        return None
    if cls in (int, float):
        start = b.number(start)
    elif type(start) is Boxed:
        b.narrow(start, cls)
    rest = list(map(b.constant, folds.sum_from(cls)))
    state = Virtual("tuple", start, *rest) if rest else start
    add, finish = b.constant(fold.add), b.constant(fold.finish)
    return enter(b, callers.accumulate, _source(b, source), add, state, finish)


def _operate(b: Builder, stand_in: Any, *operands: Value) -> Inline | None:
    cls = class_guess(operands[0])
    are_known = all(len(guesses_for(x)) == 1 and not has_iterator(x) for x in operands)
    is_fit = are_known and (cls in _OPERANDS or is_mutable(cls))
    return enter(b, stand_in, *operands) if is_fit else None


@function(*STAND_INS)
def _operate_on_two(b: Builder, left: Value, right: Value, /) -> Inline | None:
    """Two numbers have a rule of their own."""
    are_numbers = number_guess(left) and number_guess(right)
    return None if are_numbers else _operate(b, STAND_INS[b.callee], left, right)


@function(*UNARY_STAND_INS)
def _operate_on_one(b: Builder, operand: Value, /) -> Inline | None:
    return _operate(b, UNARY_STAND_INS[b.callee], operand)


@function(sorted)
def _sorted(
    b: Builder, source: Value, /, *, key: Value, reverse: Value | None = None
) -> Inline | None:
    if not scans.is_builtin_iterable(source):
        return None
    return enter(b, callers.sort_copy, source, *_options(b, key, reverse))


@function(list.sort)
def _sort(
    b: Builder, target: Value, /, *, key: Value, reverse: Value | None = None
) -> Inline | None:
    if b.frame.script.code is callers.arrange.__code__:  # It would call itself without end.
        return None
    containers.exact_pointer_to(b, target, list)
    return enter(b, callers.sort_in_place, target, *_options(b, key, reverse))


@function(bisect.bisect_left, bisect.bisect_right)
def _bisect(
    b: Builder, a: Value, x: Value, lo: Value | None = None, hi: Value | None = None, *, key: Value
) -> Inline | None:
    if not containers.is_exactly(a, list, tuple, range) or has_iterator(x):
        return None
    a, x = boxing.storable(b, a, x)
    if type(a) is Boxed:
        containers.exact_pointer_to(b, a, list, tuple, range)
    size = sequences.open_sequence(b, a).size
    bounds = b.index(lo or b.constant(0)), b.index(hi) if hi and not is_none(hi) else size
    b.check(b.all(*(within(b, each, 0, 2**61) for each in bounds)), "domain")
    options = _options(b, key)[0], b.constant(b.callee is bisect.bisect_right)
    return enter(b, callers.bisect_by, a, x, *map(b.integer, bounds), *options)


@function(begin_sort)
def _begin_sort(b: Builder, target: Value, /) -> Value:
    operands = containers.calling(b, begin_sort, sequences.as_list(b, target))
    return containers.take(
        b, "call_builtin", *operands, writes=LISTS | ATOMS, guesses=[Guess(list)]
    )


@function(end_sort)
def _end_sort(b: Builder, target: Value, saved: Value, /) -> Value:
    operands = containers.calling(b, end_sort, *(sequences.as_list(b, x) for x in (target, saved)))
    return containers.take(
        b, "call_builtin", *operands, writes=LISTS | ATOMS, guesses=[Guess(bool)]
    )


@function(callers.arrange)
@takes_methods
def _arrange(b: Builder, items: Value, keys: Value, reverse: Value, /) -> Value | None:
    if not containers.are_plain(containers.items_of(keys), "__lt__", "__eq__"):
        return None
    lists = (sequences.as_list(b, each) for each in (items, keys))
    direction = b.cast("zext", b.number(reverse).part, "i64")
    return containers.change(b, "sort_by_keys", b.run, *lists, direction, writes=LISTS | ATOMS)


@function(operator.itemgetter)
def _make_getter(b: Builder, index: Value, /, *others: Value) -> Value:
    indices = boxing.storable(b, index, *others)
    guesses = [each for value in indices for each in guesses_for(value)]
    operands = containers.calling(b, b.callee, *boxing.lend(b, *indices))
    made = containers.make(b, b.callee, guesses, "call_builtin", *operands)
    made.guesses[0].detail = len(indices)
    return made


@function(operator.attrgetter)
def _make_attribute_getter(b: Builder, name: Value, /) -> Value:
    operands = containers.calling(b, b.callee, containers.exact_pointer_to(b, name, str))
    return containers.make(b, b.callee, (), "call_builtin", *operands)


def _get_attribute(b: Builder, getter: Boxed, given: list[Value]) -> Inline | None:
    """It has a tuple of names, in which a dotted one is a tuple itself."""
    if len(given) != 1 or has_iterator(given[0]):
        return None
    pointer = b.narrow(getter, operator.attrgetter)
    check = b.check(b.binary("icmp eq", b.load("i64", pointer, "getter.count"), 1), "element")
    name = b.load("ptr", b.load("ptr", b.after(check, pointer), "getter.index"), "tuple.items")
    name = b.after(b.check(b.has_class(name, str), "element"), name)
    return enter(b, callers.get_named, *given, Boxed(name, (Guess(str),), (), str, is_safe=True))


def _get_item(b: Builder, getter: Boxed, given: list[Value]) -> Inline | None:
    """Several indices lie in a tuple."""
    count = guesses_for(getter)[0].detail
    if len(given) != 1 or has_iterator(given[0]) or count not in _GETTERS:
        return None
    pointer = b.narrow(getter, operator.itemgetter)
    check = b.check(b.binary("icmp eq", b.load("i64", pointer, "getter.count"), count), "element")
    pointers = [b.load("ptr", b.after(check, pointer), "getter.index")]
    if count > 1:
        first = b.offset(pointers[0], "tuple.items")
        pointers = [b.load("ptr", first, 8 * place) for place in range(count)]
    indices = (Boxed(each, containers.parts_of(getter), is_safe=True) for each in pointers)
    return enter(b, _GETTERS[count], *given, *indices)


@function(functools.partial)
def _make_partial(b: Builder, callee: Value, /, *given: Value) -> Value | None:
    """One over another would take that apart, which may run Python."""
    if class_guess(callee) not in (FunctionType, MethodType, BuiltinFunctionType):
        return None
    callee, *given = boxing.storable(b, callee, *given)  # type: ignore[assignment]
    first = containers.exact_pointer_to(b, callee, class_guess(callee))
    operands = containers.calling(b, b.callee, first, *boxing.lend(b, *given))
    made = containers.make(b, functools.partial, (), "call_builtin", *operands)
    parts = {"func": callee, "args": Virtual("tuple", *given)}
    made.guesses[0].parts |= {name: guesses_for(each) for name, each in parts.items()}
    made.guesses[0].parts["keywords"] = (containers.with_keys({}),)
    return made


def _call_partial(b: Builder, partial: Boxed, given: list[Value], /, **named: Value) -> Any:
    pointer = b.narrow(partial, functools.partial)

    def field(name: str) -> Boxed:
        held = b.load("ptr", pointer, f"partial.{name}", STRUCTURE)
        return Boxed(held, containers.parts_of(partial, name), ((b.context, name),), is_safe=True)

    bound, profiled = field("args"), b.profiled
    if (guess := sole_guess(bound)) is None or guess.detail is None:
        return None
    named = keywords.read(b, field("keywords")) | named
    b.profiled = ()
    first = sequences.tuple_items(b, bound, guess.detail)
    for each in first if hasattr(functools, "Placeholder") else ():
        if type(each) is Boxed:
            is_given = b.binary("icmp ne", each.pointer, b.object(vars(functools)["Placeholder"]))
            b.check(is_given, "element")
    b.profiled = profiled
    return calls.dispatch(b, field("func"), [*first, *given], named)


CALLABLES.update({operator.itemgetter: _get_item, operator.attrgetter: _get_attribute})
CALLABLES[functools.partial] = _call_partial
