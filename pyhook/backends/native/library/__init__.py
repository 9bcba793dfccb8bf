"""The rules for typed forms. Importing a module registers its rules."""

from __future__ import annotations

import importlib
import sys

from ..ir import types
from . import builtins, calls, integers, iterators, maths, numbers, objects, sequences, strings

__all__ = [
    "builtins",
    "calls",
    "integers",
    "iterators",
    "maths",
    "numbers",
    "objects",
    "sequences",
    "strings",
]


def load() -> None:
    """Adds the rules for the libraries that the program has imported."""
    if types.numpy() is not None:
        importlib.import_module(f"{__name__}.numpy")
    if "random" in sys.modules:
        importlib.import_module(f"{__name__}.random")
