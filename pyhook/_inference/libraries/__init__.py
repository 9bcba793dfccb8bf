"""One table for each library: a module here that defines LIBRARY."""

import importlib.util

ALWAYS = ("builtins", "containers", "stdlib")
# Each is named after its package, and is loaded once the program has imported that.
OPTIONAL = tuple(
    name
    for name in ("numpy", "torch", "jax", "paddle")
    if importlib.util.find_spec(f"{__name__}.{name}")
)
