"""Describes a Paddle value for the C++ reader, which itself knows only dense tensors with data."""

from typing import Any

import paddle

from pyhook.guards._views import FLAGS, KINDS, View, code_for


def describe(tensor: Any) -> View:
    if not isinstance(tensor, paddle.Tensor):
        strings = isinstance(tensor, paddle.framework.core.eager.StringTensor)
        return View(KINDS.other, False, shape=tuple(tensor.shape) if strings else None)
    flags = 0 if tensor.stop_gradient else FLAGS.requires_grad
    allocated = tensor._is_dense_tensor_hold_allocation()
    if tensor.is_dense():
        kind, layout = KINDS.dense, 0
    elif tensor.is_dist():
        mesh = tensor.process_mesh
        spread = (mesh.shape, mesh.process_ids, mesh.dim_names, tensor.placements)
        kind, layout = (
            KINDS.distributed,
            code_for(repr((spread, allocated and tensor._local_shape))),
        )
    elif tensor.is_sparse() or tensor.is_selected_rows():
        kind, layout = KINDS.other, code_for((tensor.is_sparse_coo(), tensor.is_sparse_csr()))
        allocated = tensor._is_initialized()
    else:
        # An undefined tensor reports a dtype and a shape, but they are only defaults.
        return View(KINDS.other, False, flags)
    # Without a buffer, asking for the place raises.
    device = code_for(repr(tensor.place)) if allocated else 0
    shape, strides = tuple(tensor.shape), tuple(tensor.strides)
    return View(kind, allocated, flags, device, layout, tensor.dtype, shape, strides)
