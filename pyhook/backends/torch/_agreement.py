"""Checks a trace, and then the code compiled from it, against the real run that came before.

Code can tell that it is being traced (by `type(x)`, say) and take another branch, and Inductor has
faults of its own. Either is only acceptable where nothing that the caller can see differs.
"""

from typing import Any

import torch

from pyhook.backends._tracing.floats import plain_value
from pyhook.backends._tracing.outputs import is_same_leaf, leaves
from pyhook.backends._tracing.recorder import DISAGREES, visible
from pyhook.backends.torch._code_check import CodeCheck
from pyhook.backends.torch._items import is_item
from pyhook.backends.torch._kernels import Kernel
from pyhook.backends.torch._outcomes import first_names, observed
from pyhook.backends.torch._runtime import overlap
from pyhook.backends.torch._samples import Sample
from pyhook.backends.torch._saved_inputs import SavedInputs
from pyhook.backends.torch._trace import SYMBOLIC, TracedCall
from pyhook.compiler import MISSING, Refusal


def _plain(value: Any) -> Any:
    """The value in this call of what may be symbolic; asking for it adds no condition."""
    return value.node.hint if isinstance(value, SYMBOLIC) else plain_value(value)


def _is_same_label(traced: object, real: object) -> bool:
    """For an attribute that the call has put on a tensor."""
    return type(real) in (bool, int, float, str, type(None)) and is_same_leaf(traced, real)


def _is_alike(traced: Any, real: Any) -> bool:
    if traced is real:
        return True
    if is_item(traced):
        return type(real) is traced.__class__
    if not isinstance(traced, torch.Tensor):
        return is_same_leaf(_plain(traced), real, (torch.dtype, torch.device))
    return (
        type(real) is torch.Tensor
        and all(_is_same_label(vars(traced).get(k, MISSING), x) for k, x in vars(real).items())
        and (traced.dtype, traced.requires_grad) == (real.dtype, real.requires_grad)
        and tuple(map(_plain, traced.shape)) == real.shape
    )


def _real_outputs(trace: TracedCall, result: object) -> list[Any]:
    """What the real result has where the traced one has the graph's outputs."""
    inputs = {read.name: read.value for read in trace.tensors}
    traced = [
        inputs[trace.input_names[id(leaf)]] if id(leaf) in trace.input_names else leaf
        for leaf in leaves(visible(trace.result, trace.writes), trace.is_leaf)
    ]
    real = leaves(result, trace.is_leaf)
    if len(traced) != len(real) or not all(map(_is_alike, traced, real)):
        raise Refusal(DISAGREES)
    by_id = dict(zip(map(id, traced), real, strict=True))
    for item in filter(is_item, traced):
        by_id[id(item.tensor)] = torch.tensor(
            by_id[id(item)], dtype=item.tensor.dtype, device=item.tensor.device
        )
    return [by_id[id(output)] for output in trace.graph.outputs]


class Agreement:
    """Raises Refusal unless the graph, run one operation at a time, does what the call did."""

    def __init__(self, trace: TracedCall, saved: SavedInputs, result: object) -> None:
        self.check = check = CodeCheck(trace)
        graph, outputs = trace.graph, _real_outputs(trace, result)
        self.attributes = [dict(vars(x)) if type(x) is torch.Tensor else {} for x in outputs]
        """Those that a hit has to put on each output."""
        outputs = [x.detach() if i in graph.spent else x for i, x in enumerate(outputs)]
        if not graph.is_random and not graph.has_foreign_operations and saved.has_drawn():
            raise Refusal("draws random numbers when it is run, but not when it is traced")
        reals = {read.name: read.value for read in trace.tensors if read.name in graph.inputs}
        kept = {n: copy for n, x in reals.items() if (copy := saved.before(x)) is not None}
        floats = {n: torch.tensor(f.value, dtype=torch.float64) for n, f in graph.floats.items()}
        self._sample = sample = Sample(
            reals | kept | floats | graph.constants | trace.integer_values(),
            reals,
            Sample.large_among(reals, graph),
            saved.generators_before if graph.is_random else {},
        )
        changed = [reals[name] for name in graph.mutated]
        if (
            graph.has_foreign_operations
            or not kept.keys() >= {*graph.mutated}
            or overlap(changed, [x for name, x in reals.items() if name not in graph.mutated])
            or saved.generators_before.keys() != saved.generators_after.keys()
        ):  # The recorded run cannot be repeated, so the graph stands for it.
            self._expected = check.reference(sample, with_gradients=False)
            return
        inputs = {name: x for name, x in reals.items() if name not in sample.large}
        states = saved.generators_after if graph.is_random else {}
        self._expected = observed(outputs, inputs, first_names(reals), states)
        if part := check.difference(check.uncompiled, sample, self._expected, with_gradients=False):
            raise Refusal(f"{DISAGREES}, in {part}")

    def fault(self, kernel: Kernel, *, is_new: bool) -> str | None:
        return self.check.fault(self._sample, self._expected, kernel, is_new=is_new)
