"""Sites that see too many classes to name them, which all inherit what the site needs.

Compiled code looks that up in each object's class, and checks that it is the expected one.
"""

from __future__ import annotations

from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

from pyhook.compiler import MISSING, class_lookup, unwrap

from ..ir.graph import STRUCTURE, Op, named
from ..specialise import classes
from ..specialise.builder import Builder, Unsupported
from ..specialise.guesses import is_mutable
from ..specialise.splitting import MAX_OPTIONS
from ..specialise.values import Boxed, Value
from . import owners

BUILTIN_METHODS = MethodDescriptorType, WrapperDescriptorType
_PLAIN_LOOKUPS = {id(class_lookup(each, "__getattribute__")) for each in classes.PLAIN_BASES}


def classes_of(owner: Value) -> list[type]:
    """Some of those that it has had. Empty unless they are many, and written in Python."""
    if type(owner) is not Boxed:
        return []
    found = [x.cls for x in owner.guesses or owner.samples if x.cls is not type(None)]
    return found if len(found) > MAX_OPTIONS and all(map(is_mutable, found)) else []


def expected(owner: Value, name: str) -> Any:
    """What all of those hold under the name, or MISSING."""
    held = [class_lookup(each, name) for each in classes_of(owner)]
    if not owners.are_one(held):
        raise Unsupported
    return held[0]


def _require(b: Builder, found: Op, held: Any) -> Any:
    wanted = b.const(0, "ptr") if held is MISSING else b.object(held)
    b.check(b.binary("icmp eq", found, wanted), "override")
    return held


def lookup(b: Builder, owner: Value, name: str) -> Any:
    """As `expected`, after a check."""
    held = expected(owner, name)
    assert type(owner) is Boxed
    operands = b.name_cache(name, b.site), b.type_of(owner.pointer, True)
    return _require(b, b.call("held_by_class", "ptr", *operands, reads=STRUCTURE), held)


def special_method(b: Builder, owner: Value, name: str) -> Value:
    if type(unwrap(expected(owner, name))) is not FunctionType:
        raise Unsupported
    return b.constant(lookup(b, owner, name))


def _descriptor(b: Builder, owner: Boxed, name: str) -> Op:
    operands = b.name_cache(name, b.site), owner.pointer
    return b.call("find_descriptor", "ptr", *operands, reads=STRUCTURE | named(name))


def method(b: Builder, owner: Value, name: str) -> Value | None:
    """The profile says which functions it may be, or which method of a builtin."""
    seen = b.profile()
    if type(owner) is not Boxed or owner.guesses or not seen or not b.profile(1):
        return None
    if len(seen) == 1 and seen[0].cls in BUILTIN_METHODS:
        return b.constant(_require(b, _descriptor(b, owner, name), seen[0].example))
    if any(each.cls is not FunctionType for each in seen):
        return None
    found = b.present(_descriptor(b, owner, name), "override")
    found = b.after(b.check(b.has_class(found, FunctionType), "override"), found)
    b.profiled = seen
    callee, b.profiled = b.boxed(found, (), is_safe=True), ()
    callee.checked = FunctionType
    return callee


def plain_property(b: Builder, owner: Value, name: str) -> property:
    held = expected(owner, name)
    if type(held) is not property or lookup(b, owner, "__getattr__") is not MISSING:
        raise Unsupported
    if id(lookup(b, owner, "__getattribute__")) not in _PLAIN_LOOKUPS:
        raise Unsupported
    assert type(owner) is Boxed
    _require(b, _descriptor(b, owner, name), held)
    return held


def require_instance(b: Builder, instance: Boxed, after: type) -> None:
    """For `super(after, instance)`."""
    operands = instance.pointer, b.object(after)
    is_one = b.call("is_plain_instance", "i64", *operands, reads=STRUCTURE)
    b.check(b.binary("icmp ne", is_one, 0), "override")


def require_subclass(b: Builder, cls: Boxed, after: type) -> None:
    """For `super(after, cls)`."""
    is_one = b.call("is_derived_class", "i64", cls.pointer, b.object(after), reads=STRUCTURE)
    b.check(b.binary("icmp ne", is_one, 0), "override")


def lookup_after(b: Builder, cls: Op, after: type, name: str) -> Any:
    """What `super` finds, where no other class comes between this one and its bases."""
    held = classes.find_after(after, after, name)
    operands = cls, b.object(after), b.object(name)
    return _require(b, b.call("lookup_after", "ptr", *operands, reads=STRUCTURE), held)
