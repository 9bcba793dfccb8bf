"""Holds compiled code against its graph, run one operation at a time."""

import re
from collections.abc import Callable

import torch

from pyhook.backends.torch._kernels import Kernel
from pyhook.backends.torch._outcomes import Outcome, distance, magnitude, run
from pyhook.backends.torch._runtime import Call
from pyhook.backends.torch._samples import Sample
from pyhook.backends.torch._trace import TracedCall

_SINGLE_TOLERANCE, _HALF_TOLERANCE = 1e-4, 5e-2  # of the largest magnitude in the tensor
_SINGLE_JITTERS, _HALF_JITTERS = (5e-7, 8e-6, 6e-5), (1e-2, 1e-2, 1e-2)
_NOISE_FACTOR = 4


class CodeCheck:
    def __init__(self, trace: TracedCall) -> None:
        self._graph = graph = trace.graph
        self._sizes = list(trace.sizes)
        self._labels = {read.name: read.place.label for read in trace.tensors}
        self.uncompiled: Call = lambda inputs: graph.module.forward(*inputs)
        self._is_half = any(
            isinstance(x := node.meta.get("val"), torch.Tensor)
            and x.is_floating_point()
            and x.itemsize < 4
            for node in graph.module.graph.nodes
        )

    def fault(self, own: Sample, outcome: Outcome, kernel: Kernel, *, is_new: bool) -> str | None:
        """What compiled code gets wrong. New code is also tried on other inputs, with gradients."""
        part = self.difference(kernel.call, own, outcome, with_gradients=False)
        if part or not is_new:
            return part
        samples = own.variants(self._graph, self._sizes, kernel.holds)
        for sample in [own] * self._graph.is_differentiable + samples:
            try:
                expected = self.reference(sample, with_gradients=True)
            except (RuntimeError, IndexError):  # A matrix may no longer be symmetric, say.
                continue
            if part := self.difference(kernel.call, sample, expected, with_gradients=True):
                return part
        return None

    def reference(self, sample: Sample, *, with_gradients: bool) -> Outcome:
        return run(self.uncompiled, self._graph, sample, with_gradients=with_gradients)

    def difference(
        self, call: Call, sample: Sample, expected: Outcome, *, with_gradients: bool
    ) -> str | None:
        """The first part of the outcome that differs by more than rounding explains."""
        actual = run(call, self._graph, sample, with_gradients=with_gradients)
        tolerance = _HALF_TOLERANCE if self._is_half else _SINGLE_TOLERANCE
        errors = {
            part: error
            for part, value in expected.items()
            if (error := distance(actual.get(part, "missing"), value))
            and error > tolerance * magnitude(value)
        }
        # Sums that cancel, and ties, make rounding errors large in eager mode too.
        for seed, amount in enumerate(_HALF_JITTERS if self._is_half else _SINGLE_JITTERS):
            if errors:
                noise = self._noise(sample, amount, seed, with_gradients=with_gradients)
                errors = {p: error for p, error in errors.items() if error > noise(p)}
        labels = self._labels
        return re.sub(r"\w+$", lambda name: labels.get(name[0], name[0]), next(iter(errors), ""))

    def _noise(
        self, sample: Sample, amount: float, seed: int, *, with_gradients: bool
    ) -> Callable[[str], float]:
        """How far each part of the outcome moves when the inputs move by `amount`."""
        exact = self.reference(sample, with_gradients=with_gradients)
        try:
            moved = self.reference(sample.jittered(amount, seed), with_gradients=with_gradients)
        except (RuntimeError, IndexError):
            moved = exact

        def noise(part: str) -> float:
            moved_by = distance(moved.get(part), exact.get(part))
            return _NOISE_FACTOR * moved_by if moved_by < torch.finfo(torch.float32).max else 0

        return noise
