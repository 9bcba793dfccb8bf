"""The rules for typed forms. Importing a module registers its rules."""

from __future__ import annotations

import importlib
import sys

from ..ir import types

# Of two rules for one step, the earlier module's is tried first.
_MODULES = (
    "numbers", "starred", "sequences", "iterators", "ordering", "builtins", "integers", "maths",
    "characters", "strings", "formatting", "packing", "variables", "calls", "methods",
    "attributes", "attribute_stores", "instance_dicts", "operators", "dicts", "sets", "lists",
    "deques", "callbacks", "consumers", "mapping", "real_iterators", "buffers", "patterns",
    "exceptions", "regexes", "caches", "imports", "keywords", "locks", "ordered_dicts",
    "subclasses", "int_subclasses", "base_methods", "iterables", "wide_ints", "weak_references",
    "nested_generators", "adaptors", "error_objects", "wrong_types", "dates", "pure",
)  # fmt: skip

# Each with its library, and a name that the library has only once it is fully imported.
_ON_NUMPY = {"special": ("scipy.special", "test"), "jitted": ("numba", "njit")}


def load() -> None:
    """Also adds the rules for the libraries that the program has imported."""
    for name in _MODULES:
        importlib.import_module(f"{__name__}.{name}")
    if types.numpy() is not None:
        importlib.import_module(f"{__name__}.numpy")
        for name, (library, member) in _ON_NUMPY.items():
            if member in getattr(sys.modules.get(library), "__dict__", ()):
                importlib.import_module(f"{__name__}.{name}")
    if "random" in sys.modules:
        importlib.import_module(f"{__name__}.random")
