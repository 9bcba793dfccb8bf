"""Describes a Paddle value for the C++ reader, which itself knows only dense tensors with data."""

from typing import Any

import paddle

_DENSE, _DISTRIBUTED, _OTHER = range(3)
_REQUIRES_GRAD = 4

_Shape = tuple[int, ...]
_Facts = tuple[int, bool, int, int, int, object, _Shape | None, _Shape]

_codes: dict[object, object] = {}


def describe(tensor: Any) -> _Facts:
    """Kind, allocation, flags, device, layout, dtype, shape and strides."""
    if not isinstance(tensor, paddle.Tensor):
        strings = isinstance(tensor, paddle.framework.core.eager.StringTensor)
        return _OTHER, False, 0, 0, 0, None, tuple(tensor.shape) if strings else None, ()
    return _describe_tensor(tensor)


def _describe_tensor(tensor: Any) -> _Facts:
    flags = 0 if tensor.stop_gradient else _REQUIRES_GRAD
    allocated = tensor._is_dense_tensor_hold_allocation()
    if tensor.is_dense():
        kind, layout = _DENSE, 0
    elif tensor.is_dist():
        mesh = tensor.process_mesh
        spread = (mesh.shape, mesh.process_ids, mesh.dim_names, tensor.placements)
        kind, layout = _DISTRIBUTED, _code(repr((spread, allocated and tensor._local_shape)))
    elif tensor.is_sparse() or tensor.is_selected_rows():
        kind, layout = _OTHER, _code((tensor.is_sparse_coo(), tensor.is_sparse_csr()))
        allocated = tensor._is_initialized()
    else:
        # An undefined tensor reports a dtype and a shape, but they are only defaults.
        return _OTHER, False, flags, 0, 0, None, None, ()
    # Without a buffer, asking for the place raises.
    device = _code(repr(tensor.place)) if allocated else 0
    shape, strides = tuple(tensor.shape), tuple(tensor.strides)
    return kind, allocated, flags, device, layout, tensor.dtype, shape, strides


def _code(description: object) -> int:
    """A number for this description alone. A hash could make two of them match."""
    return id(_codes.setdefault(description, object()))
