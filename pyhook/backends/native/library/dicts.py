"""Dicts, and their subclasses that keep the methods."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from ..frontend import callers
from ..ir.graph import FRAMES, NAMES, STRUCTURE, TABLES, Op, named
from ..ir.types import FLOAT, INT
from ..specialise import boxing, classes, comparing, identity
from ..specialise.builder import Builder
from ..specialise.comparing import takes_methods
from ..specialise.guesses import ITEMS, VALUES, WIDE, Guess, distinct, is_mutable
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import NULL, Boxed, Scalar, Value, guesses_for, is_virtual, options_of
from . import callbacks, containers
from .containers import calling, change, exact_pointer_to, key_words, parts_of, pointer_to

_COUNTER: Any = collections.Counter
_MAKE_DEFAULT = class_lookup(collections.defaultdict, "__missing__")
_COUNTER_METHODS = {name: vars(_COUNTER)[name] for name in ("__init__", "update", "__missing__")}


def _written(b: Builder, key: Value) -> int:
    """Under a string, the dict may hold globals or attributes."""
    guesses = guesses_for(key)
    is_unknown = any(type(each) is Boxed for each in options_of(key))
    if any(issubclass(x.cls, str) for x in guesses) or (is_unknown and type(key) is not Boxed):
        return TABLES | NAMES
    if type(key) is Boxed and key.checked is None:
        wanted = [each.cls for each in guesses]
        if not wanted or WIDE in guesses or not b.attempt(b.narrow_to_any, key, wanted):
            return TABLES | NAMES
    return TABLES


def values_at(table: Value, key: Value) -> tuple[Guess, ...]:
    name = getattr(key, "constant", None)
    return (type(name) is str and parts_of(table, (name,))) or parts_of(table, VALUES)


def note(table: Value, key: Value, value: Value) -> None:
    containers.note(table, guesses_for(key))
    containers.note(table, guesses_for(value), VALUES)


def _get(b: Builder, pointer: Op, table: Value, key: Value, default: Value | None) -> Value:
    guesses = values_at(table, key)
    guesses = distinct(guesses + guesses_for(default)) if guesses and default else guesses
    key, *rest = boxing.storable(b, key, *filter(None, [default]))
    if rest:
        found = b.present(containers.value_for(b, pointer, key, *boxing.lend(b, *rest)), "key")
    else:
        is_there, found = containers.find(b, pointer, key, "key")
        found = b.after(b.check(is_there, "key"), found)
    return b.stored(lambda _: found, guesses)


def _stored_once(b: Builder, routine: str, *operands: Op, writes: int, guesses: Any) -> Value:
    """An exit may repeat this effect, since the key is there by then."""
    b.before_effect()
    b.anchor()
    found = comparing.call(b, routine, "ptr", b.run, *operands, writes=writes)
    b.succeeded(found, "key")
    return b.stored(lambda _: found, guesses)


def _is_builtin_factory(factory: Guess) -> bool:
    if not issubclass(factory.cls, type):
        return factory.cls is type(None)
    return factory.example is MISSING or not is_mutable(factory.example)


def _call_factory(b: Builder, table: Value, key: Value) -> Inline | None:
    """For a `defaultdict` whose factory is written in Python."""
    factories = parts_of(table, "default_factory")
    if not factories or any(map(_is_builtin_factory, factories)):
        return None
    pointer = exact_pointer_to(b, table, collections.defaultdict)
    held = b.present(b.load("ptr", pointer, "dict.end", STRUCTURE | named("default_factory")))
    b.check(b.binary("icmp ne", held, b.object(None)), "lookup")
    (key,) = boxing.storable(b, key)
    found = callbacks.look_up(b, pointer, key, values_at(table, key))
    b.profiled = ()
    factory = b.boxed(held, factories, "factory", is_safe=True)
    return callbacks.enter(b, callers.get_or_make, table, key, factory, *found)


@instruction("BINARY_SUBSCR")
@takes_methods
def _get_item(b: Builder, table: Value, key: Value) -> Value | Inline | None:
    pointer = pointer_to(b, table, dict, "__getitem__")
    found = [classes.lookup(b, x.cls, "__missing__") for x in containers.guesses_of(table)]
    if all(each is _COUNTER_METHODS["__missing__"] for each in found):
        return _get(b, pointer, table, key, b.constant(0))
    if all(each is _MAKE_DEFAULT for each in found) and containers.is_a(
        table, collections.defaultdict
    ):
        if (call := b.attempt(_call_factory, b, table, key)) is not None:
            return call  # type: ignore[no-any-return]
        # It stores with `__setitem__`.
        pointer, writes = pointer_to(b, table, dict, "__setitem__"), _written(b, key)
        operands = pointer, *key_words(b, key)
        return _stored_once(
            b, "dict_get_or_make", *operands, writes=writes, guesses=values_at(table, key)
        )
    if all(each is found[0] for each in found) and type(found[0]) is FunctionType:
        table, key = boxing.storable(b, table, key)
        answer = callbacks.look_up(b, pointer, key, values_at(table, key))
        return callbacks.enter(b, callers.get_or_ask, table, key, b.constant(found[0]), *answer)
    return _get(b, pointer, table, key, None)


@function(dict.get)
@takes_methods
def _get_or(b: Builder, table: Value, key: Value, default: Value | None = None, /) -> Value:
    return _get(b, pointer_to(b, table, dict), table, key, default or b.constant(None))


@instruction("CONTAINS_OP")
@takes_methods
def _contains(b: Builder, key: Value, table: Value) -> Value:
    if is_virtual(table, "entries") and table.detail is dict.keys:  # type: ignore[attr-defined]
        pointer = table.children()[0].pointer  # type: ignore[attr-defined]
    else:
        pointer = pointer_to(b, table, dict, "__contains__")
    is_found = callbacks.look_up(b, pointer, key, ())[0]
    return b.boolean(b.negate(is_found.part)) if b.step.argument else is_found


@function(dict.__contains__)
def _has_key(b: Builder, table: Value, key: Value, /) -> Value:
    return callbacks.look_up(b, pointer_to(b, table, dict), key, ())[0]


@function(dict.__getitem__)
def _get_in_base(b: Builder, table: Value, key: Value, /) -> Any:
    """A missing key exits, so a subclass's `__missing__` has its say."""
    if containers.is_exactly(table, collections.defaultdict):
        exact_pointer_to(b, table, collections.defaultdict)
        return _get_item(b, table, key)
    return _get(b, pointer_to(b, table, dict), table, key, None)


