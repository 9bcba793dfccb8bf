"""Instances of a builtin's subclasses, also at sites that see too many of those to name them."""

from __future__ import annotations

import sys

from pyhook.compiler import class_lookup

from ..ir.graph import STRUCTURE, Op
from ..specialise import classes
from ..specialise.builder import Builder, Unsupported
from ..specialise.guesses import Guess, is_mutable
from ..specialise.splitting import MAX_OPTIONS
from ..specialise.values import Boxed, Value
from . import containers

_VERSION_WORDS = 32  # as in `Inheritance` of src/native/instance_checks.cpp


def seen(value: Value) -> list[Guess]:
    """Some of what it has been, but for None."""
    found = (value.guesses or value.samples) if type(value) is Boxed else ()
    return [each for each in found if each.cls is not type(None)]


def has_subclass(value: Value, base: type) -> bool:
    """Whether it has always been one of these, and at times of a class of the program's."""
    found = [each.cls for each in seen(value)]
    return any(map(is_mutable, found)) and all(classes.derives(each, base) for each in found)


def has_many_classes(value: Value) -> bool:
    return len(seen(value)) > MAX_OPTIONS


def pointer_to(b: Builder, value: Value, base: type, *names: str) -> Op:
    """As `containers.pointer_to`. A rule must not rely on the guesses afterwards."""
    if not has_many_classes(value):
        return containers.pointer_to(b, value, base, *names)
    held = ((class_lookup(x.cls, n), class_lookup(base, n)) for x in seen(value) for n in names)
    if not has_subclass(value, base) or any(own is not usual for own, usual in held):
        raise Unsupported
    assert type(value) is Boxed
    names = tuple(map(sys.intern, names))
    words = id(base), id(names), *[0] * _VERSION_WORDS
    record = b.leaf("table", "ptr", b.task.table.add(("inheritance", base, names), names, *words))
    answer = b.call("inherits", "i64", record, b.type_of(value.pointer, True), reads=STRUCTURE)
    return b.after(b.check(b.binary("icmp ne", answer, 0), "override"), value.pointer)
