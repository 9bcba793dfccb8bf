"""Checks a trace against the real run that came before it.

Code can tell that it is being traced (by `type(x)`, say) and take another branch. That is only
acceptable where the result is the same.
"""

from __future__ import annotations

from typing import Any

import torch

from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends._tracing.outputs import leaves
from pyhook.backends.torch._calls import Untraceable
from pyhook.backends.torch._trace import SYMBOLIC, Trace

_SINGLE_TOLERANCE, _HALF_TOLERANCE = 1e-4, 5e-2  # of the largest magnitude in the tensor


def _replayed(trace: Trace, reals: dict[str, Any]) -> dict[int, Any]:
    """The graph's outputs for this call's inputs, if computing them again disturbs nothing."""
    graph = trace.graph
    if not graph.is_repeatable:
        return {}
    floats = {n: torch.tensor(f.value, dtype=torch.float64) for n, f in graph.floats.items()}
    values = reals | floats | graph.constants | trace.integer_values()
    with torch.no_grad(), torch._C._DisableAutocast():
        outputs = graph.module.forward(*(values[name] for name in graph.inputs))
    return dict(zip(map(id, graph.outputs), outputs, strict=False))


def _close(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    if torch.equal(actual, expected):
        return True
    if not (expected.is_floating_point() or expected.is_complex()):
        return False
    tolerance = _HALF_TOLERANCE if expected.element_size() < 4 else _SINGLE_TOLERANCE
    scale = expected.detach().abs().nan_to_num(0, 0).max().item()
    return bool(torch.allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True))


def _plain(value: Any) -> Any:
    """The value in this call of what may be symbolic; asking for it adds no condition."""
    if isinstance(value, SYMBOLIC):
        return value.node.hint
    return value.value if isinstance(value, TracedFloat) else value


def _agrees(traced: Any, real: Any, replayed: torch.Tensor | None) -> bool:
    if traced is real:
        return True
    if not isinstance(traced, torch.Tensor):
        traced = _plain(traced)
        plain = type(real) in (bool, int, float, complex, str, bytes, torch.dtype, torch.device)
        return type(traced) is type(real) and (not plain or repr(traced) == repr(real))
    return (
        type(real) is torch.Tensor
        and not vars(real)  # attributes that the call put on it
        and (traced.dtype, traced.requires_grad) == (real.dtype, real.requires_grad)
        and tuple(map(_plain, traced.shape)) == real.shape
        and (replayed is None or _close(replayed, real))
    )


def check_agreement(trace: Trace, real_result: object) -> None:
    reals = {read.name: read.found.value for read in trace.tensors}
    replayed = _replayed(trace, reals)
    traced_leaves = [
        reals[trace.input_names[id(leaf)]] if id(leaf) in trace.input_names else leaf
        for leaf in leaves(trace.result, trace.is_leaf)
    ]
    real_leaves = leaves(real_result, trace.is_leaf)
    if len(traced_leaves) != len(real_leaves) or not all(
        _agrees(traced, real, replayed.get(id(traced)))
        for traced, real in zip(traced_leaves, real_leaves, strict=True)
    ):
        raise Untraceable("gives another result when it is traced than when it is run")
