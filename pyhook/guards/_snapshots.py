"""How `ValueMatchGuard` compares objects other than built-in scalars and containers.

It cannot use `==`, which finds 1 and 1.0 equal, and needs the original object, which may change.
"""

import enum
import types
import weakref
from collections.abc import Callable
from typing import Any

from pyhook import _core
from pyhook.guards._views import view_of

_BY_IDENTITY = (
    type,
    enum.Enum,
    types.BuiltinFunctionType,
    types.CodeType,
    types.MethodWrapperType,
    weakref.ReferenceType,
)
_PROJECTIONS: dict[type, Callable[[Any], object]] = {
    range: lambda value: (value.start, value.stop, value.step),
    slice: lambda value: (value.start, value.stop, value.step),
    memoryview: lambda value: (value.format, value.shape, value.tobytes()),
    types.MethodType: lambda value: (value.__func__, value.__self__),
    types.MappingProxyType: dict,
    type({}.keys()): list,
    type({}.values()): list,
    type({}.items()): list,
}


def projection_for(value: Any) -> Callable[[Any], object] | None:
    """A function that gives the value's state, or None if it is compared by identity."""
    cls = type(value)
    if issubclass(cls, _BY_IDENTITY):
        return None
    if cls in _PROJECTIONS:
        return _PROJECTIONS[cls]
    if _core.class_lookup(cls, "__eq__") is object.__eq__:
        return None
    if cls.__module__ == "numpy.dtypes" and value.isbuiltin:
        return None
    if view_of(value) is not None and not hasattr(cls, "__array_finalize__"):
        return _tensor_state
    try:
        _reduced(value)
    except Exception as error:
        if cls.__hash__ is not None:  # A hashable object is meant not to change.
            return None
        raise TypeError(f"value: cannot take a snapshot of a {cls.__name__}: {error}") from error
    return _reduced


def _tensor_state(tensor: Any) -> object:
    return tuple(view_of(tensor) or ()), tensor.tolist()


def _reduced(value: Any) -> object:
    """What pickle would save."""
    parts = value.__reduce_ex__(4)
    if isinstance(parts, str):
        return parts
    return *parts[:3], *(None if items is None else list(items) for items in parts[3:5])
