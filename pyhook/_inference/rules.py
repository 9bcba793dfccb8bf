"""What is known about callables whose bodies are not watched, and about tensor libraries."""

from __future__ import annotations

import enum
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

from . import protocols
from .libraries import ALWAYS, OPTIONAL
from .objects import dotted_name

# (recorder, callable, args, kwargs); a method's receiver is args[0].
Handler = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], None]


class Stop(Exception):
    """Ends the watching, and lets the call run on. The message becomes an effect."""


class Kind(enum.Enum):
    WATCH = enum.auto()  # Python code that is followed
    SETTLED = enum.auto()  # the same, except that a scan takes it on trust
    PURE = enum.auto()  # reads only its arguments
    OPERATION = enum.auto()  # PURE if its library's tensors are opaque, else an effect
    IGNORE = enum.auto()  # reads nothing that needs a guard
    QUERY = enum.auto()  # reads hidden state, and can be asked again
    WRITES = enum.auto()  # reads and changes its first argument
    STORES = enum.auto()  # changes its first argument without reading it
    OUTPUT = enum.auto()  # an effect that reads no hidden state
    EFFECT = enum.auto()  # anything else


class Reading(NamedTuple):
    """How C code, or trusted Python code, may look into a value and all that it contains."""

    protocols: protocols.Protocols
    attributes: bool = False  # it may also read any attribute of an instance
    deep: bool = True  # False if it only takes a container's items out
    names: frozenset[str] = frozenset()  # attributes that it reads


EVERYTHING = Reading(protocols.ANY, attributes=True)


@dataclass(frozen=True, eq=False)
class Rule:
    """`kind` and `reading` are all that a scan knows; the recorder prefers `handler`."""

    kind: Kind
    reading: Reading = EVERYTHING
    reason: str = ""
    handler: Handler | None = None
    names: Callable[[Any], frozenset[str]] | None = None  # the attributes that this callable reads

    def reading_of(self, function: object) -> Reading:
        return self.reading._replace(names=self.names(function)) if self.names else self.reading


WATCH = Rule(Kind.WATCH)
SETTLED = Rule(Kind.SETTLED, Reading(protocols.NONE))
PURE = Rule(Kind.PURE)
OPERATION = Rule(Kind.OPERATION)
IGNORE = Rule(Kind.IGNORE, Reading(protocols.NONE))
QUERY = Rule(Kind.QUERY, Reading(protocols.NONE))
OUTPUT = Rule(Kind.OUTPUT, Reading(protocols.TEXT), "writes output")
UNKNOWN = Rule(Kind.EFFECT, reason="is C code that pyhook does not know")


def effect(reason: str) -> Rule:
    """`reason` follows the callable's name, as in "calls time.time, which reads the clock"."""
    return Rule(Kind.EFFECT, reason=reason)


def each(rule: Rule | Handler, prefix: str, names: str) -> dict[str, Rule | Handler]:
    """Table rows for the space-separated `names` under `prefix`."""
    return {f"{prefix}.{name}": rule for name in names.split()}


@dataclass(frozen=True, eq=False)
class Library:
    """One package's table. A type matches a class that has it in its MRO."""

    name: str
    names: Mapping[str, Rule | Handler] = field(default_factory=dict)  # longest prefix wins
    # By whole name, so that a rule for a class says nothing of its methods. Wins over `names`.
    functions: Mapping[str, Rule | Handler] = field(default_factory=dict)
    objects: Mapping[Any, Rule | Handler] = field(default_factory=dict)  # wins over both
    tensor_types: tuple[type, ...] = ()
    value_types: tuple[type, ...] = ()  # immutable, and guarded by value
    by_identity: tuple[type, ...] = ()  # guarded by identity, so that their state is stamped
    metadata: frozenset[str] = frozenset()  # tensor attributes that TensorMatchGuard covers
    unguardable: frozenset[str] = frozenset()  # tensor attributes that no snapshot covers
    modes: tuple[Callable[[], object], ...] = ()  # settings that change what operations give
    contents: Callable[[Any], Any] | None = None  # a tensor's data as a NumPy array
    wrappers: tuple[type, ...] = ()  # callables written in C that may hold a Python function
    scalar_types: tuple[type, ...] = ()  # values whose operators read the settings
    # Given the ledger, a label, guard and expression for each setting as it was on entry.
    settings: Callable[[Any], Iterable[tuple[str, Any, Any]]] | None = None
    # Why a pure function may read more if given these values: one call's, or else a whole scan's.
    hidden_input: Callable[[list[Any], bool], str | None] | None = None


class RuleBook:
    """The tables of the libraries that are loaded, merged."""

    def __init__(self, libraries: list[Library]) -> None:
        self.libraries = libraries
        self._by_prefix = {k: (_as_rule(v), one) for one in libraries for k, v in one.names.items()}
        self._by_name = {
            k: (_as_rule(v), one) for one in libraries for k, v in one.functions.items()
        }
        self._by_id = {
            id(k): (_as_rule(v), one) for one in libraries for k, v in one.objects.items()
        }
        self.tensor_types = {id(cls): one for one in libraries for cls in one.tensor_types}
        self.value_types = {id(cls) for one in libraries for cls in one.value_types}
        self.wrappers = {id(cls) for one in libraries for cls in one.wrappers}
        self.by_identity = {id(cls) for one in libraries for cls in one.by_identity}

    def lists(self, function: object) -> bool:
        return id(function) in self._by_id

    def find(self, function: object) -> tuple[Rule, Library | None]:
        if (listed := self._by_id.get(id(function))) is not None:
            return listed
        prefix = dotted_name(function)
        listed = self._by_name.get(prefix)
        while prefix and listed is None:
            listed, prefix = self._by_prefix.get(prefix), prefix.rpartition(".")[0]
        if type(function) is FunctionType:
            return listed or (WATCH, None)
        is_known = listed and listed[0].kind not in (Kind.WATCH, Kind.SETTLED)
        return listed if listed and is_known else (UNKNOWN, None)


def _as_rule(rule: Rule | Handler) -> Rule:
    if isinstance(rule, Rule):
        return rule
    return Rule(Kind.EFFECT, reason="has to be watched as it runs", handler=rule)


_books: dict[tuple[str, ...], RuleBook] = {}


def _is_loaded(package: str) -> bool:
    spec = getattr(sys.modules.get(package), "__spec__", None)
    return spec is not None and not getattr(spec, "_initializing", False)


def rule_book() -> RuleBook:
    loaded = (*ALWAYS, *filter(_is_loaded, OPTIONAL))
    if loaded not in _books:
        modules = [importlib.import_module(f"{__package__}.libraries.{name}") for name in loaded]
        _books[loaded] = RuleBook([module.LIBRARY for module in modules])
    return _books[loaded]
