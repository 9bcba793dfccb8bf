"""A guard tree on its own, for a compiler that keeps its own cache."""

from collections.abc import Iterable, Sequence
from typing import Any

from pyhook import _core
from pyhook._process.environment import switched_on
from pyhook.guards._arguments import Argument
from pyhook.guards._expressions import describe_call, local_names
from pyhook.guards._nodes import Check, GuardNodeBase, flatten, pack


class GuardTree:
    """Chains of guard nodes, merged so that they share their common checks."""

    def __init__(self, guard_chain_list: Sequence[Sequence[GuardNodeBase]] = ()) -> None:
        argument = Argument(self, 1, "guard_chain_list")
        if not isinstance(guard_chain_list, list | tuple):
            raise argument.wrong("a list of chains", guard_chain_list)
        self._slots: dict[str, int] = {}
        self._native = _core.make_chains(self._slots)
        self._chains: list[list[Check]] = []
        self._strict = switched_on("PYHOOK_STRICT")
        for chain in guard_chain_list:
            self._add(chain, argument)

    def add_guard_chain(self, guard_chain: Sequence[GuardNodeBase]) -> None:
        """Adds a chain, whose index is the number of chains before it."""
        self._add(guard_chain, Argument("add_guard_chain", 1, "guard_chain"))

    def lookup(self, frame: Any) -> int | None:
        """The index of the first chain that passes in `frame`, or None."""
        return _core.find_chain(self._native, describe_call(frame, self._slots), self._strict)

    def stringify(self) -> str:
        return draw((f"chain {index}", chain) for index, chain in enumerate(self._chains))

    def _add(self, chain: object, argument: Argument) -> None:
        checks = flatten(argument.list_of(chain, GuardNodeBase, "guard nodes"))
        for name in local_names(check.expr for check in checks):
            self._slots.setdefault(name, len(self._slots))
        _core.add_chain(self._native, pack(checks))
        self._chains.append(checks)


def draw(chains: Iterable[tuple[str, list[Check]]]) -> str:
    """Draws named chains as a tree: a shared check appears once, and each branch is indented."""
    deepest_indent = 40
    root: dict[str, Any] = {}
    for name, checks in chains:
        node = root
        for text in (*map(str, checks), f"-> {name}"):
            node = node.setdefault(text, {})
    lines = []
    pending: list[tuple[str, str, dict[str, Any]]] = [("", "", root)]
    while pending:
        line, indent, node = pending.pop()
        if line:
            lines.append(line)
        branches = len(node) > 1
        inner = indent + "  " * (branches and len(indent) < deepest_indent)
        for text, child in reversed(node.items()):
            pending.append((indent + "+ " * branches + text, inner, child))
    return "\n".join(lines)
