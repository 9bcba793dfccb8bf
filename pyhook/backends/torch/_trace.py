"""Runs a recorded call again on fake tensors, under the same recorder."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.floats import FloatProgram, TracedFloat
from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.outputs import leaves
from pyhook.backends._tracing.paths import Path
from pyhook.backends._tracing.recorder import TracingRecorder
from pyhook.backends.torch._floats import TorchFloat
from pyhook.backends.torch._graph import Graph, GraphBuilder, Integer
from pyhook.backends.torch._lengths import symbolic_len
from pyhook.compiler import Place, Refusal

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclasses.dataclass(frozen=True)
class TracedCall:
    graph: Graph
    result: Any
    tensors: list[TensorInput]
    numbers: dict[str, Place]  # the ints and floats that are inputs, by name
    sizes: dict[str, tuple[TensorInput, int]]  # the tensor and dimension of each size that varies
    floats: FloatProgram
    input_names: dict[int, str]  # by the id of each real input tensor, and of its fake
    is_leaf: Callable[[object], bool]  # whether a part of a result is taken whole, not looked into

    def integer_values(self) -> dict[str, int]:
        sizes = {name: read.value.shape[dim] for name, (read, dim) in self.sizes.items()}
        return sizes | {n: f.value for n, f in self.numbers.items() if type(f.value) is int}


def _strides_like(real: torch.Tensor, sizes: list[Integer]) -> list[Integer]:
    """The strides that TensorMatchGuard admits at other sizes: packed dimensions stay packed."""
    strides: list[Integer] = list(real.stride())
    order = sorted(range(real.dim()), key=lambda d: (real.stride(d), real.size(d) != 1, -d))
    for inner, outer in itertools.pairwise(order if real.numel() else ()):
        if real.stride(outer) == real.stride(inner) * real.size(inner):
            strides[outer] = strides[inner] * sizes[inner]
    return strides


class _Attempt:
    def __init__(self, tensors: list[TensorInput], numbers: list[Place]) -> None:
        self._tensors = tensors
        self.builder = GraphBuilder()
        self.floats = FloatProgram()
        self.numbers = {f"number{index}": place for index, place in enumerate(numbers)}
        self.sizes: dict[str, tuple[TensorInput, int]] = {}
        self.stand_ins: list[tuple[Path, object]] = [
            (place.path, self._number(name, place.value)) for name, place in self.numbers.items()
        ]
        self.fakes = [self._tensor(read) for read in tensors]

    def _number(self, name: str, value: Any) -> object:
        if type(value) is float:
            return TorchFloat(self.floats, name, value)
        return self.builder.integer(name, value, is_size=False)

    def _tensor(self, read: TensorInput) -> torch.Tensor:
        real = read.value
        sizes: list[Integer] = list(real.shape)
        strides: list[Integer] = list(real.stride())
        if read.varies:
            for dim in (dim for dim, size in enumerate(read.dims) if size is None):
                name = f"{read.name}_size{dim}"
                self.sizes[name] = (read, dim)
                sizes[dim] = self.builder.integer(name, real.shape[dim], is_size=True)
            strides = _strides_like(real, sizes)
        return self.builder.tensor(read.name, real, sizes, strides)

    def finish(self, recorder: TracingRecorder, result: object) -> TracedCall:
        names = {}
        for read, fake in zip(self._tensors, self.fakes, strict=True):
            names[id(read.value)] = names[id(fake)] = read.name

        def is_leaf(value: object) -> bool:
            if isinstance(value, (torch.Tensor, TracedFloat, *SYMBOLIC)):
                return True
            return not isinstance(value, tuple) and recorder.outside(value) is not None

        computed = {
            id(value): value
            for value in leaves(result, is_leaf)
            if isinstance(value, (FakeTensor, *SYMBOLIC)) and id(value) not in names
        }
        graph = self.builder.finish(list(computed.values()))
        if graph.is_differentiable and not torch.is_grad_enabled():
            raise Refusal("turns gradients on while its caller has them off")
        return TracedCall(
            graph, result, self._tensors, self.numbers, self.sizes, self.floats, names, is_leaf
        )


def trace(miss: Miss, tensors: list[TensorInput], numbers: list[Place]) -> TracedCall:
    """Raises Refusal, with the reason, where one graph cannot stand for the call."""
    function, recorder, paths = miss.frame.function, miss.recorder, miss.paths
    fake_arguments = False
    length_globals: dict[int, dict[str, Any]] = {}
    while True:
        attempt = _Attempt(tensors, numbers)
        builder, stand_ins = attempt.builder, attempt.stand_ins
        arguments: list[tuple[Path, object]] = [
            (read.place.path, fake)
            for read, fake in zip(tensors, attempt.fakes, strict=True)
            if paths.is_private(read.place.path)
        ]
        try:
            with (
                paths.standing_in(stand_ins + arguments if fake_arguments else stand_ins) as call,
                symbolic_len(length_globals.values()),
                builder.tracing(),
            ):
                result = recorder.run(function, *call[0], **call[1])
        except Exception as error:
            builder.calls.note_failure(error)
        if builder.calls.failure is not None:
            # Libraries skip a look at an argument's data if they see that it is fake.
            if fake_arguments or not arguments:
                raise Refusal(builder.calls.failure)
            fake_arguments = True
        elif new := {id(s): s for s in builder.calls.length_globals if id(s) not in length_globals}:
            length_globals |= new
        else:
            return attempt.finish(recorder, result)
