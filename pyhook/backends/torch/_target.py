"""Generates what a hit runs: fetch the inputs, call the kernels, rebuild the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from pyhook import Fallback
from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends._tracing.target import BaseTargetWriter
from pyhook.backends.torch import _runtime
from pyhook.backends.torch._kernels import Kernel
from pyhook.backends.torch._trace import Trace
from pyhook.compiler import Refusal

if TYPE_CHECKING:
    pass

_VALUE_TYPES = (torch.dtype, torch.device, torch.layout, torch.memory_format)


class TargetWriter(BaseTargetWriter):
    def __init__(self, trace: Trace, miss: Miss) -> None:
        super().__init__(miss)
        self._trace = trace
        self._graph = trace.graph
        self._tensors = {read.name: read for read in trace.tensors}
        self._output_names = {id(o): f"output{i}" for i, o in enumerate(self._graph.outputs)}
        self._defined: set[str] = set()

    def check_result(self) -> None:
        """Refuses a result that cannot be rebuilt, before time is spent on compiling."""
        self._result.write(self._trace.result)

    def write(self, kernel: Kernel) -> Callable[..., Any]:
        source, trace = self._source, self._trace
        self._write_numbers(trace.numbers, trace.floats.statements)
        if self._graph.mutated:
            self._write_overlap_check()
        self._write_call(kernel)
        source.add(f"return {self._result.write(trace.result)}")
        return source.function("compiled_by_inductor")

    def _input(self, name: str) -> str:
        source, graph = self._source, self._graph
        if name in self._trace.sizes:
            read, dim = self._trace.sizes[name]
            return f"{self._input(read.name)}.shape[{dim}]"
        if name in graph.constants:
            return source.constant(graph.constants[name])
        if name in graph.floats:
            make, dtype = source.constant(torch.scalar_tensor), source.constant(torch.float64)
            return f"{make}({graph.floats[name].name}, dtype={dtype})"
        if name in self._tensors and name not in self._defined:
            self._defined.add(name)
            read = self._tensors[name]
            source.add(f"{name} = {self._fetch(read.found, is_held=read.is_held)}")
        return name

    def _inputs(self, names: list[str]) -> str:
        return f"[{', '.join(map(self._input, names))}]"

    def _write_overlap_check(self) -> None:
        """The graph was traced with each input in memory of its own."""
        source, graph = self._source, self._graph
        read = [name for name in graph.inputs if name in self._tensors.keys() - graph.mutated]
        if len(read) + len(graph.mutated) > 1:
            arguments = f"{self._inputs(graph.mutated)}, {self._inputs(read)}"
            reason = "a tensor that is changed in place shares memory with another input"
            source.add(f"if {source.constant(_runtime.overlap)}({arguments}):")
            source.add(f"    raise {source.constant(Fallback)}({reason!r})")

    def _write_call(self, kernel: Kernel) -> None:
        source, graph, call = self._source, self._graph, kernel.call
        needs_grad = any(read.found.value.requires_grad for read in self._trace.tensors)
        if needs_grad and torch.is_grad_enabled() and not graph.is_differentiable:
            call = _runtime.without_grad(call)
        kinds = filter(torch.amp.is_autocast_available, {device.type for device in graph.devices})
        if any(map(torch.is_autocast_enabled, kinds)):
            call = _runtime.without_autocast(call)
        source.constant(kernel)  # while an entry lives, equal graphs find its kernel
        flags = {f"out_of_range{i}": device for i, device in enumerate(graph.range_checks)}
        outputs = [*self._output_names.values(), *flags]
        statement = f"{source.constant(call)}({self._inputs(list(graph.inputs))})"
        if outputs:
            statement = f"{', '.join(outputs)}, = {statement}"
        if graph.mutated:
            bump = source.constant(torch._C._increment_version)
            source.add(f"{bump}({self._inputs(graph.mutated)})")

        can_fall_back = not (graph.mutated or graph.has_foreign_operations)
        if can_fall_back:
            self._write_falling_back(statement)
        else:
            source.add(statement)
        error = source.constant(Fallback if can_fall_back else _runtime.OutOfRangeError)
        reason = "an index, divisor or probability is out of range"
        for flag, device in flags.items():
            if device.type == "cpu":
                source.add(f"if {flag}:", f"    raise {error}({reason!r})")
            else:  # reading the flag would wait for the device; eager mode asserts there too
                source.add(f"{source.constant(torch._assert_async)}(~{flag}, {reason!r})")

    def _leaf(self, value: Any) -> str | None:
        source = self._source
        if id(value) in self._output_names:
            return self._output_names[id(value)]
        if id(value) in self._trace.input_names:
            return self._input(self._trace.input_names[id(value)])
        if isinstance(value, TracedFloat):
            return value.name
        if isinstance(value, _VALUE_TYPES):
            return source.constant(value)
        if isinstance(value, torch.Size):
            return f"{source.constant(torch.Size)}({self._result.write(list(value))})"
        outside = self._outside(value)
        if outside is None and isinstance(value, torch.Tensor):
            raise Refusal("returns a tensor that was reached in a way that is not guarded")
        return outside
