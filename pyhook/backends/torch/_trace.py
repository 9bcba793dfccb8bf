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
from pyhook.backends._tracing.recorder import TracingRecorder, visible
from pyhook.backends.torch._assumptions import Assumption, RealCall
from pyhook.backends.torch._floats import TorchFloat
from pyhook.backends.torch._gradients import GradientInput, gradient_write, may_have_gradient
from pyhook.backends.torch._graph import Graph, GraphBuilder, Integer
from pyhook.backends.torch._items import is_item
from pyhook.compiler import Effect, Place, Refusal, Write

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_DEPTH_OF_ARGUMENTS = 3  # as in kwargs["batch"]["x"]


@dataclasses.dataclass(frozen=True)
class TracedCall:
    graph: Graph
    result: Any
    writes: list[Write]
    tensors: list[TensorInput]
    numbers: dict[str, Place]  # the ints and floats that are inputs, by name
    sizes: dict[str, tuple[TensorInput, int]]  # the tensor and dimension of each size that varies
    floats: FloatProgram
    input_names: dict[int, str]  # by the id of each real input tensor, and of its fake
    is_leaf: Callable[[object], bool]  # whether a part of a result is taken whole, not looked into
    path: list[Assumption]
    has_checkpoint: bool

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
    def __init__(
        self,
        tensors: list[TensorInput],
        numbers: list[Place],
        counters: set[Place],
        backward: Effect | None,
        real: RealCall | None,
    ) -> None:
        """Python does the arithmetic of `counters` on each hit. Other ints go into the graph."""
        self._tensors = tensors
        self._counters = counters
        self._backward = backward
        self.builder = GraphBuilder(real)
        self.floats = FloatProgram()
        self.numbers = {f"number{index}": place for index, place in enumerate(numbers)}
        self.sizes: dict[str, tuple[TensorInput, int]] = {}
        self._tied: dict[object, Integer] = {}
        self.stand_ins: list[tuple[Path, object]] = [
            (place.path, self._number(name, place)) for name, place in self.numbers.items()
        ]
        self.fakes = [self._tensor(read) for read in tensors]
        self._leaves = self._with_gradients() if backward else []

    def _number(self, name: str, place: Place) -> object:
        if type(place.value) is float or place in self._counters:
            return TorchFloat(self.floats, name, place.value)
        return self.builder.integer(name, place.value, is_size=False)

    def _with_gradients(self) -> list[tuple[torch.Tensor, torch.Tensor, object]]:
        """Each leaf with its fake, and the gradient that this fake starts with."""
        fakes = {read.name: fake for read, fake in zip(self._tensors, self.fakes, strict=True)}
        for read in self._tensors:
            if isinstance(read, GradientInput):
                fakes[read.leaf.name].grad = fakes[read.name]
        leaves = [(r.value, fakes[r.name]) for r in self._tensors if may_have_gradient(r.value)]
        self.builder.calls.leaves = {id(fake) for _, fake in leaves}
        return [(real, fake, fake.grad) for real, fake in leaves]

    def _tensor(self, read: TensorInput) -> torch.Tensor:
        real = read.value
        sizes: list[Integer] = list(real.shape)
        strides: list[Integer] = list(real.stride())
        if read.varies:
            for dim in (dim for dim, size in enumerate(read.dims) if size is None):
                name = f"{read.name}_size{dim}"
                self.sizes[name] = (read, dim)
                # A list of like tensors, one for each layer, would else have as many symbols.
                key = dim, real.shape, [s.key for s in read.place.path[:-1] if type(s.key) is str]
                tie = str(key) if len(read.place.path) > _DEPTH_OF_ARGUMENTS else name
                size = self.builder.integer(
                    name, real.shape[dim], is_size=True, same=self._tied.get(tie)
                )
                sizes[dim] = self._tied[tie] = size
            strides = _strides_like(real, sizes)
        return self.builder.tensor(read.name, real, sizes, strides)

    def finish(self, recorder: TracingRecorder, result: object) -> TracedCall:
        names, writes = {}, recorder.traced_writes
        for real, fake, on_entry in self._leaves:
            if self._backward and fake.grad is not on_entry:
                writes.append(gradient_write(self._backward, real, on_entry, fake.grad))
        for read, fake in zip(self._tensors, self.fakes, strict=True):
            names[id(read.value)] = names[id(fake)] = read.name

        def is_leaf(value: object) -> bool:
            if isinstance(value, (torch.Tensor, TracedFloat, *SYMBOLIC)):
                return True
            return not isinstance(value, tuple) and recorder.outside(value) is not None

        parts = (x.tensor if is_item(x) else x for x in leaves(visible(result, writes), is_leaf))
        computed = {
            id(value): value
            for value in parts
            if isinstance(value, (FakeTensor, *SYMBOLIC)) and id(value) not in names
        }
        graph = self.builder.finish(list(computed.values()))
        if graph.is_differentiable and not torch.is_grad_enabled():
            raise Refusal("turns gradients on while its caller has them off")
        return TracedCall(
            graph,
            result,
            writes,
            self._tensors,
            self.numbers,
            self.sizes,
            self.floats,
            names,
            is_leaf,
            self.builder.assumptions.path,
            self.builder.callbacks.has_checkpoint,
        )


def trace(
    miss: Miss,
    tensors: list[TensorInput],
    numbers: list[Place],
    backward: Effect | None,
    real: RealCall,
) -> TracedCall:
    """Raises Refusal, with the reason, where one graph cannot stand for the call.

    `backward` says where the call runs autograd's backward pass, if it does.
    """
    function, recorder, paths = miss.frame.function, miss.recorder, miss.paths
    # Libraries skip a look at the data of a fake argument, which is better than an assumption.
    fakes_arguments = not any(paths.is_private(read.place.path) for read in tensors)
    counters = {p for p in numbers if type(p.value) is int and miss.variation.is_counter(paths, p)}
    while True:
        attempt = _Attempt(tensors, numbers, counters, backward, real if fakes_arguments else None)
        builder, stand_ins = attempt.builder, attempt.stand_ins
        stand_ins += [
            (read.place.path, fake)
            for read, fake in zip(tensors, attempt.fakes, strict=True)
            if fakes_arguments and paths.is_private(read.place.path)
        ]
        recorder.library_substitute = builder.callbacks.substitute
        try:
            with paths.standing_in(stand_ins) as call, builder.tracing():
                result = recorder.run(function, *call[0], **call[1])
        except Exception as error:
            builder.calls.note_failure(error)
        if recorder.effects:  # Another attempt would have them again.
            reason = f"has a side effect when it is traced: {recorder.effects[0]}"
            raise Refusal(builder.calls.failure or reason)
        if pinned := counters & {attempt.numbers[name] for name in attempt.floats.pinned}:
            counters -= pinned
        elif builder.calls.failure is None and not builder.fixes_found_size():
            return attempt.finish(recorder, result)
        elif not fakes_arguments:
            fakes_arguments = True
        elif builder.assumptions.has_symbols:
            real = dataclasses.replace(real, is_exact=True)
        elif counters:
            counters = set()
        else:
            raise Refusal(str(builder.calls.failure))
