"""Generates what a hit runs: fetch the inputs, call the kernels, rebuild the result."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from pyhook import Fallback
from pyhook.backends._tracing.codegen import FunctionWriter
from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.target import BaseTargetWriter
from pyhook.backends.torch import _runtime
from pyhook.backends.torch._draws import SHARED_GENERATOR
from pyhook.backends.torch._generators import generator_states, set_states
from pyhook.backends.torch._gradients import GradientInput, as_spent, has_node_hooks
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._items import is_item
from pyhook.backends.torch._kernels import CONDITION_NAMES, Kernel
from pyhook.backends.torch._trace import TracedCall
from pyhook.compiler import Refusal, referents

_FEW_HELD = 4
_VALUE_TYPES = (torch.dtype, torch.device, torch.layout, torch.memory_format)


def _verifier(graph: Graph) -> Callable[..., None]:
    """What raises OtherPath, given the graph's inputs and its last outputs."""
    ranges = [f"out_of_range{index}" for index in range(len(graph.range_checks))]
    flags = [f"flag{index}" for index in range(graph.assumptions)]
    body = FunctionWriter(["inputs", *ranges, *flags, *graph.found_sizes], CONDITION_NAMES)
    body.add(*(f"{n} = inputs[{i}]" for i, n in enumerate(graph.inputs) if n in graph.integers))
    sizes = " and ".join(f"({each})" for each in graph.found_size_conditions())
    for index, failure in enumerate([*flags, f"not ({sizes or True})", *ranges]):
        body.add(f"if {failure}:", f"    raise {body.constant(_runtime.OtherPath)}({index})")
    return body.function("verify")


