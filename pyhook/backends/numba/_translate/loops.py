"""The loops of a function: which look for Ctrl-C, and which nests get a copy without checks."""

from __future__ import annotations

from typing import Any

from numba.core import ir

_TURNS_BETWEEN_POLLS = (1024, 16, 2)  # by the levels of loops inside


def _operation(statement: Any) -> str | None:
    value = statement.value if isinstance(statement, ir.Assign) else None
    return value.op if isinstance(value, ir.Expr) else None


def _subscripted(statement: Any) -> str | None:
    if isinstance(statement, ir.SetItem):
        return str(statement.target.name)
    return statement.value.value.name if _operation(statement) == "getitem" else None


class Loop:
    def __init__(self, header: int, labels: set[int], blocks: dict[int, Any]) -> None:
        self.header = header
        self.labels = labels
        self.latches = {each for each in labels if header in blocks[each].terminator.get_targets()}
        self.is_for = any(_operation(each) == "iternext" for each in blocks[header].body)
        statements = [each for label in labels for each in blocks[label].body]
        self.assigned = {each.target.name for each in statements if isinstance(each, ir.Assign)}
        self.subscripted = set(filter(None, map(_subscripted, statements)))


class Loops:
    def __init__(self, graph: Any, blocks: dict[int, Any], live_in: dict[int, set[str]]) -> None:
        self.by_header = {
            header: Loop(header, loop.body, blocks) for header, loop in graph.loops().items()
        }
        self._dominators = graph.dominators()
        self.nests: dict[int, Loop] = {}
        for loop in sorted(self.by_header.values(), key=lambda each: -len(each.labels)):
            # Where an outer loop swaps two grids, their sizes are known only further in.
            swaps = loop.subscripted & loop.assigned & live_in[loop.header]
            is_inside = any(loop.header in nest.labels for nest in self.nests.values())
            if loop.is_for and loop.subscripted and not swaps and not is_inside:
                self.nests[loop.header] = loop

    def turns_between_polls(self, source: int | None, target: int) -> int | None:
        """How often an edge looks for Ctrl-C. Inner loops over data never do, so they vectorise."""
        loop = self.by_header.get(target)
        if loop is None or source not in loop.labels:
            return None
        height = self._height(loop)
        is_inner = any(loop.labels < other.labels for other in self.by_header.values())
        if loop.is_for and loop.subscripted and height < (3 if is_inner else 1):
            return None
        return _TURNS_BETWEEN_POLLS[min(height, 2)]

    def _height(self, loop: Loop) -> int:
        inner = (each for each in self.by_header.values() if each.labels < loop.labels)
        return max((1 + self._height(each) for each in inner), default=0)

    def is_unconditional(self, label: int, nest: Loop) -> bool:
        """Whether the block runs on every turn of each loop of the nest that it is in."""
        around = [
            x for x in self.by_header.values() if label in x.labels and x.labels <= nest.labels
        ]
        for loop in sorted(around, key=lambda each: len(each.labels)):
            if not all(label in self._dominators[latch] for latch in loop.latches):
                return False
            label = loop.header
        return True
