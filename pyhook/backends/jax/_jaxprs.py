"""Questions about a jaxpr."""

import math
import os
from collections.abc import Iterator
from typing import Any

import jax
from jax._src import core

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_MOST_ELEMENTS = 1 << 18


def equations(jaxpr: Any) -> Iterator[Any]:
    """Also those of the jaxprs within it."""
    pending, seen = [jaxpr], set()
    while pending:
        if id(current := pending.pop()) not in seen:
            seen.add(id(current))
            yield from current.eqns
            pending += core.subjaxprs(current)


def is_jaxs_own(traced: object) -> bool:
    """Whether a jaxpr or a rule comes from a function of JAX's."""
    filename = getattr(getattr(traced, "debug_info", None), "func_filename", None)
    return (filename or "").startswith(_JAX_FOLDER)


def is_small(jaxpr: Any) -> bool:
    """Whether its arrays have fixed sizes, at which an operation takes far less than a compile."""
    results = (variable for equation in equations(jaxpr) for variable in equation.outvars)
    shapes = (getattr(each.aval, "shape", ()) for each in (*jaxpr.invars, *results))
    return all(type(size := math.prod(shape)) is int and size <= _MOST_ELEMENTS for shape in shapes)
