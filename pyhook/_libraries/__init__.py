"""The registry of tensor libraries. Each has a folder here, which imports it only when asked."""

import gc
import importlib
import sys
from typing import Any, Protocol, cast

from pyhook import _core
from pyhook._libraries import jax, numpy, paddle, torch
from pyhook.guards import GuardNode
from pyhook.guards._libraries import REGISTERED, Library

LIBRARIES = (numpy.LIBRARY, torch.LIBRARY, paddle.LIBRARY, jax.LIBRARY)
REGISTERED.update({each.name: each for each in LIBRARIES})

_MOST_VALUES_SEARCHED = 256


def loaded() -> tuple[Library, ...]:
    """The libraries that the program has finished importing."""
    specs = ((each, getattr(sys.modules.get(each.name), "__spec__", None)) for each in LIBRARIES)
    return tuple(each for each, spec in specs if spec and not getattr(spec, "_initializing", False))


class Settings(Protocol):
    """A library's modes and settings that change what its operations give."""

    def current(self) -> str:
        """A text that identifies the settings. It is quick enough for a guard to call."""

    def guards(self) -> list[GuardNode]:
        """Guards on the settings as they are. Raises `Refusal` if one rules out tracing."""


def settings_of(library: str) -> Settings:
    if library not in (names := _core.SETTINGS_READERS):
        raise ValueError(f"library: expected one of {', '.join(map(repr, names))}, got {library!r}")
    return cast(Settings, importlib.import_module(f"{__name__}.{library}.settings"))


def library_among(values: list[Any]) -> str | None:
    """The first library with a back end whose tensor or model is found, breadth first."""
    classes = {each.name: _value_classes(each) for each in loaded() if each.value_classes}
    for value in values if classes else ():
        for name, wanted in classes.items():
            if isinstance(value, wanted):
                return name
        if len(values) < _MOST_VALUES_SEARCHED:
            values += _members(value)[:_MOST_VALUES_SEARCHED]
    return None


def _value_classes(library: Library) -> tuple[type, ...]:
    classes = []
    for path in library.value_classes:
        found: Any = sys.modules[library.name]
        for part in path.split("."):
            found = getattr(found, part, None)
        if isinstance(found, type):
            classes.append(found)
    return tuple(classes)


def _members(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value[:_MOST_VALUES_SEARCHED])
    is_code = callable(value) or type(value) is type(sys)
    # Unlike `__dict__`, this runs none of the program's code and slows none of it.
    return [] if is_code else gc.get_referents(value)
