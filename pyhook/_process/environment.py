"""Environment variables, and the folders that hold other people's code."""

import functools
import os
from collections.abc import Container

from pyhook._text import one_line

SWITCHES = ("PYHOOK_DISABLE", "PYHOOK_STRICT")
ON, OFF = ("1", "true", "yes", "y", "on"), ("", "0", "false", "no", "n", "off")


class WholeNumbers:
    def __contains__(self, text: object) -> bool:
        return not text or str(text).isdecimal()


def setting(variable: str, known: Container[str], expected: str) -> str:
    """The variable's value in lower case. Raises ValueError if that is not known."""
    given = os.environ.get(variable, "")
    if (value := given.strip().lower()) not in known:
        raise ValueError(f"{variable}: expected {expected}, got {one_line(repr(given), 80)}")
    return value


def switched_on(variable: str) -> bool:
    return setting(variable, ON + OFF, "1 or 0") in ON


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    import site
    import sysconfig

    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return ("<frozen ", *(folder + os.sep for folder in folders))


def is_installed(filename: str) -> bool:
    """Whether the file is part of the standard library or of an installed package."""
    return filename.startswith(_installed_folders())
