"""What happens on a miss."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from pyhook import Entry, _core, guards
from pyhook._errors import Refusal
from pyhook._inference import aliasing_nodes
from pyhook.backends._tracing.history import History
from pyhook.backends._tracing.places import Places
from pyhook.backends._tracing.refusals import Refusals
from pyhook.backends._tracing.watch import TracingWatch
from pyhook.backends.torch import _kernels
from pyhook.backends.torch._agreement import Agreement
from pyhook.backends.torch._calls import Untraceable
from pyhook.backends.torch._conditions import condition_guards
from pyhook.backends.torch._devices import current_device_guards
from pyhook.backends.torch._inputs import TensorInput, first_flaw, guard_on, tensor_inputs
from pyhook.backends.torch._modes import mode_guards, saved_tensor_guard
from pyhook.backends.torch._recording import Recording
from pyhook.backends.torch._submodules import accelerate_submodules
from pyhook.backends.torch._target import TargetWriter
from pyhook.backends.torch._trace import Trace, trace

if TYPE_CHECKING:
    from pyhook import Frame
    from pyhook._inference import Outside

_VALUES_OF_PINNED_FLOATS = 2  # besides the first, before which the float had not varied


class TorchCompiler:
    def __init__(self) -> None:
        self.history = History(lambda value: isinstance(value, torch.nn.Module))
        self.refusals = Refusals()
        self.pinned_values: set[object] = set()

    def __call__(self, frame: Frame) -> Entry | None:
        miss = _Miss(self, frame)
        effects = miss.record()
        if flaw := miss.flaw():  # first: operations on such a tensor run torch's Python code
            raise miss.refusal(flaw)
        if not effects:
            try:
                entry = miss.compile()
            except Untraceable as error:
                if not (effects := miss.watch.traced_effects):
                    raise miss.refusal(str(error)) from None
            else:
                self.refusals.compiled()
                return entry
        if reason := self.refusals.wait_for_second_use(frame, effects):
            raise miss.refusal(reason)
        return None


def _layouts(arguments: tuple[Any, ...]) -> list[object]:
    return [
        (value.shape, value.stride(), value.requires_grad)
        for value in arguments
        if type(value) is torch.Tensor and value.layout == torch.strided and not value.is_nested
    ]


class _Miss:
    """One call that no entry matched."""

    def __init__(self, compiler: TorchCompiler, frame: Frame) -> None:
        self._compiler = compiler
        self._frame = frame
        self._modes = mode_guards()
        self._places = Places(frame)
        varying = compiler.history.varying_numbers(self._places)
        self._fixed = compiler.history.varying_labels(self._places) - varying
        self.watch = TracingWatch(frame, opaque="torch", leave=varying)
        self._recording = Recording(frame)

    def record(self) -> Sequence[str]:
        """Runs the call for real, and gives its side effects."""
        modes, layouts = _core.torch_mode(), _layouts(self._frame._arguments)
        self._recording.finish(self.watch.record().result)
        effects = list(self.watch.effects)
        if _core.torch_mode() != modes:
            effects.append("leaves one of torch's modes changed")
        if _layouts(self._frame._arguments) != layouts:
            effects.append("changes an argument's shape, strides or need of a gradient")
        return effects

    def flaw(self) -> str | None:
        return first_flaw(self.watch.tensors)

    def compile(self) -> Entry:
        watch, history = self.watch, self._compiler.history
        history.note_numbers(self._places, watch.scalars.values())
        tensors = tensor_inputs(watch.tensors, self._places, history)
        if torch.is_grad_enabled() and any(read.found.value.requires_grad for read in tensors):
            self._modes.append(saved_tensor_guard())
        self._count_pinned([watch.scalars[label] for label in self._fixed & watch.scalars.keys()])
        numbers = list(watch.left.values())
        if numbers or any(read.varies for read in tensors):
            try:
                return self._entry(tensors, numbers)
            except Exception as error:  # some operations can be traced at fixed sizes only
                if watch.effects:
                    raise Untraceable(str(error)) from None
                self._frame._site.notes["compiled for fixed values because it"] = str(error)
            self._count_pinned([found for found in numbers if type(found.value) is float])
        return self._entry([read.as_static() for read in tensors], [])

    def _entry(self, tensors: list[TensorInput], numbers: list[Outside]) -> Entry:
        watch, places = self.watch, self._places
        traced = trace(self._frame.function, watch, places, tensors, numbers)
        if watch.effects:
            raise Untraceable(f"has a side effect when it is traced: {watch.effects[0]}")
        TargetWriter(traced, watch, places).check_result()
        agreement = Agreement(traced, self._recording)
        self._count_pinned([traced.numbers[name] for name in sorted(traced.floats.pinned)])

        kernel, origin = _kernels.obtain(traced.graph, traced.integer_values(), agreement.fault)
        self._frame._site.notes["code"] = origin
        self._frame._site.notes["operations in the graph"] = len(traced.graph.module.graph.nodes)
        writer = TargetWriter(traced, watch, places)
        target = writer.write(kernel)
        return Entry(target, [*self._guards(traced, kernel.conditions), *writer.guard_nodes])

    def _count_pinned(self, floats: list[Outside]) -> None:
        """A float that varies, but has to be compiled in, gets only a few values."""
        seen = self._compiler.pinned_values
        values = frozenset((found.label, repr(found.value)) for found in floats)
        if floats and values not in seen:
            if len(seen) >= _VALUES_OF_PINNED_FLOATS:
                raise Untraceable(f"{floats[0].label} keeps changing, and is used as a constant")
            seen.add(values)

    def _guards(self, traced: Trace, conditions: list[str]) -> list[guards.GuardNode]:
        nodes = [*self.watch.guards(), *self._modes, *current_device_guards(traced.graph.devices)]
        for read in traced.tensors:
            nodes += read.guard_nodes()
        # Read only by the trace, and never handed to torch; but their type may have been tested.
        for found in self.watch.tensors[len(traced.tensors) :]:
            nodes.append(guard_on(found, guards.TensorMatchGuard(found.value)))
        if not traced.numbers:
            left = self.watch.left.values()
            nodes += [guard_on(found, guards.ValueMatchGuard(found.value)) for found in left]
        if traced.graph.mutated:  # so that f(x, x) after f(x, y) gets an entry of its own
            arguments = [r.found for r in traced.tensors if self._places.is_private(r.found.path)]
            nodes += aliasing_nodes(arguments)
        return nodes + condition_guards(traced, conditions)

    def refusal(self, reason: str) -> Refusal:
        if self._frame._site.options.fallback:
            accelerate_submodules(self._frame, self.watch.tensors, self._places, TorchCompiler)
        state = [*self.watch.guards(), *self._modes]
        for found in self.watch.tensors:
            tensor = found.value
            if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_nested:
                guard: Any = guards.TensorMatchGuard(tensor, dims=[None] * tensor.dim())
            else:
                guard = guards.TypeMatchGuard(type(tensor))
            state.append(guard_on(found, guard))
        return self._compiler.refusals.refusal(reason, state)
