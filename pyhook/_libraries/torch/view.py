"""Describes torch tensors for the C++ reader, which asks once for each plain kind of tensor."""

from typing import Any

import torch

_DENSE, _OTHER = 0, 2
_REQUIRES_GRAD, _CONJUGATE, _NEGATIVE, _INFERENCE = 4, 8, 16, 64
_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "mps": 8, "xpu": 14}

_Shape = tuple[int, ...]
_Facts = tuple[int, bool, int, int, int, object, _Shape | None, _Shape]

_codes: dict[object, object] = {}


def describe(tensor: Any) -> _Facts:
    """Kind, allocation, flags, device, layout, dtype, shape and strides."""
    # A guard must run neither a subclass's code nor a mode's.
    with torch._C.DisableTorchFunction():
        flags, device, dtype = _flags(tensor), _device(tensor.device), tensor.dtype
        if torch.nn.parameter.is_lazy(tensor):
            return _DENSE, False, flags, device, 0, dtype, None, ()
        shape = None if tensor.is_nested else _plain(tensor.shape)
        if tensor.layout != torch.strided or tensor.is_nested:
            layout = _code((tensor.layout, tensor.is_nested))
            return _OTHER, not tensor.is_meta, flags, device, layout, dtype, shape, ()
        strides = _plain(tensor.stride()) or ()
        return _DENSE, _has_buffer(tensor), flags, device, _wrapping(tensor), dtype, shape, strides


def _flags(tensor: torch.Tensor) -> int:
    return int(
        _REQUIRES_GRAD * tensor.requires_grad
        | _CONJUGATE * torch.Tensor.is_conj(tensor)
        | _NEGATIVE * torch.Tensor.is_neg(tensor)
        | _INFERENCE * torch.Tensor.is_inference(tensor)
    )


def _device(device: torch.device) -> int:
    """As DLPack has it: the type, then the index."""
    if device.type not in _DLPACK_DEVICES:
        return _code(device)
    return _DLPACK_DEVICES[device.type] | (device.index or 0) << 32


def _plain(extents: Any) -> _Shape | None:
    """None for symbolic ones: reading their values would constrain another tracer's graph."""
    return tuple(extents) if all(type(extent) is int for extent in extents) else None


def _has_buffer(tensor: torch.Tensor) -> bool:
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return _has_buffer(torch._C._functorch.get_unwrapped(tensor))
    if not torch._C._has_storage(tensor):
        return True  # kept by a back end of torch's that has no storages
    storage = torch.Tensor.untyped_storage(tensor)
    if storage.device.type == "meta":  # a fake tensor's is, too
        return False
    return bool(storage.nbytes() or not torch.Tensor.numel(tensor))


def _wrapping(tensor: torch.Tensor) -> int:
    """Zero for a tensor whose values are simply what its memory holds."""
    wrappers = (
        torch._C._functorch.is_functorch_wrapped_tensor(tensor),
        torch._is_functional_tensor(tensor),
        torch.Tensor._is_zerotensor(tensor),
    )
    return _code(wrappers) if any(wrappers) else 0


def _code(description: object) -> int:
    """A number for this description alone. A hash could make two of them match."""
    return id(_codes.setdefault(description, object()))
