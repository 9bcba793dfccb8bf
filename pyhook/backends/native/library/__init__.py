"""The rules for typed forms. Importing a module registers its rules."""

from __future__ import annotations

import importlib
import sys

from ..ir import types
from ..specialise import registry

# Of two rules for one step, the earlier module's is tried first, whichever was imported first. The
# modules that are loaded on demand come after these.
_MODULES = (
    "containers", "error_objects", "owners", "inherited", "keywords", "fused_iterators", "scans",
    "virtual_lists", "sequences", "subclasses", "exceptions", "calls", "iterators", "numbers",
    "ordering", "named_tuples", "operators", "instance_checks",
    "callbacks", "methods", "iterables", "real_iterators", "builtins", "integers",
    "maths", "characters", "strings", "formatting", "packing", "variables", "attributes",
    "attribute_stores", "instance_dicts", "dicts", "sets", "consumers", "lists", "deques",
    "mapping", "buffers", "patterns", "int_subclasses", "regexes", "caches", "imports", "locks",
    "ordered_dicts", "base_methods", "wide_ints", "weak_references", "nested_generators",
    "adaptors", "wrong_types", "inherited_operators", "dates", "copies", "direct", "pure",
)  # fmt: skip
registry.RANKS |= {f"{__name__}.{name}": rank for rank, name in enumerate(_MODULES)}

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
