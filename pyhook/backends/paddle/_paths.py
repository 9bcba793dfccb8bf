"""Turns SOT's trackers into places, and guards what a path passes through.

SOT checks only the end of a path such as `self.block.forward.__code__`, on every call. Here the
layers, modules, classes and functions on the way are pinned by identity. That closes SOT's gaps,
and spares a hit from reading again what they hold.
"""

import builtins
from collections import OrderedDict
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import paddle

from pyhook import Frame
from pyhook import guards as g
from pyhook.backends.paddle._sot import Variable, program_translator, trackers
from pyhook.compiler import GuardBuilder, KeysGuard, Place

Where = tuple[str, int] | None

CONTAINERS = (list, tuple, dict, OrderedDict)
_ALWAYS_PINNED = (paddle.nn.Layer, ModuleType, type, CodeType)


class UnknownPathError(Exception):
    """A tracker that no place stands for."""


class Paths(GuardBuilder):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        self.frame = frame
        self.places: dict[Place, None] = {}  # all that were reached, in order
        self.tensors: list[Place] = []  # those that are guarded
        self._methods: dict[Place, tuple[Place, Place]] = {}  # each one's function and receiver

    def require_structure(self, place: Place) -> None:
        """A container's length, or its keys in order."""
        if isinstance(place.value, CONTAINERS) and place.first_time("structure"):
            if isinstance(place.value, dict):
                self.require(KeysGuard(place.value), place)
            else:
                self.require(g.LengthMatchGuard(len(place.value)), place)

    def require_aliasing(self, left: Place, right: Place) -> None:
        """That two places go on holding one object, or two, as they do now."""
        if left is right or not left.first_time(("is", right)):
            return
        if (left.pinned and right.pinned) or (_is_state(left) and _is_state(right)):
            self.pin(left)
            self.pin(right)
        else:
            same = g.ValueMatchGuard(left.value is right.value)
            self.require(same, g.BinaryExprNode(left.expr, right.expr, "is"))

    def of(self, variable: Variable) -> Place:
        tracker = variable.tracker
        match tracker:
            case trackers.GlobalTracker(name=name) if name in self.frame.f_locals:
                return self.step(self.function, "global", name)  # An inner function reads it.
            case trackers.LocalTracker(name=name) | trackers.GlobalTracker(name=name):
                return self._reach(self.variable(name))
            case trackers.BuiltinTracker(name=name):
                return self.read(self.constant(builtins), name)
            case trackers.ConstTracker(value=type() | FunctionType() | ModuleType() as value):
                return self._reach(self.constant(value))
            case trackers.ConstTracker(value=value):
                return self._kept_alive(value)
            case trackers.GetAttrTracker():
                return self.read(self.of(tracker.obj), tracker.attr)
            case trackers.GetItemTracker():
                return self.item(self.of(tracker.container), tracker.key)
            case trackers.FunctionGlobalTracker(name=name):
                return self.step(self.function_in(self.of(tracker.fn)), "global", name)
            case trackers.FunctionClosureTracker(idx=index):
                owner = self.function_in(self.of(tracker.fn))
                return self.step(owner, "cell", owner.value.__code__.co_freevars[index])
        raise UnknownPathError(type(tracker).__name__)

    def step(self, place: Place, kind: Any, key: object) -> Place:
        return self._reach(self.follow(place, kind, key))

    def function_in(self, place: Place) -> Place:
        """The function that SOT simulates for what a place holds."""
        if place in self._methods:
            return self._methods[place][0]
        if isinstance(place.value, program_translator.StaticFunction):
            return self.read(place, "_dygraph_function")
        return self.read(place, "__func__") if isinstance(place.value, MethodType) else place

    def read(self, place: Place, name: str) -> Place:
        """An attribute, as SOT reads it."""
        if place in self._methods and name in ("__func__", "__self__"):
            return self._methods[place][name == "__self__"]
        if name in ("__code__", "__defaults__", "__kwdefaults__"):
            place = self.function_in(place)
        elif name == "__class__" and place.value.__class__ is type(place.value):
            return self.constant(type(place.value))
        found = self.attribute(place, name)
        if found is not None and found.kind == "value":
            return self._reach(found.place)
        if found is None or found.kind != "method" or type(found.place.value) is not FunctionType:
            return self.step(place, "field", name)
        bound = place.at("field", name)  # Each read makes a new one, so its parts are guarded.
        bound.value = MethodType(found.place.value, place.value)
        self._methods[bound] = self.pin(found.place), place
        return bound

    def item(self, place: Place, key: object) -> Place:
        if isinstance(place.value, paddle.nn.Layer) and isinstance(key, slice):
            # Each slice of a container layer is a new layer, made from the same sublayers.
            sublayers = self.read(place, "_sub_layers")
            for name in sublayers.value:
                self.item(sublayers, name)
            self.require_structure(sublayers)
            return self._kept_alive(place.value[key])
        return self.step(place, "item", key)

    def _kept_alive(self, value: object) -> Place:
        place = self.constant(value)
        if type(value).__weakrefoffset__ and place.first_time("kept"):
            self.nodes.append(keeping_alive(value, place.label))
        return self._reach(place)

    def _reach(self, place: Place) -> Place:
        self.places[place] = None
        # A function that comes with the arguments may be a new closure on every call.
        is_fixed = _is_state(place) and _is_function(place.value)
        return self.pin(place) if is_fixed or isinstance(place.value, _ALWAYS_PINNED) else place


def keeping_alive(value: object, label: str) -> g.GuardNode:
    """An entry owns its guards, and the collector sees into those. This one costs a hit nothing."""
    return g.GuardNode(g.TypeMatchGuard(type(value)), [g.ExternVarExprNode(label, value)])


def _is_state(place: Place) -> bool:
    """Whether it is the same from call to call, unless the program changes it."""
    return place.is_state and (place.pinned or place.path[0].kind != "cell")


def _is_function(value: object) -> bool:
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType)  # Any other is bound anew on each read.
    return isinstance(value, FunctionType)
