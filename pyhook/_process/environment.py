"""Environment variables, and the folders that hold other people's code."""

import functools
import os


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    import site
    import sysconfig

    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return ("<frozen ", *(folder + os.sep for folder in folders))


def is_installed(filename: str) -> bool:
    """Whether the file is part of the standard library or of an installed package."""
    return filename.startswith(_installed_folders())
