"""Finds where this build of torch keeps a tensor's metadata, so that C++ can read it directly.

Nothing is taken from a version number: each place is found in, or checked against, tensors with
known contents. If one does not agree, guards ask `describe` on every call instead.
"""

import ctypes
import os
import struct
from typing import NamedTuple

import torch

_WORD = 8
_INLINE_RANK = 5
# After the rank, c10::TensorImpl has 5 sizes, 5 strides, and then these.
_OFFSET, _DTYPE_AND_DEVICE, _KEYS = 11 * _WORD, 13 * _WORD, 14 * _WORD
_CPU, _META = 0, 14
_STORAGE_AT = _DATA_AT = 2 * _WORD  # each after a vtable and a reference count
_REQUIRES_GRAD = "_ZNK3c1010TensorImpl13requires_gradEv"


class Layout(NamedTuple):
    """src/tensors/torch.cpp has the same fields."""

    plain_vtable: int
    requires_grad: int
    impl_at: int
    rank_at: int


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def words(address: int, count: int) -> tuple[int, ...]:
    return tuple(_word(address + _WORD * index) for index in range(count))


def exported(library: str, symbol: str) -> int:
    """The address of a symbol in one of torch's libraries; this thread's, if each has its own."""
    path = os.path.join(os.path.dirname(torch.__file__), "lib", f"{library}.so")
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(path, mode=os.RTLD_NOLOAD), symbol))


def _agrees(layout: Layout, tensor: torch.Tensor) -> bool:
    impl, rank = tensor._cdata, tensor.dim()
    rank_at = impl + layout.rank_at
    if _word(id(tensor) + layout.impl_at) != impl or _word(rank_at) != rank:
        return False
    inline = rank <= _INLINE_RANK
    sizes = rank_at + _WORD if inline else _word(rank_at + _WORD)
    strides = sizes + _WORD * (_INLINE_RANK if inline else rank)
    _, *device = struct.unpack("Hbb?", ctypes.string_at(rank_at + _DTYPE_AND_DEVICE, 5))
    storage = tensor.untyped_storage()
    return (
        (words(sizes, rank), words(strides, rank)) == (tuple(tensor.shape), tensor.stride())
        and words(rank_at + _OFFSET, 2) == (tensor.storage_offset(), tensor.numel())
        and device == [_META if tensor.is_meta else _CPU, -1, True]
        and _word(rank_at + _KEYS) == torch._C._dispatch_keys(tensor).raw_repr()
        and _word(impl + _STORAGE_AT) == storage._cdata
        and _word(storage._cdata + _DATA_AT) == storage.data_ptr()
    )


def _search() -> Layout | None:
    probe = torch.empty(3, 7, 11, dtype=torch.float32, device="cpu")[1:]
    impl = probe._cdata
    impl_at = next(at for at in range(_WORD, 6 * _WORD, _WORD) if _word(id(probe) + at) == impl)
    rank_at = next(
        at for at in range(0, 16 * _WORD, _WORD) if words(impl + at, 4) == (3, *probe.shape)
    )
    layout = Layout(_word(impl), exported("libc10", _REQUIRES_GRAD), impl_at, rank_at)
    probes = [
        probe,
        torch.empty(2, 3, dtype=torch.int16, device="cpu").t(),
        torch.empty(2, 3, 1, 2, 5, 2, dtype=torch.complex64, device="cpu").conj(),
        torch.empty(4, dtype=torch.float32, device="meta"),
    ]
    if not all(_agrees(layout, tensor) for tensor in probes):
        return None
    dtypes = {_word(t._cdata + rank_at + _DTYPE_AND_DEVICE) & 0xFFFF for t in probes}
    return layout if len(dtypes) == 3 else None


def find() -> Layout | None:
    try:
        with (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
            torch._C._DisableFuncTorch(),
        ):
            return _search()
    except (AttributeError, OSError, RuntimeError, StopIteration, ValueError):
        return None
