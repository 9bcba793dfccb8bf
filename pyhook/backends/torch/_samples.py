"""Inputs to check compiled code on: a call's own, and others that hide less."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import torch

from pyhook.backends.torch._generators import States, generator_states
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._ranges import CLAMPED

_LARGE_PARAMETER, _LARGE_TENSOR = 2**16, 2**24  # elements
_SMALL_SIZE = 32  # up to here, a loop may be a single vector operation, which hides its order
_TAKE_ANY_INTEGERS = (
    CLAMPED
    | {"copy", "fill", "zero", "_to_copy", "cat", "flip", "roll", "slice_scatter", "select_scatter"}
    | {"sum", "any", "cumsum", "sym_size", "masked_fill", "zeros_like", "ones_like", "floor_divide"}
)


def laid_out(values: torch.Tensor, strides: Any) -> torch.Tensor:
    """A copy with these strides."""
    copy = values.new_empty_strided(values.shape, strides)
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    copy[distinct] = values.detach()[distinct]
    return copy


def _takes_any_integers(node: torch.fx.Node) -> bool:
    operands = [operand.meta.get("val") for operand in node.all_input_nodes]
    if not isinstance(node.target, torch._ops.OpOverload) or not any(
        isinstance(x, torch.Tensor) and x.dtype in (torch.int32, torch.int64) for x in operands
    ):
        return True
    name = node.target.overloadpacket.__name__.removesuffix("_")
    is_elementwise = torch.Tag.pointwise in node.target.tags
    return is_elementwise or node.target.is_view or name in _TAKE_ANY_INTEGERS


def _evaluated(extents: Any, graph: Graph, integers: dict[str, int]) -> list[int]:
    symbolic = {n: i for n, i in graph.integers.items() if isinstance(i, torch.SymInt)}
    symbols = {integer.node.expr: integers[name] for name, integer in symbolic.items()}
    symbols |= {size.node.expr: size.node.hint for size in graph.found_sizes.values()}
    return [n if type(n) is int else int(n.node.expr.subs(symbols)) for n in extents]


@dataclasses.dataclass(frozen=True)
class Sample:
    values: dict[str, Any]
    """A tensor or an integer for each of the graph's inputs. A run never changes them."""
    reals: dict[str, torch.Tensor]
    """The call's own tensors, which say what needs a gradient and what shares memory."""
    large: set[str]
    """The tensors, such as weights, that are only read and are too large to copy."""
    generators: States

    @classmethod
    def of_inputs(cls, graph: Graph, inputs: list[Any]) -> Self:
        """For the call that is about to give the graph these."""
        values = dict(zip(graph.inputs, inputs, strict=True))
        symbols = {graph.inputs[n].node.expr: x for n, x in values.items() if type(x) is int}
        for name, integer in graph.integers.items():  # A size may be fixed, or tied to another.
            values.setdefault(name, integer if type(integer) is int else symbols[integer.node.expr])
        made = graph.constants.keys() | graph.floats.keys() | graph.integers.keys()
        reals = {name: x for name, x in values.items() if name not in made}
        generators = generator_states() if graph.is_random else {}
        return cls(values, reals, cls.large_among(reals, graph), generators)

    @property
    def integers(self) -> dict[str, int]:
        return {name: value for name, value in self.values.items() if type(value) is int}

    @staticmethod
    def large_among(reals: dict[str, torch.Tensor], graph: Graph) -> set[str]:
        return {
            name
            for name, x in reals.items()
            if x.numel() > (_LARGE_PARAMETER if type(x) is torch.nn.Parameter else _LARGE_TENSOR)
            and name not in graph.mutated
        }

    def _with_noise(self, change: Callable[[Any, Any], Any], seed: int) -> Self:
        """`change` gets each small tensor, and numbers from 0 to 1 in its shape."""
        generator, values = torch.Generator().manual_seed(seed), dict(self.values)
        for name, x in self.values.items():
            if isinstance(x, torch.Tensor) and name not in self.large:
                noise = torch.rand(x.shape, generator=generator, dtype=torch.float32).to(x.device)
                wide = (
                    x.detach().float() if x.is_floating_point() and x.itemsize < 4 else x.detach()
                )
                values[name] = laid_out(change(wide, noise).to(x.dtype), x.stride())
        return dataclasses.replace(self, values=values)

    def jittered(self, amount: float, seed: int) -> Self:
        """The same, but for errors of the size that rounding makes."""

        def change(x: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
            is_exact = not (x.is_floating_point() or x.is_complex())
            return x if is_exact else x + x * (noise * 2 - 1) * amount

        return self._with_noise(change, seed)

    def variants(self, graph: Graph, sizes: list[str], holds: Callable[[Any], bool]) -> list[Self]:
        """Samples with no zeros or equal elements, at these sizes and at others that `holds`."""
        is_on_cpu = all(device.type == "cpu" for device in graph.devices)
        integers_are_free = all(map(_takes_any_integers, graph.module.graph.nodes))
        if not is_on_cpu and (graph.is_random or graph.range_checks):
            return []  # a value that is out of range would leave the device unusable

        def change(x: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
            if x.is_floating_point() or x.is_complex():  # keeps signs, and probabilities
                return torch.where(x == 0, 0.5, x) * (0.25 + 0.75 * noise)
            if not integers_are_free:
                return x
            return noise < 0.5 if x.dtype == torch.bool else x.long() + (noise * 4).long()

        samples = [self]
        if integers_are_free and (integers := self._other_sizes(graph, sizes, holds)):
            samples.append(self._resized(graph, integers))
        return [sample._with_noise(change, seed=0) for sample in samples]

    def _other_sizes(
        self, graph: Graph, sizes: list[str], holds: Callable[[Any], bool]
    ) -> dict[str, int] | None:
        """Well above each small size, if memory allows; or else next to it."""
        own = self.integers
        varying = [name for name in sizes if isinstance(graph.integers[name], torch.SymInt)]
        values = [node.meta.get("val") for node in graph.module.graph.nodes]
        counts = [x.numel() for x in values if isinstance(x, torch.Tensor)] if varying else []
        for step in (_SMALL_SIZE + 1, 1) if varying else ():
            other = own | {n: own[n] + (step if own[n] <= _SMALL_SIZE else -1) for n in varying}
            growth = sum(_evaluated(counts, graph, other)) - sum(_evaluated(counts, graph, own))
            if (step == 1 or growth <= _LARGE_TENSOR) and holds(other):
                return other
        return None

    def _resized(self, graph: Graph, integers: dict[str, int]) -> Self:
        values: dict[str, Any] = {**self.values, **integers}
        for name, example in graph.inputs.items():
            if isinstance(example, torch.Tensor):
                x, shape = values[name].detach(), _evaluated(example.shape, graph, integers)
                for dim, size in enumerate(shape):
                    if size != x.shape[dim]:
                        x = x.index_select(dim, torch.arange(size, device=x.device) % x.shape[dim])
                if x.shape != values[name].shape:
                    values[name] = laid_out(x, _evaluated(example.stride(), graph, integers))
        return dataclasses.replace(self, values=values)
