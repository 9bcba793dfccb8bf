"""Generates what a hit runs: fetch the inputs, call the jitted function, rebuild the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy

from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends._tracing.target import BaseTargetWriter
from pyhook.backends.jax._inputs import ArrayInput, Way
from pyhook.backends.jax._kernel import Kernel
from pyhook.backends.jax._trace import Trace
from pyhook.compiler import Refusal

if TYPE_CHECKING:
    pass

_VALUE_TYPES = (numpy.dtype, numpy.number, numpy.bool_, jax.tree_util.PyTreeDef)


def _require_fit(array: Any, limits: Any) -> None:
    if array.size and not (limits.min <= array.min() and array.max() <= limits.max):
        raise OverflowError(f"a NumPy array holds values outside {limits.dtype}")


class TargetWriter(BaseTargetWriter):
    def __init__(self, trace: Trace, miss: Miss) -> None:
        super().__init__(miss)
        self._trace = trace
        self._arrays = {read.name: read for read in trace.arrays}
        self._outputs = {id(value): f"output{index}" for index, value in enumerate(trace.outputs)}

    def write(self, kernel: Kernel) -> Callable[..., Any]:
        source, trace = self._source, self._trace
        if self._is_whole(kernel):
            return kernel.call
        self._write_numbers(trace.numbers, trace.arithmetic.statements)
        if trace.outputs:
            self._write_falling_back(*self._call(kernel))
        source.add(f"return {self._result.write(trace.result)}")
        return source.function("compiled_by_xla")

    def _is_whole(self, kernel: Kernel) -> bool:
        """Whether the jitted function takes a target's parameters and gives the call's result."""
        trace, reads = self._trace, [self._arrays.get(name) for name in kernel.inputs]
        fetched = [self._input(read) if read and not read.is_numpy else None for read in reads]
        returns_output = len(trace.outputs) == 1 and trace.result is trace.outputs[0]
        # At a new size XLA compiles again, and may fail.
        return returns_output and fetched == self._source.parameters and not trace.sizes

    def _call(self, kernel: Kernel) -> list[str]:
        constant, lines, inputs = self._source.constant, [], []
        for name in kernel.inputs:
            read = self._arrays.get(name)
            inputs.append(name if read is None else self._input(read))
            if read is not None and read.is_numpy and read.value.dtype.kind in "iu":
                # An operation may convert 64 bits straight to a float, and lose none of them.
                narrowed = jax.dtypes.canonicalize_dtype(read.value.dtype)
                if narrowed != read.value.dtype:
                    limits = constant(numpy.iinfo(narrowed))
                    lines.append(f"{constant(_require_fit)}({inputs[-1]}, {limits})")
        call = f"{constant(kernel.call)}({', '.join(inputs)})"
        return [*lines, f"{', '.join(self._outputs.values())} = {call}"]

    def _input(self, read: ArrayInput) -> str:
        return self._fetch(read.found, is_held=read.way is Way.HELD)

    def _leaf(self, value: Any) -> str | None:
        if id(value) in self._outputs:
            return self._outputs[id(value)]
        if issubclass(type(value), TracedFloat):
            return str(value.name)
        if isinstance(value, _VALUE_TYPES) and self._recorder.outside(value) is None:
            return self._source.constant(value)
        outside = self._outside(self._trace.originals.get(id(value), value))
        if outside is None and jax.export.is_symbolic_dim(value):
            raise Refusal("returns a size that varies")
        return outside
