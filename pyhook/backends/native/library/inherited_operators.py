"""Comparisons and conversions, where a site's many classes share the special method.

A builtin on the left of a comparison is here too, since the other operand's method then decides.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

from pyhook.compiler import class_lookup

from ..frontend import callers, protocols
from ..frontend.protocols import COMPARISONS
from ..ir.graph import STRUCTURE
from ..specialise import classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import is_mutable
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Value, guesses_for, has_iterator
from . import callbacks, calls, containers, inherited, iterators
from .calls import special, within
from .operators import PLAIN_BUILTINS, REFLECTED, exact_class

# Each declines all but its own subclasses, whose methods go first anyway.
_DECLINING = type(None), int, str, bytes, tuple, list


def _held(b: Builder, value: Value, name: str) -> Any:
    """What its one class or its many have, after a check."""
    if inherited.classes_of(value):
        return inherited.lookup(b, value, name)
    if not is_mutable(cls := exact_class(b, value)):
        raise Unsupported
    return classes.lookup(b, cls, name)


def _compare_by(b: Builder, left: Value, right: Value, is_reflected: bool) -> Any:
    """If the method declines, the other operand's is asked."""
    symbol, own = b.step.value, COMPARISONS[b.step.value]
    name, other = (REFLECTED[own], own) if is_reflected else (own, REFLECTED[own])
    operands = (right, left) if is_reflected else (left, right)
    rest = b.constant((symbol, ((f"__{other}__", not is_reflected),)))
    if name == "ne" and _held(b, operands[0], "__ne__") is class_lookup(object, "__ne__"):
        return within(b, protocols.differ, [left, right, rest], special(b, "__eq__", *operands))
    return within(b, protocols.operate, [left, right, rest], special(b, f"__{name}__", *operands))


def _require_no_subclass(b: Builder, right: Value, left: Boxed) -> None:
    """Its reflected method would go first."""
    if type(right) is not Boxed:
        raise Unsupported
    one, other = (b.type_of(each.pointer, True) for each in (left, right))
    derives = b.call("is_instance", "i64", other, one, reads=STRUCTURE)
    b.check(b.any(b.binary("icmp eq", one, other), b.binary("icmp eq", derives, 0)), "override")


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Any:
    if type(left) is not Boxed or not inherited.classes_of(left):
        return None
    if class_guess(right) in PLAIN_BUILTINS:
        exact_class(b, right)
    else:  # A class that is written in C may have another name in an error.
        name = "__eq__" if b.step.value == "!=" else f"__{COMPARISONS[b.step.value]}__"
        if type(_held(b, right, name)) is not FunctionType:
            return None
        _require_no_subclass(b, right, left)
    return _compare_by(b, left, right, is_reflected=False)


@instruction("COMPARE_OP")
def _compare_reflected(b: Builder, left: Value, right: Value) -> Any:
    is_instance = inherited.classes_of(right) or is_mutable(class_guess(right) or object)
    if not is_instance or class_guess(left) not in _DECLINING:
        return None
    exact_class(b, left)
    return _compare_by(b, left, right, is_reflected=True)


@instruction("CONTAINS_OP")
def _is_among(b: Builder, item: Value, source: Value) -> Any:
    """For an item that is compared with things of other classes, as a token is with strings."""
    seen = inherited.classes_of(item) or [each.cls for each in guesses_for(item)]
    has_method = seen and all(type(class_lookup(x, "__eq__")) is FunctionType for x in seen)
    if not has_method or has_iterator(item) or not containers.is_exactly(source, tuple, list):
        return None
    if not all(each.cls in _DECLINING for each in containers.items_of(source)):
        return None
    items = iterators.iterate(b, source)
    return callbacks.enter(b, callers.find_item, items, item, b.constant(bool(b.step.argument)))


@function(hash)
def _hash(b: Builder, value: Value, /) -> Any:
    if not inherited.classes_of(value):
        return None
    return within(b, protocols.hashed, [], special(b, "__hash__", value))


def _converted(b: Builder, builtin: Any, value: Value) -> Any:
    name = f"__{builtin.__name__}__"
    if _held(b, value, name) is class_lookup(object, "__str__"):
        name = "__repr__"
    cls = calls.dispatch(b, b.constant(type), [value], {})
    known = [b.constant(builtin), b.constant(str), cls]
    return cls and within(b, protocols.convert, known, special(b, name, value))


@function(str, repr)
def _convert(b: Builder, value: Value, /) -> Any:
    return _converted(b, b.callee, value)


@instruction("FORMAT", "CONVERT_STR", "CONVERT_REPR")
def _in_text(b: Builder, value: Value, *layout: Value) -> Any:
    is_formatted = b.step.name == "FORMAT"
    if layout or (is_formatted and _held(b, value, "__format__") is not object.__format__):
        return None
    return _converted(b, repr if b.step.name == "CONVERT_REPR" else str, value)
