"""Exceptions as objects: making those of the program's classes, and their `args`."""

from __future__ import annotations

from ..ir.graph import FRAMES
from ..specialise import boxing, classes, references
from ..specialise.builder import Builder, class_guess
from ..specialise.guesses import Guess
from ..specialise.registry import function, instruction
from ..specialise.values import NULL, Boxed, Value, Virtual, has_iterator
from . import containers, derived, slots

# Making one of these runs no Python, whatever its arguments.
PLAIN = (
    BaseException, Exception, ArithmeticError, AssertionError, AttributeError, EOFError, IndexError,
    KeyError, LookupError, NotImplementedError, OverflowError, RuntimeError, StopIteration,
    TypeError, ValueError, ZeroDivisionError,
)  # fmt: skip
_WITH_MORE_FIELDS = AttributeError, StopIteration


def allocate(b: Builder, cls: type, given: list[Value]) -> tuple[Value, list[Value]]:
    """As `__new__` does. Also gives the arguments, which are real objects from here on."""
    given = boxing.storable(b, *given)
    (arguments,) = boxing.lend(b, Virtual("tuple", *given))
    made = b.present(
        b.call("new_error", "ptr", b.run, b.object(cls), arguments, writes=FRAMES), "memory"
    )
    return Boxed(references.adopt(b, made), (Guess(cls, True),), is_safe=True), given


def initialise(b: Builder, base: type, error: Value, given: list[Value]) -> Value | None:
    if base in _WITH_MORE_FIELDS or any(map(has_iterator, given)):
        return None
    return _set_arguments(b, Virtual("tuple", *given), error, base)


def _set_arguments(b: Builder, arguments: Value, error: Value, base: type = BaseException) -> Value:
    pointer = derived.pointer_to(b, error, base)
    slots.store(b, b.offset(pointer, "error.args"), arguments, FRAMES, FRAMES)
    return b.constant(None)


@function(*(each.__init__ for each in PLAIN))
def _initialise(b: Builder, error: Value, /, *given: Value) -> Value | None:
    return initialise(b, b.callee.__objclass__, error, list(given))


@instruction("STORE_ATTR")
def _store_arguments(b: Builder, value: Value, error: Value) -> Value | None:
    if b.step.value != "args" or not containers.is_a(error, BaseException):
        return None
    cls = class_guess(error)
    if cls is None or not classes.inherits(b, cls, BaseException, "args", "__setattr__"):
        return None
    if type(value) is Boxed:
        containers.exact_pointer_to(b, value, tuple)
    return _set_arguments(b, value, error) and NULL if class_guess(value) is tuple else None
