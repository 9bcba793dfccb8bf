"""Generates what a hit runs: fetch the inputs, call the jitted function, rebuild the result."""

from collections.abc import Callable
from typing import Any

import jax
import numpy

from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.target import BaseTargetWriter
from pyhook.backends.jax._kernel import Kernel
from pyhook.backends.jax._levels import is_token, token_maker
from pyhook.backends.jax._trace import TracedCall
from pyhook.compiler import Refusal

_VALUE_TYPES = (numpy.dtype, numpy.number, numpy.bool_, jax.tree_util.PyTreeDef)


def _require_fit(array: Any, limits: Any) -> None:
    if array.size and not (limits.min <= array.min() and array.max() <= limits.max):
        raise OverflowError(f"a NumPy array holds values outside {limits.dtype}")


class TargetWriter(BaseTargetWriter):
    def __init__(self, trace: TracedCall, miss: Miss) -> None:
        super().__init__(miss, trace.outputs)
        self._trace = trace
        self._arrays = {read.name: read for read in trace.arrays}

    def write(self, kernel: Kernel) -> Callable[..., Any]:
        body, trace = self._body, self._trace
        if self._is_whole(kernel):
            return kernel.call
        self._write_thread_check(trace.numbers.values(), trace.writes)
        self._write_numbers(trace.numbers, trace.arithmetic.statements)
        if trace.outputs:
            self._write_falling_back(*self._call(kernel))
        self._write_ending(trace.result, trace.writes)
        return body.function("compiled_by_xla")

    def _is_whole(self, kernel: Kernel) -> bool:
        """Whether the jitted function takes a target's parameters and gives the call's result."""
        trace, reads = self._trace, map(self._arrays.get, kernel.inputs)
        fetched = [self._fetch(read) if read and not read.is_numpy else None for read in reads]
        returns_output = len(trace.outputs) == 1 and trace.result is trace.outputs[0]
        # At a new size XLA compiles again, and may fail.
        return (
            returns_output
            and fetched == self._body.parameters
            and not (trace.sizes or trace.writes)
        )

    def _call(self, kernel: Kernel) -> list[str]:
        constant, lines, inputs = self._body.constant, [], []
        for name in kernel.inputs:
            read = self._arrays.get(name)
            inputs.append(name if read is None else self._fetch(read))
            if read is not None and read.is_numpy and read.value.dtype.kind in "iu":
                # An operation may convert 64 bits straight to a float, and lose none of them.
                narrowed = jax.dtypes.canonicalize_dtype(read.value.dtype)
                if narrowed != read.value.dtype:
                    limits = constant(numpy.iinfo(narrowed))
                    lines.append(f"{constant(_require_fit)}({inputs[-1]}, {limits})")
        call = f"{constant(kernel.call)}({', '.join(inputs)})"
        return [*lines, f"{', '.join(self._outputs.values())} = {call}"]

    def _library_leaf(self, value: Any) -> str | None:
        if isinstance(value, _VALUE_TYPES) and self._recorder.outside(value) is None:
            return self._body.constant(value)
        outside = self._outside(self._trace.originals.get(id(value), value))
        if outside is None and is_token(value):
            return f"{self._body.constant(token_maker(value))}()"
        if outside is None and jax.export.is_symbolic_dim(value):
            raise Refusal("returns a size that varies")
        return outside
