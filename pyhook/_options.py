"""The settings of one decorator, or of one `enable`."""

import os
from typing import NamedTuple


class Options(NamedTuple):
    max_entries: int = 64
    fallback: bool = True
    strict: bool = False
    trial: bool = False  # entries have to beat the interpreter
    built_in: bool = False  # the compiler is ours, and always brings its own guards
    reraise: tuple[type[Exception], ...] = ()  # a compiler's errors that go to the caller


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")
