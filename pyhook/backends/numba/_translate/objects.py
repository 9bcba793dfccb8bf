"""Attributes, items and methods of modules, classes, dicts and plain objects outside the call."""

from __future__ import annotations

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._scope import ABSENT
from . import helpers, words
from .emitter import Emitter
from .helpers import read_outside
from .words import Value

_PLAIN_LOOKUPS = tuple(
    f"{name}.__getattribute__" for name in ("object", "tuple", "SimpleNamespace")
)


def refuse(e: Emitter, value: Value, use: str) -> Refusal:
    if isinstance(value.kind, k.Outside):
        return Refusal(f"{use} {e.program.scope.places[value.kind.path].label} cannot be compiled")
    return Refusal(f"{use} a {k.describe(value.kind)} cannot be compiled")


def _role(kind: k.Kind) -> str:
    return kind.role if isinstance(kind, k.Outside) else "data"


def _class_of(e: Emitter, instance: Value) -> Value:
    return read_outside(e, (*instance.kind.path, ("type", None)))


def attribute(e: Emitter, owner: Value, name: str) -> Value:
    kind = owner.kind
    if kind.role == "module":
        return read_outside(e, (*kind.path, ("own", name)))
    if kind.role == "class" and kind.name == "plain" and not hasattr(type, name):
        return _class_attribute(e, owner, name, None)
    if kind.role != "object":
        raise refuse(e, owner, f"reading .{name} of")
    read, cls = e.program.scope.read, _class_of(e, owner)
    lookup = read((*cls.kind.path, ("class", "__getattribute__")))
    if not isinstance(lookup, k.Outside) or lookup.name not in _PLAIN_LOOKUPS:
        raise refuse(e, owner, "the __getattribute__ of")
    role = _role(read((*cls.kind.path, ("class", name))))
    if role == "field":
        return read_outside(e, (*kind.path, ("field", name)))
    own = (*kind.path, ("own", name))
    cannot_override = role in ("absent", "data", "function", "staticmethod", "classmethod")
    if cannot_override and (read(own) != ABSENT or role == "absent"):
        return read_outside(e, own)
    return _class_attribute(e, cls, name, owner)


def _class_attribute(e: Emitter, cls: Value, name: str, instance: Value | None) -> Value:
    found = read_outside(e, (*cls.kind.path, ("class", name)))
    role = _role(found.kind)
    if role in ("data", "dict") or (role == "function" and instance is None):
        return found
    if role == "function" and instance is not None:
        return words.group("bound method", (found, instance))
    if role in ("staticmethod", "classmethod", "property"):
        inner = read_outside(e, (*found.kind.path, ("field", found.kind.name)))
        if role == "staticmethod":
            return inner
        if _role(inner.kind) == "function" and role == "classmethod":
            return words.group("bound method", (inner, cls))
        if _role(inner.kind) == "function" and instance is not None:
            return helpers.call(e, inner, [instance], {})
    raise refuse(e, cls, f"reading .{name} of")


def special_method(e: Emitter, instance: Value, name: str) -> Value:
    """The Python function that an operator calls, with the object bound."""
    if instance.kind.role == "object":
        found = e.program.scope.read((*_class_of(e, instance).kind.path, ("class", name)))
        if _role(found) == "function":
            return Value(found)
    raise refuse(e, instance, f"{name} of")


def get_item(e: Emitter, owner: Value, index: Value) -> Value:
    if owner.kind.role != "dict":
        return helpers.call(e, special_method(e, owner, "__getitem__"), [owner, index], {})
    if isinstance(index.kind, k.Constant) and type(index.kind.value) is str:
        return read_outside(e, (*owner.kind.path, ("item", index.kind.value)))
    if index.kind == k.INT and index.known is not None:
        return read_outside(e, (*owner.kind.path, ("item", index.known)))
    raise refuse(e, owner, "looking up a key that varies in")


def set_item(e: Emitter, owner: Value, index: Value, value: Value) -> Value:
    helpers.call(e, special_method(e, owner, "__setitem__"), [owner, index, value], {})
    return words.NONE