@instruction("STORE_SUBSCR")
@takes_methods
def _set_item(b: Builder, value: Value, table: Value, key: Value) -> Value:
    pointer = pointer_to(b, table, dict, "__setitem__")
    return _store(b, pointer, table, key, value, _written(b, key))


@function(dict.__setitem__)
def _set_in_base(b: Builder, table: Value, key: Value, value: Value, /) -> Value:
    _store(b, pointer_to(b, table, dict), table, key, value, _written(b, key))
    return b.constant(None)


@instruction("MAP_ADD")
@takes_methods
def _add_in_comprehension(b: Builder, table: Value, *rest: Value) -> Value:
    return _store(b, pointer_to(b, table, dict), table, rest[-2], rest[-1], TABLES)


def _store(b: Builder, pointer: Op, table: Value, key: Value, value: Value, writes: int) -> Value:
    note(table, key, value)
    if not boxing.identities_in(key):  # It could share a part with the value.
        value = identity.for_storing(b, value)
    key, value = boxing.storable(b, key, value)
    operands = b.run, pointer, *key_words(b, key)
    if type(value) is Scalar and value.type in (FLOAT, INT) and value.original is MISSING:
        change(
            b,
            f"dict_store_{value.type.cls.__name__}",
            *operands,
            value.part,
            writes=writes,
            frees=True,
        )
    else:
        change(b, "dict_store", *operands, *boxing.lend(b, value), writes=writes, frees=True)
    return NULL


@function(dict.setdefault)
@takes_methods
def _set_default(b: Builder, table: Value, key: Value, value: Value | None = None, /) -> Value:
    pointer, writes, value = pointer_to(b, table, dict), _written(b, key), value or b.constant(None)
    note(table, key, value)
    key, value = boxing.storable(b, key, value)
    operands = pointer, *key_words(b, key), *boxing.lend(b, value)
    return _stored_once(
        b, "dict_set_default", *operands, writes=writes, guesses=values_at(table, key)
    )


