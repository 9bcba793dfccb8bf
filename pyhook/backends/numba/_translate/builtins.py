"""The builtins that have a native form for more than numbers."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._library import names
from . import (
    casts,
    folds,
    helpers,
    lists,
    objects,
    operators,
    sequences,
    sites,
    strings,
    sums,
    words,
)
from .emitter import Emitter
from .sites import Attempt
from .words import WORD, Value, boolean, group, integer

# The interpreter's own result for these would be an iterator, or would have no one kind.
NATIVE_ONLY = names("all any enumerate isinstance list max min range reversed sorted sum tuple zip")


def call(
    e: Emitter, name: str, positional: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    if name in ("enumerate", "sum") and len(positional) == 1 and keywords.keys() == {"start"}:
        positional = [*positional, keywords["start"]]
    elif keywords:
        return None
    if len(positional) == 1 and (found := _with_one_argument(e, name, positional[0])) is not None:
        return found
    if name == "range":
        return sequences.make_range(e, positional)
    if name == "slice" and 2 <= len(positional) <= 3:
        return group("slice", [*positional, words.NONE][:3])
    if name == "list" and not positional:
        return lists.build(e, [])
    if name == "zip" and positional:
        return group("iterator", [sequences.iterate(e, each) for each in positional], "zip")
    if name in ("min", "max") and len(positional) > 1:
        return functools.reduce(functools.partial(operators.extreme, e, name), positional)
    return _with_two_arguments(e, name, *positional) if len(positional) == 2 else None


def _with_one_argument(e: Emitter, name: str, value: Value) -> Value | None:
    if name == "bool":
        return boolean(operators.truth(e, value))
    if name == "float" and value.kind in map(k.Constant, ("inf", "-inf", "nan")):
        return words.constant(float(value.kind.value))
    if name == "ord" and (code := strings.code_point(value)) is not None:
        return integer(code)
    if name == "len":
        return _length(e, value)
    if name == "reversed":
        return sequences.backwards(e, value)
    if name in ("enumerate", "sum"):
        return _with_two_arguments(e, name, value, integer(0))
    if name == "tuple":
        return value if value.is_group("tuple") else None
    if name == "list" and isinstance(value.kind, k.OpenList):
        return lists.copy(e, value)
    if name == "list":
        return folds.fold(e, name, value, lists.build(e, []))
    if name == "sorted":
        return sort(e, folds.fold(e, "list", value, lists.build(e, [])))
    if name in ("min", "max"):
        return folds.fold(e, name, value, Value(k.UNBOUND))
    return folds.fold(e, name, value, boolean(name == "all")) if name in ("any", "all") else None


def _with_two_arguments(e: Emitter, name: str, first: Value, second: Value) -> Value | None:
    if name == "enumerate" and casts.is_index(second):
        start = casts.as_index(Attempt(e, "{0}", second), second)
        return group("iterator", (sequences.iterate(e, first), integer(start)), name)
    if name == "sum" and second.is_number() and second.kind != k.BOOL:
        return folds.fold(e, name, first, sums.start(second))
    if name == "pow":
        return operators.binary(e, "**", first, second)
    if name == "divmod" and first.kind == second.kind == k.INT:
        attempt = Attempt(e, "divmod({0}, {1})", first, second)
        attempt.raise_if(e.builder.icmp_signed("==", second.part, WORD(0)))
        return group("tuple", (operators.binary(e, each, first, second) for each in ("//", "%")))
    return _is_instance(e, first, second) if name == "isinstance" else None


def _length(e: Emitter, value: Value) -> Value | None:
    if not isinstance(value.kind, k.Outside):
        size = sequences.length(e, value)
        return None if size is None else integer(size)
    size = helpers.call(e, objects.special_method(e, value, "__len__"), [value], {})
    if size.kind != k.INT:
        raise objects.refuse(e, value, "the length of")
    with e.rarely(e.builder.icmp_signed("<", size.part, WORD(0))):
        sites.give_up(e, "__len__() should return >= 0", ValueError)
    return size


def _is_instance(e: Emitter, value: Value, classes: Value) -> Value | None:
    kinds = classes.kind.items if classes.is_group("tuple") else (classes.kind,)
    cls = operators.class_of(value.kind)
    if cls is None or not all(
        isinstance(each, k.Outside) and each.role == "library" for each in kinds
    ):
        return None
    return boolean(issubclass(cls, tuple(e.program.scope.object_at(each.path) for each in kinds)))


def sort(e: Emitter, items: Value) -> Value:
    """A sorted copy."""
    if not all(isinstance(each, k.Number) for each in k.options(e.program.item_kind(items.kind))):
        raise Refusal("sorting anything but numbers cannot be compiled")
    return sites.expect(e, "sorted({0})", [items], items.kind)
