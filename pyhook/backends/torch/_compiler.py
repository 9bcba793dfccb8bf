"""How a recorded call is traced and compiled with torch."""

from typing import Any

import torch

from pyhook import Entry, Frame
from pyhook import guards as g
from pyhook.backends._tracing.driver import Miss, TracingBackend
from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.paths import Path
from pyhook.backends._tracing.recorder import guard_on
from pyhook.backends._tracing.target import condition_guards
from pyhook.backends.torch import _kernels
from pyhook.backends.torch._agreement import Agreement
from pyhook.backends.torch._inputs import tensor_inputs, why_unsupported
from pyhook.backends.torch._modes import current_device_guards, saved_tensor_guard
from pyhook.backends.torch._saved_inputs import SavedInputs
from pyhook.backends.torch._submodules import accelerate_submodules, note_graph
from pyhook.backends.torch._target import TargetWriter
from pyhook.backends.torch._trace import TracedCall, trace
from pyhook.compiler import Place, Refusal, distinct_guards


class TorchCompiler(TracingBackend):
    def __init__(self) -> None:
        super().__init__(torch.nn.Module)

    def start(self, frame: Frame) -> Miss:
        return _TorchMiss(frame, self.variation)


def _layouts(arguments: tuple[Any, ...]) -> list[object]:
    return [
        (value.shape, value.stride(), value.requires_grad)
        for value in arguments
        if type(value) is torch.Tensor and value.layout == torch.strided and not value.is_nested
    ]


class _TorchMiss(Miss):
    library = title = "torch"

    def may_be_input(self, number: Path) -> bool:
        return self.paths.can_stand_in(number)

    def record(self) -> None:
        layouts, self._saved = _layouts(self.frame.arguments), SavedInputs(self.frame)
        super().record()
        self._saved.finish()
        if _layouts(self.frame.arguments) != layouts:
            self.note_write("an argument's shape, strides or need of a gradient", verb="changes")

    def unsupported(self) -> str | None:
        reasons = ((place, why_unsupported(place.value)) for place in self.recorder.tensors)
        return next((f"{place.label} {reason}" for place, reason in reasons if reason), None)

    def compile(self) -> Entry:
        recorder, numbers = self.recorder, self.recorder.varying_numbers()
        self.variation.note_numbers(self.paths, recorder.numbers.values())
        tensors = tensor_inputs(recorder.tensors, self.paths, self.variation)
        if torch.is_grad_enabled() and any(read.value.requires_grad for read in tensors):
            self.modes.append(saved_tensor_guard())
        varying = (place for label, place in recorder.numbers.items() if label in self.varying)
        self.require_few_values([place for place in varying if place not in numbers])
        if numbers or any(read.varies for read in tensors):
            try:
                return self._entry(tensors, numbers)
            except Exception as error:  # Some operations can be traced at fixed sizes only.
                if recorder.effects:
                    raise Refusal(str(error)) from None
                self.cache.notes["compiled for fixed values because it"] = str(error)
            self.require_few_values([place for place in numbers if type(place.value) is float])
        return self._entry([read.as_static() for read in tensors], [])

    def _entry(self, tensors: list[TensorInput], numbers: list[Place]) -> Entry:
        traced = trace(self, tensors, numbers)
        if self.recorder.effects:
            raise Refusal(f"has a side effect when it is traced: {self.recorder.effects[0]}")
        TargetWriter(traced, self).check_result()
        agreement = Agreement(traced, self._saved, self.result)
        self.require_few_values([traced.numbers[name] for name in sorted(traced.floats.pinned)])

        kernel, origin = _kernels.obtain(traced.graph, traced.integer_values(), agreement.fault)
        self.cache.notes["code"] = origin
        self.cache.notes["operations in the graph"] = len(traced.graph.module.graph.nodes)
        writer = TargetWriter(traced, self)
        target = writer.write(kernel)
        note_graph(self, target)
        conditions = _condition_guards(traced, kernel.conditions)
        return Entry(target, [*self._guards(traced), *conditions, *writer.guard_nodes])

    def _guards(self, traced: TracedCall) -> list[g.GuardNodeBase]:
        nodes = [*self.recorder.guards(), *self.modes, *current_device_guards(traced.graph.devices)]
        for read in traced.tensors:
            nodes += read.guard_nodes()
        # Only the trace read these, and never handed them to torch. It may have tested their types.
        for place in self.recorder.tensors[len(traced.tensors) :]:
            nodes.append(guard_on(place, g.TensorMatchGuard(place.value)))
        inputs = traced.numbers.values()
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


def _condition_guards(traced: TracedCall, on_integers: list[str]) -> list[g.GuardNode]:
    # Kernels take 64-bit integers, where Python's have no limit.
    bounds = [f"abs({name}) < 2**31" for name, p in traced.numbers.items() if type(p.value) is int]
    sizes = [f"{name} = {read.name}.shape[{dim}]" for name, (read, dim) in traced.sizes.items()]
    return condition_guards(
        {read.name: read.place for read, _ in traced.sizes.values()} | traced.numbers,
        [*sizes, *traced.floats.statements],
        [*on_integers, *traced.floats.conditions, *bounds],
        _kernels.CONDITION_NAMES,
    )
