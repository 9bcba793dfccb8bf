"""Finds where this build of torch keeps a tensor's metadata, so that C++ can read it directly.

Nothing is taken from a version number: each offset is found in, or checked against, tensors with
known contents. If one does not agree, guards ask `describe` on every call instead.
"""

import ctypes
import os
import struct
from types import SimpleNamespace
from typing import NamedTuple

import torch

from pyhook import _core

# The offsets among these count from the rank's field in c10::TensorImpl, except `first_field_at`.
NATIVE = SimpleNamespace(**_core.LIBRARY_CONSTANTS["torch"])
_WORD = 8
_MOST_AUTOGRAD_BYTES = 192
_CPU, _META = 0, 14
_REQUIRES_GRAD = "_ZNK3c1010TensorImpl13requires_gradEv"


class Offsets(NamedTuple):
    """src/tensors/torch.cpp reads each field by its name."""

    plain_vtable: int
    requires_grad: int
    impl_at: int
    rank_at: int
    autograd_at: int
    leaf_flag_at: int


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def words(address: int, count: int) -> tuple[int, ...]:
    return tuple(_word(address + _WORD * index) for index in range(count))


def exported(library: str, symbol: str) -> int:
    """The address of a symbol in one of torch's libraries. A thread-local one is this thread's."""
    path = os.path.join(os.path.dirname(torch.__file__), "lib", f"{library}.so")
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(path, mode=os.RTLD_NOLOAD), symbol))


def _agrees(offsets: Offsets, tensor: torch.Tensor) -> bool:
    impl, rank = tensor._cdata, tensor.dim()
    rank_at = impl + offsets.rank_at
    if _word(id(tensor) + offsets.impl_at) != impl or _word(rank_at) != rank:
        return False
    inline = rank <= NATIVE.inline_rank
    sizes = rank_at + _WORD if inline else _word(rank_at + _WORD)
    strides = sizes + _WORD * (NATIVE.inline_rank if inline else rank)
    _, *device = struct.unpack("Hbb?", ctypes.string_at(rank_at + NATIVE.dtype_and_device_at, 5))
    storage = tensor.untyped_storage()
    return (
        (words(sizes, rank), words(strides, rank)) == (tuple(tensor.shape), tensor.stride())
        and words(rank_at + NATIVE.offset_at, 2) == (tensor.storage_offset(), tensor.numel())
        and device == [_META if tensor.is_meta else _CPU, -1, True]
        and _word(rank_at + NATIVE.dispatch_keys_at) == torch._C._dispatch_keys(tensor).raw_repr()
        and _word(impl + NATIVE.first_field_at) == storage._cdata
        and _word(storage._cdata + NATIVE.first_field_at) == storage.data_ptr()
    )


def _autograd_offsets(rank_at: int) -> tuple[int, int]:
    """Where a tensor points to autograd's structure, and where that says `requires_grad_()`."""
    with torch.inference_mode(False):
        leaf = torch.empty(1, dtype=torch.float32, device="cpu")
        before = words(leaf._cdata, rank_at // _WORD)
        after = words(leaf.requires_grad_()._cdata, len(before))
        (index,) = (index for index, word in enumerate(before) if word != after[index])
        if before[index]:
            raise ValueError("a new tensor already has autograd's structure")

        def follows(at: int) -> bool:
            byte = ctypes.c_uint8.from_address(after[index] + at)
            return all(leaf.requires_grad_(on).requires_grad == byte.value for on in (False, True))

        return index * _WORD, next(filter(follows, range(_MOST_AUTOGRAD_BYTES)))


def _search() -> Offsets | None:
    sample = torch.empty(3, 7, 11, dtype=torch.float32, device="cpu")[1:]
    impl = sample._cdata
    impl_at = next(at for at in range(_WORD, 6 * _WORD, _WORD) if _word(id(sample) + at) == impl)
    rank_at = next(
        at for at in range(0, 16 * _WORD, _WORD) if words(impl + at, 4) == (3, *sample.shape)
    )
    requires_grad = exported("libc10", _REQUIRES_GRAD)
    offsets = Offsets(_word(impl), requires_grad, impl_at, rank_at, *_autograd_offsets(rank_at))
    samples = [
        sample,
        torch.empty(2, 3, dtype=torch.int16, device="cpu").t(),
        torch.empty(2, 3, 1, 2, 5, 2, dtype=torch.complex64, device="cpu").conj(),
        torch.empty(4, dtype=torch.float32, device="meta"),
    ]
    if not all(_agrees(offsets, tensor) for tensor in samples):
        return None
    dtypes = {_word(t._cdata + rank_at + NATIVE.dtype_and_device_at) & 0xFFFF for t in samples}
    return offsets if len(dtypes) == 3 else None


def find() -> Offsets | None:
    try:
        with (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
            torch._C._DisableFuncTorch(),
        ):
            return _search()
    except (AttributeError, OSError, RuntimeError, StopIteration, ValueError):
        return None
