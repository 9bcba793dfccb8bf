"""What the constructor of a builtin's subclass asks of that builtin."""

from __future__ import annotations

from ..specialise import classes
from ..specialise.builder import Builder
from ..specialise.guesses import is_mutable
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


@function(str.__new__)
def _new_string(b: Builder, wanted: Value, text: Value, /) -> Value | None:
    cls = b.identify(wanted) if type(wanted) is Boxed else None
    if not isinstance(cls, type) or not is_mutable(cls):
        return None
    if not classes.inherits(b, cls, object, "__del__"):  # An exit may make it again.
        return None
    operands = b.object(cls), containers.exact_pointer_to(b, text, str)
    made = containers.make(b, cls, (), "call_builtin", *containers.calling(b, b.callee, *operands))
    made.guesses[0].detail = bool(cls.__dictoffset__)
    return made
