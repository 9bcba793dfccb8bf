"""The builtins that run through an iterator, as loops into which that is compiled."""

from __future__ import annotations

import array
import collections
import math
import operator
from typing import Any

from ..frontend import callers, folds, protocols
from ..frontend.steps import CALLABLE_FIRST
from ..specialise import classes
from ..specialise.builder import Builder, class_guess
from ..specialise.guesses import MAX_TUPLE
from ..specialise.registry import Inline, function, instruction
from ..specialise.state import MAX_DEPTH
from ..specialise.values import NULL, Boxed, Value, Virtual, has_iterator, is_lazy, is_virtual, walk
from . import calls, containers, dicts, direct, iterators, scans, sequences
from .callbacks import enter
from .containers import DEQUE
from .iterables import SIZES, is_iterable

_ADDERS: dict[Any, Any] = {
    list.extend: list.append,
    set.update: set.add,
    DEQUE.extend: DEQUE.append,
}


def gather(b: Builder, source: Value, cls: type = list) -> Inline | None:
    if cls is list:
        made = containers.make(b, list, (), "new_list", b.run, 0)
    else:
        made = containers.make(b, cls, (), "call_builtin", *containers.calling(b, cls))
    return enter(b, callers.fill, source, made, b.constant(list.append if cls is list else set.add))


@function(list, set)
def _collect(b: Builder, source: Value, /) -> Inline | None:
    cls = b.callee
    if type(source) is Boxed and class_guess(source) in scans.STEPWISE:
        b.narrow(source, class_guess(source))
    elif not is_iterable(b, source, *SIZES * (cls is list)):
        return None
    return gather(b, source, cls)


@function(tuple)
def _collect_in_tuple(b: Builder, source: Value, /) -> Inline | None:
    is_fit = is_iterable(b, source, *SIZES)
    return calls.within(b, protocols.to_tuple, [], gather(b, source)) if is_fit else None


def collect_pairs(b: Builder, source: Value, /) -> Inline | None:
    """Their tuples are made faster in a loop than by a real iterator."""
    is_items = type(source) is Virtual and source.kind == "entries" and source.detail is dict.items
    if not (is_items or is_virtual(source, "zip", "enumerate")) or any(map(is_lazy, walk(source))):
        return None
    return gather(b, iterators.iterate(b, source))


@instruction("CALL_FUNCTION_EX")
def _call_on_items(
    b: Builder, first: Value, second: Value, source: Value, named: Value = NULL
) -> Inline | None:
    callee = first if CALLABLE_FIRST else second
    if named is not NULL or not (is_lazy(source) or is_iterable(b, source, *SIZES)):
        return None
    return enter(b, callers.call_on_items, source, callee)


@function(any, all)
def _test_each(b: Builder, source: Value, /) -> Inline | None:
    wanted = b.constant(b.callee is any)
    if containers.is_exactly(source, list, tuple) and containers.items_of(source):
        return enter(b, callers.find_truth, iterators.iterate(b, source), wanted)
    return enter(b, callers.find_truth, source, wanted) if is_iterable(b, source) else None


@function(min, max)
def _extreme(b: Builder, source: Value, /) -> Inline | None:
    options = *map(b.constant, (None, False, b.callee)), Virtual("tuple")
    is_fit = containers.gives_tuples(source) or is_iterable(b, source)
    return enter(b, callers.find_extreme, source, *options) if is_fit else None


@function(sum)
def _sum(b: Builder, source: Value, /) -> Inline | None:
    fold = folds.FOLDS["sum"]
    start = Virtual("tuple", *map(b.constant, fold.start)) if fold.finish else b.constant(0)
    operands = b.constant(fold.add), start, b.constant(fold.finish)
    items = containers.items_of(source) if containers.is_exactly(source, list, tuple) else ()
    if items and all(calls.is_plain_class(each.cls) for each in items):
        return enter(b, callers.accumulate, iterators.iterate(b, source), *operands)
    return enter(b, callers.accumulate, source, *operands) if is_iterable(b, source) else None


@instruction("CONTAINS_OP")
def _contains(b: Builder, item: Value, source: Value) -> Inline | None:
    if has_iterator(item) or not is_lazy(source):
        return None
    return enter(b, callers.find_item, source, item, b.constant(bool(b.step.argument)))