@function(dict.pop)
@takes_methods
def _pop(b: Builder, table: Value, key: Value, default: Value | None = None, /) -> Value:
    pointer, writes = pointer_to(b, table, dict), _written(b, key)
    guesses = values_at(table, key)
    key, *rest = boxing.storable(b, key, *filter(None, [default]))
    operands = pointer, *key_words(b, key), *(boxing.lend(b, *rest) or [b.const(0, "ptr")])
    return containers.take(
        b, "dict_pop", b.run, *operands, writes=writes, guesses=guesses, frees=True
    )


@instruction("DELETE_SUBSCR")
def _delete_item(b: Builder, table: Value, key: Value) -> Value:
    pointer_to(b, table, dict, "__delitem__")
    _pop(b, table, key)
    return NULL


@function(dict.__delitem__)
def _delete_in_base(b: Builder, table: Value, key: Value, /) -> Value:
    _pop(b, table, key)
    return b.constant(None)


@function(dict.popitem)
def _pop_last(b: Builder, table: Value, /) -> Value:
    operands = calling(b, dict.popitem, pointer_to(b, table, dict))
    return containers.take(
        b, "call_builtin", *operands, writes=TABLES | NAMES, guesses=[Guess(tuple, 2)]
    )


@function(dict.clear)
def _clear(b: Builder, table: Value, /) -> Value:
    return change(
        b, "dict_clear", b.run, pointer_to(b, table, dict), writes=TABLES | NAMES, frees=True
    )


@function(dict.update)
def _update(b: Builder, table: Value, source: Value, /) -> Value | None:
    return _merge(b, table, source, TABLES | NAMES)


@function(dict.update)
def _update_by_keywords(b: Builder, table: Value, /, **named: Value) -> Value | None:
    return _merge(b, table, _from_keywords(b, **named), TABLES | NAMES)


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    if b.step.value not in ("==", "!="):
        return None
    pointers = [exact_pointer_to(b, each, dict) for each in (left, right)]
    answer = b.call("operator_equal", "i64", *pointers, writes=FRAMES)
    return containers.truth_of(b, answer, b.step.value == "!=")


@instruction("DICT_UPDATE")
def _update_literal(b: Builder, table: Value, *rest: Value) -> Value | None:
    exact_pointer_to(b, rest[-1], dict)
    return _merge(b, table, rest[-1], TABLES)


@instruction("BINARY_OP")
def _union(b: Builder, left: Value, right: Value) -> Value | None:
    if b.step.value not in ("|", "|="):
        return None
    for each in left, right:
        exact_pointer_to(b, each, dict)
    if b.step.value == "|=":
        return _merge(b, left, right, TABLES | NAMES) and left
    made = _copy(b, left)
    return _merge(b, made, right, TABLES) and made


def _merge(b: Builder, table: Value, source: Value, writes: int) -> Value | None:
    is_mapping = containers.is_exactly(source, dict, collections.defaultdict)
    if is_mapping and not containers.are_keys(parts_of(source)):
        return None
    if not is_mapping and not containers.is_exactly(source, list, tuple, type({}.items())):
        return None
    for part in (ITEMS, VALUES) if is_mapping else ():
        containers.note(table, parts_of(source, part), part)
    operands = pointer_to(b, table, dict), containers.source_of(b, source)
    return change(b, "dict_update", b.run, *operands, writes=writes, frees=True)


@instruction("BUILD_MAP")
@takes_methods
def _build(b: Builder, *parts: Value) -> Value | None:
    if b.step.argument:  # The keys are a constant.
        keys = map(b.constant, parts[-1].constant)  # type: ignore[attr-defined]
        parts = tuple(each for pair in zip(keys, parts, strict=False) for each in pair)
    are_keys = all(containers.are_keys(guesses_for(each)) for each in parts[::2])
    return _from_parts(b, parts) if are_keys else None


