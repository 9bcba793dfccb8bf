"""Describes a JAX array, array of random keys or tracer. The C++ reader remembers the answers."""

from typing import Any

import jax

_DENSE, _DISTRIBUTED, _OTHER = range(3)
_WEAK_TYPE = 32

_Shape = tuple[int, ...]
_Facts = tuple[int, bool, int, int, int, object, _Shape | None, _Shape]

_codes: dict[object, object] = {}


def describe(tensor: Any) -> _Facts:
    """Kind, allocation, flags, device, layout, dtype, shape and strides."""
    is_tracer = isinstance(tensor, jax.core.Tracer)
    aval: Any = getattr(tensor, "aval", None)
    if type(aval) is not jax.core.ShapedArray:  # a reference, a token, or a library's own type
        return _OTHER, False, 0, 0, _code(aval), None, None, ()
    flags = _WEAK_TYPE if aval.weak_type else 0
    if not all(type(size) is int for size in aval.shape):  # symbolic, under jax.export
        return _DENSE, True, flags, 0, _code(aval), aval.dtype, None, ()
    layout = _code((aval.sharding, aval.manual_axis_type, aval.memory_space))
    if is_tracer:
        return _DENSE, True, flags, 0, layout, aval.dtype, aval.shape, ()
    sharding = tensor.sharding
    kind = _DENSE if sharding.num_devices == 1 else _DISTRIBUTED
    return kind, not tensor.is_deleted(), flags, _code(sharding), layout, aval.dtype, aval.shape, ()


def _code(description: object) -> int:
    """A number for this description alone. A hash could make two of them match."""
    return id(_codes.setdefault(description, object()))