@function(array.array)
def _new_array(b: Builder, code: Value, source: Value, /) -> Inline | None:
    letter = getattr(code, "constant", None)
    if not is_lazy(source) or type(letter) is not str or letter not in sequences.TYPE_CODES:
        return None
    direct.require_no_audit(b)
    operands = containers.calling(b, array.array, b.object(letter))
    made = containers.make(b, array.array, (), "call_builtin", *operands)
    made.guesses[0].detail = letter
    return enter(b, callers.fill, source, made, b.constant(array.array.append))


@function(*_ADDERS)
def _add_each(b: Builder, target: Value, source: Value, /) -> Inline | None:
    if not is_lazy(source):
        return None
    containers.pointer_to(b, target, b.callee.__objclass__)
    return enter(b, callers.add_each, source, target, b.constant(_ADDERS[b.callee]))


@instruction("LIST_EXTEND")
def _spread(b: Builder, target: Value, *rest: Value) -> Inline | None:
    if not is_lazy(rest[-1]) and not is_iterable(b, rest[-1], *SIZES):
        return None
    return enter(b, callers.add_each, rest[-1], target, b.constant(list.append))


@function(DEQUE)
def _new_deque(b: Builder, source: Value, /) -> Inline | None:
    if not is_lazy(source):
        return None
    made = containers.make(b, DEQUE, (), "call_builtin", *containers.calling(b, DEQUE))
    return enter(b, callers.fill, source, made, b.constant(DEQUE.append))


def _is_virtual_iterator(source: Value) -> bool:
    return is_lazy(source) or containers.is_private_iterator(source)


def _in_method(b: Builder, name: str, called: str, counts: Value, inner: Inline | None) -> Any:
    """One of `Counter`'s methods, from its first call of another, since tracebacks show it."""
    method = classes.lookup(b, collections.Counter, name)
    script, callee = b.task.script_of(method.__code__, ""), b.constant(method)
    if inner is None or script is None or type(callee) is not Boxed:
        return None
    steps = list(enumerate(script.steps))
    load = next(
        (i for i, step in steps if step.name != "LOAD_CONST" and step.value == called), None
    )
    start = load and next(i for i, step in steps[load:] if step.name.startswith("CALL"))
    arguments = [counts, b.constant(None), b.constant(None)]
    return start and Inline(callee, script, arguments, start, inner=inner)


@function(callers.COUNT_ELEMENTS)
def _count_each(b: Builder, counts: Value, source: Value, /) -> Inline | None:
    """As `Counter.update` calls it."""
    if b.frame.script.code is callers.count_item.__code__:
        return None
    containers.pointer_to(b, counts, dict, "get", "__setitem__")
    if not _is_virtual_iterator(source):
        source = iterators.iterate(b, source)
    return enter(b, callers.add_each, source, counts, b.constant(callers.count_item))


@function(collections.Counter)
def _new_counter(b: Builder, source: Value, /) -> Inline | None:
    has_room = len(b.state.frames) < MAX_DEPTH - 8
    if not _is_virtual_iterator(source) or not has_room or (made := dicts.count(b)) is None:
        return None
    call = enter(b, callers.add_each, source, made, b.constant(callers.count_item))
    call = _in_method(b, "update", "_count_elements", made, call)
    return calls.within(
        b, protocols.construct, [made], _in_method(b, "__init__", "update", made, call)
    )


@function(dict)
def _new_dict(b: Builder, source: Value, /) -> Any:
    made = dicts.construct(b) if _is_virtual_iterator(source) else None
    return made and enter(b, callers.add_pairs, source, made, made)


@function(dict.update)
def _update(b: Builder, target: Value, source: Value, /) -> Inline | None:
    if not _is_virtual_iterator(source):
        return None
    containers.pointer_to(b, target, dict, "__setitem__")
    return enter(b, callers.add_pairs, source, target, b.constant(None))


@function(math.prod)
def _product(b: Builder, source: Value, /) -> Inline | None:
    if not is_lazy(source):
        source = iterators.iterate(b, source)
    operands = map(b.constant, (operator.mul, 1, None))
    return enter(b, callers.accumulate, source, *operands)


@instruction("UNPACK_SEQUENCE")
def _unpack(b: Builder, source: Value) -> Any:
    # From 3.14, the error for one of these three tells its length.
    if not 0 < b.step.pushes <= MAX_TUPLE or class_guess(source) in (list, tuple, dict):
        return None
    if not is_lazy(source) and not is_iterable(b, source):
        source = iterators.iterate(b, source)
    return enter(b, callers.unpack, source, b.constant(b.step.pushes))
