"""The outside objects that a call can reach, and the guards on them.

Whatever the call gets hold of from outside is tracked here first. So an object that is not tracked
was made by the call, and needs no guard.
"""

import functools
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyhook import _core
from pyhook import guards as g
from pyhook._errors import CannotGuard
from pyhook._state import objects
from pyhook._state.effects import Effect, EffectKind
from pyhook._state.objects import SCALAR_TYPES, is_a
from pyhook._state.paths import Path, Place, Step, Where
from pyhook._state.traits import IDENTITIES, PARTS, ClassTraits, KnownTypes, parts_of, traits_of
from pyhook.guards._lookups import MISSING, CallExpr, ObjectExpr, class_lookup
from pyhook.guards._views import view_of

_MAX_DEPTH = 40  # A longer path starts afresh from an object on it, to keep expressions short.
_MAX_ITEMS_APART = 16  # A short argument tuple is guarded item by item.
_MAX_CHAIN = 5_000
_MAX_VALUE_DEPTH = 8
_MAX_COMPARED = 64  # More objects than this are too many to fetch on each hit.


class GuardBuilder:
    def __init__(self, known: KnownTypes, max_reads: int, where: Where) -> None:
        self.nodes: list[Any] = []
        self.where = where
        self.reads = 0
        self.tracked: dict[int, Place] = {}
        self.aliases: dict[int, list[Place]] = {}  # the later places of a tracked object
        self.written: set[tuple[int, str]] = set()  # (storage, name): no longer as on entry
        self.dict_owners: dict[int, Place] = {}  # by the id of each `__dict__` that was read
        self.present: dict[Place, Where] = {}  # found by `in`, and perhaps never read
        self._known = known
        self._max_reads = max_reads
        self._queried: set[object] = set()
        self._looked_up: set[tuple[int, str]] = set()  # class and name
        self._traits: dict[int, ClassTraits] = {}

    def report(self, effect: Effect) -> None:
        """The call does something that no guard covers."""
        raise CannotGuard(str(effect))

    def add_effect(self, kind: EffectKind, subject: str, reason: str = "", verb: str = "") -> None:
        self.report(Effect(kind, subject, reason, self.where, verb))

    def unguardable(self, action: str, kind: EffectKind = EffectKind.OTHER) -> None:
        """For all kinds but OTHER, `action` is one verb and then what it acts on."""
        verb, subject = ("", action) if kind is EffectKind.OTHER else action.split(" ", 1)
        self.add_effect(kind, subject, verb=verb)

    def unguardable_while_missing(self, action: str, place: Place) -> None:
        """The call is about to read a module that is not loaded into `place` yet."""
        self.unguardable(action, EffectKind.READ)

    def uses_hidden_state(self, place: Place) -> None:
        name = objects.class_name(type(place.value))
        self.unguardable(f"uses {place.label}, a {name} whose state is hidden", EffectKind.READ)

    def stop(self, action: str) -> None:
        """As `unguardable`, but it always raises."""
        raise CannotGuard(str(Effect(EffectKind.OTHER, action, where=self.where)))

    def charge(self, reads: int = 1) -> None:
        self.reads += reads
        if self.reads > self._max_reads:
            self.stop(f"reads more than {self._max_reads:,} pieces of outside state")

    def refuse_if_over(self, reads: int) -> None:
        """Work that cannot fit within the limit is not begun."""
        if self.reads + reads > self._max_reads:
            self.charge(reads)

    def require(self, guard: Any, expr: Any) -> None:
        self.charge()
        self.nodes.append(g.GuardNode(guard, [expr], where=self.where))

    def all_nodes(self) -> list[Any]:
        missing = g.ConstantExprNode(MISSING)
        return self.nodes + [
            _relation(place.expr, "is not", missing, where)
            for place, where in self.present.items()
            if not place.is_read
        ]

    def traits(self, cls: type) -> ClassTraits:
        traits = self._traits.get(id(cls))
        if traits is None:
            traits = self._traits[id(cls)] = traits_of(cls, self._known)
        return traits

    def is_value(self, value: Any, depth: int = 0) -> bool:
        """Whether it is immutable all through, so that one value guard covers it."""
        cls = type(value)
        if id(cls) in SCALAR_TYPES:
            return True
        if cls is slice:
            return _core.all_plain((value.start, value.stop, value.step))
        if cls is tuple:
            return depth < _MAX_VALUE_DEPTH and self.all_values(value, depth + 1)
        return self.traits(cls).is_value

    def all_values(self, values: list[object] | tuple[object, ...], depth: int = 0) -> bool:
        return _core.all_plain(values) or all(self.is_value(each, depth) for each in values)

    def is_guarded_apart(self, place: Place, length: int) -> bool:
        return place.is_input and 0 < length <= _MAX_ITEMS_APART

    def track(self, value: Any, place: Place) -> None:
        """Guards that `place` gives a value like this. Its insides wait until they are read."""
        if place.is_read:
            return
        place.is_read = True
        place.value = value
        place.where = self.where
        if value is MISSING:
            self.require(g.IdMatchGuard(MISSING), place.expr)
        elif self.is_value(value):
            if type(value) is tuple and self.is_guarded_apart(place, len(value)):
                self._track_items(value, place)
            else:
                self.guard_value(value, place)
        elif (earlier := self.tracked.get(id(value))) is not None:
            self._guard_alias(place, earlier)
        else:
            self.tracked[id(value)] = place
            self._guard_object(value, place)

    def guard_value(self, value: object, place: Place) -> None:
        self.require(g.ValueMatchGuard(value), place.expr)

    def guard_tensor(self, tensor: object, place: Place) -> None:
        for guard in tensor_guards(tensor):
            self.require(guard, place.expr)

    def _track_items(self, values: tuple[object, ...], place: Place) -> None:
        self.require(g.TypeMatchGuard(tuple), place.expr)
        self.require(g.LengthMatchGuard(len(values)), place.expr)
        for index, item in enumerate(values):
            self.track(item, place.at("item", index))

    def _guard_object(self, value: Any, place: Place) -> None:
        if len(place.path) > _MAX_CHAIN:  # Each place has a copy of its path.
            self.stop(f"follows a chain of more than {_MAX_CHAIN:,} references")
        cls = type(value)
        traits = self.traits(cls)
        if traits.library is not None:
            self.guard_tensor(value, place)
            return
        if traits.by_identity or place.depth > _MAX_DEPTH:
            self.pin(place)
        if not place.pinned or traits.mutable or traits.base is types.ModuleType:
            self.require(g.TypeMatchGuard(cls), place.expr)  # `__class__` can be set.
        self._track_parts(value, place, traits)

    def _track_parts(self, holder: object, place: Place, traits: ClassTraits) -> None:
        parts = parts_of(holder, traits)
        if names := PARTS.get(id(traits.base)):
            for name, part in zip(names, parts, strict=True):
                self.track(part, place.at("field", name))
            return
        for part in parts:
            if not self.is_value(part):
                named = is_a(part, (type, types.FunctionType, types.ModuleType))
                self.pin(self.track_constant(part, None if named else place.label))

    def _guard_alias(self, place: Place, earlier: Place) -> None:
        self.aliases.setdefault(id(place.value), []).append(place)
        # An attribute that is also read through `__dict__` is one place, whose object may change.
        is_one_place = place.path[-1].kind == "attribute" and _same_path(place.path, earlier.path)
        if earlier.pinned or (earlier.is_state and place.is_state and not is_one_place):
            self.pin(earlier)
            self.require(g.IdMatchGuard(earlier.value), place.expr)
        else:
            self.charge()
            self.nodes.append(_relation(place.expr, "is", earlier.expr, self.where))

    def pin(self, place: Place) -> None:
        """Guards the object's identity, so that a hit need not read again what it holds."""
        if not place.pinned:
            self.require(g.IdMatchGuard(place.value), place.expr)
            place.expr = ObjectExpr(place.value, place.label)
            place.pinned = place.is_state = True
            place.depth = 0

    def keep_apart(self, places: Iterable[Place], *, may_be_replaced: bool = False) -> list[Any]:
        """Nodes that hold while these stay distinct objects. Their types are guarded already.

        If the call itself may replace them, only containers are pinned, which are often many.
        """
        by_type: dict[int, list[Place]] = {}
        for place in places:
            by_type.setdefault(id(type(place.value)), []).append(place)
        nodes = []
        for group in (each for each in by_type.values() if len(each) > 1):
            may_pin = not may_be_replaced or self.traits(type(group[0].value)).is_container
            if all(place.pinned or (place.is_state and may_pin) for place in group):
                for place in group:
                    self.where = place.where
                    self.pin(place)
            else:
                nodes += aliasing_nodes(group)
        return nodes

    def keep_unaliased(self, written: Iterable[Place]) -> list[Any]:
        """Nodes that hold while no other path leads to one of these, and so sees what is written.

        They are not pinned themselves, since a program may give each call a new one.
        """
        written = set(written)
        nodes = []
        for cls in {id(type(place.value)) for place in written}:
            group = [place for place in self.tracked.values() if id(type(place.value)) == cls]
            for place in group if len(group) > _MAX_COMPARED else ():
                if place.is_state and place not in written:
                    self.where = place.where
                    self.pin(place)
            loose = [place for place in group if not place.pinned]
            nodes += aliasing_nodes(loose)
            pinned = frozenset(id(place.value) for place in group if place.pinned)
            if loose and pinned:
                expr = CallExpr(functools.partial(_none_among, pinned), *(p.expr for p in loose))
                expr.label = f"{loose[0].label} is no other object that the call uses"
                nodes.append(g.GuardNode(g.ValueMatchGuard(True), [expr], where=loose[0].where))
        return nodes

    def track_constant(self, value: object, label: str | None = None) -> Place:
        """The place of an outside object that no guard has to lead to, such as a class."""
        place = self.tracked.get(id(value))
        if place is None:
            label = label or objects.short_name(value)
            place = Place(ObjectExpr(value, label), label, Step("object", value))
            place.value = value
            place.where = self.where
            place.is_read = place.pinned = True
            self.tracked[id(value)] = place
            self._track_parts(value, place, self.traits(type(value)))
        return place

    def place_of(self, value: object) -> Place | None:
        """None for an object that the call made."""
        place = self.tracked.get(id(value))
        if place is None and is_a(value, (type, types.ModuleType)):
            return self.track_constant(value)
        return place

    def class_attribute(self, cls: type, name: str) -> Any:
        """What the MRO holds under `name`, or MISSING."""
        found = class_lookup(cls, name)
        if (slot := (id(cls), name)) in self._looked_up:
            return found
        self._looked_up.add(slot)
        if self.traits(cls).mutable:
            if slot not in self.written:
                self.track(found, self.track_constant(cls).at("class attribute", name))
        elif found is not MISSING and not is_a(found, IDENTITIES) and not self.is_value(found):
            self.track_constant(found, f"{objects.class_name(cls)}.{name}")
        return found

    def guard_bases(self, cls: type) -> None:
        if self.traits(cls).mutable and (place := self.track_constant(cls)).first_time("bases"):
            expr: g.ExprNodeBase
            if class_lookup(type(cls), "__getattribute__") is type.__dict__["__getattribute__"]:
                expr = g.AttributeExprNode(place.expr, "__mro__")
            else:
                expr = CallExpr(objects.mro, place.expr)
            self.require(g.ValueMatchGuard(objects.mro(cls)), expr)

    def query(self, function: Callable[..., object], *arguments: object, label: str) -> object:
        """Guards what a call without side effects gives, by making it again on every lookup."""
        result = function(*arguments)
        if (key := (function, *map(self._identify, arguments))) not in self._queried:
            self._queried.add(key)
            expr = CallExpr(function, *map(self.constant, arguments))
            expr.label = label
            self.track(result, Place(expr, label, Step("computed", label)))
        return result

    def _identify(self, argument: object) -> object:
        return (type(argument), repr(argument)) if self.is_value(argument) else id(argument)

    def constant(self, value: object) -> Any:
        """An expression for a value, or for an outside object, which it does not keep alive."""
        if value is MISSING or self.is_value(value):
            return g.ConstantExprNode(value)
        place = self.track_constant(value)
        self.pin(place)
        return place.expr


