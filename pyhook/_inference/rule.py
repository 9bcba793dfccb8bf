"""What is known about callables whose bodies are not followed."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from pyhook._inference import protocols
from pyhook._inference.patterns import EVERYTHING, AccessPattern
from pyhook._state.objects import dotted_name
from pyhook._state.traits import KnownTypes, LibraryTraits

# (recorder, callable, args, kwargs); a method's receiver is args[0].
OnCall = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], object]


class Stop(Exception):
    """Ends the recording, and lets the call run on. The message becomes an effect."""


class RuleKind(enum.Enum):
    FOLLOW = enum.auto()  # It is Python code, and is followed.
    TRUSTED = enum.auto()  # A recording follows it, but a scan goes by its access pattern.
    PURE = enum.auto()  # It reads only its arguments.
    OPERATION = enum.auto()  # It is PURE if its library's tensors are opaque, and else an effect.
    IGNORE = enum.auto()  # It reads nothing that needs a guard.
    QUERY = enum.auto()  # It reads hidden state, and a guard can call it again.
    WRITES = enum.auto()  # It reads and changes its first argument.
    STORES = enum.auto()  # It changes its first argument without reading it.
    OUTPUT = enum.auto()  # It has an effect, but reads no hidden state.
    EFFECT = enum.auto()  # It may do anything.


@dataclass(frozen=True, eq=False)
class Rule:
    """A scan goes by `kind` and `access`. The recorder calls `on_call` instead, if it is set."""

    kind: RuleKind
    access: AccessPattern = EVERYTHING
    reason: str = ""
    on_call: OnCall | None = None
    names: Callable[[Any], frozenset[str]] | None = None  # the attributes that this callable reads
    calls_back: bool = False  # A recording follows the program's code that it calls.

    def access_of(self, function: object) -> AccessPattern:
        return self.access._replace(names=self.names(function)) if self.names else self.access


FOLLOW = Rule(RuleKind.FOLLOW)
TRUSTED = Rule(RuleKind.TRUSTED, AccessPattern(protocols.NONE))
PURE = Rule(RuleKind.PURE)
OPERATION = Rule(RuleKind.OPERATION)
IGNORE = Rule(RuleKind.IGNORE, AccessPattern(protocols.NONE))
QUERY = Rule(RuleKind.QUERY, AccessPattern(protocols.NONE))
OUTPUT = Rule(RuleKind.OUTPUT, AccessPattern(protocols.TEXT), "writes output")
UNKNOWN = Rule(RuleKind.EFFECT, reason="is C code that pyhook does not know")

Rows = dict[str, Rule | OnCall]


@dataclass(frozen=True, eq=False)
class RuleTable(LibraryTraits):
    """What is known of one package: of its values, and of its callables."""

    names: Mapping[str, Rule | OnCall] = field(default_factory=dict)  # The longest prefix wins.
    # By whole name, so that a rule for a class says nothing of its methods. Wins over `names`.
    functions: Mapping[str, Rule | OnCall] = field(default_factory=dict)
    objects: Mapping[Any, Rule | OnCall] = field(default_factory=dict)  # It wins over both.


class RuleBook(KnownTypes):
    """The tables of the libraries that are loaded, merged."""

    def __init__(self, libraries: list[RuleTable]) -> None:
        super().__init__(libraries)
        self._by_prefix = {k: _row(v, one) for one in libraries for k, v in one.names.items()}
        self._by_name = {k: _row(v, one) for one in libraries for k, v in one.functions.items()}
        self._by_id = {id(k): _row(v, one) for one in libraries for k, v in one.objects.items()}

    def is_unfollowed(self, cls: type) -> bool:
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
            return listed or (FOLLOW, None)
        is_known = listed and listed[0].kind not in (RuleKind.FOLLOW, RuleKind.TRUSTED)
        return listed if listed and is_known else (UNKNOWN, None)


def _row(rule: Rule | OnCall, table: RuleTable) -> tuple[Rule, RuleTable]:
    if not isinstance(rule, Rule):
        rule = Rule(RuleKind.EFFECT, reason="only a recording can follow", on_call=rule)
    return rule, table
