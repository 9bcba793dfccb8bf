"""What all guards have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pyhook import _core
from pyhook.guards._differences import Difference, said
from pyhook.guards._expressions import AttributeExprNode, ExprNodeBase
from pyhook.guards._show import show


class GuardBase:
    """A test of one value."""

    # When a miss is explained, such a guard is skipped if what it reads has already failed.
    _RUNS_USER_CODE = False
    # Such a guard is worth explaining even after another guard on the same value has failed.
    _IS_ON_METADATA = False

    _native: _core.Box

    def check(self, value: object) -> bool:
        """Whether the value passes. If checking it raises an `Exception`, it fails."""
        return _core.check(self._native, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments_text()})"

    def _make(self, factory: str, *arguments: object) -> None:
        """Makes the native guard, with the factory that C++ has registered under that name."""
        self._native = _core.make_guard(factory, arguments)

    def _expected(self) -> Any:
        """The object, or a copy of the value, that passes. It is MISSING if none is known."""
        return _core.expected(self._native)

    def _arguments_text(self) -> str:
        return ""

    def _differences(self, name: str, value: Any) -> Iterator[Difference]:
        """Says why the value failed, and runs no user code. If it is silent, `repr` is shown."""
        return iter(())

    def _presence(self, name: str, value: object) -> Difference | None:
        """The difference, if the value failed by being absent, or by no longer being absent."""
        if value is not _core.MISSING:
            return None
        return said("presence", name, "is missing, or cannot be read", "missing")

    def _freed(self, name: str) -> str | None:
        """What to call the object that this guard held weakly, if it has been freed."""
        return None

    def _leaves(self, expr: ExprNodeBase) -> Iterator[tuple[GuardBase, ExprNodeBase]]:
        """The native checks that make up this guard on `expr`."""
        yield self, expr


class ExpectingGuard(GuardBase):
    """A guard whose `repr` shows what it expects."""

    def _arguments_text(self) -> str:
        return show(self._expected())


class CompositeGuard(GuardBase):
    """Native guards, each on the value itself or on one of its attributes."""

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
