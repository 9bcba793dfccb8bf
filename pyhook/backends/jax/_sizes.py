"""Sizes that vary between calls, traced as symbols so that one entry serves them all.

XLA itself needs fixed shapes, so it still compiles once for each, from the one exported program.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax

from pyhook.backends.jax._inputs import SMALLEST_VARYING, ArrayInput
from pyhook.compiler import Refusal


class Sizes:
    """Varying sizes that are equal in this call share a symbol: few programs work otherwise."""

    def __init__(self, arrays: list[ArrayInput]) -> None:
        self._varying = {read.name: read for read in arrays if read.varies}
        self._uses: dict[int, list[tuple[ArrayInput, int]]] = {}
        for read in self._varying.values():
            for axis in (axis for axis, size in enumerate(read.dims) if size is None):
                self._uses.setdefault(read.value.shape[axis], []).append((read, axis))
        names = [f"size{index}" for index in range(len(self._uses))]
        limits = [f"{name} >= {SMALLEST_VARYING}" for name in names]
        symbols = jax.export.symbolic_shape(", ".join(names), constraints=limits) if names else ()
        self._symbols = dict(zip(self._uses, symbols, strict=True))

    def __bool__(self) -> bool:
        return bool(self._varying)

    def spec(self, name: str, example: Any) -> Any:
        """What to trace with, for the input of this name."""
        if name not in self._varying:
            return example
        dims = zip(self._varying[name].dims, example.shape, strict=True)
        shape = [self._symbols[size] if known is None else size for known, size in dims]
        return jax.ShapeDtypeStruct(shape, example.dtype, weak_type=jax.typeof(example).weak_type)

    def ties(self) -> Iterator[tuple[tuple[ArrayInput, int], tuple[ArrayInput, int]]]:
        """The pairs of an array and an axis whose sizes must stay equal."""
        for first, *others in self._uses.values():
            yield from ((first, other) for other in others)

    def check(self, values: Iterator[Any]) -> None:
        """Python takes a symbolic size for true, so the program must not see one that can be 0."""
        for value in values:
            for size in getattr(value.aval, "shape", ()):
                if type(size) is not int and jax.core.min_dim(size, 1) != 1:
                    raise Refusal("makes an array that is empty at some sizes")

    def export(self, function: Callable[..., Any], examples: dict[str, Any]) -> Callable[..., Any]:
        """A function of fixed shapes, from one that works on the symbols."""
        specs = [self.spec(name, example) for name, example in examples.items()]
        exported = jax.export.export(jax.jit(function))(*specs)
        return lambda *inputs: exported.call(*inputs)
