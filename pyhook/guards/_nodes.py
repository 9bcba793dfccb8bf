"""Guard nodes: guards applied to expressions. A chain is a list of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pyhook import _core
from pyhook._text import Where
from pyhook.guards._arguments import MAX_CHAIN_LENGTH, MAX_NESTING, Argument, within_limit
from pyhook.guards._base import GuardBase
from pyhook.guards._combining import TruthGuard
from pyhook.guards._expressions import ConstantExprNode, ExprNodeBase


class Check(NamedTuple):
    """One native guard on one expression."""

    guard: GuardBase
    expr: ExprNodeBase
    where: Where | None  # the file and line that read the value

    def __str__(self) -> str:
        return f"{self.expr.stringify()}: {self.guard!r}"


class GuardNodeBase:
    def __init__(
        self,
        checks: Iterable[tuple[GuardBase, ExprNodeBase]],
        next_guard_nodes: Sequence[GuardNodeBase] = (),
        return_cache_index: int | None = None,
        *,
        where: Where | None = None,
        _position: int = 2,
    ) -> None:
        self._checks = [
            Check(leaf, operand, where)
            for guard, expr in checks
            for leaf, operand in guard._leaves(expr)
        ]
        self._depth: int = 1
        self.next_guard_nodes: tuple[GuardNodeBase, ...] = ()
        self.return_cache_index = return_cache_index
        if next_guard_nodes != ():
            argument = Argument(self, _position, "next_guard_nodes")
            self.next_guard_nodes = tuple(
                argument.list_of(next_guard_nodes, GuardNodeBase, "nodes")
            )
            deepest = max((node._depth for node in self.next_guard_nodes), default=0)
            self._depth = within_limit(self, "the nesting", deepest + 1, MAX_NESTING)
        if return_cache_index is not None:
            Argument(self, _position + 1, "return_cache_index").count(return_cache_index)

    def check(self, frame: Any) -> bool:
        """Whether this node's own guards pass in `frame`."""
        if not hasattr(frame, "f_locals"):
            raise TypeError(f"frame: expected a frame, got {type(frame).__name__}")
        try:
            return all(guard.check(expr.eval(frame)) for guard, expr, _ in self._checks)
        except Exception:
            return False

    def lookup(self, frame: Any) -> int | None:
        """If this node passes: its `return_cache_index`, or the first that a next node gives."""
        pending, seen = [self], set()
        while pending:
            node = pending.pop()
            if node not in seen and node.check(frame):
                if node.return_cache_index is not None:
                    return node.return_cache_index
                pending += reversed(node.next_guard_nodes)
            seen.add(node)
        return None

    def stringify(self) -> str:
        return " and ".join(map(str, self._checks)) or "True"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.stringify()}>"


class GuardNode(GuardNodeBase):
    """`guard` passes on the value of each of `exprs`. `where` is the (file, line) that read it."""

    def __init__(
        self,
        guard: GuardBase,
        exprs: Sequence[ExprNodeBase],
        next_guard_nodes: Sequence[GuardNodeBase] = (),
        return_cache_index: int | None = None,
        *,
        where: Where | None = None,
    ) -> None:
        if not isinstance(guard, GuardBase):
            raise Argument(self, 1, "guard").wrong("a guard", guard)
        argument = Argument(self, 2, "exprs")
        if not argument.list_of(exprs, ExprNodeBase, "expression nodes"):
            raise argument.invalid("a list with an expression in it", exprs)
        checks = [(guard, expr) for expr in exprs]
        super().__init__(checks, next_guard_nodes, return_cache_index, where=where, _position=3)


class ExprGuardNode(GuardNodeBase):
    """The value of `expr` is true."""

    def __init__(
        self,
        expr: ExprNodeBase,
        next_guard_nodes: Sequence[GuardNodeBase] = (),
        return_cache_index: int | None = None,
        *,
        where: Where | None = None,
    ) -> None:
        if not isinstance(expr, ExprNodeBase):
            raise Argument(self, 1, "expr").wrong("an expression node", expr)
        super().__init__([(TruthGuard(), expr)], next_guard_nodes, return_cache_index, where=where)


class DummyGuardNode(GuardNodeBase):
    """A node that always passes, or never does."""

    def __init__(
        self,
        return_true: bool = True,
        next_guard_nodes: Sequence[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None:
        if not isinstance(return_true, int):
            raise Argument(self, 1, "return_true").wrong("a bool", return_true)
        checks = [] if return_true else [(TruthGuard(), ConstantExprNode(False))]
        super().__init__(checks, next_guard_nodes, return_cache_index)


def flatten(nodes: Iterable[GuardNodeBase]) -> list[Check]:
    """The checks of a chain, in order."""
    checks: list[Check] = []
    for node in nodes:
        checks += node._checks
        while node.next_guard_nodes:
            if len(node.next_guard_nodes) > 1:
                raise ValueError("guards: a node in a chain may have one next node, not several")
            node = node.next_guard_nodes[0]
            checks += node._checks
        within_limit("guards", "the length of the chain", len(checks), MAX_CHAIN_LENGTH)
    return checks


def pack(checks: list[Check]) -> tuple[_core.Box, ...]:
    """The extension takes a chain as one tuple, in which guards and expressions alternate."""
    return tuple([part._native for check in checks for part in (check.guard, check.expr)])
