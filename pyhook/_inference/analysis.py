"""What a scan and a recording share: a guard builder that knows the rules for callables."""

import contextvars
from types import FunctionType
from typing import Any

from pyhook import _core
from pyhook import guards as g
from pyhook._call import Call
from pyhook._inference.rule import IGNORE, Rule, RuleBook, RuleKind
from pyhook._state.builder import GuardBuilder
from pyhook._state.objects import dotted_name
from pyhook._state.traits import LibraryTraits
from pyhook.guards._lookups import CallExpr
from pyhook.guards._settings import SettingsGuard


class Analysis(GuardBuilder):
    def __init__(
        self, call: Call, rules: RuleBook, max_reads: int, opaque: str = "", ignored: str = ""
    ) -> None:
        """A back end answers for the `opaque` library's tensors, and for the `ignored` package."""
        super().__init__(rules, max_reads, (call.code.co_filename, call.code.co_firstlineno))
        self.rules = rules
        self.opaque = opaque
        self.context_on_entry = contextvars.copy_context()
        self.makes_text = False  # as by `repr`, which a library's settings may change
        self.modes_guarded: set[LibraryTraits] = set()
        self._start = self.where
        self._ignored = f"{ignored}."
        self._rules: dict[int, tuple[object, tuple[Rule, LibraryTraits | None]]] = {}

    def rule(self, function: Any) -> tuple[Rule, LibraryTraits | None]:
        by_code = type(function) is FunctionType and not self.rules.lists(function)
        key = function.__code__ if by_code else function
        if id(key) not in self._rules:
            is_ignored = self.is_ignored(function)
            self._rules[id(key)] = key, (IGNORE, None) if is_ignored else self.rules.find(function)
        return self._rules[id(key)][1]

    def is_ignored(self, function: object) -> bool:
        return dotted_name(function).startswith(self._ignored)

    def is_opaque(self, library: LibraryTraits | None) -> bool:
        return library is not None and library.name == self.opaque

    def is_pure(self, rule: Rule, library: LibraryTraits | None) -> bool:
        is_opaque_operation = rule.kind is RuleKind.OPERATION and self.is_opaque(library)
        return rule.kind is RuleKind.PURE or is_opaque_operation

    def guard_modes(self, library: LibraryTraits | None) -> None:
        if library and not self.is_opaque(library) and library not in self.modes_guarded:
            self.modes_guarded.add(library)
            for mode in library.modes:
                if mode is _core.SETTINGS_READERS.get(library.name):
                    now = CallExpr(mode, label=f"{library.name}'s mode")
                    self.require(SettingsGuard(library.name), now)
                else:
                    name = mode.__name__.strip("_")
                    self.query(mode, label=f"{library.name}'s mode {name}")

    def libraries_used(self) -> list[LibraryTraits]:
        """Those whose functions the call runs, or whose scalars it holds."""
        classes = [traits.cls for traits in self._traits.values()]
        return [
            library
            for library in self.rules.libraries
            if library in self.modes_guarded
            or any(issubclass(cls, library.scalar_types) for cls in classes)
        ]

    def all_nodes(self) -> list[Any]:
        nodes = super().all_nodes()
        for library in self.libraries_used():
            for label, guard, expr in library.settings(self) if library.settings else ():
                expr.label = label
                nodes.append(g.GuardNode(guard, [expr], where=self._start))
        return nodes
