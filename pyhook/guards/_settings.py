"""A guard on all of a library's settings at once."""

from collections import defaultdict
from collections.abc import Iterator

from pyhook import _core
from pyhook.guards._differences import Difference, changed
from pyhook.guards._objects import ValueMatchGuard

# For each library and each description of its settings, this has every setting's value by name.
DESCRIBED: defaultdict[str, dict[object, dict[str, str]]] = defaultdict(dict)


class SettingsGuard(ValueMatchGuard):
    """The library's settings reader gives what it gives now. A miss names what changed."""

    def __init__(self, library: str) -> None:
        description = _core.SETTINGS_READERS[library]()
        super().__init__(description)
        self._described = DESCRIBED[library]
        self._settings = self._described.get(description, {})

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        now = self._described.get(value, {})
        yield from [
            changed("value", setting, now[setting], before)
            for setting, before in self._settings.items()
            if now.get(setting, before) != before
        ] or super()._differences(name, value)
