"""The settings of one decorator, or of one `enable`."""

from typing import NamedTuple


class Options(NamedTuple):
    max_entries: int = 64
    fallback: bool = True
    strict: bool = False
    trial: bool = False  # Entries have to beat the interpreter.
    warns: bool = True  # A failed compile is a warning, since the user asked for this function.
    background: bool = False
