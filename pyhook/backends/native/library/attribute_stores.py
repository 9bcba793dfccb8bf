"""Stores of attributes."""

from __future__ import annotations

import sys
import types
from typing import Any

from pyhook.compiler import class_lookup

from .._runtime import attribute_place
from ..ir.graph import NAMES, NAMESPACES, STRUCTURE, TABLES, VALUES, Op, named
from ..specialise import boxing, classes, references
from ..specialise.builder import Builder
from ..specialise.classes import ELSEWHERE, NO_PLACE
from ..specialise.profiles import is_often_computed
from ..specialise.registry import function, instruction
from ..specialise.values import NULL, Boxed, Value, Virtual, has_iterator, number_guess
from . import calls, containers, inherited, owners, slots
from .attributes import PLAIN, all_use, find_slot, python_descriptor, text_of, through_property


def _store(b: Builder, owner: Value, name: str, value: Value, access: str) -> Value | None:
    if has_iterator(value):
        return None
    if type(owner) is Virtual and owner.kind == "instance":
        form, items = owner.detail, list(owner.items)
        place = classes.place_of(b, form.cls, name, access)
        if place in (NO_PLACE, ELSEWHERE):
            return None
        if owner not in boxing.identities_in(value):
            form = form if name in form.names else form.extended(name, place)
            index = form.names.index(name)
            items[index : index + 1] = [value]
            boxing.replace(b, owner, Virtual("instance", *items, detail=form))
            return NULL
        owner, value = boxing.escape(b, owner, value)  # A virtual object cannot hold itself.
    if type(owner) is not Boxed or not (slot := find_slot(b, owner, name, access, True)):
        return None
    memory = named(name)
    if slot.may_be_in_dict:  # A dict counts its values, so this fills no empty place.
        if b.frame.script.code.co_name == "__init__" or b.has_ever_failed("unset"):
            return None
        old = b.load("ptr", slot.address, 0, STRUCTURE | memory)
        b.check(b.binary("icmp ne", old, 0), "unset")
        slots.store(b, slot.address, value, memory | VALUES, memory | VALUES)
    else:
        slots.store(b, slot.address, value, memory, memory, (slot.owner, slot.inline_index))
    return NULL


@instruction("STORE_ATTR")
def _store_in_place(b: Builder, value: Value, owner: Value) -> Value | None:
    return _store(b, owner, b.step.value, value, "__setattr__")


@instruction("STORE_ATTR")
def _set_property(b: Builder, value: Value, owner: Value) -> Any:
    return through_property(b, "fset", "__setattr__", owner, value)


@instruction("STORE_ATTR")
def _set_through_descriptor(b: Builder, value: Value, owner: Value) -> Any:
    descriptor = b.constant(python_descriptor(b, owner, "__setattr__"))
    return calls.special(b, "__set__", descriptor, owner, value)


@instruction("STORE_ATTR")
def _set_inherited_property(b: Builder, value: Value, owner: Value) -> Any:
    if inherited.lookup(b, owner, "__setattr__") is not class_lookup(object, "__setattr__"):
        return None
    if type(found := inherited.lookup(b, owner, b.step.value)) is not property:
        return None
    return calls.inline(b, owners.function_in(b, found, "fset"), [owner, value])


@instruction("STORE_ATTR")
def _store_by_hook(b: Builder, value: Value, owner: Value) -> Any:
    return calls.special(b, "__setattr__", owner, b.constant(b.step.value), value)


@instruction("STORE_ATTR")
def _store_by_name(b: Builder, value: Value, owner: Value, name: str = "") -> Value | None:
    guesses, name = owners.guesses(owner), name or b.step.value
    if type(owner) is not Boxed or not all_use(owner, "__setattr__", *PLAIN):
        return None
    if any(owners.has_special(each, "__set__") for each in owners.held(owner, name)):
        return None
    has_dict = any(each.detail or each.cls is types.SimpleNamespace for each in guesses)
    # If the step has run and left no place for the name, the instance has had a dict after all.
    has_run = b.task.runs(b.frame.script)[b.frame.index] > 0
    has_dict |= has_run and all(
        attribute_place(x.cls, sys.intern(name)) == NO_PLACE for x in guesses
    )
    if not has_dict and not b.has_failed("storage"):
        return None
    return _store_by_routine(b, b.name_cache(name, guesses[0].cls), name, owner, value)


