"""What compiled code assumes of classes. One check covers all that it assumes of one class.

The run-time tests the facts again whenever the class has changed, so only a change that touches
one of them is an exit.
"""

from __future__ import annotations

import sys
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from .._runtime import OFFSETS, attribute_place
from ..ir.graph import STRUCTURE
from .builder import Builder, Unsupported
from .guesses import is_mutable

NO_PLACE, ELSEWHERE = OFFSETS["place.none"], OFFSETS["place.elsewhere"]
MOST_CHANGES = 2
PLAIN_BASES = object, list, dict, tuple, set, frozenset, str, int, float, BaseException


def _assume(b: Builder, cls: type, name: str, held: Any, place: Any, after: Any = None) -> None:
    """src/native/objects.cpp says what a fact is."""
    task = b.task
    if not is_mutable(cls):
        return
    if task.feedback.changes[id(cls)] > MOST_CHANGES:
        raise Unsupported
    if id(cls) not in task.facts:
        facts: list[Any] = []
        record = task.table.add(
            ("class", id(cls)), (cls, facts), id(cls), id(facts), -1, 0, id(cls)
        )
        task.facts[id(cls)] = facts, record
    facts, record = task.facts[id(cls)]
    fact = sys.intern(name), held, place, after
    if not any(each[0] is fact[0] and all(map(_is, each, fact)) for each in facts):
        facts.append(fact)
    if ("class", record) not in b.state.memo:
        check = b.emit("class_holds", "void", b.leaf("table", "ptr", record), reads=STRUCTURE)
        b.remember(("class", record), b.exiting(check, "class"))


def _is(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) is int and one == other)


def _held(found: Any) -> Any:
    if found is NotImplemented or found is Ellipsis:
        raise Unsupported
    return NotImplemented if found is MISSING else found


def lookup(b: Builder, cls: type, name: str) -> Any:
    """What the class holds, or MISSING. The code relies on that from here on."""
    found = class_lookup(cls, name)
    _assume(b, cls, name, _held(found), None)
    return found


def _order(cls: type) -> tuple[type, ...]:
    order: tuple[type, ...] | None = type.__dict__["__mro__"].__get__(cls)
    if order is None:  # Its metaclass is still working it out.
        raise Unsupported
    return order


def find_after(cls: type, after: type, name: str) -> Any:
    order = _order(cls)
    start = next((i for i, each in enumerate(order) if each is after), len(order)) + 1
    spaces = (type.__dict__["__dict__"].__get__(each) for each in order[start:])
    return next((each[name] for each in spaces if name in each), MISSING)


def lookup_after(b: Builder, cls: type, after: type, name: str) -> Any:
    """As `lookup`, for `super`."""
    found = find_after(cls, after, name)
    _assume(b, cls, name, _held(found), None, after)
    return found


def derives(cls: type, base: object) -> bool:
    """Unlike `issubclass`, this asks no metaclass."""
    return any(each is base for each in _order(cls))


def is_subclass(b: Builder, cls: type, base: type) -> bool:
    """The code relies on the answer, since `object.__init__` follows each base but itself."""
    lookup_after(b, cls, base, "__init__")
    return derives(cls, base)


def has_no_own_attributes(cls: type) -> bool:
    """Whether its instances have no dict, and find what the class holds in the usual way."""
    return attribute_place(cls, "") == NO_PLACE and not cls.__dictoffset__


def is_plain_lookup(cls: type) -> bool:
    """Whether its `__getattribute__` is `object`'s, or a builtin base's name for the same."""
    found = class_lookup(cls, "__getattribute__")
    bases = (each for each in PLAIN_BASES if derives(cls, each))
    return any(found is class_lookup(each, "__getattribute__") for each in bases)


def _has_same(cls: type, base: type, name: str) -> bool:
    if base is object and name == "__getattribute__":
        return is_plain_lookup(cls)
    return class_lookup(cls, name) is class_lookup(base, name)


def inherits(b: Builder, cls: type, base: type, *names: str) -> bool:
    """Whether the class has just what this builtin has under these names."""
    is_same = all(_has_same(cls, base, name) for name in names)
    for name in names if is_same else ():
        lookup(b, cls, name)
    return is_same


def place_of(b: Builder, cls: type, name: str, access: str = "__getattribute__") -> int:
    """Where an instance keeps the attribute, as src/cpython/instances.h has it."""
    name = sys.intern(name)
    place, shared = attribute_place(cls, name), class_lookup(cls, name)
    if place == ELSEWHERE or not is_mutable(cls) or is_mutable(type(shared)):
        return ELSEWHERE
    base = BaseException if derives(cls, BaseException) else object
    if class_lookup(cls, access) is not class_lookup(base, access):
        return ELSEWHERE
    lookup(b, cls, access)
    _assume(b, cls, name, Ellipsis, place)
    return place
