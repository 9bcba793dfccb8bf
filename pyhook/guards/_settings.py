"""A guard on all of a library's settings at once."""

from __future__ import annotations

from collections.abc import Mapping

from pyhook import _core
from pyhook.guards._base import ExpectingGuard
from pyhook.guards._state import projection_for


class SettingsGuard(ExpectingGuard):
    """The value is `description`. `settings` spells each description out, to explain a miss."""

    __slots__ = ("settings",)

    def __init__(self, description: str, settings: Mapping[object, Mapping[str, str]]) -> None:
        self._native = _core.value_guard(description, projection_for)
        self.settings = settings
