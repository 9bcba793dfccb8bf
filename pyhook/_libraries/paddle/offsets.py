"""Checks that this build of Paddle keeps a tensor's metadata where the C++ reader looks for it.

Nothing is taken from a version number: each offset is compared with tensors of known contents. If
one does not agree, guards ask `describe` on every call instead.
"""

import ctypes
import os
import struct
from typing import Any, NamedTuple

import numpy as np
import paddle

from pyhook import _core

_MAX_RANK = _core.LIBRARY_CONSTANTS["paddle"]["max_rank"]
_CPU = 1


class Offsets(NamedTuple):
    """The offsets are in bytes. src/tensors/paddle.cpp reads each field by its name."""

    dense_vtable: int
    impl_at: int = 16  # in the Python object
    autograd_at: int = 32
    shape_at: int = 24  # in phi::DenseTensor
    dtype_at: int = 104
    strides_at: int = 144
    holder_at: int = 224
    data_at: int = 8  # in phi::Allocation
    place_at: int = 40
    stop_gradient_at: int = 56  # in egr::AutogradMeta


def _read(fields: str, address: int) -> tuple[int, ...]:
    """Reads through a pipe, so that a wrong address raises OSError instead of crashing."""
    size = struct.calcsize(fields)
    source, sink = os.pipe()
    try:
        os.write(sink, (ctypes.c_char * size).from_address(address))
        return struct.unpack(fields, os.read(source, size))
    finally:
        os.close(source)
        os.close(sink)


def _extents(address: int) -> list[int]:
    *sizes, rank = _read(f"{_MAX_RANK}qi", address)
    return sizes[:rank]


def _agrees(offsets: Offsets, tensor: Any) -> bool:
    (impl,) = _read("P", id(tensor) + offsets.impl_at)
    (autograd,) = _read("P", id(tensor) + offsets.autograd_at)
    (holder,) = _read("P", impl + offsets.holder_at)
    return bool(
        _read("P", impl) == (offsets.dense_vtable,)
        and _extents(impl + offsets.shape_at) == list(tensor.shape)
        and _extents(impl + offsets.strides_at) == list(tensor.strides)
        and _read("i", impl + offsets.dtype_at) == (int(tensor.dtype),)
        and _read("P", holder + offsets.data_at) == (tensor.data_ptr() - tensor.offset,)
        and _read("bbN", holder + offsets.place_at) == (0, _CPU, 0)
        and _read("i", autograd + offsets.stop_gradient_at) == (tensor.stop_gradient,)
    )


def find() -> Offsets | None:
    """The offsets, if every sample tensor agrees with them. It works in static mode too."""
    try:
        samples = [
            paddle.Tensor(value=np.zeros(shape, dtype), place=paddle.CPUPlace())
            for shape, dtype in [((3, 7, 11), "float32"), ((2,) * 6, "int16"), ((), "complex64")]
        ]
        for index, sample in enumerate(samples):
            sample.stop_gradient = bool(index)
        (impl,) = _read("P", id(samples[0]) + Offsets(0).impl_at)
        offsets = Offsets(*_read("P", impl))
        return offsets if all(_agrees(offsets, sample) for sample in samples) else None
    except Exception:  # Another build of Paddle may fail here in any way.
        return None