def tensor_guards(tensor: object, *, dynamic: bool = False) -> list[Any]:
    view = view_of(tensor)
    if view is None:  # It is a library's stand-in for a tensor or a size.
        return [g.IdMatchGuard(tensor)]
    shape = view.shape
    dims = [None] * len(shape) if dynamic and shape is not None else None
    no_data = g.IsNotDenseTensorHoldAllocationMatchGuard()
    return [*([no_data] if no_data.check(tensor) else []), g.TensorMatchGuard(tensor, dims=dims)]


def _same_path(one: Path, other: Path) -> bool:
    return len(one) == len(other) and all(
        a.kind == b.kind and (a.key is b.key or (type(a.key) is type(b.key) is str and a == b))
        for a, b in zip(one, other, strict=True)
    )


def _none_among(addresses: frozenset[int], *values: object) -> bool:
    return addresses.isdisjoint(map(id, values))


def _relation(left: Any, operator: str, right: Any, where: Where) -> Any:
    expr = g.BinaryExprNode(left, right, operator)
    return g.GuardNode(g.ValueMatchGuard(True), [expr], where=where)


def aliasing_nodes(places: Sequence[Place]) -> list[Any]:
    """Guard nodes that hold while these objects stay distinct from one another."""
    if len(places) < 2:
        return []
    expr = CallExpr(_core.all_distinct, *(each.expr for each in places))
    expr.label = " is not ".join(each.label for each in places[:6])
    return [g.GuardNode(g.ValueMatchGuard(True), [expr], where=places[-1].where)]
