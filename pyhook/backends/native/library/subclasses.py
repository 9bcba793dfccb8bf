"""What the constructor of a builtin's subclass asks of that builtin."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..ir.graph import ATOMS, FRAMES, LISTS, STRUCTURE, Op
from ..specialise import boxing, classes, references
from ..specialise.builder import Builder
from ..specialise.guesses import Guess, is_mutable
from ..specialise.registry import function
from ..specialise.values import Boxed, Scalar, Value, sole_guess
from . import containers, derived, scans


@function(list.__init__, dict.__init__, set.__init__)
def _initialise_empty(b: Builder, container: Value, /) -> Value:
    base = b.callee.__objclass__
    field = "set.size" if base is set else "object.size"
    size = b.load("i64", derived.pointer_to(b, container, base), field, containers.CONTENTS)
    b.check(b.binary("icmp eq", size, 0), "element")
    return b.constant(None)


@function(list.__init__)
def _fill_list(b: Builder, container: Value, source: Value, /) -> Value | None:
    _initialise_empty(b, container)
    containers.note(container, containers.items_of(source))
    pointer = derived.pointer_to(b, container, list)
    return scans.consume(b, list.__init__, pointer, source, LISTS | ATOMS)


def _make(b: Builder, cls: type, items: Iterable[Guess], maker: Any, *operands: Op) -> Value:
    made = containers.make(b, cls, items, "call_builtin", *containers.calling(b, maker, *operands))
    made.guesses[0].detail = bool(cls.__dictoffset__)
    return made


@function(object)
def _new_mark(b: Builder, /) -> Value:
    return containers.make(b, object, (), "call_builtin", *containers.calling(b, object))


def class_for_new(b: Builder, wanted: Value) -> type | None:
    """The program's class, unless it has a finaliser, since an exit may make an instance again."""
    cls = b.identify(wanted) if type(wanted) is Boxed else None
    if not isinstance(cls, type) or not is_mutable(cls):
        return None
    return cls if classes.inherits(b, cls, object, "__del__") else None


@function(str.__new__, int.__new__, float.__new__)
def _new_from_base(b: Builder, wanted: Value, value: Value, /) -> Value | None:
    new = b.callee
    if (cls := class_for_new(b, wanted)) is None:
        return None
    return _make(b, cls, (), new, b.object(cls), _exactly(b, value, new.__self__))


@function(object.__new__, str.__new__, int.__new__, float.__new__, tuple.__new__)
def _new_of_any_class(b: Builder, wanted: Value, /, *given: Value) -> Value | None:
    """Where a base class makes the instances of several subclasses."""
    new, base = b.callee, b.callee.__self__
    if type(wanted) is not Boxed or sole_guess(wanted) or len(given) != (base is not object):
        return None
    sources = (list, tuple) if base is tuple else (base,)
    operands = [_exactly(b, each, *sources) for each in boxing.storable(b, *given)]
    is_quiet = b.call("is_made_quietly", "i64", wanted.pointer, reads=STRUCTURE)
    b.check(b.binary("icmp ne", is_quiet, 0), "override")
    call = containers.calling(b, new, wanted.pointer, *operands)
    made = b.present(b.call("call_builtin", "ptr", *call, writes=FRAMES), "operands")
    return b.boxed(references.adopt(b, made), (), is_safe=True)


def _exactly(b: Builder, value: Value, *wanted: type) -> Op:
    if type(value) is Scalar and value.type.cls in wanted:
        return boxing.lend(b, value)[0]
    return containers.exact_pointer_to(b, value, *wanted)


def construct(b: Builder, cls: type, given: list[Value]) -> Value | None:
    """For a subclass of `str`, `int`, `float`, `list` or `tuple` with no constructor of its own."""
    base = next((each for each in (str, int, float, list, tuple) if issubclass(cls, each)), None)
    if len(given) != 1 or base is None:
        return None
    if not classes.inherits(b, cls, base, "__new__", "__init__", "__del__"):
        return None
    has_items = base in (list, tuple)
    pointer = _exactly(b, given[0], *((list, tuple) if has_items else (base,)))
    return _make(b, cls, containers.items_of(given[0]) * has_items, cls, pointer)
