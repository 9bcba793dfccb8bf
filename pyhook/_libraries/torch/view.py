"""Describes torch tensors for the C++ reader, which asks once for each plain kind of tensor."""

from typing import Any

import torch

from pyhook.guards._views import FLAGS, KINDS, View, code_for

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "mps": 8, "xpu": 14}


def describe(tensor: Any) -> View:
    # A guard must run neither a subclass's code nor a mode's.
    with torch._C.DisableTorchFunction():
        flags, device, dtype = _flags(tensor), _device(tensor.device), tensor.dtype
        if torch.nn.parameter.is_lazy(tensor):
            return View(KINDS.dense, False, flags, device, dtype=dtype)
        shape = None if tensor.is_nested else _plain(tensor.shape)
        if tensor.layout != torch.strided or tensor.is_nested:
            layout = code_for((tensor.layout, tensor.is_nested))
            return View(KINDS.other, not tensor.is_meta, flags, device, layout, dtype, shape)
        layout, strides = _wrapping(tensor), _plain(tensor.stride()) or ()
        return View(KINDS.dense, _has_buffer(tensor), flags, device, layout, dtype, shape, strides)


def _flags(tensor: torch.Tensor) -> int:
    return int(
        FLAGS.requires_grad * tensor.requires_grad
        | FLAGS.conjugate * torch.Tensor.is_conj(tensor)
        | FLAGS.negative * torch.Tensor.is_neg(tensor)
        | FLAGS.inference * torch.Tensor.is_inference(tensor)
    )


def _device(device: torch.device) -> int:
    """The code has DLPack's device type in its low half, and the index in its high half."""
    if device.type not in _DLPACK_DEVICES:
        return code_for(device)
    return _DLPACK_DEVICES[device.type] | (device.index or 0) << 32


def _plain(extents: Any) -> tuple[int, ...] | None:
    """Gives None for symbolic sizes, as reading them would constrain another tracer's graph."""
    return tuple(extents) if all(type(extent) is int for extent in extents) else None


def _has_buffer(tensor: torch.Tensor) -> bool:
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return _has_buffer(torch._C._functorch.get_unwrapped(tensor))
    if not torch._C._has_storage(tensor):
        return True  # Some of torch's devices hold data without a storage.
    storage = torch.Tensor.untyped_storage(tensor)
    if storage.device.type == "meta":  # This covers fake tensors too.
        return False
    return bool(storage.nbytes() or not torch.Tensor.numel(tensor))


def _wrapping(tensor: torch.Tensor) -> int:
    """Gives zero if the tensor's values are simply what its memory holds."""
    wrappers = (
        torch._C._functorch.is_functorch_wrapped_tensor(tensor),
        torch._is_functional_tensor(tensor),
        torch.Tensor._is_zerotensor(tensor),
    )
    return code_for(wrappers) if any(wrappers) else 0
