"""What the constructor of a builtin's subclass asks of that builtin."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..ir.graph import Op
from ..specialise import classes
from ..specialise.builder import Builder
from ..specialise.guesses import Guess, is_mutable
from ..specialise.registry import function
from ..specialise.values import Boxed, Value
from . import containers


@function(list.__init__, dict.__init__, set.__init__)
def _initialise_empty(b: Builder, container: Value, /) -> Value:
    base = b.callee.__objclass__
    field = "set.size" if base is set else "object.size"
    size = b.load("i64", containers.pointer_to(b, container, base), field, containers.CONTENTS)
    b.check(b.binary("icmp eq", size, 0), "element")
    return b.constant(None)


def _make(b: Builder, cls: type, items: Iterable[Guess], maker: Any, *operands: Op) -> Value:
    made = containers.make(b, cls, items, "call_builtin", *containers.calling(b, maker, *operands))
    made.guesses[0].detail = bool(cls.__dictoffset__)
    return made


def class_for_new(b: Builder, wanted: Value) -> type | None:
    """The program's class, unless it has a finaliser, since an exit may make an instance again."""
    cls = b.identify(wanted) if type(wanted) is Boxed else None
    if not isinstance(cls, type) or not is_mutable(cls):
        return None
    return cls if classes.inherits(b, cls, object, "__del__") else None


@function(str.__new__)
def _new_string(b: Builder, wanted: Value, text: Value, /) -> Value | None:
    if (cls := class_for_new(b, wanted)) is None:
        return None
    return _make(b, cls, (), str.__new__, b.object(cls), containers.exact_pointer_to(b, text, str))


def construct(b: Builder, cls: type, given: list[Value]) -> Value | None:
    """For a subclass of `str` or `list` that has no constructor of its own."""
    if len(given) != 1 or not issubclass(cls, (str, list)):
        return None
    base = str if issubclass(cls, str) else list
    if not classes.inherits(b, cls, base, "__new__", "__init__", "__del__"):
        return None
    sources = (str,) if base is str else (list, tuple)
    pointer = containers.exact_pointer_to(b, given[0], *sources)
    return _make(b, cls, containers.items_of(given[0]) * (base is list), cls, pointer)