def _from_parts(b: Builder, parts: Sequence[Value]) -> Value:
    made = containers.make(
        b, dict, (), "new_dict", b.run, b.buffer(*boxing.lend(b, *parts)), len(parts)
    )
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        note(made, key, value)
        if type(name := getattr(key, "constant", None)) is str:
            containers.note(made, guesses_for(value), (name,))
    names: Any = tuple(getattr(each, "constant", None) for each in parts[::2])
    made.guesses[0].keys = names if all(type(each) is str for each in names) else ()
    return made


@function(dict)
def construct(b: Builder, source: Value | None = None, /) -> Value | None:
    made = containers.make(b, dict, (), "new_dict", b.run, b.buffer(), 0)
    return made if source is None or _merge(b, made, source, TABLES) else None


@function(dict)
def _from_keywords(b: Builder, /, **named: Value) -> Value:
    return _from_parts(b, [x for name, value in named.items() for x in (b.constant(name), value)])


@function(dict)
def _extended(b: Builder, source: Value, /, **named: Value) -> Value | None:
    made = construct(b, source)
    return made and _merge(b, made, _from_keywords(b, **named), TABLES) and made


def from_keys(b: Builder, source: Value, value: Value | None = None, /) -> Value | None:
    keys, callee, value = containers.items_of(source), b.callee, value or b.constant(None)
    if not containers.are_keys(keys):
        return None
    source, value = boxing.escape(b, source, value)
    pointer = containers.source_of(b, source)
    containers.require(b, "has_plain_keys", pointer)
    operands = calling(b, callee, pointer, *boxing.lend(b, value))
    made = containers.make(b, dict, keys, "call_builtin", *operands)
    containers.note(made, guesses_for(value), VALUES)
    return made


@function(dict.copy)
def _copy(b: Builder, table: Value, /) -> Value:
    pointer = exact_pointer_to(b, table, dict)
    containers.require(b, "copies_plainly", pointer)
    made = containers.make(
        b, dict, parts_of(table), "call_builtin", *calling(b, dict.copy, pointer)
    )
    containers.note(made, parts_of(table, VALUES), VALUES)
    return made


@function(collections.defaultdict)
def _construct_with_default(b: Builder, factory: Value, /) -> Value:
    operands = calling(b, b.callee, *boxing.lend(b, factory))
    made = containers.make(b, b.callee, (), "call_builtin", *operands)
    containers.note(made, guesses_for(factory), "default_factory")
    if type(cls := getattr(factory, "constant", None)) is type:
        containers.note(made, [Guess(cls)], VALUES)
    return made


@function(_COUNTER)
def count(b: Builder, source: Value | None = None, /) -> Value | None:
    """As long as the class is as the library wrote it."""
    is_original = all(classes.lookup(b, _COUNTER, x) is y for x, y in _COUNTER_METHODS.items())
    if not is_original or not classes.inherits(b, _COUNTER, dict, "__new__", "get", "__setitem__"):
        return None
    made = containers.make(b, _COUNTER, (), "new_container", b.run, b.object(_COUNTER))
    made.guesses[0].detail = True
    containers.note(made, [Guess(int)], VALUES)
    if source is not None:
        if not containers.are_keys(containers.items_of(source)):
            return None
        # A mapping would give counts, and not items.
        pointer = exact_pointer_to(b, source, list, tuple, str, bytes, range)
        containers.require(b, "has_plain_keys", pointer)
        change(
            b,
            "perform_builtin",
            *calling(b, callers.COUNT_ELEMENTS, made.pointer, pointer),
            writes=TABLES,
        )
    return made


@function(callers.COUNT_ELEMENTS)
def _count_one(b: Builder, table: Value, source: Value, /) -> Value | None:
    if not is_virtual(source, "tuple") or len(source.children()) != 1:
        return None
    pointer = pointer_to(b, table, dict, "get", "__setitem__")
    (key,) = boxing.storable(b, *source.children())
    b.profiled = ()
    so_far = b.number(_get(b, pointer, table, key, b.constant(0)))
    if so_far.type is not INT:
        return None
    _store(b, pointer, table, key, b.integer(b.checked("add", so_far.part, 1)), _written(b, key))
    return b.constant(None)
