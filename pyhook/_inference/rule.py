"""What is known about callables whose bodies are not watched."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

from pyhook._inference import protocols
from pyhook._state.objects import dotted_name
from pyhook._state.traits import KnownTypes, LibraryTraits

# (recorder, callable, args, kwargs); a method's receiver is args[0].
CallHandler = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], None]


class Stop(Exception):
    """Ends the watching, and lets the call run on. The message becomes an effect."""


class RuleKind(enum.Enum):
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


class AccessPattern(NamedTuple):
    """How C code, or trusted Python code, may look into a value and all that it contains."""

    protocols: protocols.Protocols
    attributes: bool = False  # it may also read any attribute of an instance
    deep: bool = True  # False if it only takes a container's items out
    names: frozenset[str] = frozenset()  # attributes that it reads


EVERYTHING = AccessPattern(protocols.ANY, attributes=True)


@dataclass(frozen=True, eq=False)
class Rule:
    """`kind` and `reading` are all that a scan knows; the recorder prefers `handler`."""

    kind: RuleKind
    access: AccessPattern = EVERYTHING
    reason: str = ""
    handler: CallHandler | None = None
    names: Callable[[Any], frozenset[str]] | None = None  # the attributes that this callable reads

    def access_of(self, function: object) -> AccessPattern:
        return self.access._replace(names=self.names(function)) if self.names else self.access


WATCH = Rule(RuleKind.WATCH)
SETTLED = Rule(RuleKind.SETTLED, AccessPattern(protocols.NONE))
PURE = Rule(RuleKind.PURE)
OPERATION = Rule(RuleKind.OPERATION)
IGNORE = Rule(RuleKind.IGNORE, AccessPattern(protocols.NONE))
QUERY = Rule(RuleKind.QUERY, AccessPattern(protocols.NONE))
OUTPUT = Rule(RuleKind.OUTPUT, AccessPattern(protocols.TEXT), "writes output")
UNKNOWN = Rule(RuleKind.EFFECT, reason="is C code that pyhook does not know")


def effect(reason: str) -> Rule:
    """`reason` follows the callable's name, as in "calls time.time, which reads the clock"."""
    return Rule(RuleKind.EFFECT, reason=reason)


def each(rule: Rule | CallHandler, prefix: str, names: str) -> dict[str, Rule | CallHandler]:
    """Table rows for the space-separated `names` under `prefix`."""
    return {f"{prefix}.{name}": rule for name in names.split()}


@dataclass(frozen=True, eq=False)
class RuleTable(LibraryTraits):
    """What is known of one package: of its values, and of its callables."""

    names: Mapping[str, Rule | CallHandler] = field(default_factory=dict)  # longest prefix wins
    # By whole name, so that a rule for a class says nothing of its methods. Wins over `names`.
    functions: Mapping[str, Rule | CallHandler] = field(default_factory=dict)
    objects: Mapping[Any, Rule | CallHandler] = field(default_factory=dict)  # wins over both


class RuleBook(KnownTypes):
    """The tables of the libraries that are loaded, merged."""

    def __init__(self, libraries: list[RuleTable]) -> None:
        super().__init__(libraries)
        self._by_prefix = {k: (_as_rule(v), one) for one in libraries for k, v in one.names.items()}
        self._by_name = {
            k: (_as_rule(v), one) for one in libraries for k, v in one.functions.items()
        }
        self._by_id = {
            id(k): (_as_rule(v), one) for one in libraries for k, v in one.objects.items()
        }

    def is_unwatched(self, cls: type) -> bool:
        return self.find(cls)[0].kind is RuleKind.PURE

    def lists(self, function: object) -> bool:
        return id(function) in self._by_id

    def find(self, function: object) -> tuple[Rule, RuleTable | None]:
        if (listed := self._by_id.get(id(function))) is not None:
            return listed
        prefix = dotted_name(function)
        listed = self._by_name.get(prefix)
        while prefix and listed is None:
            listed, prefix = self._by_prefix.get(prefix), prefix.rpartition(".")[0]
        if type(function) is FunctionType:
            return listed or (WATCH, None)
        is_known = listed and listed[0].kind not in (RuleKind.WATCH, RuleKind.SETTLED)
        return listed if listed and is_known else (UNKNOWN, None)


def _as_rule(rule: Rule | CallHandler) -> Rule:
    if isinstance(rule, Rule):
        return rule
    return Rule(RuleKind.EFFECT, reason="has to be watched as it runs", handler=rule)
