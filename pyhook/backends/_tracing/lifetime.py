"""Lets a back end drop entries that it has made."""

from pyhook import guards as g
from pyhook.compiler import ObjectExpr


class _Token:
    pass


class Lifetime:
    """An entry is dropped when an object that it guards dies."""

    def __init__(self) -> None:
        self._token: _Token | None = _Token()

    @property
    def has_ended(self) -> bool:
        return self._token is None

    def guard(self, label: str) -> g.GuardNode:
        return g.GuardNode(g.TypeMatchGuard(_Token), [ObjectExpr(self._token, label)])

    def end(self) -> None:
        self._token = None
