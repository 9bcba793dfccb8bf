"""Reads outside state place by place, for a back end that decides itself what to compile in."""

import types
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

from pyhook import guards as g
from pyhook._call import Call
from pyhook._state import attributes, functions
from pyhook._state.builder import GuardBuilder
from pyhook._state.effects import Effect
from pyhook._state.objects import is_a
from pyhook._state.paths import Place, Step, StepKind, Where
from pyhook._state.traits import KnownTypes
from pyhook.guards._lookups import MISSING, CellExpr, DictLookupExpr, FunctionExpr, GlobalOfExpr

_MAX_READS = 1_000_000
_COVER_TYPE = (g.ValueMatchGuard, g.TensorMatchGuard)


class Attribute(NamedTuple):
    """The outcome of reading an attribute. For all kinds but "value", `place` holds a function."""

    kind: Literal["value", "method", "classmethod", "property"]
    place: Place


def _is_hashable(key: object) -> bool:
    return all(map(_is_hashable, key)) if type(key) is tuple else isinstance(key, Hashable)


class _TypesOnly(GuardBuilder):
    """Guards what a lookup finds in classes as inference does, and all else by its type alone."""

    def __init__(self, where: Where) -> None:
        super().__init__(KnownTypes(()), _MAX_READS, where)
        self.is_computed = False
        self._type_guards: dict[object, int] = {}  # their indices, by expression

    def require(self, guard: Any, expr: Any) -> None:
        """A guard that covers the type takes the place of the type's own, to spare hits a check."""
        if type(guard) is g.TypeMatchGuard and expr in self._type_guards:
            return
        super().require(guard, expr)
        if type(guard) is g.TypeMatchGuard:
            self._type_guards[expr] = len(self.nodes) - 1
        elif isinstance(guard, _COVER_TYPE) and self._type_guards.get(expr, -1) >= 0:
            self.nodes[self._type_guards[expr]] = self.nodes[-1]
            self._type_guards[expr] = -1
            del self.nodes[-1]

    def report(self, effect: Effect) -> None:
        self.is_computed = True

    def track(self, value: Any, place: Place) -> None:
        if place.path[-1].kind == "class attribute" or value is MISSING:
            super().track(value, place)
        elif not place.is_read:
            place.is_read, place.value, place.where = True, value, self.where
            self.guard_value(value, place)

    def guard_value(self, value: object, place: Place) -> None:
        self.require(g.TypeMatchGuard(type(value)), place.expr)


class StateReader:
    """Each place that it gives is guarded on its way, and on its value's type or absence."""

    def __init__(self, call: Call) -> None:
        self._start = call.code.co_filename, call.code.co_firstlineno
        self._builder = _TypesOnly(self._start)
        self._scope = functions.Scope(self._builder, call.function, is_root=True)
        self._code = call.code
        self._parameters = call.parameters()
        self._arguments = {name: functions.parameter_place(name) for name in self._parameters}
        self.nodes: list[g.GuardNodeBase] = self._builder.nodes
        self.function = Place(FunctionExpr(), call.code.co_name, Step("object", call.function))
        self.function.value = call.function

    @property
    def where(self) -> Where | None:
        """The file and line that further guards are reported at."""
        return self._builder.where

    @where.setter
    def where(self, where: Where | None) -> None:
        self._builder.where = where or self._start

    def variable(self, name: str) -> Place:
        """A parameter, free variable, global or builtin, as the function resolves the name."""
        if name in self._arguments:
            self._builder.track(self._parameters[name], self._arguments[name])
            return self._arguments[name]
        if name in self._code.co_freevars:
            self._scope.read_cell(self._builder, self._code.co_freevars.index(name))
            return self._scope.places[Step("cell", name)]
        self._scope.read_global(self._builder, name)
        return self._scope.places[Step("global", name)]

    def constant(self, value: object, label: str | None = None) -> Place:
        """The place of an object that other guards already fix, such as a guarded value's class."""
        place = self._builder.track_constant(value, label)
        self._builder.pin(place)
        return place

    def pin(self, place: Place) -> Place:
        """Guards by identity. All paths to one pinned object go on from the place that it gives."""
        self._builder.pin(place)
        return self.constant(place.value, place.label)

    def require(self, guard: g.GuardBase, on: Place | g.ExprNodeBase) -> None:
        self._builder.require(guard, on.expr if isinstance(on, Place) else on)

    def follow(self, owner: Place, kind: StepKind, key: Any) -> Place:
        """Takes one step. A "field", or an item of another container than a dict, may run code."""
        if kind == "class attribute":
            owner = self.pin(owner)
        if kind == "item" and not _is_hashable(key):  # A slice is not, before Python 3.12.
            item = g.ItemExprNode(owner.expr, g.ConstantExprNode(key))
            part = owner.at("computed", repr(key), item, f"{owner.label}[{key!r}]")
            self._builder.track(owner.value[key], part)
            return part
        place = owner.children.get((kind, key))
        if place is not None and place.is_read:
            return place
        holder, label = owner.value, None
        expr: g.ExprNodeBase | None = None
        value = Step(kind, key).read(holder)
        if kind == "field":
            value = getattr(holder, key)
        elif kind == "item" and type(holder) in (dict, OrderedDict):
            expr = DictLookupExpr(owner.expr, g.ConstantExprNode(key))
        elif kind == "item":
            value = holder[key]
        elif kind == "global":
            value = holder.__builtins__.get(key, MISSING) if value is MISSING else value
            expr, label = GlobalOfExpr(owner.expr, key), key
        elif kind == "cell":
            expr, label = CellExpr(owner.expr, holder.__code__.co_freevars.index(key), key), key
        place = owner.at(kind, key, expr, label)
        self._builder.track(value, place)
        return place

    def attribute(self, owner: Place, name: str) -> Attribute | None:
        """Guards each step of Python's lookup. None if there is nothing, or other code decides."""
        builder, value = self._builder, owner.value
        if is_a(value, (type, types.ModuleType)):
            owner = self.pin(owner)
        self.require(g.TypeMatchGuard(type(value)), owner)  # A pinned one's can still change.
        earlier, builder.tracked[id(value)] = builder.tracked.get(id(value)), owner
        try:
            builder.is_computed = False
            lookup = attributes.read(builder, value, name)
            if builder.is_computed or lookup.stored is None:
                return None
            if lookup.value is MISSING and not lookup.runs:
                return None
            place = self.follow(builder.track_constant(lookup.stored[0]), *lookup.stored[1])
        finally:
            del builder.tracked[id(value)]
            if earlier is not None:
                builder.tracked[id(value)] = earlier
        if not lookup.runs:
            return Attribute("value", place)
        if type(place.value) is property:
            return Attribute("property", self.follow(place, "field", "fget"))
        if type(place.value) is classmethod:
            return Attribute("classmethod", self.follow(place, "field", "__func__"))
        return None if lookup.is_called else Attribute("method", place)
