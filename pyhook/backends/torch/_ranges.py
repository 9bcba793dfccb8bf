"""Keeps a value that eager mode rejects from reaching a compiled kernel.

Inductor wraps a negative index, leaves out checks on probabilities, and ends the process on some
divisions by zero and on a check that fails on an OpenMP thread. So the graph makes each such value
harmless, and reports whether it had to.
"""

from collections.abc import Callable
from typing import Any

import torch

_ALONG_DIMENSION = frozenset(
    {"gather", "index_select", "index_add", "index_copy", "index_reduce"}
    | {"scatter", "scatter_add", "scatter_reduce"}
)
_DIVISIONS = frozenset({"floor_divide", "remainder", "fmod"})
_PROBABILITIES = {"binary_cross_entropy": (0, 1), "bernoulli": (0,), "bernoulli_": (1,)}
CLAMPED = _ALONG_DIMENSION | {"embedding", "take", "index", "index_put", "index_fill"}
"""The operations that any integer operand is safe for."""

Report = Callable[[torch.Tensor], None]


def brought_in_range(
    operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any], report: Report
) -> tuple[Any, ...]:
    """`args` with every value in range. `report` gets a flag for each: was it out of range?"""
    if operation.namespace != "aten":
        return args
    full_name = operation.overloadpacket.__name__
    name = full_name.removesuffix("_")
    if name in _DIVISIONS or (name == "div" and kwargs.get("rounding_mode")):
        divisor = args[1]
        # Only on the CPU is an integer's division by zero an error.
        is_checked = isinstance(divisor, torch.Tensor) and all(
            getattr(x, "is_cpu", 1) for x in args
        )
        if is_checked and not torch.result_type(*args).is_floating_point:
            report((divisor == 0).any())
            return (args[0], divisor.masked_fill(divisor == 0, 1))
    if name == "_assert_async":
        report(args[0].logical_not().any())
        return (torch.ones_like(args[0]), *args[1:])
    has_number = operation is torch.ops.aten.bernoulli.p  # Its tensor gives only the shape.
    for position in () if has_number else _PROBABILITIES.get(full_name, ()):
        if position < len(args) and isinstance(value := args[position], torch.Tensor):
            report(((value >= 0) & (value <= 1)).logical_not().any())
    return _with_indices_clamped(name, args, report)


def _with_indices_clamped(name: str, args: tuple[Any, ...], report: Report) -> tuple[Any, ...]:
    def clamped(index: Any, size: Any, *, negative: bool = False, ignored: Any = None) -> Any:
        if index is None or index.dtype not in (torch.int64, torch.int32):
            return index
        inside = index.clamp(-size if negative else 0, size - 1)
        if ignored is not None:
            inside = torch.where(index == ignored, index, inside)
        report((inside != index).any())
        return inside

    changed = list(args)
    if name == "embedding":
        changed[1] = clamped(args[1], args[0].shape[0])
    elif name == "embedding_dense_backward":
        changed[1] = clamped(args[1], args[2])
    elif name in ("nll_loss_backward", "nll_loss2d_backward"):
        classes = args[1].shape[min(1, args[1].dim() - 1)]
        changed[2] = clamped(args[2], classes, ignored=args[5])
    elif name in ("take", "put"):
        changed[1] = clamped(args[1], args[0].numel(), negative=True)
    elif name in _ALONG_DIMENSION or name == "index_fill":
        size = args[0].shape[args[1]] if args[0].dim() else 1
        changed[2] = clamped(args[2], size, negative=name == "index_fill")
    elif name in ("nll_loss_forward", "nll_loss2d_forward"):
        classes = args[0].shape[min(1, args[0].dim() - 1)]
        changed[1] = clamped(args[1], classes, ignored=args[4])
    elif name in ("index", "index_put", "_index_put_impl"):
        changed[1], dimension = [], 0
        for index in args[1]:
            changed[1].append(clamped(index, args[0].shape[dimension], negative=True))
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            dimension += index.dim() if is_mask else 1
    return tuple(changed)
