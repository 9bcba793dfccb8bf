"""Replaces the matrix products for which BLAS is not the fastest way."""

from collections.abc import Callable
from typing import Any

import torch

from pyhook.backends.torch._graph import Graph

_MAX_FUSED_PRODUCTS = 16
_MAX_FUSED_WEIGHTS = 65_536
_MAX_STREAMED_ROWS = 4
_MIN_ONEDNN_WEIGHTS = 131_072
_MAX_SMALL_MULTIPLICATIONS = 2**24
_MAX_SMALL_MULTIPLICATIONS_WITH_THREADS = 2**19  # BLAS shares a larger product among them.
_MIN_SMALL_SIDE = 8
_MAX_TINY_SIDE = 32


def _fused_mm(row: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (row * weight.t()).sum(1).unsqueeze(0)


def _fused_addmm(bias: torch.Tensor, row: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return _fused_mm(row, weight) + bias


def _fused_attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, *_: object, **options: Any
) -> tuple[torch.Tensor, None]:
    """For one query. Several of its heads may share a head of the keys."""
    batch, heads, _length, width = query.shape
    grouped = query.reshape(batch, keys.shape[1], -1, 1, width)
    scale = width**-0.5 if options.get("scale") is None else options["scale"]
    scores = (grouped * keys.unsqueeze(2)).sum(4) * scale
    if (mask := options.get("attn_mask")) is not None:
        scores = scores + mask.expand(batch, heads, 1, keys.shape[2]).reshape(scores.shape)
    weights = torch.ops.aten._safe_softmax(scores, 3)
    return (weights.unsqueeze(4) * values.unsqueeze(2)).sum(3).reshape(query.shape), None


def _streamed_mm(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    is_by_outputs = not weight.is_contiguous()
    return torch.ops.pyhook.row_product(
        rows, weight.t() if is_by_outputs else weight, is_by_outputs
    )


def _streamed_addmm(bias: torch.Tensor, rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return _streamed_mm(rows, weight) + bias


def _onednn_mm(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.ops.pyhook.onednn_linear(rows, weight.t())


def _onednn_addmm(bias: torch.Tensor, rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return _onednn_mm(rows, weight) + bias


def _small_mm(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return torch.ops.pyhook.small_product(left, right)


def _small_addmm(bias: torch.Tensor, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return _small_mm(left, right) + bias


def _linear_layer(node: torch.fx.Node) -> tuple[Any, Any] | None:
    """The rows and the weight, if this is on the CPU and the weight is dense and of one size."""
    rows, weight = (operand.meta["val"] for operand in node.args[-2:])
    is_fixed = all(type(extent) is int for extent in (*weight.shape, *weight.stride()))
    is_dense = is_fixed and weight.stride() in ((1, weight.shape[0]), (weight.shape[1], 1))
    is_plain = is_dense and not node.kwargs
    return (rows, weight) if is_plain and weight.device.type == "cpu" else None


def _is_tiny(rows: Any, weight: Any) -> bool:
    """For one row and a small layer, a call into BLAS costs more than the arithmetic."""
    return (
        type(rows.shape[0]) is int
        and rows.shape[0] == 1
        and weight.dtype in (torch.float32, torch.float64)
        and 0 < weight.numel() <= _MAX_FUSED_WEIGHTS
    )


def _is_attention_of_one_query(node: torch.fx.Node) -> bool:
    if node.target is not torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default:
        return False
    query, keys, values = (operand.meta["val"] for operand in node.args[:3])
    return (
        all(type(size) is int for size in (*query.shape, keys.shape[0], values.shape[0]))
        and (query.shape[0], query.shape[2], keys.shape[0], values.shape[0]) == (1, 1, 1, 1)
        and query.dtype in (torch.float32, torch.float64)
        and not any(node.args[3:])  # It has no dropout, and is not causal.
        and all(user.args[1] == 0 or not user.users for user in node.users)
    )


def _is_mkl_on_amd() -> bool:
    name = torch.cpu.get_capabilities().get("cpu_name", "")
    return torch.backends.mkl.is_available() and "AMD" in name


def _suits_streaming(rows: Any, weight: Any) -> bool:
    """For a few rows, MKL reads weights at under half the speed of an AMD processor's memory."""
    return (
        all(type(size) is int for size in rows.shape)
        and 0 < rows.shape[0] <= _MAX_STREAMED_ROWS
        and rows.dtype == weight.dtype == torch.float32
        and weight.numel() > 0
        and _is_mkl_on_amd()
    )


def _suits_onednn(rows: Any, weight: Any) -> bool:
    """On AMD processors, oneDNN takes a half to three quarters of MKL's time for a large layer."""
    return (
        weight.dtype == torch.float32
        and weight.numel() >= _MIN_ONEDNN_WEIGHTS
        and (type(rows.shape[0]) is not int or rows.shape[0] > 0)
        and torch.backends.mkldnn.is_available()
        and _is_mkl_on_amd()
    )


def _is_mkl_on_amd_with_avx512() -> bool:
    return _is_mkl_on_amd() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _is_small(node: torch.fx.Node) -> bool:
    """MKL leaves an AMD processor's longest vectors unused, but is better at a thin matrix."""
    left, right = (operand.meta["val"] for operand in node.args[-2:])
    if node.kwargs or not all(type(size) is int for size in (*left.shape, *right.shape)):
        return False
    sides = *left.shape[-2:], right.shape[-1]
    is_alone = torch.get_num_threads() == 1
    most = _MAX_SMALL_MULTIPLICATIONS if is_alone else _MAX_SMALL_MULTIPLICATIONS_WITH_THREADS
    return (
        0 < left.numel() * right.shape[-1] <= most
        and (min(sides) >= _MIN_SMALL_SIDE or max(sides) <= _MAX_TINY_SIDE)
        and left.dtype == right.dtype == torch.float32
        and left.is_cpu
        and _is_mkl_on_amd_with_avx512()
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
        if are_few and _is_tiny(*layer):
            replacements[node.name] = _fused_addmm if node.target is addmm else _fused_mm
        elif _suits_streaming(*layer):
            replacements[node.name] = _streamed_addmm if node.target is addmm else _streamed_mm
        elif _suits_onednn(*layer):
            replacements[node.name] = _onednn_addmm if node.target is addmm else _onednn_mm
    without_blas = _fused_mm, _fused_addmm, _streamed_mm, _streamed_addmm
    if products and all(replacements.get(node.name) in without_blas for node in products):
        attentions = filter(_is_attention_of_one_query, graph.module.graph.nodes)
        replacements |= {node.name: _fused_attention for node in attentions}
    for node in graph.module.graph.nodes:
        if node.target in (addmm, mm, torch.ops.aten.bmm.default) and _is_small(node):
            replacements.setdefault(node.name, _small_addmm if node.target is addmm else _small_mm)
    for node in module.graph.nodes:
        node.target = replacements.get(node.name, node.target)
    module.recompile()
    return module
