"""What guards and messages need to know of a tensor library, without importing it."""

from typing import NamedTuple


class Library(NamedTuple):
    name: str  # of its package, of its folder in `pyhook._libraries`, and of its back end
    distribution: str  # as pip knows it
    value_classes: tuple[str, ...] = ()  # by which `backend="auto"` picks its back end
    has_settings: bool = False  # Its folder has a module `settings`.
