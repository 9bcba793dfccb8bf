"""How a recorded call is traced and compiled with torch."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from pyhook import Entry, Frame
from pyhook import guards as g
from pyhook.backends._tracing.driver import FinalRefusal, Miss, TracingBackend
from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.paths import Path
from pyhook.backends._tracing.recorder import guard_on
from pyhook.backends._tracing.target import condition_guards
from pyhook.backends.torch import _kernels
from pyhook.backends.torch._agreement import Agreement
from pyhook.backends.torch._assumptions import RealCall
from pyhook.backends.torch._branches import OtherPaths, Paths
from pyhook.backends.torch._gradients import (
    gradient_inputs,
    gradient_write,
    is_backward,
    leaf_guards,
    may_have_gradient,
)
from pyhook.backends.torch._inputs import tensor_inputs, why_unsupported
from pyhook.backends.torch._late import LateKernel
from pyhook.backends.torch._modes import (
    checkpoint_guards,
    current_device_guards,
    saved_tensor_guard,
)
from pyhook.backends.torch._saved_inputs import SavedInputs
from pyhook.backends.torch._submodules import accelerate_submodules, note_graph
from pyhook.backends.torch._target import TargetWriter
from pyhook.backends.torch._trace import TracedCall, trace
from pyhook.compiler import Effect, Place, Refusal, distinct_guards

_FEW_FIXED_SIZES = 4
_MOST_FIXED_OPERATIONS = 2000  # Inductor takes about a minute over these.
_OPERATIONS_OF_FEW_SIZES = 6000


class TorchCompiler(TracingBackend):
    def __init__(self) -> None:
        super().__init__(torch.nn.Module)
        self.trains = False  # A call has run autograd's backward pass.
        self.fixed_graphs: list[int] = []  # the lengths of those whose sizes could not vary
        self.other_paths = OtherPaths(Paths())

    def start(self, frame: Frame) -> Miss:
        return _TorchMiss(frame, self)

    def for_other_path(self) -> "TorchCompiler":
        other = TorchCompiler()
        other.variation, other.trains = self.variation, self.trains
        other.fixed_graphs, other.other_paths = (
            self.fixed_graphs,
            OtherPaths(self.other_paths.paths),
        )
        return other


def _layouts(arguments: tuple[Any, ...]) -> list[object]:
    return [
        (value.shape, value.stride(), value.requires_grad)
        for value in arguments
        if type(value) is torch.Tensor and value.layout == torch.strided and not value.is_nested
    ]


class _TorchMiss(Miss):
    library = title = "torch"

    def __init__(self, frame: Frame, backend: TorchCompiler) -> None:
        self._backend = backend
        self._backward: Effect | None = None
        self._gradients: list[tuple[torch.Tensor, object]] = []  # as they were on entry
        self._saved = SavedInputs()
        super().__init__(frame, backend.variation)

    def tensor_watcher(self) -> Callable[[Place], object] | None:
        saved, gradients = self._saved, self._gradients

        def save(place: Place) -> None:
            """A training step may change any tensor, or its gradient."""
            if not saved.is_finished and not why_unsupported(tensor := place.value):
                saved.add(tensor)
                if may_have_gradient(tensor):
                    gradients.append((tensor, tensor.grad))
                    if tensor.grad is not None:
                        saved.add(tensor.grad)

        return save if self._backend.trains else None

    def may_be_input(self, number: Path) -> bool:
        return self.paths.can_stand_in(number)

    def record(self) -> None:
        layouts, recorder = _layouts(self.frame.arguments), self.recorder
        self._saved.start(self.frame)
        super().record()
        self._saved.finish()
        backward = next(filter(is_backward, recorder.effects), None)
        if backward and self._backend.trains:  # The first such call was not prepared for.
            self._backward, recorder.is_traceable = backward, is_backward
            recorder.effects[:] = [each for each in recorder.effects if not is_backward(each)]
            recorder.real_writes += [
                gradient_write(backward, x, old, x.grad) for x, old in self._gradients
            ]
        self._backend.trains |= backward is not None
        if _layouts(self.frame.arguments) != layouts:
            self.note_write("an argument's shape, strides or need of a gradient", verb="changes")

    def unsupported(self) -> str | None:
        reasons = ((place, why_unsupported(place.value)) for place in self.recorder.tensors)
        return next((f"{place.label} {reason}" for place, reason in reasons if reason), None)

    def compile(self) -> Entry:
        recorder, numbers = self.recorder, self.recorder.varying_numbers()
        self.variation.note_numbers(self.paths, recorder.numbers.values())
        tensors = tensor_inputs(recorder.tensors, self.paths, self.variation)
        if self._backward:
            self.modes += leaf_guards(tensors)
            tensors += list(gradient_inputs(tensors))
            if len({id(read.value) for read in tensors}) < len(tensors):
                raise Refusal("a gradient is also reached by another way than .grad")
        builds_graph = torch.is_grad_enabled() or self._backward
        if builds_graph and any(read.value.requires_grad for read in tensors):
            self.modes.append(saved_tensor_guard())
        varying = (place for label, place in recorder.numbers.items() if label in self.varying)
        self.require_few_values([place for place in varying if place not in numbers])
        if numbers or any(read.varies for read in tensors):
            try:
                return self._entry(tensors, numbers)
            except Exception as error:  # Some operations can be traced at fixed sizes only.
                if isinstance(error, FinalRefusal):
                    raise
                if recorder.effects:
                    raise Refusal(str(error)) from None
                self.cache.notes["compiled for fixed values because it"] = str(error)
            self.require_few_values([place for place in numbers if type(place.value) is float])
        return self._entry([read.as_static() for read in tensors], [])

    def _entry(self, tensors: list[TensorInput], numbers: list[Place]) -> Entry:
        saved = self._saved
        reals = {
            read.name: read.value if (x := saved.before(read.value)) is None else x
            for read in tensors
        }
        real = RealCall(reals, saved.generators_before, is_exact=False)
        traced = trace(self, tensors, numbers, self._backward, real)
        try:
            return self._entry_for(traced)
        except Exception as error:  # Inductor knows less of a size that depends on data.
            if isinstance(error, FinalRefusal) or not traced.graph.found_sizes:
                raise
        exact = dataclasses.replace(real, is_exact=True)
        return self._entry_for(trace(self, tensors, numbers, self._backward, exact))

    def _entry_for(self, traced: TracedCall) -> Entry:
        backend = self._backend
        on_paths = backend.other_paths.paths.admit(traced.path, may_wait=self.cache.fallback)
        self._limit_fixed_integers(traced)
        TargetWriter(traced, self).check_result()
        agreement = Agreement(traced, self._saved, self.real_outcome(traced.writes))
        self.require_few_values([traced.numbers[name] for name in sorted(traced.floats.pinned)])

        kernel, late = self._kernel(traced, agreement)
        self.cache.notes["operations in the graph"] = len(traced.graph.module.graph.nodes)
        writer, trains = TargetWriter(traced, self), self._backward is not None
        other_path = backend.other_paths.caller(self.frame, backend.for_other_path)
        target = writer.write(kernel, other_path, agreement.attributes, trains=trains)
        note_graph(self, target)
        conditions = _condition_guards(traced, kernel.conditions, late)
        nodes = [*self._guards(traced), *conditions, *on_paths, *writer.guard_nodes]
        return Entry(target, nodes) if late is None else late.pending.entry(target, nodes)

    def _kernel(
        self, traced: TracedCall, agreement: Agreement
    ) -> tuple[_kernels.Kernel, LateKernel | None]:
        graph, notes = traced.graph, self.cache.notes
        wanted = graph, traced.integer_values(), agreement.fault
        found = self.background and _kernels.find(*wanted)
        if self.background and not found:
            try:
                late = LateKernel(graph, self.background, agreement.check)
            except Exception as error:
                notes["compiled on the caller's thread, since"] = str(error)
            else:
                notes["code"] = "compiled by Inductor in the background"
                return late.kernel(), late
        kernel, notes["code"] = found or _kernels.obtain(*wanted)
        return kernel, None

    def _limit_fixed_integers(self, traced: TracedCall) -> None:
        """A loop over time steps is unrolled, and so compiled for each length."""
        fixed, graphs = traced.graph.fixed_integers(), self._backend.fixed_graphs
        numbers = [traced.numbers[name] for name in fixed if name in traced.numbers]
        self.require_few_values([p for p in numbers if self.variation.is_counter(self.paths, p)])
        if sizes := [traced.sizes[name] for name in fixed if name in traced.sizes]:
            length = len(traced.graph.module.graph.nodes)
            is_many = len(graphs) >= _FEW_FIXED_SIZES and sum(graphs) > _MOST_FIXED_OPERATIONS
            if is_many or sum(graphs) + length > _OPERATIONS_OF_FEW_SIZES:
                label = f"{sizes[0][0].place.label}.shape[{sizes[0][1]}]"
                raise FinalRefusal(f"{label} keeps changing, and can only be a constant")
            graphs.append(length)

    def _guards(self, traced: TracedCall) -> list[g.GuardNodeBase]:
        nodes = [*self.recorder.guards(), *self.modes, *current_device_guards(traced.graph.devices)]
        if traced.has_checkpoint:
            nodes += checkpoint_guards()
        for read in traced.tensors:
            nodes += read.guard_nodes()
        # Only the trace read these, and never handed them to torch. It may have tested their types.
        inputs = {read.place for read in traced.tensors}
        for place in (place for place in self.recorder.tensors if place not in inputs):
            nodes.append(guard_on(place, g.TensorMatchGuard(place.value)))
        inputs = set(traced.numbers.values())
        nodes += self.value_guards(p for p in self.recorder.varying_numbers() if p not in inputs)
        if traced.graph.mutated:  # f(x, x) after f(x, y) needs an entry of its own.
            read_at = (read.place for read in traced.tensors)
            nodes += distinct_guards([p for p in read_at if self.paths.is_private(p.path)])
        return nodes

    def refusal_guards(self, tensor: Any) -> list[g.GuardBase]:
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_nested:
            return [g.TensorMatchGuard(tensor, dims=[None] * tensor.dim())]
        return [g.TypeMatchGuard(type(tensor))]

    def refused(self) -> list[g.GuardNodeBase]:
        if self.cache.fallback:
            accelerate_submodules(self, TorchCompiler)
        return super().refused()


def _condition_guards(
    traced: TracedCall, on_integers: list[str], late: LateKernel | None
) -> list[g.GuardNode]:
    # Kernels take 64-bit integers, where Python's have no limit.
    bounds = [f"abs({name}) < 2**31" for name, p in traced.numbers.items() if type(p.value) is int]
    sizes = [f"{name} = {read.name}.shape[{dim}]" for name, (read, dim) in traced.sizes.items()]
    names: dict[str, object] = dict(_kernels.CONDITION_NAMES)
    if late is not None and traced.graph.integers:
        names["suits_code"] = late.holds
        pairs = (f"{name}={name}" for name in traced.graph.integers)
        bounds.append(f"suits_code({', '.join(pairs)})")
    return condition_guards(
        {read.name: read.place for read, _ in traced.sizes.values()} | traced.numbers,
        [*sizes, *traced.floats.statements],
        [*on_integers, *traced.floats.conditions, *bounds],
        names,
    )
