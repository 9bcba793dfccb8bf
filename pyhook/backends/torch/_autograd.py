"""Joins a compiled forward and backward pass into one node of autograd's graph.

AOTAutograd's own node gives a zero gradient where eager mode gives none, which an optimizer's
weight decay can tell apart, and it cannot be differentiated twice.
"""

from collections.abc import Sequence
from typing import Any

import torch

from pyhook.backends.torch._bundle import Backward
from pyhook.backends.torch._generators import drawing_from, generator_states
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._runtime import Call, copy_of

Gradients = Sequence[torch.Tensor | None]


def _versions(inputs: Sequence[Any]) -> list[int]:
    return [x._version for x in inputs if isinstance(x, torch.Tensor) and not x.is_inference()]


class _Passes:
    def __init__(self, forward: Call, backward: Backward, graph: Graph) -> None:
        self._forward = forward
        self._backward = backward.code.load()
        self._outputs = backward.outputs
        self._saved_sizes = backward.saved_sizes
        self._formats = {index: getattr(torch, name) for index, name in backward.tangents.items()}
        self._gradient_inputs = graph.gradient_inputs
        self._is_random = graph.is_random
        self._changed = [index for index, name in enumerate(graph.inputs) if name in graph.mutated]
        changes_weights = any(graph.inputs[name].requires_grad for name in graph.mutated)
        is_repeatable = not (changes_weights or graph.has_foreign_operations)
        self._uncompiled = graph.copy_of_module() if is_repeatable else None

    def _with_changed_copied(self, inputs: Sequence[Any]) -> list[Any]:
        copies = list(inputs)
        for index in self._changed:
            copies[index] = copy_of(inputs[index])
        return copies

    def forward(self, context: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        context.start = None
        if self._uncompiled is not None:
            kept = self._with_changed_copied(inputs)
            context.start = kept, _versions(kept), generator_states() if self._is_random else {}
        results = self._forward(list(inputs))
        sizes_start = len(results) - self._saved_sizes
        context.save_for_backward(*results[self._outputs : sizes_start])
        context.sizes = results[sizes_start:]
        # Autograd forbids changing in place a view that a node of this kind returns.
        outputs = [
            torch.ops.aten._unsafe_view(output, output.shape)
            if isinstance(output, torch.Tensor) and output._is_view()
            else output
            for output in results[: self._outputs]
        ]
        context.set_materialize_grads(False)
        tensors = {i: x for i, x in enumerate(outputs) if isinstance(x, torch.Tensor)}
        context.mark_non_differentiable(*(tensors[i] for i in tensors.keys() - self._formats))
        context.layouts = {
            i: (tensors[i].shape, tensors[i].dtype, tensors[i].device) for i in self._formats
        }
        return tuple(outputs)

    def backward(self, context: Any, gradients: Gradients) -> Gradients:
        start = context.start
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            context.start = None
        with torch._C._DisableAutocast():
            if torch.is_grad_enabled():
                if (repeated := self._repeated(start, context, gradients)) is None:
                    raise RuntimeError(
                        "create_graph=True has to repeat an accelerated call, but this one changes "
                        "a weight or has a custom operator, or its inputs have changed since"
                    )
                return repeated
            tangents, reached, zeroed = [], set[int](), set[int]()
            for index, memory_format in self._formats.items():
                gradient = gradients[index]
                (zeroed if gradient is None else reached).update(self._gradient_inputs[index])
                if gradient is None:
                    shape, dtype, device = context.layouts[index]
                    gradient = torch.zeros(shape, dtype=dtype, device=device)
                tangents.append(_plain(gradient).contiguous(memory_format=memory_format))
            inputs = [*context.sizes, *context.saved_tensors, *tangents]
            context.maybe_clear_saved_tensors()  # Each is then freed after its last use.
            results = self._backward(inputs)
            results = [result if i in reached else None for i, result in enumerate(results)]
            # An unused output adds zero times its derivative, which is NaN if that is infinite.
            totals = [results[i].sum() for i in zeroed & reached if results[i] is not None]
            if any(map(torch.isnan, totals)):
                return self._repeated(start, context, gradients) or results
            return results

    def _repeated(self, start: Any, context: Any, gradients: Gradients) -> Gradients | None:
        """Runs the graph again, one operation at a time, if that is still possible."""
        inputs, versions, generators = start or ((), None, {})
        if self._uncompiled is None or _versions(inputs) != versions:
            return None
        needed = [index for index, is_needed in enumerate(context.needs_input_grad) if is_needed]
        with torch.enable_grad(), drawing_from(generators):
            # Views, so that the gradient of one input never includes a path through another.
            fresh = [x.view_as(x) if index in needed else x for index, x in enumerate(inputs)]
            outputs = self._uncompiled.forward(*self._with_changed_copied(fresh))
        given = {i: gradient for i in self._formats if (gradient := gradients[i]) is not None}
        results = torch.autograd.grad(
            [outputs[index] for index in given],
            [fresh[index] for index in needed],
            list(given.values()),
            create_graph=torch.is_grad_enabled(),
            allow_unused=True,
        )
        by_input = dict(zip(needed, results, strict=True))
        return [by_input.get(index) for index in range(len(inputs))]


def _plain(gradient: torch.Tensor) -> torch.Tensor:
    """The same values, in memory that a kernel can read."""
    if gradient.layout != torch.strided:
        return gradient.to_dense()
    return gradient.resolve_conj().resolve_neg()


def differentiable(forward: Call, backward: Backward, graph: Graph) -> Call:
    passes = _Passes(forward, backward, graph)

    class Accelerated(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            return passes.forward(context, inputs)

        @staticmethod
        def backward(context: Any, *gradients: torch.Tensor | None) -> Any:
            return tuple(passes.backward(context, gradients))

    apply: Any = Accelerated.apply
    return lambda inputs: apply(*inputs)
