"""Turns SOT's trackers into expression nodes, and guards what a path passes through.

SOT checks only the end of a path such as `self.block.forward.__code__`, on every call. Here the
layers, modules, classes and functions on the way are pinned by identity. That closes SOT's gaps,
and makes all that hangs from them state, which a hit does not walk.
"""

from __future__ import annotations

import builtins
from collections import OrderedDict
from dataclasses import dataclass
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import paddle

from pyhook import guards as g
from pyhook.guards import _lookups as raw

from ._sot import Variable, program_translator
from ._sot import tracker as trackers

if TYPE_CHECKING:
    from collections.abc import Hashable

    from pyhook import Frame

Where = tuple[str, int] | None

CONTAINERS = (list, tuple, dict, OrderedDict)
_ALWAYS_PINNED = (paddle.nn.Layer, ModuleType, type, CodeType)


class UnknownPathError(Exception):
    """A tracker that no expression node stands for."""


@dataclass(frozen=True)
class Place:
    """A value that the frame can reach, and how."""

    expr: g.ExprNodeBase
    value: Any
    label: str
    key: Hashable  # equal for the same path
    state: bool  # whether it is the same from call to call, unless the program changes it
    pinned: bool = False
    method: tuple[Place, Place] | None = None  # function and receiver


class Paths:
    """The places of one frame, and the chain of guard nodes that is being built for it."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.nodes: list[g.GuardNodeBase] = []
        self.where: Where = None
        self.places: dict[Hashable, Place] = {}
        self.tensors: list[Place] = []  # those that are guarded
        self._done: set[tuple[Hashable, Hashable]] = set()

    def first_time(self, place: Place, purpose: Hashable) -> bool:
        first = (place.key, purpose) not in self._done
        self._done.add((place.key, purpose))
        return first

    def require(self, guard: g.GuardBase, expr: g.ExprNodeBase) -> None:
        self.nodes.append(g.GuardNode(guard, [expr], where=self.where))

    def require_type(self, place: Place) -> None:
        if self.first_time(place, "type"):
            self.require(g.TypeMatchGuard(type(place.value)), place.expr)

    def require_structure(self, place: Place) -> None:
        """The type of a container, and its length or its keys in order."""
        self.require_type(place)
        if isinstance(place.value, CONTAINERS) and self.first_time(place, "structure"):
            if isinstance(place.value, dict):
                self.require(raw.KeysGuard(place.value), place.expr)
            else:
                self.require(g.LengthMatchGuard(len(place.value)), place.expr)

    def require_aliasing(self, left: Place, right: Place) -> None:
        """That two places go on holding one object, or two, as they do now."""
        if left.key == right.key or not self.first_time(left, ("is", right.key)):
            return
        if isinstance(left.value, _ALWAYS_PINNED) and isinstance(right.value, _ALWAYS_PINNED):
            return
        if left.state and right.state:
            self.pin(left)
            self.pin(right)
        else:
            same = g.ValueMatchGuard(left.value is right.value)
            self.require(same, g.BinaryExprNode(left.expr, right.expr, "is"))

    def pin(self, place: Place) -> Place:
        """Guard by identity. All paths to one pinned object continue from the same place."""
        if place.pinned:
            return place
        if self.first_time(place, "identity"):
            self.require(g.IdMatchGuard(place.value), place.expr)
        return self.known(place.value, place.label)

    def known(self, value: object, label: str) -> Place:
        """The place of an object that other guards already fix."""
        key = id(value)
        if key not in self.places:
            expr = raw.ObjectExpr(value, label)
            self.places[key] = Place(expr, value, label, key, state=True, pinned=True)
        return self.places[key]

    def of(self, variable: Variable) -> Place:
        tracker, frame = variable.tracker, self.frame
        expr: g.ExprNodeBase
        match tracker:
            case trackers.LocalTracker(name=name):
                return self.local(name)
            case trackers.GlobalTracker(name=name):
                expr, value = g.GlobalVarExprNode(name), frame.f_globals[name]
                return self._reach(Place(expr, value, name, ("global", name), state=True))
            case trackers.BuiltinTracker(name=name):
                return self.attribute(self.known(builtins, "builtins"), name)
            case trackers.ConstTracker(value=type() | FunctionType() | ModuleType() as value):
                return self.known(value, value.__name__)
            case trackers.ConstTracker(value=value):
                return self._constant(value)
            case trackers.GetAttrTracker():
                return self.attribute(self.of(tracker.obj), tracker.attr)
            case trackers.GetItemTracker():
                return self.item(self.of(tracker.container), tracker.key)
            case trackers.FunctionGlobalTracker(name=name):
                owner = self.function(self.of(tracker.fn))
                expr, value = raw.GlobalOfExpr(owner.expr, name), owner.value.__globals__[name]
                return self._step(owner, expr, value, f".__globals__[{name!r}]")
            case trackers.FunctionClosureTracker(idx=index):
                owner = self.function(self.of(tracker.fn))
                value = owner.value.__closure__[index].cell_contents
                expr = raw.CellExpr(owner.expr, index)
                return self._step(owner, expr, value, f".__closure__[{index}].cell_contents")
        raise UnknownPathError(type(tracker).__name__)

    def local(self, name: str) -> Place:
        expr, value = g.LocalVarExprNode(name), self.frame.f_locals[name]
        return self._reach(Place(expr, value, name, name, state=False))

    def function(self, place: Place) -> Place:
        """The function that SOT simulates for what a place holds."""
        if place.method is not None:
            return self.function(place.method[0])
        if isinstance(place.value, program_translator.StaticFunction):
            return self.attribute(place, "_dygraph_function")
        if isinstance(place.value, MethodType):
            return self.attribute(place, "__func__")
        return place

    def class_of(self, place: Place) -> Place:
        self.require_type(place)
        return self.known(type(place.value), type(place.value).__qualname__)

    def class_attribute(self, place: Place, name: str) -> Place:
        return self.in_class(self.class_of(place), name)

    def in_class(self, owner: Place, name: str) -> Place:
        value = raw.class_lookup(owner.value, name)
        expr, label = raw.ClassLookupExpr(owner.expr, name), f"{owner.label}.{name}"
        return self._reach(Place(expr, value, label, (owner.key, "class", name), state=True))

    def own_attribute(self, place: Place, name: str) -> Place:
        value = raw.own_attribute(place.value, name)
        return self._step(place, raw.OwnAttributeExpr(place.expr, name), value, f".{name}")

    def attribute(self, place: Place, name: str) -> Place:
        value = place.value
        if place.method is not None and name in ("__func__", "__self__"):
            return place.method[name == "__self__"]
        if name in ("__code__", "__defaults__", "__kwdefaults__"):
            place = self.function(place)
            value = place.value
        elif name == "__class__" and value.__class__ is type(value):
            return self.class_of(place)
        elif _is_plain_method(value, name):
            function = self.class_attribute(place, name)
            if self.first_time(place, ("lacks", name)):
                self.require(g.IdMatchGuard(raw.MISSING), raw.OwnAttributeExpr(place.expr, name))
            expr, label = g.AttributeExprNode(place.expr, name), f"{place.label}.{name}"
            bound = MethodType(function.value, value)
            return Place(
                expr, bound, label, (place.key, name), place.state, method=(function, place)
            )
        self.require_type(place)
        known = self.places.get((place.key, f".{name}"))  # a property runs only once
        found = getattr(value, name) if known is None else known.value
        return self._step(place, g.AttributeExprNode(place.expr, name), found, f".{name}")

    def item(self, place: Place, key: object) -> Place:
        if isinstance(place.value, paddle.nn.Layer) and isinstance(key, slice):
            # Each slice of a container layer is a new layer, made from the same sublayers.
            sublayers = self.attribute(place, "_sub_layers")
            for name in sublayers.value:
                self.item(sublayers, name)
            self.require_structure(sublayers)
            return self._constant(place.value[key])
        self.require_type(place)
        expr = g.ItemExprNode(place.expr, g.ConstantExprNode(key))
        return self._step(place, expr, place.value[key], f"[{key!r}]")

    def _constant(self, value: object) -> Place:
        expr, key = g.ConstantExprNode(value), id(value)
        label = expr.label = f"<{type(value).__name__}>"
        return self.places.setdefault(key, Place(expr, value, label, key, True, pinned=True))

    def _step(self, parent: Place, expr: g.ExprNodeBase, value: object, suffix: str) -> Place:
        label, key = parent.label + suffix, (parent.key, suffix)
        return self._reach(Place(expr, value, label, key, parent.state))

    def _reach(self, place: Place) -> Place:
        place = self.places.setdefault(place.key, place)
        # A function that comes with the arguments may be a new closure on every call.
        if isinstance(place.value, _ALWAYS_PINNED) or (place.state and _is_function(place.value)):
            return self.pin(place)
        return place


def _is_function(value: object) -> bool:
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType)  # else a bound method, made on each read
    return isinstance(value, FunctionType)


def _is_plain_method(owner: object, name: str) -> bool:
    return (
        isinstance(raw.class_lookup(type(owner), name), FunctionType)
        and raw.class_lookup(type(owner), "__getattribute__") is object.__getattribute__
        and raw.own_attribute(owner, name) is raw.MISSING
    )
