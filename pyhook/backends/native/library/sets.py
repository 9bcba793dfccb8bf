"""Sets and frozen sets."""

from __future__ import annotations

import operator
from typing import Any

from .._runtime import freeze
from ..ir.graph import STRUCTURE, TABLES, Op
from ..specialise import boxing, comparing
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.comparing import takes_methods
from ..specialise.registry import function, instruction
from ..specialise.values import Value, guesses_for, is_virtual
from . import containers
from .containers import SETS, calling, change, exact_pointer_to, items_of, key_words, pointer_to

_READ = STRUCTURE | TABLES
_OPERATIONS = {"|": "union", "&": "intersection", "-": "difference", "^": "symmetric_difference"}
_OPERATORS = {"|": operator.or_, "&": operator.and_, "-": operator.sub, "^": operator.xor}
_UPDATES = {name: f"{name}_update" for name in _OPERATIONS.values()} | {"union": "update"}
_TESTS = "isdisjoint", "issubset", "issuperset"


def _methods(*names: str) -> list[Any]:
    return [getattr(cls, name) for cls in SETS for name in names]


def _has(b: Builder, table: Op, key: Value, is_negated: int = 0) -> Value:
    if is_virtual(key, "character"):
        answer = b.call("set_has_character", "i64", table, b.index(key.children()[0]), reads=_READ)
    else:
        answer = comparing.call(b, "set_contains", "i64", table, *key_words(b, key), reads=_READ)
    return containers.truth_of(b, answer, is_negated)


@instruction("CONTAINS_OP")
@takes_methods
def _contains(b: Builder, key: Value, table: Value) -> Value:
    return _has(b, pointer_to(b, table, SETS, "__contains__"), key, b.step.argument)


@function(*_methods("__contains__"))
def _has_key(b: Builder, table: Value, key: Value, /) -> Value:
    return _has(b, pointer_to(b, table, b.callee.__objclass__), key)


@function(set.add)
@takes_methods
def _add(b: Builder, table: Value, key: Value, /) -> Value:
    containers.note(table, guesses_for(key))
    return change(b, "set_add", b.run, pointer_to(b, table, set), *key_words(b, key), writes=TABLES)


@instruction("SET_ADD")
def _add_in_comprehension(b: Builder, table: Value, *rest: Value) -> Value:
    return _add(b, table, rest[-1])


@function(set.discard, set.remove)
@takes_methods
def _discard(b: Builder, table: Value, key: Value, /) -> Value:
    operands = pointer_to(b, table, set), *key_words(b, key), int(b.callee is set.discard)
    return change(b, "set_discard", b.run, *operands, writes=TABLES, frees=True)


@function(set.pop)
def _pop(b: Builder, table: Value, /) -> Value:
    operands = calling(b, set.pop, pointer_to(b, table, set))
    return containers.take(b, "call_builtin", *operands, writes=TABLES, guesses=items_of(table))


@function(set.clear)
def _clear(b: Builder, table: Value, /) -> Value:
    operands = calling(b, set.clear, exact_pointer_to(b, table, set))
    return change(b, "perform_dropping", *operands, writes=TABLES, frees=True)


@instruction("BUILD_SET")
@takes_methods
def _build(b: Builder, *keys: Value) -> Value | None:
    guesses = [guess for each in keys for guess in guesses_for(each)]
    if not containers.are_keys(guesses):
        return None
    return containers.make(
        b, set, guesses, "new_set", b.run, b.buffer(*boxing.lend(b, *keys)), len(keys)
    )


def _source(b: Builder, value: Value) -> Op:
    if not containers.are_keys(items_of(value)):
        raise Unsupported
    return (
        exact_pointer_to(b, value, *SETS)
        if containers.is_a(value, *SETS)
        else containers.source_of(b, value)
    )


@function(*SETS)
def _construct(b: Builder, source: Value | None = None, /) -> Value | None:
    if source is None and b.callee is set:
        return _build(b)
    if source is None:
        return containers.make(b, b.callee, (), "call_builtin", *calling(b, b.callee))
    if containers.is_exactly(source, list, tuple, str) and containers.are_keys(items_of(source)):
        operands = b.run, b.object(b.callee), exact_pointer_to(b, source, list, tuple, str)
        return containers.make(b, b.callee, items_of(source), "set_of_items", *operands)
    if containers.is_a(source, *SETS):  # A copy compares nothing.
        pointer = exact_pointer_to(b, source, *SETS)
    else:
        containers.require(b, "has_plain_keys", pointer := _source(b, source))
    return containers.make(
        b, b.callee, items_of(source), "call_builtin", *calling(b, b.callee, pointer)
    )


@function(freeze)
def _freeze(b: Builder, made: Value, /) -> Value:
    """Nothing looks at the set again, so no check on its class goes stale."""
    operands = calling(b, freeze, *boxing.lend(b, made))
    frozen: Any = containers.take(b, "call_builtin", *operands, writes=TABLES, guesses=())
    return containers.fresh(b, frozen.pointer, frozenset, items_of(made))


