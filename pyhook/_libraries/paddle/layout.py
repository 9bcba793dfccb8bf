"""Checks that this build of Paddle keeps a tensor's metadata where the C++ reader looks for it.

Nothing is taken from a version number: each place is compared with tensors of known contents. If
one does not agree, guards ask `describe` on every call instead.
"""

import ctypes
import os
import struct
from typing import Any, NamedTuple

import numpy as np
import paddle

_MAX_RANK = 9
_CPU = 1


class Layout(NamedTuple):
    """Offsets in bytes. src/tensors/paddle.cpp has the same fields."""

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
    """Through a pipe, so that a wrong address is an OSError and no crash."""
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


def _agrees(layout: Layout, tensor: Any) -> bool:
    (impl,) = _read("P", id(tensor) + layout.impl_at)
    (autograd,) = _read("P", id(tensor) + layout.autograd_at)
    (holder,) = _read("P", impl + layout.holder_at)
    return bool(
        _read("P", impl) == (layout.dense_vtable,)
        and _extents(impl + layout.shape_at) == list(tensor.shape)
        and _extents(impl + layout.strides_at) == list(tensor.strides)
        and _read("i", impl + layout.dtype_at) == (int(tensor.dtype),)
        and _read("P", holder + layout.data_at) == (tensor.data_ptr() - tensor.offset,)
        and _read("bbN", holder + layout.place_at) == (0, _CPU, 0)
        and _read("i", autograd + layout.stop_gradient_at) == (tensor.stop_gradient,)
    )


def find() -> Layout | None:
    """The layout, if every probe agrees with it. It makes its probes in static mode too."""
    try:
        probes = [
            paddle.Tensor(value=np.zeros(shape, dtype), place=paddle.CPUPlace())
            for shape, dtype in [((3, 7, 11), "float32"), ((2,) * 6, "int16"), ((), "complex64")]
        ]
        for index, probe in enumerate(probes):
            probe.stop_gradient = bool(index)
        (impl,) = _read("P", id(probes[0]) + Layout(0).impl_at)
        layout = Layout(*_read("P", impl))
        return layout if all(_agrees(layout, probe) for probe in probes) else None
    except (
        AttributeError,
        OSError,
        OverflowError,
        RuntimeError,
        TypeError,
        ValueError,
        struct.error,
    ):
        return None