@instruction("STORE_ATTR")
def _store_in_any_class(b: Builder, value: Value, owner: Value) -> Value | None:
    """Where the profile has always found that nothing intervenes."""
    has_run = b.task.runs(b.frame.script)[b.frame.index]
    if type(owner) is not Boxed or owner.guesses or not has_run or is_often_computed(b):
        return None
    return _store_by_routine(b, b.name_cache(b.step.value, b.site), b.step.value, owner, value)


@instruction("STORE_ATTR")
def _store_in_class(b: Builder, value: Value, owner: Value) -> Value | None:
    """A number over another, as for a counter, touches nothing that code assumes of the class."""
    name = b.step.value
    if type(owner) is not Boxed or not containers.is_a(owner, type) or name.startswith("__"):
        return None
    if not number_guess(value) or not all_use(owner, "__setattr__", type):
        return None
    operands = owner.pointer, b.object(sys.intern(name)), *boxing.lend(b, value)
    containers.change(b, "store_in_class", *operands, writes=named(name) | TABLES, frees=True)
    return NULL


def _store_by_routine(b: Builder, cache: Op, name: str, owner: Value, value: Value) -> Value:
    operands = cache, *boxing.lend(b, owner, value)
    references.before_freeing(b)
    stored = b.call(
        "store_attribute", "i64", b.run, *operands, writes=named(name) | TABLES | NAMESPACES
    )
    b.succeeded(stored, "lookup")
    return NULL


@instruction("DELETE_ATTR")
def _delete(b: Builder, owner: Value) -> Value | None:
    name, guesses = b.step.value, owners.guesses(owner)
    if type(owner) is Virtual and owner.kind == "instance" and name in owner.detail.names:
        if classes.place_of(b, owner.detail.cls, name, "__delattr__") in (NO_PLACE, ELSEWHERE):
            return None
        items, index = list(owner.items), owner.detail.names.index(name)
        del items[index]
        boxing.replace(b, owner, Virtual("instance", *items, detail=owner.detail.without(index)))
        return NULL
    if type(owner) is not Boxed or not all(calls.is_plain_class(each.cls) for each in guesses):
        return None
    if not all_use(owner, "__delattr__", object):
        return None
    operands = b.name_cache(name, b.site), owner.pointer
    references.before_freeing(b)
    b.anchor()
    memory = named(name) | TABLES
    b.succeeded(b.call("delete_attribute", "i64", b.run, *operands, writes=memory), "lookup")
    return NULL


@function(object.__setattr__)
def _set_attribute(b: Builder, owner: Value, name: Value, value: Value, /) -> Value | None:
    """As a frozen dataclass does."""
    is_plain = all(calls.is_plain_class(each.cls) for each in owners.guesses(owner))
    if not (text := text_of(name)) or not is_plain:
        return None
    return _store(b, owner, text, value, "__getattribute__") and b.constant(None)


@function(setattr)
def _set_by_builtin(b: Builder, owner: Value, name: Value, value: Value, /) -> Value | None:
    if not (text := text_of(name)):
        return None
    stored = b.attempt(_store, b, owner, text, value, "__setattr__")
    return (stored or _store_by_name(b, value, owner, text)) and b.constant(None)


@function(setattr)
def _set_by_any_name(b: Builder, owner: Value, name: Value, value: Value, /) -> Value | None:
    is_plain = all_use(owner, "__setattr__", *PLAIN) and containers.is_exactly(name, str)
    if text_of(name) or not is_plain:
        return None
    operands = boxing.lend(b, owner, name, value)
    references.before_freeing(b)
    b.succeeded(b.call("set_attribute", "i64", b.run, *operands, writes=NAMES | TABLES), "lookup")
    return b.constant(None)
