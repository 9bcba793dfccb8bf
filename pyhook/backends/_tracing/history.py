"""Which sizes, numbers and identities vary between one function's compiles."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyhook._inference import Outside
    from pyhook.backends._tracing.places import Path, Places

_FORGET_AFTER = 20_000  # places; a stream of new models must not grow the history for ever


def _keeps_no_data_alive(path: Path) -> bool:
    return all(type(key) in (str, int, FunctionType, ModuleType) for _, key in path)


class History:
    """A value is compiled in as a constant until it is seen to change."""

    def __init__(self, is_model: Callable[[object], bool]) -> None:
        self._is_model = is_model
        self._sizes: dict[Hashable, list[int | None]] = {}
        self._objects: dict[Hashable, weakref.ref[object] | None] = {}
        self._numbers: dict[tuple[int, str], tuple[Path, int | float | None]] = {}

    def dims(self, places: Places, found: Outside, shape: Sequence[int]) -> list[int | None]:
        """`shape`, with None for each size that has differed at this place and rank."""
        known = self._sizes.setdefault((self._place(places, found), len(shape)), list(shape))
        known[:] = [old if old == new else None for old, new in zip(known, shape, strict=True)]
        return list(known)

    def is_rebound(self, places: Places, found: Outside) -> bool:
        """Whether this place has ever held another object."""
        place = self._place(places, found)
        first = self._objects.setdefault(place, weakref.ref(found.value))
        if first is not None and first() is found.value:
            return False
        self._objects[place] = None
        return True

    def note_numbers(self, places: Places, numbers: Iterable[Outside]) -> None:
        if len(self._sizes) + len(self._objects) + len(self._numbers) > _FORGET_AFTER:
            for table in (self._sizes, self._objects, self._numbers):
                table.clear()
        for found in numbers:
            # An int in a model or a global is a count or a setting: it shapes the graph anyway.
            is_input = type(found.value) is int and places.is_private(found.path)
            if (type(found.value) is float or is_input) and _keeps_no_data_alive(found.path):
                self._numbers.setdefault(self._place(places, found), (found.path, found.value))

    def varying_numbers(self, places: Places) -> set[str]:
        """The labels of the numbers that vary, and that a trace can stand in for."""
        return {label for label, path in self._varying(places) if places.can_stand_in(path)}

    def varying_labels(self, places: Places) -> set[str]:
        return {label for label, _ in self._varying(places)}

    def _varying(self, places: Places) -> Iterator[tuple[str, Path]]:
        """The numbers that differ, now or ever, from the value first noted."""
        for (owner, label), (path, first) in list(self._numbers.items()):
            now = places.read(path) if owner == self._owner(places, path) else None
            if not (type(now) is float or (type(now) is int and places.is_private(path))):
                continue
            if first is None or (type(now) is type(first) and repr(now) != repr(first)):
                self._numbers[owner, label] = (path, None)
                yield label, path

    def _owner(self, places: Places, path: Path) -> int:
        """Two models of one class are not one model that varies."""
        root = places.read(path[:1])
        return id(root) if path[0][0] == "argument" and self._is_model(root) else 0

    def _place(self, places: Places, found: Outside) -> tuple[int, str]:
        return self._owner(places, found.path), found.label