@function(*_methods("copy"))
def _copy(b: Builder, table: Value, /) -> Value:
    cls = b.callee.__objclass__
    operands = calling(b, b.callee, exact_pointer_to(b, table, cls))
    return containers.make(b, cls, items_of(table), "call_builtin", *operands)


def _operands(b: Builder, name: str, cls: type, left: Value, right: Value) -> tuple[Op, Op]:
    """After a check on the keys that this method would compare, which takes no longer than it."""
    if not containers.are_keys(items_of(left)):
        raise Unsupported
    one, other = exact_pointer_to(b, left, cls), _source(b, right)
    are_sets = containers.is_a(right, *SETS)
    if are_sets and name in ("intersection_update", "difference_update", *_TESTS):
        containers.require(b, "sets_meet", one, other)
    elif name.endswith("difference"):
        containers.require(b, "has_plain_keys", one)
        containers.require(b, "has_plain_keys", other)
    else:
        containers.require(b, "set_takes", one, other)
    return one, other


def _combine(b: Builder, name: str, callee: Any, cls: type, left: Value, right: Value) -> Value:
    items = items_of(left) or items_of(right)
    are_sets = containers.is_a(right, *SETS) and containers.are_keys(items_of(left))
    if are_sets and name in ("intersection", "difference"):
        method = [b.object(callee)] * (name == "difference")
        pointers = *method, exact_pointer_to(b, left, cls), _source(b, right)
        return containers.make(b, cls, items, f"set_{name}", b.run, *pointers)
    operands = calling(b, callee, *_operands(b, name, cls, left, right))
    return containers.make(b, cls, items, "call_builtin", *operands)


def _update(b: Builder, name: str, left: Value, right: Value) -> Value:
    one, other = _operands(b, name, set, left, right)
    containers.note(left, items_of(right))
    if "difference" in name:  # A set would clear itself, and so free anything.
        b.check(b.binary("icmp ne", one, other), "element")
    routine = "perform_dropping" if name == "intersection_update" else "perform_builtin"
    operands = calling(b, getattr(set, name), one, other)
    return change(b, routine, *operands, writes=TABLES, frees=name != "update")


@function(*_methods(*_OPERATIONS.values()))
def _combine_by_method(b: Builder, left: Value, right: Value, /) -> Value:
    return _combine(b, b.callee.__name__, b.callee, b.callee.__objclass__, left, right)


@function(*(getattr(set, name) for name in _UPDATES.values()))
def _update_by_method(b: Builder, left: Value, right: Value, /) -> Value:
    return _update(b, b.callee.__name__, left, right)


@instruction("SET_UPDATE")
def _update_literal(b: Builder, table: Value, *rest: Value) -> Value:
    return _update(b, "update", table, rest[-1])


@instruction("BINARY_OP")
def _operate(b: Builder, left: Value, right: Value) -> Value | None:
    symbol, cls = b.step.value.removesuffix("="), class_guess(left)
    if cls not in SETS or symbol not in _OPERATIONS or not containers.is_exactly(right, *SETS):
        return None
    name = _OPERATIONS[symbol]
    if cls is set and symbol != b.step.value:
        _update(b, _UPDATES[name], left, right)
        return left
    return _combine(b, name, _OPERATORS[symbol], cls, left, right)


@instruction("BINARY_OP")
def _operate_on_keys(b: Builder, left: Value, right: Value) -> Value | None:
    """With a dict's keys on either side. CPython may compare any key of one with the other's."""
    view: type = type({}.keys())
    are_fit = all(containers.is_exactly(x, view, *SETS) for x in (left, right))
    if b.step.value not in _OPERATORS or not are_fit or view not in map(class_guess, (left, right)):
        return None
    if not containers.are_keys(items := items_of(left) + items_of(right)):
        return None
    pointers = [exact_pointer_to(b, each, class_guess(each)) for each in (left, right)]
    for each in pointers:
        containers.require(b, "has_plain_keys", each)
    operands = calling(b, _OPERATORS[b.step.value], *pointers)
    return containers.make(b, set, items, "call_builtin", *operands)


@function(*_methods(*_TESTS))
def _test(b: Builder, left: Value, right: Value, /) -> Value:
    pointers = _operands(b, b.callee.__name__, b.callee.__objclass__, left, right)
    made = containers.make(b, bool, (), "call_builtin", *calling(b, b.callee, *pointers))
    return b.boolean(b.binary("icmp eq", made.pointer, b.object(True)))


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    if not all(
        containers.is_exactly(x, *SETS) and containers.are_keys(items_of(x)) for x in (left, right)
    ):
        return None
    operands = exact_pointer_to(b, left, *SETS), exact_pointer_to(b, right, *SETS)
    relation = containers.RELATIONS.index(b.step.value)
    return containers.truth_of(b, b.call("set_compare", "i64", *operands, relation, reads=_READ))
