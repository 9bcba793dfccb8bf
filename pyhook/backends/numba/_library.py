"""The library functions that compiled code may call, and what a call of each does."""

from __future__ import annotations

import builtins
import random
import sys
import types
from typing import Any

import numpy as np


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BUILTINS = names(
    "abs all any bin bool chr complex divmod enumerate float format hex int isinstance len"
    " list max min ord pow print range repr reversed round slice sorted str sum tuple zip"
)
_CLOCKS = names("monotonic perf_counter process_time time")
# NumPy's functions that are neither ufuncs nor take part in `__array_function__`.
_CREATORS = names(
    "arange array asarray ascontiguousarray asfortranarray empty eye full identity indices"
    " isscalar ndarray ones tri zeros"
)
_WRITE_FILES = names("save savetxt savez savez_compressed")

ARRAY_METHODS = names(
    "all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal"
    " dot fill flatten item max mean min nonzero prod ravel repeat reshape round searchsorted"
    " sort std sum swapaxes take tolist trace transpose var view"
)
NUMBER_METHODS = ARRAY_METHODS | {"bit_count", "bit_length", "conjugate", "is_integer"}
STRING_METHODS = names("count endswith find format lower startswith upper")
# These give a new array, in C order if their operands are.
MAKE_DENSE = names(
    "arange argsort array astype clip copy cumprod cumsum dot empty empty_like eye flatten"
    " full full_like identity linspace ones ones_like outer ravel sort where zeros zeros_like"
)


def is_generator(cls: type) -> bool:
    """Whether its instances are sources of random numbers."""
    module = sys.modules.get("numpy.random")
    return cls is random.Random or (
        module is not None and cls in (module.Generator, module.RandomState)
    )


def new_generator(cls: Any) -> Any:
    return np.random.default_rng(0) if cls.__name__ == "Generator" else cls(0)


def name_of(value: Any) -> str | None:
    """Such as "math.sin". It goes by what the object is, not by where it was found."""
    cls = type(value)
    if cls is np.ufunc:
        if all("O" in loop for loop in value.types):
            return None  # made by frompyfunc, around any function at all
        return f"{'numpy' if vars(np).get(value.__name__) is value else 'ufunc'}.{value.__name__}"
    if cls is type:
        return _class_name(value)
    if cls is type(np.sum):
        known = value.__module__ in ("numpy", "numpy.linalg") and value.__name__ not in _WRITE_FILES
        return f"{value.__module__}.{value.__name__}" if known else None
    if cls is types.FunctionType:
        is_numpys = value.__globals__.get("__name__", "").startswith("numpy.")
        return f"numpy.{value.__name__}" if is_numpys and value.__name__ in _CREATORS else None
    if cls in (types.BuiltinFunctionType, types.MethodType):
        return _bound_name(value)
    return None


def _class_name(cls: type) -> str | None:
    name = cls.__name__
    if cls.__module__ == "builtins" and vars(builtins).get(name) is cls and name in _BUILTINS:
        return f"builtins.{name}"
    if (cls.__module__, name) == ("numba.misc.special", "prange"):
        return "builtins.range"  # as it is in the interpreter
    is_iterator = cls in (np.ndindex, np.ndenumerate)
    if is_iterator or (cls.__module__ == "numpy" and issubclass(cls, (np.generic, np.ndarray))):
        return f"numpy.{name}"
    return None


def _bound_name(function: Any) -> str | None:
    owner, name = function.__self__, getattr(function, "__name__", "")
    if is_generator(type(owner)):
        inner = getattr(function, "__func__", None)
        is_foreign = type(inner) is types.FunctionType and inner.__globals__ is not vars(random)
        is_its_own = hasattr(type(owner), name) and not is_foreign
        return f"random.{type(owner).__name__}.{name}" if is_its_own else None
    if type(function) is not types.BuiltinFunctionType:
        return None
    module = owner.__name__ if type(owner) is types.ModuleType else function.__module__
    if module in ("math", "cmath"):
        return f"{module}.{name}"
    if (module == "builtins" and name in _BUILTINS) or (module == "time" and name in _CLOCKS):
        return f"{module}.{name}"
    is_creator = name in _CREATORS and vars(np).get(name) is function
    return f"numpy.{name}" if is_creator else None


def stand_in(name: str, function: Any) -> Any:
    """What to call on sample values, so that compiling draws no numbers from the user's stream."""
    if name.startswith("random."):
        return getattr(new_generator(type(function.__self__)), function.__name__)
    return function
