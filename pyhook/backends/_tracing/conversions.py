"""Lets `float(x)` and `math.cos(x)` keep a traced number an input, as a schedule needs.

The built-in ones must be given a plain value, so the recorder replaces each such call.
"""

import math
from collections.abc import Callable
from typing import Any

from pyhook.backends._tracing.floats import TracedFloat

_OF_ONE_FLOAT = "acos asin atan cos cosh exp expm1 fabs log log10 log1p log2 sin sinh sqrt tan tanh"
_NAMES = {id(vars(math)[name]): f"math.{name}" for name in _OF_ONE_FLOAT.split()}
_NAMES[id(float)] = "float"


def traced_conversion(function: Any, args: tuple[Any, ...]) -> Callable[..., Any] | None:
    """What to call in place of `function`, if it would fix the value of a traced number."""
    if len(args) != 1 or not issubclass(type(args[0]), TracedFloat):
        return None
    if function is type:  # `type(x) is float` must take the interpreter's branch.
        return lambda number: number.__class__
    name = _NAMES.get(id(function))
    return None if name is None else lambda number: number.applied(name, function)
