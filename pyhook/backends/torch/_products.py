"""Replaces the matrix products of an inference graph for which BLAS is not the fastest way."""

from collections.abc import Callable
from typing import Any

import torch

from pyhook.backends.torch._graph import Graph

_MAX_FUSED_PRODUCTS = 16
_MAX_FUSED_WEIGHTS = 16_384
_MIN_ONEDNN_WEIGHTS = 4_000_000


def _fused_addmm(bias: torch.Tensor, row: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (row * weight.t()).sum(1).unsqueeze(0) + bias


def _onednn_mm(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.ops.pyhook.onednn_linear(rows, weight.t())


def _onednn_addmm(bias: torch.Tensor, rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return _onednn_mm(rows, weight) + bias


def _linear_layer(node: torch.fx.Node) -> tuple[Any, Any] | None:
    """The rows and the weight, if this is on the CPU and the weight is a `Linear`'s."""
    rows, weight = (operand.meta["val"] for operand in node.args[-2:])
    is_fixed = all(type(extent) is int for extent in (*weight.shape, *weight.stride()))
    is_plain = is_fixed and weight.stride() == (1, weight.shape[0]) and not node.kwargs
    return (rows, weight) if is_plain and weight.device.type == "cpu" else None


def _is_tiny(rows: Any, weight: Any) -> bool:
    """For one row and a small layer, a call into BLAS costs more than the arithmetic."""
    return (
        type(rows.shape[0]) is int
        and rows.shape[0] == 1
        and weight.dtype in (torch.float32, torch.float64)
        and 0 < weight.numel() <= _MAX_FUSED_WEIGHTS
    )


def _suits_onednn(rows: Any, weight: Any) -> bool:
    """On AMD processors, oneDNN takes about half of MKL's time for a very large layer."""
    return (
        weight.dtype == torch.float32
        and weight.numel() >= _MIN_ONEDNN_WEIGHTS
        and (type(rows.shape[0]) is not int or rows.shape[0] > 0)
        and torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    )


def with_faster_products(graph: Graph) -> torch.fx.GraphModule:
    """A copy of the graph's module."""
    module = graph.copy_of_module()
    if graph.is_differentiable:
        return module
    addmm, mm = torch.ops.aten.addmm.default, torch.ops.aten.mm.default
    products = [node for node in graph.module.graph.nodes if node.target in (addmm, mm)]
    are_few = len(products) <= _MAX_FUSED_PRODUCTS  # Each fused one adds to the compile time.
    replacements: dict[str, Callable[..., torch.Tensor]] = {}
    for node in products:
        if (layer := _linear_layer(node)) is None:
            continue
        if are_few and node.target is addmm and _is_tiny(*layer):
            replacements[node.name] = _fused_addmm
        elif _suits_onednn(*layer):
            replacements[node.name] = _onednn_addmm if node.target is addmm else _onednn_mm
    for node in module.graph.nodes:
        node.target = replacements.get(node.name, node.target)
    module.recompile()
    return module
