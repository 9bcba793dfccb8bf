"""Describes a JAX array, array of random keys or tracer. The C++ reader remembers the answers."""

from typing import Any

import jax

from pyhook.guards._views import FLAGS, KINDS, View, code_for


def describe(tensor: Any) -> View:
    aval: Any = getattr(tensor, "aval", None)
    if type(aval) is not jax.core.ShapedArray:  # a reference, a token, or a library's own type
        return View(KINDS.other, False, layout=code_for(aval))
    flags = FLAGS.weak_type if aval.weak_type else 0
    if not all(type(size) is int for size in aval.shape):  # symbolic, under jax.export
        return View(KINDS.dense, True, flags, layout=code_for(aval), dtype=aval.dtype)
    layout = code_for((aval.sharding, aval.manual_axis_type, aval.memory_space))
    if isinstance(tensor, jax.core.Tracer):
        return View(KINDS.dense, True, flags, layout=layout, dtype=aval.dtype, shape=aval.shape)
    sharding = tensor.sharding
    kind = KINDS.dense if sharding.num_devices == 1 else KINDS.distributed
    allocated, device = not tensor.is_deleted(), code_for(sharding)
    return View(kind, allocated, flags, device, layout, aval.dtype, aval.shape)
