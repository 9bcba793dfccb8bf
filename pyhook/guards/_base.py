"""What all guards have in common."""

from __future__ import annotations

from collections.abc import Iterator

from pyhook import _core
from pyhook.guards._expressions import AttributeExprNode, ExprNodeBase
from pyhook.guards._show import show


class GuardBase:
    """A test of one value."""

    __slots__ = ("__weakref__", "_native")

    _native: _core.Box

    def check(self, value: object) -> bool:
        """Whether the value passes. An `Exception` on the way counts as a failure."""
        return _core.check(self._native, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments_text()})"

    def _expected(self) -> object:
        """The object, or a copy of the value, that passes. MISSING if none is known."""
        return _core.expected(self._native)

    def _arguments_text(self) -> str:
        return ""

    def _leaves(self, expr: ExprNodeBase) -> Iterator[tuple[GuardBase, ExprNodeBase]]:
        """The native checks that this guard on `expr` comes to."""
        yield self, expr


class ExpectingGuard(GuardBase):
    __slots__ = ()

    def _arguments_text(self) -> str:
        return show(self._expected())


class CompositeGuard(GuardBase):
    """Native guards, each on the value itself or on one of its attributes."""

    __slots__ = ("_depth", "_parts")

    _parts: list[tuple[GuardBase, str | None]]
    _depth: int

    def check(self, value: object) -> bool:
        try:
            return all(
                guard.check(value if name is None else getattr(value, name))
                for guard, name in self._parts
            )
        except Exception:
            return False

    def _arguments_text(self) -> str:
        shown = [f"{n}={g!r}" if n else repr(g) for g, n in self._parts[:8]]
        return ", ".join(shown + ["..."] * (len(self._parts) > len(shown)))

    def _leaves(self, expr: ExprNodeBase) -> Iterator[tuple[GuardBase, ExprNodeBase]]:
        for guard, name in self._parts:
            yield guard, expr if name is None else AttributeExprNode(expr, name)
