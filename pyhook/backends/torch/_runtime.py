"""What generated targets call on a hit, for the few graphs that need it."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch

Call = Callable[..., Any]  # It takes the list of a graph's inputs.


def _onednn_linear(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, None, "none", [], "")


def _row_product(rows: torch.Tensor, weight: torch.Tensor, is_by_outputs: bool) -> torch.Tensor:
    return rows @ (weight.t() if is_by_outputs else weight)


def _small_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return torch.mm(left, right) if left.dim() == 2 else torch.bmm(left, right)


# Inductor accepts oneDNN's own operator only for weights that are frozen.
_operators = torch.library.Library("pyhook", "FRAGMENT")
_operators.define("onednn_linear(Tensor rows, Tensor weight) -> Tensor")
_operators.impl("onednn_linear", _onednn_linear, "CPU")
_operators.impl("onednn_linear", lambda rows, weight: rows @ weight.t(), "Meta")
# Inductor compiles these two to kernels of pyhook's own.
_operators.define("row_product(Tensor rows, Tensor weight, bool is_by_outputs) -> Tensor")
_operators.impl("row_product", _row_product, "CompositeExplicitAutograd")
_operators.define("small_product(Tensor left, Tensor right) -> Tensor")
_operators.impl("small_product", _small_product, "CompositeExplicitAutograd")
# torch's fake version of this product, which mixtures of experts use, takes only bfloat16.
_operators.define("grouped_mm(Tensor rows, Tensor weights, Tensor ends) -> Tensor")
_operators.impl("grouped_mm", lambda *operands: torch._grouped_mm(*operands).contiguous(), "CPU")
_operators.impl("grouped_mm", lambda x, w, _: x.new_empty(x.shape[0], w.shape[2]), "Meta")


def is_wide_grouped_mm(operation: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether `pyhook::grouped_mm`, which has no gradient, has to stand in for this."""
    if operation is not torch.ops.aten._grouped_mm.default or len(args) != 3 or kwargs:
        return False
    rows, weights, _ = args
    if torch.is_grad_enabled() and (rows.requires_grad or weights.requires_grad):
        return False
    return bool(
        rows.is_cpu and rows.dtype != torch.bfloat16 and (rows.dim(), weights.dim()) == (2, 3)
    )


class OutOfRangeError(IndexError, RuntimeError):
    """Eager mode raises one or the other, depending on the operation."""


class OtherPath(Exception):
    """The call's data is not as the graph assumed. Nothing has been written."""

    def __init__(self, index: int) -> None:
        self.index = index  # of the first assumption that does not hold


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, it keeps the gaps between elements, so every view of it is still valid."""
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def _extent(tensor: torch.Tensor) -> int:
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def overlap(written: Sequence[torch.Tensor], read: Sequence[torch.Tensor]) -> bool:
    """Whether a tensor that is written may share memory with any other of these."""
    spans = [(tensor.data_ptr(), _extent(tensor), True) for tensor in written]
    spans += [(tensor.data_ptr(), _extent(tensor), False) for tensor in read]
    written_end = any_end = 0
    for start, extent, is_written in sorted(spans):
        if extent and start < (any_end if is_written else written_end):
            return True
        any_end = max(any_end, start + extent)
        if is_written:
            written_end = max(written_end, start + extent)
    return False


def overlap_check(held: list[bool]) -> Callable[[Sequence[torch.Tensor], int], bool]:
    """`overlap` for a list that starts with the written tensors, most of which stay where they are.

    Guards fix the extents of the `held` ones, so these are compared again only once one has moved.
    """
    fixed = [index for index, is_held in enumerate(held) if is_held]
    others = [index for index, is_held in enumerate(held) if not is_held]
    address_of = torch.Tensor.data_ptr
    known: tuple[list[int], list[int], list[int]] = ([], [], [0])

    def check(tensors: Sequence[torch.Tensor], written: int) -> bool:
        nonlocal known
        addresses, starts, ends = known
        if [address_of(tensors[index]) for index in fixed] != addresses:
            if overlap(tensors[:written], tensors[written:]):
                return True
            addresses = [address_of(tensors[index]) for index in fixed]
            spans = sorted(
                (at, at + _extent(tensors[i])) for at, i in zip(addresses, fixed, strict=True)
            )
            starts, ends = (
                [start for start, _ in spans],
                [0, *accumulate((end for _, end in spans), max)],
            )
            known = addresses, starts, ends
        for index in others:
            start = address_of(tensors[index])
            if ends[bisect_left(starts, start + _extent(tensors[index]))] > start:
                return overlap(tensors[:written], tensors[written:])
        changed = [tensors[index] for index in others if index < written]
        return bool(changed) and overlap(
            changed, [tensors[index] for index in others[len(changed) :]]
        )

    return check


def without_grad(call: Call) -> Call:
    """For a target that runs only while gradients are on."""
    set_grad_enabled = torch._C._set_grad_enabled

    def run(inputs: list[Any]) -> Any:
        set_grad_enabled(False)
        try:
            return call(inputs)
        finally:
            set_grad_enabled(True)

    return run


def without_autocast(call: Call) -> Call:
    def run(inputs: list[Any]) -> Any:
        with torch._C._DisableAutocast():
            return call(inputs)

    return run
