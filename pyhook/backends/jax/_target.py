"""Generates what a hit runs: fetch the inputs, call the jitted function, rebuild the result."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy

from pyhook import Fallback, guards
from pyhook._errors import Refusal
from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends._tracing.outputs import ResultWriter
from pyhook.backends._tracing.places import Places
from pyhook.backends.jax._inputs import ArrayInput, Way, guard_on
from pyhook.backends.jax._kernel import Kernel
from pyhook.backends.jax._substitution import direct
from pyhook.backends.jax._trace import Trace

if TYPE_CHECKING:
    from pyhook._inference import Watch

_VALUE_TYPES = (numpy.dtype, numpy.number, numpy.bool_, jax.tree_util.PyTreeDef)


def _require_fit(array: Any, limits: Any) -> None:
    if array.size and not (limits.min <= array.min() and array.max() <= limits.max):
        raise OverflowError(f"a NumPy array holds values outside {limits.dtype}")


class TargetWriter:
    def __init__(self, trace: Trace, watch: Watch, places: Places) -> None:
        self._trace = trace
        self._watch = watch
        self._places = places
        self._source = places.new_source()
        self._arrays = {read.name: read for read in trace.arrays}
        self._outputs = {id(value): f"output{index}" for index, value in enumerate(trace.outputs)}
        self._result = ResultWriter(self._source, self._leaf)
        self.guard_nodes: list[guards.GuardNode] = []
        """On outside objects that the result refers to."""

    def write(self, kernel: Kernel) -> Callable[..., Any]:
        source, trace = self._source, self._trace
        if self._is_whole(kernel):
            return kernel.call
        for name, found in trace.numbers.items():
            source.add(f"{name} = {self._places.expression(source, found.path)}")
        source.add(*trace.arithmetic.statements)
        if trace.outputs:
            # Nothing has had an effect, so the interpreter can raise the error in its own words.
            source.add("try:", *(f"    {line}" for line in self._call(kernel)))
            fallback = source.constant(Fallback)
            source.add(f"except {fallback}:", "    raise", "except Exception as error:")
            source.add(f"    raise {fallback}(f'compiled code raised {{error!r}}') from None")
        source.add(f"return {self._result.write(trace.result)}")
        return source.function("compiled_by_xla")

    def _is_whole(self, kernel: Kernel) -> bool:
        """Whether the jitted function takes a target's parameters and gives the call's result."""
        trace, reads = self._trace, [self._arrays.get(name) for name in kernel.inputs]
        fetched = [self._fetch(read) if read and not read.is_numpy else None for read in reads]
        returns_output = len(trace.outputs) == 1 and trace.result is trace.outputs[0]
        # At a new size XLA compiles again, and may fail.
        return returns_output and fetched == self._source.parameters and not trace.sizes

    def _call(self, kernel: Kernel) -> list[str]:
        constant, lines, inputs = self._source.constant, [], []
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

    def _fetch(self, read: ArrayInput) -> str:
        if read.way is Way.HELD:
            return f"{self._source.constant(weakref.ref(read.value))}()"
        return self._places.expression(self._source, read.found.path)

    def _leaf(self, value: Any) -> str | None:
        if id(value) in self._outputs:
            return self._outputs[id(value)]
        if issubclass(type(value), TracedFloat):
            return str(value.name)
        if isinstance(value, _VALUE_TYPES) and self._watch.outside(value) is None:
            return self._source.constant(value)
        if isinstance(value, tuple):
            return None
        value = self._trace.originals.get(id(value), value)
        found = self._watch.outside(value)
        if found is None:
            if jax.export.is_symbolic_dim(value):
                raise Refusal("returns a size that varies")
            return None
        if self._places.read(path := direct(found.path)) is value:
            return self._places.expression(self._source, path)
        self.guard_nodes.append(guard_on(found, guards.IdMatchGuard(value)))
        return self._source.constant(value)