class TargetWriter(BaseTargetWriter):
    def __init__(self, trace: TracedCall, miss: Miss) -> None:
        super().__init__(miss, trace.graph.outputs)
        self._trace = trace
        self._graph = trace.graph
        self._tensors = {read.name: read for read in trace.tensors}
        self._defined: set[str] = set()

    def check_result(self) -> None:
        """Refuses a result that cannot be rebuilt, before time is spent on compiling."""
        self._write_ending(self._trace.result, self._trace.writes)

    def write(
        self,
        kernel: Kernel,
        other_path: Callable[..., Any],
        attributes: list[dict[str, object]],
        *,
        trains: bool,
    ) -> Callable[..., Any]:
        """`other_path` gets what ended a graph with checks, and gives what then takes the call."""
        body, trace = self._body, self._trace
        self._write_thread_check(trace.numbers.values(), trace.writes)
        self._write_numbers(trace.numbers, trace.floats.statements)
        if self._graph.mutated:
            self._write_overlap_check()
        if trains:
            leaves = self._inputs([read.name for read in trace.tensors if read.value.requires_grad])
            reason = "a hook hangs on the node that accumulates a gradient"
            body.add(f"if {body.constant(has_node_hooks)}({leaves}):")
            body.add(f"    raise {body.constant(Fallback)}({reason!r})")
        body.constant(kernel)  # While an entry lives, equal graphs find its kernel.
        if self._graph.checks:
            self._write_checked_call(kernel, other_path)
        else:
            self._write_call(kernel)
        body.add(*(f"output{i} = {body.constant(as_spent)}(output{i})" for i in self._graph.spent))
        for index, own in enumerate(attributes):
            if own:
                body.add(f"output{index}.__dict__.update({body.constant(own)})")
        self._write_ending(trace.result, trace.writes)
        return body.function("compiled_by_inductor")

    def _leaf(self, value: Any) -> str | None:
        if is_item(value):
            return f"{self._outputs[id(value.tensor)]}.item()"
        return super()._leaf(value)

    def _fetch(self, tensor: TensorInput) -> str:
        if isinstance(tensor, GradientInput):
            return f"{self._input(tensor.leaf.name)}.grad"
        return super()._fetch(tensor)

    def _input(self, name: str) -> str:
        body, graph = self._body, self._graph
        if name in self._trace.sizes:
            read, dim = self._trace.sizes[name]
            return f"{self._input(read.name)}.shape[{dim}]"
        if name in graph.constants:
            return body.constant(graph.constants[name])
        if name in graph.floats:
            make, dtype = body.constant(torch.scalar_tensor), body.constant(torch.float64)
            return f"{make}({graph.floats[name].name}, dtype={dtype})"
        if name in self._tensors and name not in self._defined:
            self._defined.add(name)
            body.add(f"{name} = {self._fetch(self._tensors[name])}")
        return name

    def _inputs(self, names: list[str]) -> str:
        """One call into C fetches a model's weights much faster than a statement for each."""
        body, reads = self._body, map(self._tensors.get, names)
        held = [weakref.ref(read.value) if read and read.is_held else None for read in reads]
        if sum(each is not None for each in held) < _FEW_HELD:
            return f"[{', '.join(map(self._input, names))}]"
        inputs = body.variable(f"{body.constant(referents)}({body.constant(tuple(held))})")
        for index, name in enumerate(names):
            if held[index] is None:
                body.add(f"{inputs}[{index}] = {self._input(name)}")
        return inputs

    def _write_overlap_check(self) -> None:
        """The graph was traced with each input in memory of its own."""
        body, graph = self._body, self._graph
        read = [name for name in graph.inputs if name in self._tensors.keys() - graph.mutated]
        if len(read) + len(graph.mutated) > 1:
            names = [*graph.mutated, *read]
            check = _runtime.overlap_check([self._tensors[name].is_held for name in names])
            arguments = f"{self._inputs(names)}, {len(graph.mutated)}"
            reason = "a tensor that is changed in place shares memory with another input"
            body.add(f"if {body.constant(check)}({arguments}):")
            body.add(f"    raise {body.constant(Fallback)}({reason!r})")

    def _statement(self, call: _runtime.Call, further_outputs: list[str]) -> str:
        body, graph = self._body, self._graph
        needs_grad = any(read.value.requires_grad for read in self._trace.tensors)
        if needs_grad and torch.is_grad_enabled() and not graph.is_differentiable:
            call = _runtime.without_grad(call)
        kinds = filter(torch.amp.is_autocast_available, {device.type for device in graph.devices})
        if any(map(torch.is_autocast_enabled, kinds)):
            call = _runtime.without_autocast(call)
        outputs = [*self._outputs.values(), *further_outputs]
        statement = f"{body.constant(call)}({self._inputs(list(graph.inputs))})"
        return f"{', '.join(outputs)}, = {statement}" if outputs else statement

    def _write_checked_call(self, kernel: Kernel, other_path: Callable[..., Any]) -> None:
        body, graph = self._body, self._graph
        statement = self._statement(functools.partial(kernel.call, verify=_verifier(graph)), ["*_"])
        failure = [f"other = {body.constant(other_path)}(error)"]
        if graph.is_random:
            self._write_solitude_check(f"it {SHARED_GENERATOR}")
            body.add(f"states = {body.constant(generator_states)}()")
            failure.insert(0, f"{body.constant(set_states)}(states)")
        body.add("other = None", "try:", f"    {statement}")
        body.add(f"except {body.constant(Fallback)}:", "    raise", "except Exception as error:")
        body.add(*(f"    {line}" for line in failure))
        body.add("if other is not None:", f"    return other({', '.join(body.parameters)})")

    def _write_call(self, kernel: Kernel) -> None:
        body, graph = self._body, self._graph
        flags = {f"out_of_range{i}": device for i, device in enumerate(graph.range_checks)}
        statement = self._statement(kernel.call, list(flags))
        if graph.mutated:
            bump = body.constant(torch._C._increment_version)
            body.add(f"{bump}({self._inputs(graph.mutated)})")

        can_fall_back = not (graph.mutated or graph.has_foreign_operations)
        if can_fall_back:
            self._write_falling_back(statement)
        else:
            body.add(statement)
        can_fall_back |= graph.is_revocable and not graph.has_foreign_operations
        error = body.constant(Fallback if can_fall_back else _runtime.OutOfRangeError)
        reason = "an index, divisor or probability is out of range"
        for flag, device in flags.items():
            if device.type == "cpu":
                body.add(f"if {flag}:", f"    raise {error}({reason!r})")
            else:  # Reading the flag would wait for the device; eager mode asserts there too.
                body.add(f"{body.constant(torch._assert_async)}(~{flag}, {reason!r})")

    def _library_leaf(self, value: Any) -> str | None:
        body = self._body
        if id(value) in self._trace.input_names:
            return self._input(self._trace.input_names[id(value)])
        if isinstance(value, _VALUE_TYPES):
            return body.constant(value)
        if isinstance(value, torch.Size):
            return f"{body.constant(torch.Size)}({self._result.write(list(value))})"
        outside = self._outside(value)
        if outside is None and isinstance(value, torch.Tensor):
            raise Refusal("returns a tensor that was reached in a way that is not guarded")
        return outside
