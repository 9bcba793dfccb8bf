"""The outside objects that a call can reach, and the guards on them.

Whatever the call gets hold of from outside is adopted here first. So an object that is not here
was made by the call, and needs no guard.
"""

from __future__ import annotations

import abc
import contextvars
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyhook import _core
from pyhook import guards as g
from pyhook.guards._lookups import MISSING, CallExpr, ClassLookupExpr, ObjectExpr, class_lookup

from . import objects
from .objects import SCALAR_TYPES, is_a
from .rules import Library, Rule, rule_book
from .sorts import IDENTITIES, PARTS, Sort, parts_of, sort_of
from .sources import Outside, Source, Where

_MAX_DEPTH = 40  # of one expression; a longer path starts afresh from an object on it
_MAX_ITEMS_APART = 16  # a short argument tuple is guarded item by item
_MAX_VALUE_DEPTH = 8


class Ledger(abc.ABC):
    def __init__(self, max_reads: int, where: Where, opaque: str | None = None) -> None:
        self.rules = rule_book()
        self.nodes: list[Any] = []
        self.where = self._start = where
        self.opaque = opaque
        self.outside: dict[int, Source] = {}
        self.written: set[tuple[int, str]] = set()  # (storage, name): no longer as on entry
        self.present: dict[Source, Where] = {}  # found by `in`, and perhaps never read
        self.aliases: dict[int, list[Source]] = {}  # the later places of an object in `outside`
        self.memo: set[object] = set()
        self.context_on_entry = contextvars.copy_context()
        self.makes_text = False  # as by `repr`, which a library's settings may change
        self._looked_up: set[tuple[int, str]] = set()  # class and name
        self._sorts: dict[int, Sort] = {}
        self._rules: dict[int, tuple[object, tuple[Rule, Library | None]]] = {}
        self._max_reads = max_reads
        self._reads_left = max_reads

    @abc.abstractmethod
    def doubt(self, reason: str) -> None:
        """The call does something that no guard covers."""

    @abc.abstractmethod
    def overflow(self, reason: str) -> Exception:
        """The exception that ends the work."""

    def doubt_while_missing(self, reason: str, place: Source) -> None:
        """As `doubt`, for a module that the call itself is about to load."""
        self.doubt(reason)

    def spend(self, reads: int = 1) -> None:
        self._reads_left -= reads
        if self._reads_left < 0:
            raise self.overflow(f"reads more than {self._max_reads:,} pieces of outside state")

    def refuse_if_over(self, reads: int) -> None:
        """So that work which cannot fit within the limit is not begun."""
        if reads > self._reads_left:
            self.spend(reads)

    def require(self, guard: Any, expr: Any) -> None:
        self.spend()
        self.nodes.append(g.GuardNode(guard, [expr], where=self.where))

    def all_nodes(self) -> list[Any]:
        missing = g.ConstantExprNode(MISSING)
        nodes = self.nodes + [
            _relation(source.expr, "is not", missing, where)
            for source, where in self.present.items()
            if not source.is_read
        ]
        for library in filter(self.uses, self.rules.libraries):
            for label, guard, expr in library.settings(self) if library.settings else ():
                expr.label = label
                nodes.append(g.GuardNode(guard, [expr], where=self._start))
        return nodes

    def uses(self, library: Library) -> bool:
        """Whether the call runs its functions, or holds its scalars."""
        scalars = library.scalar_types
        return library in self.memo or any(issubclass(s.cls, scalars) for s in self._sorts.values())

    def sort(self, cls: type) -> Sort:
        sort = self._sorts.get(id(cls))
        if sort is None:
            sort = self._sorts[id(cls)] = sort_of(cls, self.rules)
        return sort

    def rule(self, function: Any) -> tuple[Rule, Library | None]:
        by_code = type(function) is types.FunctionType and not self.rules.lists(function)
        key = function.__code__ if by_code else function
        known = self._rules.get(id(key))
        if known is None:
            known = self._rules[id(key)] = key, self.rules.find(function)
        return known[1]

    def is_value(self, value: Any, depth: int = 0) -> bool:
        """Whether it is immutable all through, so that one value guard covers it."""
        cls = type(value)
        if id(cls) in SCALAR_TYPES:
            return True
        if cls is slice:
            return _core.all_plain((value.start, value.stop, value.step))
        if cls is tuple:
            return depth < _MAX_VALUE_DEPTH and self.all_values(value, depth + 1)
        return self.sort(cls).is_value

    def all_values(self, values: list[object] | tuple[object, ...], depth: int = 0) -> bool:
        return _core.all_plain(values) or all(self.is_value(each, depth) for each in values)

    def is_guarded_apart(self, source: Source, length: int) -> bool:
        return source.is_input and 0 < length <= _MAX_ITEMS_APART

    def is_opaque(self, library: Library | None) -> bool:
        return library is not None and library.name == self.opaque

    def adopt(self, value: Any, source: Source) -> None:
        """Guards that `source` gives a value like this. Its insides wait until they are read."""
        if source.is_read:
            return
        source.is_read = True
        source.value = value
        source.where = self.where
        if value is MISSING:
            self.require(g.IdMatchGuard(MISSING), source.expr)
        elif self.is_value(value):
            if type(value) is tuple and self.is_guarded_apart(source, len(value)):
                self._adopt_items(value, source)
            else:
                self.guard_value(value, source)
        elif (earlier := self.outside.get(id(value))) is not None:
            self._guard_alias(source, earlier)
        else:
            self.outside[id(value)] = source
            self._guard_object(value, source)

    def guard_value(self, value: object, source: Source) -> None:
        self.require(g.ValueMatchGuard(value), source.expr)

    def guard_tensor(self, tensor: object, source: Source) -> None:
        for guard in tensor_guards(tensor):
            self.require(guard, source.expr)

    def _adopt_items(self, values: tuple[object, ...], source: Source) -> None:
        self.require(g.TypeMatchGuard(tuple), source.expr)
        self.require(g.LengthMatchGuard(len(values)), source.expr)
        for index, item in enumerate(values):
            expr = g.ItemExprNode(source.expr, g.ConstantExprNode(index))
            self.adopt(item, source.child(("item", index), expr, f"{source.label}[{index}]"))

    def _guard_object(self, value: Any, source: Source) -> None:
        cls = type(value)
        sort = self.sort(cls)
        if sort.library is not None:
            self.guard_tensor(value, source)
            return
        if sort.by_identity or source.depth > _MAX_DEPTH:
            self.pin(source)
        if not source.pinned or sort.mutable or sort.base is types.ModuleType:
            self.require(g.TypeMatchGuard(cls), source.expr)  # even if pinned: __class__ can be set
        self._adopt_parts(value, source, sort)

    def _adopt_parts(self, holder: object, source: Source, sort: Sort) -> None:
        parts = parts_of(holder, sort)
        if names := PARTS.get(id(sort.base)):
            for name, part in zip(names, parts, strict=True):
                expr = g.AttributeExprNode(source.expr, name)
                self.adopt(part, source.child(("attribute", name), expr, f"{source.label}.{name}"))
            return
        for part in parts:
            if not self.is_value(part):
                named = is_a(part, (type, types.FunctionType, types.ModuleType))
                self.pin(self.trust(part, None if named else source.label))

    def _guard_alias(self, source: Source, earlier: Source) -> None:
        self.aliases.setdefault(id(source.value), []).append(source)
        if earlier.pinned or (earlier.is_state and source.is_state):
            self.pin(earlier)
            self.require(g.IdMatchGuard(earlier.value), source.expr)
        else:
            self.spend()
            self.nodes.append(_relation(source.expr, "is", earlier.expr, self.where))

    def pin(self, source: Source) -> None:
        """Guards the object's identity, so that what hangs from it is stamped and not polled."""
        if not source.pinned:
            self.require(g.IdMatchGuard(source.value), source.expr)
            source.expr = ObjectExpr(source.value, source.label)
            source.pinned = source.is_state = True
            source.depth = 0

    def keep_apart(self, sources: Iterable[Source]) -> list[Any]:
        """Nodes that hold while these stay distinct objects. Their types are guarded already."""
        by_type: dict[int, list[Source]] = {}
        for source in sources:
            by_type.setdefault(id(type(source.value)), []).append(source)
        nodes = []
        for group in (each for each in by_type.values() if len(each) > 1):
            if all(source.is_state for source in group):
                for source in group:
                    self.where = source.where
                    self.pin(source)
            else:
                nodes += aliasing_nodes([Outside.at(source) for source in group])
        return nodes

    def trust(self, value: object, label: str | None = None) -> Source:
        """The source of an outside object that no guard has to lead to, such as a class."""
        source = self.outside.get(id(value))
        if source is None:
            label = label or objects.short_name(value)
            source = Source(ObjectExpr(value, label), label, ("object", value))
            source.value = value
            source.where = self.where
            source.is_read = source.pinned = True
            self.outside[id(value)] = source
            self._adopt_parts(value, source, self.sort(type(value)))
        return source

    def source_of(self, value: object) -> Source | None:
        """None for an object that the call made."""
        source = self.outside.get(id(value))
        if source is None and is_a(value, (type, types.ModuleType)):
            return self.trust(value)
        return source

    def class_source(self, cls: type, name: str) -> Source:
        owner = self.trust(cls)
        step = ("class attribute", name)
        return owner.children.get(step) or owner.child(
            step, ClassLookupExpr(owner.expr, name), f"{owner.label}.{name}"
        )

    def class_attribute(self, cls: type, name: str) -> Any:
        """What the MRO holds under `name`, or MISSING."""
        found = class_lookup(cls, name)
        if (place := (id(cls), name)) in self._looked_up:
            return found
        self._looked_up.add(place)
        if self.sort(cls).mutable:
            if place not in self.written:
                self.adopt(found, self.class_source(cls, name))
        elif found is not MISSING and not is_a(found, IDENTITIES) and not self.is_value(found):
            self.trust(found, f"{objects.class_name(cls)}.{name}")
        return found

    def guard_bases(self, cls: type) -> None:
        if self.sort(cls).mutable and (source := self.trust(cls)).first_time("bases"):
            expr: g.ExprNodeBase
            if class_lookup(type(cls), "__getattribute__") is type.__dict__["__getattribute__"]:
                expr = g.AttributeExprNode(source.expr, "__mro__")
            else:
                expr = CallExpr(objects.mro, source.expr)
            self.require(g.ValueMatchGuard(objects.mro(cls)), expr)

    def query(self, function: Callable[..., object], *arguments: object, label: str) -> object:
        """Guards what a call without side effects gives, by making it again on every lookup."""
        result = function(*arguments)
        if (key := (function, *map(self._identify, arguments))) not in self.memo:
            self.memo.add(key)
            expr = CallExpr(function, *map(self.constant, arguments))
            expr.label = label
            self.adopt(result, Source(expr, label, ("other", label)))
        return result

    def _identify(self, argument: object) -> object:
        return (type(argument), repr(argument)) if self.is_value(argument) else id(argument)

    def constant(self, value: object) -> Any:
        """An expression for a value, or for an outside object, which it keeps no longer alive."""
        if value is MISSING or self.is_value(value):
            return g.ConstantExprNode(value)
        source = self.trust(value)
        self.pin(source)
        return source.expr

    def guard_modes(self, library: Library | None) -> None:
        if library is not None and not self.is_opaque(library) and library not in self.memo:
            self.memo.add(library)
            for mode in library.modes:
                self.query(mode, label=f"{library.name}'s mode")


def tensor_guards(tensor: object, *, dynamic: bool = False) -> list[Any]:
    view = _core.view_tensor(tensor)
    if view is None:  # a library's stand-in for a tensor or a size
        return [g.IdMatchGuard(tensor)]
    shape = view[6]
    dims = [None] * len(shape) if dynamic and shape is not None else None
    no_data = g.IsNotDenseTensorHoldAllocationMatchGuard()
    return [*([no_data] if no_data.check(tensor) else []), g.TensorMatchGuard(tensor, dims=dims)]


def _relation(left: Any, operator: str, right: Any, where: Where) -> Any:
    expr = g.BinaryExprNode(left, right, operator)
    return g.GuardNode(g.ValueMatchGuard(True), [expr], where=where)


def aliasing_nodes(outsides: Sequence[Outside]) -> list[Any]:
    """Guard nodes that hold while these objects stay distinct from one another."""
    if len(outsides) < 2:
        return []
    expr = CallExpr(_core.all_distinct, *(each.expr for each in outsides))
    expr.label = " is not ".join(each.label for each in outsides[:6])
    return [g.GuardNode(g.ValueMatchGuard(True), [expr], where=outsides[-1].where)]
