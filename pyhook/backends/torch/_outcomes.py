"""Runs code on a copy of a sample, and compares all that a caller could see of two such runs."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pyhook.backends.torch._generators import States, drawing_from, generator_states
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._operations import storage_of, written_by
from pyhook.backends.torch._runtime import Call
from pyhook.backends.torch._samples import Sample, laid_out

Outcome = dict[str, Any]
"""Tensors and plain values, each under the words that tell a user what it is."""

_TORCHS_OWN = ("aten", "prim", "prims", "inductor", "mkl", "mkldnn", "onednn", "pyhook")


class _PureForeignOperations(TorchDispatchMode):  # type: ignore[misc]
    """A custom operator may do anything, so a check runs a plain function of its operands."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace in _TORCHS_OWN:
            return func(*args, **kwargs)
        operands = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        digest = sum(float(x.float().sin().nansum()) / max(x.numel(), 1) for x in operands)
        with FakeTensorMode(allow_fallback_kernels=False) as mode:
            fakes = tree_map_only(torch.Tensor, mode.from_tensor, (args, kwargs))
            results = func(*fakes[0], **fakes[1])

        def made_up(like: torch.Tensor) -> torch.Tensor:
            values = torch.linspace(1, 2, like.numel(), device=like.device).view(like.shape)
            values = (values + digest) * like.is_floating_point()  # Zero is a valid index.
            return laid_out(values.to(like.dtype), like.stride())

        for tensor in written_by(func, args, kwargs):
            tensor.copy_(made_up(tensor))
        return tree_map_only(torch.Tensor, made_up, results)


def observed(
    results: Sequence[Any], inputs: dict[str, torch.Tensor], owners: dict[int, str], states: States
) -> Outcome:
    """`owners` names the input that each storage belongs to."""
    outcome: Outcome = {}
    owners = dict(owners)
    for index, result in enumerate(results, 1):
        label = f"computed result {index}"
        outcome[label] = result
        if isinstance(result, torch.Tensor) and result.numel():
            owner = owners.setdefault(storage_of(result), label)
            outcome[f"what {label} shares memory with"] = owner
    outcome |= {f"the contents of {name}": tensor for name, tensor in inputs.items()}
    return outcome | {f"the random state of {g.device}": state for g, state in states.items()}


def first_names(reals: dict[str, torch.Tensor]) -> dict[int, str]:
    return {storage_of(tensor): name for name, tensor in reversed(reals.items())}


def run(call: Call, graph: Graph, sample: Sample, *, with_gradients: bool) -> Outcome:
    values, leaves = dict(sample.values), {}
    with (
        torch.set_grad_enabled(graph.is_differentiable),
        torch._C._DisableAutocast(),
        drawing_from(sample.generators),
        _PureForeignOperations() if graph.has_foreign_operations else contextlib.nullcontext(),
    ):
        for name, real in sample.reals.items():
            x = values[name]
            with torch.inference_mode(real.is_inference()):
                values[name] = x = x.detach() if name in sample.large else laid_out(x, x.stride())
                if real.requires_grad:
                    leaves[name] = x.requires_grad_()
                    if name in graph.mutated and not real.is_leaf:
                        values[name] = laid_out(x, x.stride()).copy_(x)
        results = call([values[name] for name in graph.inputs])
        names = first_names(sample.reals)
        owners = {storage_of(values[n]): names[storage_of(x)] for n, x in sample.reals.items()}
        inputs = {name: values[name] for name in sample.reals if name not in sample.large}
        outcome = observed(results, inputs, owners, generator_states() if sample.generators else {})
        if with_gradients and graph.is_differentiable:
            with contextlib.suppress(RuntimeError):  # Eager mode may have no backward pass either.
                outcome |= _gradients([*results, *map(values.get, graph.mutated)], leaves)
    return outcome


def _gradients(results: list[Any], leaves: dict[str, torch.Tensor]) -> Outcome:
    roots = [x for x in results if getattr(x, "grad_fn", None) is not None]
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(x.shape, generator=generator).to(x) for x in roots]
    gradients = torch.autograd.grad(roots, list(leaves.values()), weights, allow_unused=True)
    return {f"the gradient of {name}": each for name, each in zip(leaves, gradients, strict=True)}


def _widened(x: torch.Tensor) -> torch.Tensor:
    x = x.detach().to_dense()
    return x.float() if x.is_floating_point() and x.itemsize < 4 else x


def magnitude(x: Any) -> float:
    """The largest finite element of a tensor that is subject to rounding, and else 0."""
    if not isinstance(x, torch.Tensor) or not (x.is_floating_point() or x.is_complex()):
        return 0
    return float(_widened(x).abs().nan_to_num(0, 0).max()) if x.numel() else 0


def distance(actual: Any, expected: Any) -> float:
    """The largest difference between floats, or the number of other elements that differ."""
    if not (isinstance(actual, torch.Tensor) and isinstance(expected, torch.Tensor)):
        return 0 if type(actual) is type(expected) and actual == expected else math.inf
    if len({(x.shape, x.dtype, x.device, x.requires_grad) for x in (actual, expected)}) > 1:
        return math.inf
    is_narrow = expected.itemsize < 4
    actual, expected = _widened(actual), _widened(expected)
    if torch.equal(actual, expected):
        return 0
    if not (expected.is_floating_point() or expected.is_complex()):
        return int((actual != expected).sum())
    is_same = (actual == expected) | (actual.isnan() & expected.isnan())
    if is_narrow:  # Fused code computes in float32, and so overflows less.
        is_same |= ~expected.isfinite()
    return float((actual - expected).abs().masked_fill(is_same, 0).nan_to_num(math.inf).max())
